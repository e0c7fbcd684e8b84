"""Everything that a user can store, built from public names only.

``python -m tests.released.cases FOLDER`` writes the fixtures of the release that is installed.
Never write a folder again: it stands for what users have stored.
"""

import inspect
import json
import pickle
import sys
from importlib import import_module
from pathlib import Path

import joblib
import torch
from avalanche import checkpointing
from avalanche.training import Naive
from avalanche.training.plugins import EvaluationPlugin, ReplayPlugin
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

from avalanche_gln import estimators, experiments, lightning, models, strategies, streams
from avalanche_gln.isyana import RateController

PACKAGES = ["", ".experiments", ".isyana", ".lightning", ".metrics", ".models"]
PACKAGES += [".strategies", ".streams", ".estimators"]

# NumPy-free and generator-free, so that the data is the same under every library version.
Y = torch.arange(72) % 2
X = torch.sin(torch.arange(72 * 6.0).view(72, 6) ** 2 % 97) + 2 * torch.eye(6)[Y]
X += 2 * torch.eye(6)[2 + torch.arange(72) // 24]


def benchmark(scenario="domain"):
    pairs = list(zip(X.split(24), Y.split(24), strict=True))
    return streams.from_tensors(pairs, pairs, scenario)


def gradient(*plugins, kind=Naive, scenario="domain"):
    torch.manual_seed(0)
    model = experiments.Context(None, scenario, (6,), 2, 3).mlp([5])
    return kind(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5),
        criterion=nn.CrossEntropyLoss(),
        train_mb_size=8,
        eval_mb_size=64,
        plugins=list(plugins),
        evaluator=EvaluationPlugin(),
    )


SMALL = {"layers": (3, 2, 1), "lr": 0.1, "seed": 0, "evaluator": None}
STRATEGIES = {
    "gln": lambda: strategies.GLN(2, **SMALL, standardize="offline", statistics_from=X),
    "protogln": lambda: strategies.ProtoGLN(3, X[:9], **SMALL, features=nn.Tanh()),
    "growpgln": lambda: strategies.GrowPGLN(
        2.0,
        prune=True,
        **SMALL | {"evaluator": EvaluationPlugin(strategies.gln_metrics())},
        plugins=[strategies.AccuracyMatrixPlugin()],
    ),
    "adaptivepgln": lambda: strategies.AdaptivePGLN("10KiB", seed=0, evaluator=None),
    "randumb": lambda: strategies.RandomFeatureLDA(16, shrinkage=0.1, seed=0, evaluator=None),
    "isyana": lambda: gradient(kind=strategies.ISYANA),
    "protective": lambda: gradient(strategies.ISYANAPlugin("protective", a=2)),
    "directional": lambda: gradient(strategies.ISYANAPlugin("directional", rank=1)),
    "no-boundaries": lambda: gradient(
        strategies.ISYANAPlugin("directional", boundaries="none", window=4)
    ),
    "merged-ewc": lambda: gradient(strategies.MergedEWCPlugin(10)),
    "auto-scale": lambda: strategies.GrowPGLN(**SMALL, scale="auto"),
    "constant": lambda: gradient(strategies.ConstantRatePlugin(2)),
    "falling": lambda: gradient(strategies.FallingRatePlugin(2)),
    "xdg": lambda: gradient(strategies.XdGPlugin(0.4), scenario="task"),
    "si": lambda: gradient(strategies.SIPlugin(300, eps=0.1)),
    "replay": lambda: gradient(ReplayPlugin(10)),
    "avalanches-own": lambda: strategies.GrowPGLN(2.0, **SMALL),
}
GATINGS = {
    "halfspace": lambda: models.HalfspaceGating(2),
    "prototype": lambda: models.PrototypeGating(3),
    "growing": lambda: models.GrowingGating(),
    "adaptive": lambda: models.AdaptiveGating(),
}

CLOSED_FORMS = {
    "random-features": lambda: models.RandomFeatureClassifier(16, shrinkage=0.1, seed=0),
    "klda": lambda: models.KLDAClassifier(16, shrinkage=0.1, seed=0),
    "ranpac": lambda: models.RanPACClassifier(16, seed=0),
    "fecam": lambda: models.FeCAMClassifier(seed=0),
    "nearest-mean": lambda: models.NearestMeanClassifier(seed=0),
}
NAMES = ["yes" if label else "no" for label in Y]


