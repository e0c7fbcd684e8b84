import errno
import os
import threading

import pytest
import torch
from avalanche import checkpointing
from avalanche.core import SupervisedPlugin
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.logging import CSVLogger, TensorboardLogger
from avalanche.models import MTSimpleMLP, SimpleMLP
from avalanche.training import Naive, plugins
from avalanche.training.plugins import EvaluationPlugin

from avalanche_gln import strategies
from avalanche_gln.strategies import GLN, load_checkpoint, save_checkpoint
from avalanche_gln.streams import split_digits
from tests.adapters import SMALL, assert_same, run_python, silent
from tests.strategies import killed_run

pytestmark = pytest.mark.filterwarnings("ignore:Call to deprecated function")

STREAM = split_digits("task").train_stream[:3]


def naive(*chosen, model=None, evaluator=silent):
    model = model or SimpleMLP(2, 64, 16)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    return Naive(
        model=model, optimizer=optimizer, plugins=chosen, train_mb_size=64, evaluator=evaluator
    )


GATED = {
    "gln": lambda: GLN(layers=(4, 1), evaluator=silent),
    "protogln": lambda: strategies.ProtoGLN(8, layers=(4, 1), evaluator=silent),
    "growpgln": lambda: strategies.GrowPGLN(prune=True, layers=(4, 1), evaluator=silent),
    "adaptive": lambda: strategies.AdaptivePGLN("4MiB", evaluator=silent),
    "lda": lambda: strategies.RandomFeatureLDA(n_features=32, evaluator=silent),
    "gln with replay": lambda: GLN(**SMALL, plugins=[plugins.ReplayPlugin(40)], evaluator=silent),
}
WITH_OPTIMIZER = {
    "isyana": lambda: naive(strategies.ISYANAPlugin(), model=MTSimpleMLP(64, 16)),
    "protective": lambda: naive(strategies.ISYANAPlugin("protective"), plugins.ReplayPlugin(40)),
    "constant": lambda: naive(strategies.ConstantRatePlugin(0.5)),
    "falling": lambda: naive(strategies.FallingRatePlugin()),
    "xdg": lambda: naive(strategies.XdGPlugin(), model=MTSimpleMLP(64, 16)),
    "ewc": lambda: naive(plugins.EWCPlugin(1.0)),
    "si": lambda: naive(strategies.SIPlugin(1000.0)),
    "lwf": lambda: naive(plugins.LwFPlugin()),
}


def assert_resumes(make, save, load, path):
    torch.manual_seed(0)
    unbroken = make()
    unbroken.train(STREAM)
    torch.manual_seed(0)
    first = make()
    first.train(STREAM[:2])
    save(first, path)
    torch.manual_seed(1)
    resumed, finished = load(make(), path)
    resumed.train(STREAM[finished:])
    assert_same(resumed.model, unbroken.model)


@pytest.mark.parametrize("name", [*GATED, *WITH_OPTIMIZER])
def test_a_resumed_run_is_the_unbroken_run(name, tmp_path):
    make = (GATED | WITH_OPTIMIZER)[name]
    assert_resumes(make, save_checkpoint, load_checkpoint, tmp_path / "run.pt")


@pytest.mark.parametrize(
    ("make", "save"),
    [(make, checkpointing.save_checkpoint) for make in GATED.values()]
    + [(WITH_OPTIMIZER["isyana"], save_checkpoint)],
    ids=[*GATED, "isyana"],
)
def test_avalanches_own_functions_resume_too(make, save, tmp_path):
    assert_resumes(make, save, checkpointing.maybe_load_checkpoint, tmp_path / "run.pt")


def test_the_accuracy_matrix_carries_on(tmp_path):
    def make():
        matrix = strategies.AccuracyMatrixPlugin()
        return GLN(**SMALL, plugins=[matrix], evaluator=silent, eval_every=0)

    unbroken, tests = make(), [STREAM.benchmark.test_stream]
    unbroken.train(STREAM[:2], tests)
    save_checkpoint(unbroken, tmp_path / "run.pt")
    resumed, _ = load_checkpoint(make(), tmp_path / "run.pt")
    for strategy in (unbroken, resumed):
        strategy.train(STREAM[2], tests)
    assert_same(resumed.plugins[0].compute(), unbroken.plugins[0].compute())


