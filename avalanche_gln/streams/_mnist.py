"""Split and Permuted MNIST (data: LeCun, Cortes and Burges)."""

from dataclasses import replace

import numpy as np
from torchvision.datasets import MNIST

from avalanche_gln._common.checks import whole_number
from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams._benchmark import (
    MAX_EXPERIENCES,
    Benchmark,
    Scenario,
    check_options,
    split_by_class,
)
from avalanche_gln.streams._root import Root, data_root, missing_data

_FILES = [name.removesuffix(".gz") for name, _ in MNIST.resources]


def split_mnist(
    scenario: Scenario = "domain",
    root: Root = None,
    *,
    validation: float = 0.0,
    download: bool = False,
    seed: int | None = None,
) -> Benchmark:
    """Five experiences, of the digits (0, 1) to (8, 9): ``[1, 28, 28]`` images in 0..1.

    Args:
        scenario: ``"domain"`` labels a digit with its parity, ``"class"`` with the digit itself,
            and ``"task"`` with its parity and a task label.
        root: the folder that holds ``MNIST/raw``; by default ``$AVALANCHE_GLN_DATA``, or else
            Avalanche's own data folder.
        validation: the fraction of each training experience to hold out and serve as
            ``test_stream`` in place of the test data.
        download: let torchvision fetch the data if it is missing.
        seed: draws the order of the classes, and so their pairs; None keeps them sorted. Outside
            the ``"class"`` scenario, the smaller class of a pair has the label 0.
    """
    check_options(scenario, validation, seed)
    train, test = load_mnist(root, download)
    return split_by_class(train, test, 5, scenario, validation, seed)


def permuted_mnist(
    n_experiences: int = 8,
    scenario: Scenario = "domain",
    seed: int = 0,
    root: Root = None,
    *,
    validation: float = 0.0,
    download: bool = False,
) -> Benchmark:
    """All of MNIST under one pixel permutation per experience, the first included.

    The experiences share one copy of the images. ``root``, ``validation`` and ``download`` are
    those of :func:`split_mnist`.

    Args:
        n_experiences: the number of permutations, up to 1,000. A longer stream extends a
            shorter one.
        scenario: ``"domain"`` labels an image with its digit, ``"task"`` adds a task label, and
            ``"class"`` gives experience i the labels ``10 i`` to ``10 i + 9``.
        seed: fixes the permutations.
    """
    check_options(scenario, validation)
    whole_number("n_experiences", n_experiences, 1, MAX_EXPERIENCES)
    random = np.random.RandomState(whole_number("seed", seed, 0, 2**32 - 1))
    orders = [random.permutation(28 * 28) for _ in range(n_experiences)]
    step = 10 if scenario == "class" else 0
    train, test = (
        [
            replace(part, columns=order, labels=part.labels + step * i)
            for i, order in enumerate(orders)
        ]
        for part in load_mnist(root, download)
    )
    return Benchmark(train, test, scenario, validation, input_kind="pixels")


def load_mnist(
    root: Root, download: bool = False, kind: type[MNIST] = MNIST, name: str = "mnist"
) -> tuple[Samples, Samples]:
    """Training and test samples of MNIST, or of a ``kind`` in its format that Avalanche keeps
    under ``name``."""
    folder = data_root(root, name)
    raw = folder / kind.__name__ / "raw"
    if not download and not all((raw / file).is_file() for file in _FILES):
        raise missing_data(kind.__name__, f"the unpacked files {', '.join(_FILES)}", raw)
    try:
        train, test = (kind(folder, train=flag, download=download) for flag in (True, False))
    except (AssertionError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise OSError(f"{kind.__name__} in {raw} is damaged or incomplete: {error}") from error
    return (
        Samples.of(train.data.unsqueeze(1), train.targets),
        Samples.of(test.data.unsqueeze(1), test.targets),
    )
