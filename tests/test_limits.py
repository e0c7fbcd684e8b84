"""A size past a stated limit is refused before anything large is made."""

from itertools import count, repeat

import pytest
import torch

from avalanche_gln import streams
from avalanche_gln.experiments import ConfigurationError, Method, compare
from avalanche_gln.lightning import StreamDataModule

FLAT = torch.nn.Flatten()
PAIR = torch.eye(2), [0, 1]


@pytest.mark.parametrize(
    ("build", "said"),
    [
        (lambda root: streams.permuted_mnist(10**9, root=root), "from 1 to 1000"),
        (lambda root: streams.rotated_mnist(root=root, angles=count()), "100 angles at most"),
        (lambda root: streams.rotated_mnist(101, root=root, angles=count()), "from 1 to 100,"),
        (lambda root: streams.omniglot(10**9, root=root), "from 1 to 50"),
        (lambda root: streams.split_cifar100(root=root, n_experiences=10**9), "must divide"),
        (lambda root: streams.from_folder(root, features=FLAT, image_size=10**6), "from 1 to 2048"),
        (lambda root: streams.from_table(root / "a.csv", skip_rows=10**10), "0 to 1000000"),
        (lambda _: streams.from_tensors(repeat(PAIR), repeat(PAIR)), "10,000 pairs at most"),
        (lambda _: streams.split_classes(torch.eye(20), [0, 1] * 10, None, 10**9), "only 2"),
        (lambda _: StreamDataModule(streams.split_digits(), num_workers=10**6), "0 to 256"),
    ],
)
def test_a_builder_refuses_before_it_reads_any_file(build, said, tmp_path):
    with pytest.raises(ValueError, match=said):
        build(tmp_path)


def stream(pair, n_experiences=1):
    return streams.from_tensors([pair] * n_experiences, [pair] * n_experiences)


@pytest.mark.parametrize(
    ("method", "said"),
    [
        (Method("naive", hidden=[10**7]), "10,000,000 hidden neurons, and the limit is 65,536"),
        (Method("ewc", hidden=[20_000, 20_000]), "weights, and the limit is 268,435,456"),
        (Method("naive", hidden=[1] * 101), "101 hidden layers"),
        (Method("naive", epochs=10**9), "epochs must be a whole number from 1 to 10000"),
        (Method("naive", batch_size=10**10), "batch_size must be .* to 1048576"),
        (Method("agem", sample_size=10**9), "sample_size must be .* to 65536"),
        (Method("generative-replay", latent_size=10**9), "latent_size must be .* to 16384"),
    ],
)
def test_a_hyperparameter_is_refused(method, said):
    with pytest.raises(ConfigurationError, match=said):
        compare([method], stream(PAIR), progress=False)


@pytest.mark.parametrize("name", ["replay", "der", "er-ace", "agem"])
def test_a_buffer_takes_only_what_the_data_fills(name):
    method = Method(name, mem_size=10**12, hidden=[2])
    [run] = compare([method], stream(PAIR, 2), seeds=[0], progress=False).methods[0].runs
    assert run.error is None
    assert run.sizes["bytes"][-1] < 10_000


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"seeds": count()}, "1000 seeds at most"),
        ({"trials": 10**9, "tune": True}, "trials must be a whole number from 1 to 1000"),
        ({"jobs": 10**6}, "jobs must be a whole number from 1 to 256"),
        ({"threads": 10**6}, "threads must be a whole number from 1 to 1024"),
        ({"benchmark": "permuted-mnist(n_experiences=1000000000)"}, "from 1 to 1000"),
        ({"benchmark": lambda: stream(PAIR, 1001)}, "1,001 experiences"),
        ({"benchmark": lambda: stream((PAIR[0], [0, 10**9]))}, "Number the classes from 0"),
        ({"benchmark": lambda: stream((torch.ones(2, 10**5), [0, 1]))}, "covariance is 16,384"),
    ],
)
def test_a_comparison_is_refused(arguments, said):
    with pytest.raises(ConfigurationError, match=said):
        compare(["slda"], progress=False, **arguments)
