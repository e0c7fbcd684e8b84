"""Avalanche benchmarks served from memory, for our strategies and Avalanche's own."""

from avalanche_gln._common.moved import keep_old_names
from avalanche_gln._reading import batches, dataset, reader, samples
from avalanche_gln._reading.collating import read_tensors
from avalanche_gln.streams._arrays import split_classes
from avalanche_gln.streams._benchmark import Benchmark
from avalanche_gln.streams._blurry import blurry
from avalanche_gln.streams._digits import split_digits
from avalanche_gln.streams._features import with_features
from avalanche_gln.streams._folder import from_folder
from avalanche_gln.streams._mnist import permuted_mnist, split_mnist
from avalanche_gln.streams._npz import from_npz
from avalanche_gln.streams._omniglot import omniglot
from avalanche_gln.streams._path import from_path
from avalanche_gln.streams._rotated import rotated_mnist
from avalanche_gln.streams._table import from_table
from avalanche_gln.streams._tensors import from_tensors
from avalanche_gln.streams._vision import split_cifar10, split_cifar100, split_fashion_mnist

__all__ = [
    "Benchmark",
    "blurry",
    "from_folder",
    "from_npz",
    "from_path",
    "from_table",
    "from_tensors",
    "omniglot",
    "permuted_mnist",
    "read_tensors",
    "rotated_mnist",
    "split_cifar10",
    "split_cifar100",
    "split_classes",
    "split_digits",
    "split_fashion_mnist",
    "split_mnist",
    "with_features",
]

keep_old_names(__name__, _batches=batches, _dataset=dataset, _reader=reader, _samples=samples)
