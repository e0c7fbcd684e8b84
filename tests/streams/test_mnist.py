import struct

import numpy as np
import pytest
import torch
from torchvision.datasets import MNIST
from torchvision.transforms import ToTensor

from avalanche_gln._reading.collating import read_tensors
from avalanche_gln._reading.reader import direct_reader
from avalanche_gln.streams import permuted_mnist, split_mnist
from tests.adapters import DATA, needs_mnist


@pytest.fixture
def root(tmp_path):
    """Forty random images in each of MNIST's files."""
    raw = tmp_path / "MNIST" / "raw"
    raw.mkdir(parents=True)
    random = np.random.default_rng(0)
    for part in ("train", "t10k"):
        images = struct.pack(">4i", 2051, 40, 28, 28) + random.bytes(40 * 784)
        (raw / f"{part}-images-idx3-ubyte").write_bytes(images)
        labels = struct.pack(">2i", 2049, 40) + bytes(range(10)) * 4
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(labels)
    return tmp_path


def from_torchvision(root, train):
    images, labels = zip(*MNIST(root, train, ToTensor()), strict=True)
    return torch.stack(images), torch.tensor(labels)


@pytest.mark.parametrize("scenario", ["domain", "class", "task"])
def test_split_serves_torchvisions_samples_in_order(root, scenario):
    benchmark = split_mnist(scenario, root)
    for stream in ("train", "test"):
        x, y = from_torchvision(root, stream == "train")
        for number, experience in enumerate(benchmark.streams[stream]):
            mine = y // 2 == number
            expected = x[mine], y[mine] if scenario == "class" else y[mine] % 2
            torch.testing.assert_close(read_tensors(experience.dataset), expected, rtol=0, atol=0)
            assert torch.equal(experience.dataset[3][0], x[mine][3])
            assert experience.task_labels == [number if scenario == "task" else 0]


def test_each_experience_has_its_own_permutation_for_training_and_testing(root):
    benchmark = permuted_mnist(3, "class", seed=5, root=root)
    random = np.random.RandomState(5)
    for number in range(3):
        order = random.permutation(784)
        for stream in ("train", "test"):
            x, y = from_torchvision(root, stream == "train")
            expected = x.flatten(1)[:, order].view_as(x), y + 10 * number
            dataset = benchmark.streams[stream][number].dataset
            torch.testing.assert_close(read_tensors(dataset), expected, rtol=0, atol=0)
            assert torch.equal(dataset[7][0], expected[0][7])
    assert (benchmark.n_classes, permuted_mnist(3, root=root).n_classes) == (30, 10)


def test_permutations_share_the_images_and_the_validation_split(root):
    benchmark = permuted_mnist(2, root=root, validation=0.25)
    one, two = (direct_reader(part.dataset).sources[0] for part in benchmark.test_stream)
    assert one.data is two.data
    assert len(one) == 10
    assert np.array_equal(one.rows, two.rows)


def test_the_variable_names_the_default_root(root, monkeypatch):
    monkeypatch.setenv("AVALANCHE_GLN_DATA", str(root))
    assert len(split_mnist().train_stream[0].dataset) == 8


def test_missing_data_says_where_to_put_it(tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte") as error:
        split_mnist(root=tmp_path)
    assert str(tmp_path / "MNIST" / "raw") in str(error.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [0, 10, 1000])
def test_a_truncated_file_is_reported(root, size):
    path = root / "MNIST" / "raw" / "train-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(OSError, match="damaged or incomplete"):
        split_mnist(root=root)


@pytest.mark.parametrize("bad", [{"n_experiences": 0}, {"seed": -1}, {"scenario": "tasks"}])
def test_bad_arguments_are_named(bad, tmp_path):
    with pytest.raises(ValueError, match=next(iter(bad))):
        permuted_mnist(root=tmp_path, **bad)


@needs_mnist
def test_real_split_sizes():
    benchmark = split_mnist(root=DATA)
    sizes = [[len(part.dataset) for part in stream] for stream in benchmark.streams.values()]
    assert sizes == [[12665, 12089, 11263, 12183, 11800], [2115, 2042, 1874, 1986, 1983]]
