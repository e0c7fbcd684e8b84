"""Split Fashion-MNIST (data: Xiao, Rasul and Vollgraf) and Split CIFAR (data: Krizhevsky)."""

from numbers import Integral

from torchvision.datasets import CIFAR10, CIFAR100, FashionMNIST

from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams._benchmark import Benchmark, Scenario, check_options, split_by_class
from avalanche_gln.streams._mnist import load_mnist
from avalanche_gln.streams._root import Root, data_root, missing_data


def split_fashion_mnist(
    scenario: Scenario = "domain",
    root: Root = None,
    *,
    validation: float = 0.0,
    download: bool = False,
    seed: int | None = None,
) -> Benchmark:
    """Five experiences of two classes each: ``[1, 28, 28]`` images in 0..1.

    ``root`` holds ``FashionMNIST/raw``. The arguments are those of :func:`split_mnist`.
    """
    check_options(scenario, validation, seed)
    train, test = load_mnist(root, download, FashionMNIST, "fashionmnist")
    return split_by_class(train, test, 5, scenario, validation, seed)


def split_cifar10(
    scenario: Scenario = "domain",
    root: Root = None,
    *,
    validation: float = 0.0,
    download: bool = False,
    seed: int | None = None,
) -> Benchmark:
    """Five experiences of two classes each: ``[3, 32, 32]`` images in 0..1.

    ``root`` holds ``cifar-10-batches-py``. The arguments are those of :func:`split_mnist`.
    """
    check_options(scenario, validation, seed)
    train, test = _load_cifar(CIFAR10, root, download)
    return split_by_class(train, test, 5, scenario, validation, seed)


def split_cifar100(
    scenario: Scenario = "domain",
    root: Root = None,
    *,
    n_experiences: int = 10,
    validation: float = 0.0,
    download: bool = False,
    seed: int | None = None,
) -> Benchmark:
    """Equal runs of consecutive classes: ``[3, 32, 32]`` images in 0..1.

    ``root`` holds ``cifar-100-python``, and ``n_experiences`` must divide 100. The other
    arguments are those of :func:`split_mnist`.
    """
    check_options(scenario, validation, seed)
    if not isinstance(n_experiences, Integral) or n_experiences < 1 or 100 % int(n_experiences):
        raise ValueError(f"n_experiences must divide the 100 classes, not {n_experiences!r}.")
    train, test = _load_cifar(CIFAR100, root, download)
    return split_by_class(train, test, n_experiences, scenario, validation, seed)


def _load_cifar(kind: type[CIFAR10], root: Root, download: bool) -> tuple[Samples, Samples]:
    folder = data_root(root, kind.__name__.lower())
    unpacked = folder / kind.base_folder
    files = [name for name, _ in kind.train_list + kind.test_list] + [kind.meta["filename"]]
    if not download and not all((unpacked / name).is_file() for name in files):
        raise missing_data(kind.__name__, f"the unpacked files {', '.join(files)}", unpacked)
    try:
        # The files are pickles, so torchvision's checksums are what makes them safe to open.
        train, test = (kind(folder, train=flag, download=download) for flag in (True, False))
    except RuntimeError as error:
        raise OSError(f"{kind.__name__} in {unpacked} is damaged or altered: {error}") from error
    return (
        Samples.of(train.data.transpose(0, 3, 1, 2), train.targets),
        Samples.of(test.data.transpose(0, 3, 1, 2), test.targets),
    )
