"""Training through a stream, and resuming at every point of it."""

import pytest
import torch
from avalanche.benchmarks import benchmark_from_datasets
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from avalanche_gln.lightning import ISYANACallback, StreamDataModule, fit_stream
from avalanche_gln.strategies import GrowPGLN
from avalanche_gln.streams import from_tensors, read_tensors, split_digits
from tests.adapters import SMALL, assert_same, run_python, silent, stream_accuracy
from tests.lightning import killed_run
from tests.lightning.parts import MLP, Crash, every_step, growing, options, trainer

DIGITS = split_digits()
PAIRS = [read_tensors(experience.dataset) for experience in DIGITS.train_stream]
# One, three and two batches of 20: experiences of unequal length are what trips resuming.
UNEVEN = from_tensors(
    [(x[:size], y[:size]) for (x, y), size in zip(PAIRS, (15, 50, 40), strict=False)], PAIRS[:3]
)


def test_the_matrix_is_the_one_that_avalanche_measures(tmp_path):
    logger = TensorBoardLogger(tmp_path)
    result = fit_stream(
        growing(), StreamDataModule(DIGITS, 100), **options(logger=logger)
    ).compute()
    strategy, rows = GrowPGLN(2.0, **SMALL, evaluator=silent), []
    for experience in (None, *DIGITS.train_stream):
        if experience is not None:
            strategy.train(experience)
        rows.append([stream_accuracy(strategy, test) for test in DIGITS.test_stream])
    expected = torch.tensor(rows, dtype=torch.float64)
    torch.testing.assert_close(result["untrained"], expected[0])
    torch.testing.assert_close(result["matrix"], expected[1:])
    curve = EventAccumulator(logger.log_dir).Reload().Scalars("stream/acc")
    assert len(curve) == 5
    assert curve[-1].value == pytest.approx(expected[-1].mean().item())


def test_a_network_that_knows_one_class_is_scored_but_a_single_logit_is_refused():
    x, y = PAIRS[0]
    halves = [(x[y == label], y[y == label]) for label in (0, 1)]
    data = StreamDataModule(from_tensors(halves, halves), 100)
    result = fit_stream(growing(), data, **options()).compute()
    assert result["untrained"].tolist() == result["matrix"][0].tolist() == [1, 0]

    module = MLP()
    module.forward = lambda x: torch.ones(len(x), 1)
    with pytest.raises(ValueError, match="one column"):
        fit_stream(module, data, **options())


@pytest.mark.parametrize("validation", [{}, {"val_check_interval": 2}])
@pytest.mark.parametrize("gated", [True, False], ids=["gln", "isyana"])
def test_resuming_after_any_batch_gives_the_unbroken_run(gated, validation, tmp_path):
    def run(*callbacks, ckpt_path=None):
        module = growing() if gated else MLP(dropout=0.5)
        extra = [] if gated else [ISYANACallback()]
        data = StreamDataModule(UNEVEN, 20)
        settings = options(*extra, *callbacks, **validation)
        return module, fit_stream(module, data, ckpt_path=ckpt_path, **settings).compute()

    unbroken, matrix = run(every_step(tmp_path))
    for step in range(1, 7):
        resumed, again = run(ckpt_path=tmp_path / f"step={step}.ckpt")
        assert_same(resumed, unbroken)
        assert_same(again, matrix)


def test_one_experience_over_several_epochs_resumes_anywhere(tmp_path):
    def run(*callbacks, ckpt_path=None, **limit):
        module, data = growing(), StreamDataModule(UNEVEN, 20, experience=2)
        trainer(*callbacks, **limit).fit(module, data, ckpt_path=ckpt_path)
        return module

    each_epoch = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1, save_on_train_epoch_end=True)
    each_test = ModelCheckpoint(
        tmp_path, "val-{epoch}", "val_acc", save_top_k=-1, save_on_train_epoch_end=False
    )
    unbroken = run(every_step(tmp_path), each_epoch, each_test, max_epochs=2)
    assert unbroken.network.n_samples_seen == 80
    paths = list(tmp_path.iterdir())
    assert len(paths) == 8
    for path in paths:
        assert_same(run(ckpt_path=path, max_epochs=2), unbroken)
        assert_same(run(ckpt_path=path, max_epochs=None, max_steps=4), unbroken)


