import pytest
import torch
from avalanche.benchmarks.scenarios import split_online_stream
from avalanche.evaluation.metrics import accuracy_metrics, bwt_metrics, forward_transfer_metrics
from avalanche.logging import CSVLogger, InteractiveLogger, TensorboardLogger
from avalanche.models import SimpleMLP
from avalanche.training import JointTraining, Naive
from avalanche.training.plugins import EvaluationPlugin
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from avalanche_gln.strategies import AccuracyMatrixPlugin
from avalanche_gln.streams import split_digits


@pytest.fixture(scope="module")
def digits():
    return split_digits()


def naive(*metrics, loggers=(), kind=Naive, **options):
    torch.manual_seed(0)
    model, plugin = SimpleMLP(2, 64, 32, drop_rate=0), AccuracyMatrixPlugin()
    return plugin, kind(
        criterion=torch.nn.CrossEntropyLoss(),
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.3),
        train_mb_size=32,
        eval_mb_size=50,
        plugins=[plugin],
        evaluator=EvaluationPlugin(*metrics, loggers=list(loggers)),
        **options,
    )


def test_agrees_with_avalanches_own_accuracy_bwt_and_fwt(digits):
    plugin, strategy = naive(
        accuracy_metrics(experience=True),
        bwt_metrics(stream=True),
        forward_transfer_metrics(experience=True),
        eval_every=0,
    )
    theirs = strategy.train(digits.train_stream, eval_streams=[digits.test_stream])
    result = plugin.compute()

    def named(prefix):
        return [value for name, value in theirs.items() if name.startswith(prefix)]

    assert result["matrix"][-1].tolist() == pytest.approx(named("Top1_Acc_Exp"))
    assert [result["bwt"].item()] == pytest.approx(named("StreamBWT"))
    assert result["fwt"].item() == pytest.approx(sum(named("ExperienceForwardTransfer")) / 4)
    assert result["bwt"] < -0.05
    assert theirs["AccuracyMatrix/FWT"] == result["fwt"].item()


def test_the_last_evaluation_of_an_experience_counts_and_other_streams_do_not(digits):
    plugin, strategy = naive(eval_every=1, train_epochs=2)
    rows = []
    for experience in digits.train_stream:
        strategy.train(experience, eval_streams=[digits.test_stream, digits.train_stream[:1]])
        batches = [next(iter(loader(test.dataset))) for test in digits.test_stream]
        rows.append([(strategy.model(x).argmax(1) == y).double().mean() for x, y, _ in batches])
    assert torch.equal(plugin.compute()["matrix"], torch.tensor(rows))


def loader(dataset):
    return torch.utils.data.DataLoader(dataset, len(dataset), collate_fn=dataset.collate_fn)


def test_the_parts_of_an_online_stream_share_a_row(digits):
    plugin, strategy = naive()
    for experience in digits.train_stream[:2]:
        strategy.train(list(split_online_stream([experience], 100)), eval_streams=[])
        strategy.eval(digits.test_stream)
    result = plugin.compute()
    assert result["matrix"].isnan().any(1).tolist() == [False, False, True, True, True]
    assert result["fwt"].isnan()
    assert "AccuracyMatrix/FWT" not in strategy.evaluator.get_last_metrics()


def test_evaluating_only_the_experiences_so_far_fills_the_lower_triangle(digits):
    plugin, strategy = naive()
    for number, experience in enumerate(digits.train_stream):
        strategy.train(experience)
        strategy.eval(digits.test_stream[: number + 1])
    result = plugin.compute()
    assert torch.equal(result["matrix"].isnan(), torch.ones(5, 5).triu(1).bool())
    assert result["bwt"] < 0 < result["a"]


def test_joint_training_fills_the_last_row(digits):
    plugin, strategy = naive(kind=JointTraining)
    strategy.train(digits.train_stream)
    strategy.eval(digits.test_stream)
    assert plugin.compute()["acc"] == plugin.compute()["matrix"][-1].mean()


def test_loggers_get_scalars_and_a_heat_map(digits, tmp_path, capsys):
    board = TensorboardLogger(tmp_path / "board")
    loggers = [board, InteractiveLogger(), CSVLogger(str(tmp_path / "csv"))]
    plugin, strategy = naive(loggers=loggers, eval_every=0)
    strategy.train(digits.train_stream, eval_streams=[digits.test_stream])
    board.writer.flush()
    events = EventAccumulator(str(tmp_path / "board")).Reload()
    logged = [event.value for event in events.Scalars("AccuracyMatrix/ACC")]
    assert len(logged) == 5
    assert logged[-1] == pytest.approx(plugin.compute()["acc"].item())
    assert events.Tags()["images"] == ["AccuracyMatrix/HeatMap"]
    assert "AccuracyMatrix/BWT = -0." in capsys.readouterr().out


def test_misuse_is_named(digits):
    plugin, strategy = naive()
    with pytest.raises(RuntimeError, match="evaluated"):
        plugin.compute()
    with pytest.raises(ValueError, match="order"):
        strategy.train(digits.train_stream[2])
    with pytest.raises(ValueError, match="name"):
        AccuracyMatrixPlugin(digits.test_stream)
