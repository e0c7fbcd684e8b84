import io

import pytest
import torch
from avalanche.evaluation.metrics import accuracy_metrics, loss_metrics
from avalanche.logging import CSVLogger, InteractiveLogger, TensorboardLogger, TextLogger
from avalanche.models import SimpleMLP
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from avalanche_gln.strategies import GrowPGLN, gln_metrics
from avalanche_gln.streams import split_digits
from tests.adapters import SMALL, silent


def test_sizes_and_accuracies_reach_every_logger(tmp_path, capsys):
    benchmark, text = split_digits("task"), io.StringIO()
    board, table = TensorboardLogger(tmp_path / "board"), CSVLogger(tmp_path)
    evaluator = EvaluationPlugin(
        accuracy_metrics(epoch=True, experience=True),
        loss_metrics(minibatch=True),
        gln_metrics(minibatch=True, epoch=True),
        loggers=[board, table, TextLogger(text), InteractiveLogger()],
    )
    strategy = GrowPGLN(2.0, **SMALL, train_mb_size=200, evaluator=evaluator)
    sizes = []
    for experience in benchmark.train_stream:
        strategy.train(experience)
        model = strategy.model
        sizes.append((model.n_regions, model.n_prototypes, model.nbytes))
    results = strategy.eval(benchmark.test_stream)
    board.writer.close()
    table.close()

    events = EventAccumulator(str(tmp_path / "board")).Reload()
    assert not events.Tags()["histograms"]
    for column, name in enumerate(["Regions", "Prototypes", "ModelBytes"]):
        curve = events.Scalars(f"{name}_Exp/train_phase/train_stream")
        assert [point.value for point in curve] == [row[column] for row in sizes]
        assert len(events.Scalars(f"{name}_MB/train_phase/train_stream")) == 10
    line = f"Regions_Epoch/train_phase/train_stream = {sizes[-1][0]}"
    assert line in text.getvalue()
    assert line in capsys.readouterr().out
    accuracy = results["Top1_Acc_Exp/eval_phase/test_stream/Task004/Exp004"]
    assert f"4,4,{accuracy:.4f}" in (tmp_path / "eval_results.csv").read_text()


def test_another_model_is_refused_before_it_trains():
    model = SimpleMLP(2, 64, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    strategy = Naive(model=model, optimizer=optimizer, evaluator=silent(gln_metrics()))
    with pytest.raises(TypeError, match="not SimpleMLP"):
        strategy.train(split_digits().train_stream[0])
