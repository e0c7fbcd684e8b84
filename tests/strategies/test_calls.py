"""Every way of calling train and eval does what was meant, or says what is wrong."""

import warnings

import pytest
import torch
from avalanche.benchmarks.scenarios.online import split_online_stream
from avalanche.core import SupervisedPlugin
from avalanche.models import SimpleMLP
from avalanche.training.plugins import ReplayPlugin
from torch.utils.data import DataLoader

from avalanche_gln.models import NearestMeanClassifier
from avalanche_gln.strategies import GLNStrategy, RandomFeatureLDA
from avalanche_gln.strategies._checked import CheckedTemplate
from avalanche_gln.streams import read_tensors, split_digits
from tests.adapters import silent

pytestmark = pytest.mark.filterwarnings("ignore:Call to deprecated function")

DIGITS = split_digits()
TRAIN, TEST = DIGITS.train_stream, DIGITS.test_stream


def means(**options):
    return GLNStrategy(model=NearestMeanClassifier(seed=0), evaluator=silent, **options)


def features(**options):
    return RandomFeatureLDA(10, evaluator=silent, **options)


def gradients(**options):
    model = SimpleMLP(2, 64, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    sizes = {"train_mb_size": 256, "eval_mb_size": 256}
    return CheckedTemplate(model=model, optimizer=optimizer, evaluator=silent, **sizes | options)


every_strategy = pytest.mark.parametrize("make", [means, features, gradients])


class Listener(SupervisedPlugin):
    def __init__(self):
        self.heard, self.tested = [], []

    def before_training_exp(self, strategy, epochs=None, **kwargs):
        self.heard += [epochs, kwargs.get("colour")]

    def after_eval_iteration(self, strategy, **kwargs):
        self.tested += strategy.mb_y.tolist()


@every_strategy
@pytest.mark.parametrize(
    ("call", "keywords", "said"),
    [
        ("train", {"eval_stream": [TEST]}, "Did you mean 'eval_streams'"),
        ("train", {"train_epochs": 3}, "Give it to the strategy when you make it"),
        ("train", {"epochs": 3}, "train_epochs"),
        ("train", {"batch_size": 3}, "train_mb_size"),
        ("train", {"collate_fn": list}, "Give it to the data set"),
        ("train", {"sampler": [0]}, "loader does not have that option"),
        ("eval", {"num_worker": 2}, "Did you mean 'num_workers'"),
        ("eval", {"eval_mb_size": 2}, "when you make it"),
        ("eval", {"eval_streams": [TEST]}, "first argument"),
    ],
)
def test_a_slip_is_refused_or_beside_the_users_plugin_warned_of(make, call, keywords, said):
    strategy = make(plugins=[ReplayPlugin()])
    with pytest.raises(TypeError, match=f"{call}\\(\\) takes no '{next(iter(keywords))}'.*{said}"):
        getattr(strategy, call)(TRAIN[0], **keywords)
    assert strategy.clock.train_iterations == 0
    with pytest.warns(UserWarning, match=said):
        getattr(make(plugins=[type("Mine", (SupervisedPlugin,), {})()]), call)(TRAIN[0], **keywords)


@every_strategy
def test_a_plugin_gets_its_own_keywords_in_silence(make):
    listener = Listener()
    strategy = make(plugins=[listener], eval_every=0)
    with warnings.catch_warnings(action="error", category=UserWarning):
        strategy.train(TRAIN[0], [TEST[0]], epochs=3, colour="red", drop_last=True)
    assert listener.heard == [3, "red"]
    assert len(listener.tested) == 2 * len(TEST[0].dataset)
    with pytest.raises(TypeError, match=r"takes no 'colour'\. It takes eval_streams, shuffle"):
        make().train(TRAIN[0], colour="red")


@every_strategy
def test_eval_streams_may_take_any_clear_form(make):
    given = [TEST[0], TEST[1]]
    for streams in (TEST[:2], (TEST[:2],), given, tuple(given), iter(given), [iter(given)]):
        results = make(eval_every=0).train(TRAIN[0], streams)
        tested = [name[-1] for name in results if "Exp/eval_phase/test_stream" in name]
        assert tested == ["0", "1"]
    assert all(hasattr(experience, "dataset") for experience in given)
    results = make(eval_every=0).train(TRAIN[0], TEST[3])
    assert "Top1_Acc_Exp/eval_phase/test_stream/Task000/Exp003" in results
    with pytest.warns(UserWarning, match="eval_every=-1"):
        make().train(TRAIN[0], eval_streams=[TEST])


@every_strategy
@pytest.mark.parametrize("eval_every", [-1, 0])
def test_a_generator_is_learned_whole(make, eval_every):
    strategy = make(eval_every=eval_every)
    strategy.train(experience for experience in TRAIN[:3])
    assert strategy.clock.train_exp_counter == 3


@every_strategy
def test_what_is_no_experience_is_named(make):
    strategy, data = make(), TRAIN[0].dataset
    x, y = read_tensors(data)
    for wrong in (DIGITS, data, DataLoader(data), x, (x, y), [TEST], iter([data]), None):
        for call in (strategy.eval, strategy.train):
            with pytest.raises(TypeError, match="takes an experience or a stream of them"):
                call(iter([data]) if hasattr(wrong, "__next__") else wrong)
    for wrong in (3, DIGITS, [data]):
        with pytest.raises(TypeError, match="eval_streams takes an experience"):
            strategy.train(TRAIN[0], wrong)
    with pytest.raises(TypeError, match="pass them in one list"):
        strategy.train(TRAIN[0], TRAIN[1])
    for name, value in (("shuffle", "False"), ("num_workers", 10**6)):
        with pytest.raises(ValueError, match=f"{name} must be"):
            strategy.train(TRAIN[0], **{name: value})
    assert strategy.clock.train_iterations == 0


def test_loader_options_are_used_or_named():
    listener, labels = Listener(), read_tensors(TEST[0].dataset)[1].tolist()
    strategy = means(plugins=[listener, ReplayPlugin()])
    strategy.eval(TEST[0], shuffle=True)
    assert listener.tested != labels
    assert sorted(listener.tested) == sorted(labels)
    with pytest.warns(UserWarning, match="eval ignores drop_last"):
        strategy.eval(TEST[0], drop_last=True)

    def fail(worker):
        raise RuntimeError("the worker was set up")

    transformed = TEST[0]
    transformed.dataset = transformed.dataset.replace_current_transform_group(torch.neg)
    with pytest.raises(RuntimeError, match="the worker was set up"):
        means().eval(transformed, num_workers=1, worker_init_fn=fail, prefetch_factor=1)
    with pytest.warns(UserWarning, match="ReplayDataLoader, which ignores timeout"):
        strategy.train(TRAIN[:2], timeout=9)


@pytest.mark.parametrize(
    ("options", "size", "learned"),
    [
        ({}, 4, 4 + 4),
        ({"batch_size": 2}, 4, 4 + 4),
        ({"batch_size_mem": 20}, 4, 4 + 20),
        ({"task_balanced_dataloader": True}, 1, 1 + 2),
    ],
)
def test_replay_adds_as_many_samples_as_a_small_experience_brings(options, size, learned):
    stream, replay = split_digits("task").train_stream, ReplayPlugin(100, **options)
    strategy = means(plugins=[replay])
    strategy.train(stream[:2])
    before = strategy.model.n_samples_seen
    strategy.train(next(iter(split_online_stream(stream[2:3], size))))
    assert strategy.model.n_samples_seen - before == learned
    assert replay.batch_size_mem == options.get("batch_size_mem")