def test_a_process_killed_in_training_or_in_saving_resumes_exactly(tmp_path):
    result = run_python(killed_run.__file__, tmp_path)
    assert result.stdout.count("exit code -9") == len(killed_run.CASES), result.stderr
    assert [draft.stat().st_size > 0 for draft in tmp_path.glob(".*-saving.pt.*")] == [True] * 2
    for name, moment in killed_run.CASES:
        unbroken, _ = killed_run.run(name, tmp_path / f"{name}-unbroken.pt")
        resumed, finished = killed_run.run(name, tmp_path / f"{name}-{moment}.pt")
        assert finished == 2
        assert_same(resumed.model, unbroken.model)


def test_a_failed_save_leaves_the_previous_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    strategy, path = naive(), tmp_path / "run.pt"
    save_checkpoint(strategy, path)
    before = path.read_bytes()
    strategy.train(STREAM[0])
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        save_checkpoint(strategy, path)
    strategy.unpicklable = (thread for thread in threading.enumerate())
    with pytest.raises(TypeError, match="generator"):
        save_checkpoint(strategy, path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_logs_keep_their_rows_and_local_classes_survive(tmp_path):
    class Counter(SupervisedPlugin):
        count = 0

        def after_training_exp(self, strategy, **kwargs):
            self.count += 1

    def make():
        loggers = [CSVLogger(tmp_path), TensorboardLogger(tmp_path / "board")]
        return naive(
            Counter(), evaluator=EvaluationPlugin(accuracy_metrics(epoch=True), loggers=loggers)
        )

    first = make()
    first.train(STREAM[0])
    save_checkpoint(first, tmp_path / "run.pt")
    first.train(STREAM[1])  # Lost in the crash, so it must not be listed twice.
    log = (tmp_path / "training_results.csv").read_text()
    with pytest.raises(ValueError, match="not of GLN"):
        load_checkpoint(GLN(), tmp_path / "run.pt")
    assert (tmp_path / "training_results.csv").read_text() == log
    resumed, _ = load_checkpoint(make(), tmp_path / "run.pt")
    resumed.train(STREAM[1:])
    rows = (tmp_path / "training_results.csv").read_text().splitlines()
    assert [row.split(",")[0] for row in rows] == ["training_exp", "0", "1", "2"]
    assert resumed.plugins[0].count == 3


def test_saving_in_the_middle_of_training_is_refused(tmp_path):
    class Saver(SupervisedPlugin):
        def after_training_exp(self, strategy, **kwargs):
            save_checkpoint(strategy, tmp_path / "run.pt")

    with pytest.raises(RuntimeError, match="would repeat samples"):
        naive(Saver()).train(STREAM[0])


def test_a_wrong_file_is_refused_and_changes_nothing(tmp_path):
    path, strategy = tmp_path / "run.pt", GLN(**SMALL, evaluator=silent)
    with pytest.raises(FileNotFoundError, match="missing_ok"):
        load_checkpoint(strategy, path)
    torch.save({"weights": torch.ones(3)}, path)
    foreign = path.read_bytes()
    save_checkpoint(naive(), path)
    whole = path.read_bytes()
    torch.manual_seed(5)
    attributes, random_state = dict(vars(strategy)), torch.get_rng_state()
    for content, message in [
        (whole, "of Naive, not of GLN"),
        (whole[:-100], "truncated"),
        (whole[:500] + bytes(8) + whole[508:], "damaged"),
        (b"", "not a checkpoint"),
        (foreign, "as an Avalanche checkpoint"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            load_checkpoint(strategy, path)
    assert all(vars(strategy)[name] is value for name, value in attributes.items())
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "mps", "mps:0", "xpu"])
@pytest.mark.parametrize(
    "make", [GATED["growpgln"], GATED["lda"], naive], ids=["gln", "lda", "sgd"]
)
def test_a_run_from_any_gpu_goes_on_on_the_cpu(make, device, tmp_path, monkeypatch):
    strategy = make()
    strategy.train(STREAM[0])
    on_gpu = {t.data_ptr() for t in (*strategy.model.parameters(), *strategy.model.buffers())}
    with monkeypatch.context() as patch:  # The file is labelled as that device would label it.
        patch.setattr(strategy, "device", torch.device(device))
        if make is GATED["growpgln"]:
            patch.setattr(strategy.model, "_device", torch.device(device))
        patch.setattr(
            torch.serialization,
            "location_tag",
            lambda storage: device if storage.data_ptr() in on_gpu - {0} else "cpu",
        )
        save_checkpoint(strategy, tmp_path / "run.pt")
    strategy.train(STREAM[1])

    resumed, _ = load_checkpoint(make(), tmp_path / "run.pt", map_location="cpu")
    assert resumed.device == torch.device("cpu")
    resumed.train(STREAM[1])
    torch.testing.assert_close(
        resumed.model.state_dict(), strategy.model.state_dict(), rtol=0, atol=0
    )
