"""Final accuracy on the start of each experience, with networks of the published size."""

from functools import cache

import pytest

from avalanche_gln.strategies import GLN, AdaptivePGLN, GrowPGLN, ProtoGLN
from avalanche_gln.streams import from_tensors, permuted_mnist, read_tensors, split_mnist
from tests.adapters import DATA, needs_mnist, silent, stream_accuracy


@cache
def shortened(name):
    def start(stream, size):
        return [read_tensors(experience.dataset.subset(range(size))) for experience in stream]

    whole, size = (
        (split_mnist(root=DATA), 1000) if name == "split" else (permuted_mnist(3, root=DATA), 2000)
    )
    return from_tensors(start(whole.train_stream, size), start(whole.test_stream, 500))


# Each bound is about two points below the worse of seeds 0 and 1.
@needs_mnist
@pytest.mark.parametrize(
    ("name", "kind", "options", "least"),
    [
        ("split", GLN, {}, 0.865),
        ("split", ProtoGLN, {"n_prototypes": 16}, 0.85),
        ("split", GrowPGLN, {"threshold": 6.0, "dropout": 0.7}, 0.915),
        ("split", AdaptivePGLN, {}, 0.945),
        ("permuted", AdaptivePGLN, {"max_memory": "16MiB"}, 0.88),
        ("permuted", GLN, {}, 0.74),
        ("permuted", ProtoGLN, {"n_prototypes": 16}, 0.765),
        ("permuted", GrowPGLN, {}, 0.76),
    ],
)
def test_accuracy(name, kind, options, least):
    benchmark, strategy = shortened(name), kind(**options, seed=0, evaluator=silent)
    strategy.train(benchmark.train_stream)
    assert stream_accuracy(strategy, benchmark.test_stream) >= least