@pytest.mark.parametrize("learned", [0, 7, 20])
def test_a_batch_that_was_interrupted_goes_on_from_its_next_sample(learned, tmp_path):
    unbroken, broken, resumed = growing(), growing(), growing()
    matrix = fit_stream(unbroken, StreamDataModule(UNEVEN, 20), **options()).compute()
    learn = broken.network.learn

    def learn_until_full(x, y, context):
        if broken.network.n_samples_seen < 35:
            return learn(x, y, context)
        learn(x[:learned], y[:learned])
        raise MemoryError

    broken.network.learn = learn_until_full
    saving = options(OnExceptionCheckpoint(tmp_path, "crash"), enable_checkpointing=True)
    with pytest.raises(MemoryError):
        fit_stream(broken, StreamDataModule(UNEVEN, 20), **saving)
    path = tmp_path / "crash.ckpt"
    again = fit_stream(resumed, StreamDataModule(UNEVEN, 20), ckpt_path=path, **options())
    assert_same(resumed, unbroken)
    assert_same(again.compute(), matrix)


@pytest.mark.parametrize("steps", [1, 2, 6])
@pytest.mark.parametrize("limit", [{}, {"max_steps": 99}, {"val_check_interval": 2}])
def test_a_run_cut_short_resumes_although_lightning_counts_its_epoch_as_done(
    steps, limit, tmp_path
):
    def run(*callbacks, ckpt_path=None, **others):
        module, data = growing(), StreamDataModule(UNEVEN, 20)
        matrix = fit_stream(module, data, ckpt_path=ckpt_path, **options(*callbacks, **others))
        return module, matrix.compute()

    saver = ModelCheckpoint(tmp_path, save_on_train_epoch_end=True)
    _, part = run(saver, **limit | {"max_steps": steps})
    assert part["matrix"].isnan().any(1).tolist() == [False, steps < 4, steps < 6]
    for resumed, unbroken in zip(run(ckpt_path=saver.best_model_path, **limit), run(), strict=True):
        assert_same(resumed, unbroken)


def test_a_killed_process_resumes_exactly(tmp_path):
    result = run_python(killed_run.__file__, tmp_path)
    assert result.stdout.count("exit code -9") == 2, result.stderr
    [draft] = (tmp_path / "saving").glob(".run.ckpt.*")
    assert draft.stat().st_size > 0
    unbroken = killed_run.run(tmp_path / "unbroken")
    for moment in killed_run.MOMENTS:
        path = tmp_path / moment / "run.ckpt"
        assert torch.load(path)["global_step"] == 3
        assert_same(killed_run.run(tmp_path / "resumed", ckpt_path=path), unbroken)


@pytest.mark.parametrize("change", [{"batch_size": 10}, {"seed": 5}, {"train_epochs": 2}])
def test_resuming_in_another_order_is_refused(change, tmp_path):
    with pytest.raises(RuntimeError, match="crash"):
        fit_stream(
            growing(), StreamDataModule(UNEVEN, 20), **options(every_step(tmp_path), Crash(2))
        )
    data = StreamDataModule(UNEVEN, **{"batch_size": 20} | change)
    with pytest.raises(ValueError, match=f"taken with {next(iter(change))}"):
        fit_stream(growing(), data, ckpt_path=tmp_path / "step=2.ckpt", **options())


def test_loader_workers_resume_too(tmp_path):
    parts = [
        part.dataset.replace_current_transform_group(torch.neg) for part in UNEVEN.train_stream
    ]
    benchmark = benchmark_from_datasets(train=parts, test=parts)
    unbroken, resumed = growing(), growing()
    fit_stream(unbroken, StreamDataModule(benchmark, 20), **options(every_step(tmp_path)))
    data = StreamDataModule(benchmark, 20, num_workers=1)
    trainer(limit_val_batches=0).fit(resumed, data, ckpt_path=tmp_path / "step=2.ckpt")
    assert_same(resumed, unbroken)


def test_predict_step_sees_the_task():
    class NamesTheTask(MLP):
        def predict_step(self, batch, batch_idx):
            return batch[2]

    pairs = [(PAIRS[0][0][:4], [task] * 4) for task in range(2)]
    data = StreamDataModule(from_tensors(pairs, pairs, "task"))
    assert fit_stream(NamesTheTask(), data, **options()).compute()["matrix"].eq(1).all()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="train_epochs"):
        fit_stream(growing(), StreamDataModule(UNEVEN), max_epochs=3)
    with pytest.raises(ValueError, match="every experience"):
        fit_stream(growing(), StreamDataModule(UNEVEN, experience=1))
    with pytest.raises(TypeError, match="StreamDataModule"):
        fit_stream(growing(), UNEVEN)
    with pytest.raises(ValueError, match="from 0 to 2"):
        StreamDataModule(UNEVEN, experience=3)
    with pytest.raises(ValueError, match="batch_size"):
        StreamDataModule(UNEVEN, 0)