def train(name, strategy, experiences):
    """Train on a slice of the stream, and return the logits for the last test experience."""
    data = benchmark("task" if name == "xdg" else "domain")
    for experience in data.train_stream[experiences]:
        strategy.train(experience, pin_memory=False)
    state = torch.get_rng_state()
    strategy.eval(data.test_stream, pin_memory=False)
    torch.set_rng_state(state)
    strategy.model.eval()
    with torch.no_grad():
        return strategy.model(X, 1) if name == "xdg" else strategy.model(X)


class MLP(LightningModule):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 2))

    def forward(self, x):
        return self.body(x)

    def training_step(self, batch, batch_idx):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(name, *callbacks, **options):
    """Run ``fit_stream`` on a new module, and return its logits."""
    torch.manual_seed(0)
    if name == "isyana":
        module, callbacks = MLP(), [lightning.ISYANACallback("protective"), *callbacks]
    else:
        layers = None if name == "adaptive" else (3, 1)
        network = models.GatedLinearNetwork(GATINGS[name](), layers=layers, seed=0)
        module = lightning.GLNModule(network)
    options |= {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options |= {"enable_checkpointing": "max_steps" in options, "accelerator": "cpu"}
    data = lightning.StreamDataModule(benchmark(), 8)
    lightning.fit_stream(module, data, callbacks=list(callbacks), **options)
    return module(X).detach()


def control(controller, rows):
    """One experience of a fixed model, and the factors after it."""
    torch.manual_seed(0)
    model = MLP().body
    controller.watch(model)
    controller.observe(X[rows], Y[rows], model(X[rows]))
    controller.end_experience()
    return controller.factors["0"]


def parameters(function):
    """Each parameter as ``[name, kind, default]``."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default).split(" at 0x")[0]]
        for p in inspect.signature(function).parameters.values()
    ]


def public_names():
    """Every exported name and every public member of our classes, with its parameters."""
    names = {}
    for package in PACKAGES:
        module = import_module(f"avalanche_gln{package}")
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}:{name}"
            plain = not (isinstance(value, type) and issubclass(value, Exception))
            names[path] = parameters(value) if plain else None
            for base in getattr(value, "__mro__", ()):
                if base.__module__.startswith("avalanche_gln"):
                    for member in (key for key in vars(base) if key[0] != "_"):
                        found = getattr(value, member)
                        is_method = inspect.isroutine(found)
                        names[f"{path}.{member}"] = parameters(found) if is_method else None
    return names


def write(folder):
    folder.mkdir()
    expected = {}
    for name, build in STRATEGIES.items():
        strategy, path = build(), folder / f"avalanche-{name}.pt"
        before = train(name, strategy, slice(2))
        save = checkpointing if name == "avalanches-own" else strategies
        save.save_checkpoint(strategy, path)
        expected[path.name] = before, train(name, strategy, slice(2, 3))
    for name in ("growing", "adaptive", "isyana"):
        saver = ModelCheckpoint(folder, f"lightning-{name}", every_n_train_steps=5)
        expected[f"lightning-{name}.ckpt"] = fit(name, saver, max_steps=5), fit(name)
        content = torch.load(path := folder / f"lightning-{name}.ckpt")
        del content["callbacks"][saver.state_key]  # It holds the folder's absolute path.
        torch.save(content, path)
    learners = {
        name: models.GatedLinearNetwork(g(), seed=0, layers=(2, 1)) for name, g in GATINGS.items()
    }
    learners |= {name: build() for name, build in CLOSED_FORMS.items()}
    for name, model in learners.items():
        model.learn(X[:48], Y[:48])
        before = model(X)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        model.save(folder / f"{name}.model")
        model.learn(X[48:], Y[48:])
        expected[f"{name}.pickle"] = expected[f"{name}.model"] = before, model(X)
    estimator = estimators.GLNClassifier(random_state=0).fit(X[:48], NAMES[:48])
    joblib.dump(estimator, folder / "estimator.joblib")
    both = [estimator.predict_proba(X), estimator.partial_fit(X[48:], NAMES[48:]).predict_proba(X)]
    expected["estimator.joblib"] = tuple(map(torch.from_numpy, both))
    for rule in ("published", "protective", "directional"):
        controller = RateController(rule)
        before = control(controller, slice(24))
        torch.save(controller.state_dict(), folder / f"rates-{rule}.pt")
        expected[f"rates-{rule}.pt"] = before, control(controller, slice(24, 48))
    methods = ["growpgln(layers=[2, 1])", "ewc(hidden=[5])", "naive(lr=1e30)"]
    result = experiments.compare(methods, seeds=[0, 1], progress=False)
    (folder / "results.json").write_text(result.to_json())
    (folder / "results.csv").write_text(result.table("csv"))
    torch.save(expected, folder / "expected.pt")
    lines = [f" {json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(public_names().items())]
    (folder / "names.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
