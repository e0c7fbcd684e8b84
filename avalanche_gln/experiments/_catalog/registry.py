"""The built-in benchmarks and methods. It imports no framework, so that ``--help`` is quick."""

from importlib import import_module
from pkgutil import iter_modules

from avalanche_gln.experiments._catalog import methods
from avalanche_gln.experiments._catalog.record import Record
from avalanche_gln.experiments._names import unknown

#: Each benchmark's function in ``avalanche_gln.streams``.
BENCHMARKS = {
    "digits": "split_digits",
    "split-mnist": "split_mnist",
    "permuted-mnist": "permuted_mnist",
    "rotated-mnist": "rotated_mnist",
    "omniglot": "omniglot",
    "split-fashion-mnist": "split_fashion_mnist",
    "split-cifar10": "split_cifar10",
    "split-cifar100": "split_cifar100",
    "data": "from_path",
}

DEFAULT_METHODS = (
    "gln",
    "protogln",
    "growpgln",
    "adaptivepgln",
    "isyana",
    "ewc",
    "si",
    "lwf",
    "naive",
)
#: For the user's own data, and for any embeddings.
_FOR_OWN_DATA = {
    "class": ("adaptivepgln", "ncm", "slda", "ranpac", "klda", "replay", "joint"),
    "domain": (
        "adaptivepgln",
        "slda",
        "ranpac",
        "isyana-directional",
        "ewc",
        "replay",
        "naive",
        "joint",
    ),
    "task": ("adaptivepgln", "isyana-directional", "ewc", "lwf", "replay", "naive", "joint"),
}
DEFAULT_SEEDS = (0, 1, 2)
DEFAULT_TRIALS = 12


def default_methods(scenario: str, own_data: bool) -> tuple[str, ...]:
    """The methods that are compared when none is named."""
    if own_data:
        return _FOR_OWN_DATA[scenario]
    # Of the papers' methods and their baselines, few can learn new classes without task ids.
    return DEFAULT_METHODS + (("ncm", "slda", "replay", "joint") if scenario == "class" else ())


def method_names() -> list[str]:
    """The built-in methods, found without importing their files."""
    files = sorted(module.name for module in iter_modules(methods.__path__))
    return [name.replace("_", "-") for name in files if not name.startswith("_")]


def record(name: str) -> Record:
    """The built-in method of this name."""
    if name not in method_names():
        raise unknown("method", name, method_names())
    return import_module(f"{methods.__name__}.{name.replace('-', '_')}").METHOD
