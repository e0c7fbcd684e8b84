"""One training run through Avalanche, kept as one JSON file so that it is never repeated."""

import json
import random
import statistics
import time
from dataclasses import asdict, dataclass

import torch
from avalanche.core import SupervisedPlugin
from avalanche.training import Naive
from avalanche.training.plugins import AGEMPlugin, LwFPlugin
from isyana_baselines import GenerativeReplay, MergedEWC, SynapticIntelligence
from isyana_protocol import PROTOCOLS, load, make_model
from torch.utils.data import DataLoader

from avalanche_gln._common.files import atomic_write
from avalanche_gln.strategies import ConstantRatePlugin, FallingRatePlugin, ISYANAPlugin, XdGPlugin


@dataclass
class Run:
    """``settings`` holds SGD's ``lr`` and the arguments of the method's plugin.

    A ``search`` run is scored on data held out of the training set.
    """

    benchmark: str
    method: str
    settings: dict
    seed: int = 0
    search: bool = False

    def path(self, out):
        settings = "_".join(
            f"{key}={value if isinstance(value, bool) else format(value, 'g')}"
            for key, value in sorted(self.settings.items())
        )
        stage = "search" if self.search else "test"
        return out / f"{stage}_{self.benchmark}_{self.method}_{settings}_seed={self.seed}.json"

    def stored(self, out):
        """The result, if this run has finished."""
        return json.loads(self.path(out).read_text()) if self.path(out).exists() else None

    def result(self, out):
        """The stored result, or else a new one."""
        if (result := self.stored(out)) is None:
            result = {**asdict(self), **train(self)}
            with atomic_write(self.path(out)) as file:
                file.write(json.dumps(result).encode())
            note = " (diverged)" if result["diverged"] else ""
            took = f"{result['cpu_seconds']:.0f} s"
            print(f"{self.path(out).stem}: {result['accuracy']:.2f}{note}, {took}", flush=True)
        return result


def make_plugins(run, protocol, n_tasks):
    options = {key: value for key, value in run.settings.items() if key != "lr"}
    match run.method:
        case "naive":
            return []
        case "published" | "protective":
            return [ISYANAPlugin(run.method, seed=run.seed, **options)]
        case "constant":
            return [ConstantRatePlugin(**options)]
        case "falling":
            return [FallingRatePlugin(**options)]
        case "ewc":
            return [MergedEWC(**options)]
        case "si":
            return [SynapticIntelligence(**options)]
        case "lwf":
            return [LwFPlugin(**options)]
        case "xdg":
            return [XdGPlugin(seed=run.seed, **options)]
        case "agem":
            return [AGEMPlugin(options["memory"] // n_tasks, max(protocol.batch_size, n_tasks))]
        case "dgr":
            return [GenerativeReplay(**options)]
    raise ValueError(f"Unknown method {run.method!r}.")


class BatchedNaive(Naive):
    """Reads a batch at a time. With one task per experience there is nothing to balance."""

    def make_train_dataloader(self, **kwargs):
        data = self.adapted_dataset
        self.dataloader = DataLoader(data, self.train_mb_size, True, collate_fn=data.collate_fn)

    def make_eval_dataloader(self, **kwargs):
        data = self.adapted_dataset
        self.dataloader = DataLoader(data, self.eval_mb_size, collate_fn=data.collate_fn)


class Hits(SupervisedPlugin):
    """Counts right answers. Avalanche's evaluator would add a seventh to every training step."""

    def before_eval_exp(self, strategy, **kwargs):
        self.count = 0

    def after_eval_iteration(self, strategy, **kwargs):
        self.count += int((strategy.mb_output.argmax(dim=1) == strategy.mb_y).sum())


class MeanFactor(SupervisedPlugin):
    """Samples ISYANA's mean factor, from which the constant control is set."""

    def __init__(self, controller):
        super().__init__()
        self.controller, self.samples = controller, []

    def after_training_iteration(self, strategy, **kwargs):
        if strategy.clock.train_iterations % 20 == 0:
            self.samples.append(float(torch.cat([*self.controller.factors.values()]).mean()))


def accuracy(strategy, experience):
    strategy.eval(experience, pin_memory=False)
    return 100 * strategy.plugins[0].count / len(experience.dataset)


def train(run):
    protocol = PROTOCOLS[run.benchmark]
    benchmark = load(protocol.data, protocol.validation if run.search else 0.0)
    start = time.process_time()
    torch.manual_seed(run.seed)
    random.seed(run.seed)
    model = make_model(protocol)
    plugins = make_plugins(run, protocol, benchmark.n_experiences)
    meters = [MeanFactor(p.controller) for p in plugins if isinstance(p, ISYANAPlugin)]
    strategy = BatchedNaive(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), run.settings["lr"]),
        criterion=torch.nn.CrossEntropyLoss(),
        train_mb_size=protocol.batch_size,
        eval_mb_size=1000,
        plugins=[Hits(), *plugins, *meters],
        evaluator=None,
    )
    when_learned, diverged = [], False
    for experience, test in zip(benchmark.train_stream, benchmark.test_stream, strict=True):
        strategy.train(experience)
        # Nothing recovers from NaN, so the rest of the stream would change no figure.
        if diverged := not all(weight.isfinite().all() for weight in model.parameters()):
            break
        if not run.search:
            when_learned.append(accuracy(strategy, test))
    final = [accuracy(strategy, test) for test in benchmark.test_stream]
    changes = [after - before for after, before in zip(final[:-1], when_learned, strict=False)]
    return {
        "accuracy": statistics.mean(final),
        "bwt": None if run.search or diverged else statistics.mean(changes),
        "final": final,
        "when_learned": when_learned,
        "diverged": diverged,
        "mean_factor": statistics.mean(meters[0].samples) if meters else None,
        "cpu_seconds": time.process_time() - start,
        "torch": torch.__version__,
    }
