import hashlib
import pickle
import struct

import numpy as np
import pytest
import torch
from torchvision.datasets import CIFAR10, CIFAR100

from avalanche_gln.streams import split_cifar10, split_cifar100, split_fashion_mnist


def write_cifar(root, kind, n_classes, monkeypatch):
    """Files in CIFAR's format, with torchvision told to expect their checksums."""
    folder = root / kind.base_folder
    folder.mkdir()
    random, written = np.random.default_rng(0), {}

    def write(name, content):
        (folder / name).write_bytes(pickle.dumps(content))
        return hashlib.md5((folder / name).read_bytes()).hexdigest()

    for part in ("train_list", "test_list"):
        listing = []
        for name, _ in getattr(kind, part):
            rows = random.integers(256, size=(n_classes, 3072), dtype=np.uint8)
            key = "labels" if kind is CIFAR10 else "fine_labels"
            listing.append([name, write(name, {"data": rows, key: list(range(n_classes))})])
            written[part] = rows
        monkeypatch.setattr(kind, part, listing)
    checksum = write(kind.meta["filename"], {kind.meta["key"]: list(map(str, range(n_classes)))})
    monkeypatch.setattr(kind, "meta", {**kind.meta, "md5": checksum})
    return written["test_list"]


@pytest.mark.parametrize(
    ("build", "kind", "n_classes", "size"),
    [(split_cifar10, CIFAR10, 10, 2), (split_cifar100, CIFAR100, 100, 10)],
)
def test_cifar_is_served_channels_first(tmp_path, monkeypatch, build, kind, n_classes, size):
    rows = write_cifar(tmp_path, kind, n_classes, monkeypatch)
    benchmark = build("class", tmp_path)
    assert benchmark.n_experiences == n_classes // size
    assert len(benchmark.train_stream[0].dataset) == size * len(kind.train_list)
    x, y, task = benchmark.test_stream[2].dataset[1]
    assert (y, task) == (2 * size + 1, 0)
    # A row of the file is the red plane, then the green, then the blue.
    assert torch.equal(x, torch.from_numpy(rows[y]).view(3, 32, 32) / 255)
    assert build("task", tmp_path).test_stream[2].dataset[1][1:] == [1, 2]


def test_an_altered_cifar_file_is_not_opened(tmp_path, monkeypatch):
    write_cifar(tmp_path, CIFAR10, 10, monkeypatch)
    (tmp_path / CIFAR10.base_folder / "test_batch").write_bytes(b"truncated")
    with pytest.raises(OSError, match="damaged"):
        split_cifar10(root=tmp_path)


def test_fashion_mnist_reads_idx_files(tmp_path):
    raw = tmp_path / "FashionMNIST" / "raw"
    raw.mkdir(parents=True)
    images = np.random.default_rng(0).integers(256, size=(20, 28, 28), dtype=np.uint8)
    labels = bytes(range(10)) * 2
    for part in ("train", "t10k"):
        header = struct.pack(">4i", 2051, 20, 28, 28)
        (raw / f"{part}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 20) + labels)
    dataset = split_fashion_mnist("domain", tmp_path).train_stream[3].dataset
    assert list(dataset.targets) == [0, 1, 0, 1]
    assert torch.equal(dataset[3][0], torch.from_numpy(images[17])[None] / 255)


@pytest.mark.parametrize("build", [split_fashion_mnist, split_cifar10, split_cifar100])
def test_missing_data_says_where_to_put_it(tmp_path, build):
    with pytest.raises(FileNotFoundError, match=tmp_path.name):
        build(root=tmp_path)


def test_cifar100_refuses_uneven_experiences_before_reading(tmp_path):
    with pytest.raises(ValueError, match="divide"):
        split_cifar100(root=tmp_path, n_experiences=7)
