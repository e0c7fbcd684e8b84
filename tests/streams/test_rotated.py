import numpy as np
import pytest
import torch
from scipy import ndimage

from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams import _rotated, read_tensors, rotated_mnist


@pytest.fixture
def images(monkeypatch):
    pixels = np.zeros((70, 1, 28, 28), dtype=np.uint8)
    pixels[..., 5:23, 5:23] = np.random.default_rng(0).integers(256, size=(70, 1, 18, 18))
    labels = np.arange(70) % 10
    parts = Samples.of(pixels, labels), Samples.of(pixels[:10], labels[:10])
    monkeypatch.setattr(_rotated, "load_mnist", lambda root, download: parts)
    return pixels / 255


def test_the_papers_angles_agree_with_scipy(images):
    benchmark = rotated_mnist()
    angles = [38, 141, 73, 138, 134, 80, 145, 130, 72, 135]
    for stream in (benchmark.train_stream, benchmark.test_stream):
        for experience, angle in zip(stream, angles, strict=True):
            x, y = read_tensors(experience.dataset)
            expected = ndimage.rotate(images[: len(x)], angle, (2, 3), reshape=False, order=1)
            np.testing.assert_allclose(x, expected, atol=0.51 / 255)
            assert torch.equal(y, torch.arange(len(x)) % 10)


def test_options(images):
    benchmark = rotated_mnist(2, "class", angles=np.array([0, 90, 5]), validation=0.3)
    assert benchmark.n_experiences == 2
    assert benchmark.train_stream[1].classes_in_this_experience == list(range(10, 20))
    upright, turned = (read_tensors(e.dataset)[0] for e in benchmark.test_stream)
    assert len(upright) == 20
    assert torch.equal(turned, upright.rot90(dims=(2, 3)))  # The same images are held out.
    assert [e.task_label for e in rotated_mnist(3, "task").train_stream] == [0, 1, 2]


@pytest.mark.parametrize(
    "arguments",
    [
        {"n_experiences": 11},
        {"n_experiences": 0},
        {"angles": []},
        {"angles": 3},
        {"angles": [np.nan]},
    ],
)
def test_senseless_arguments_are_named(arguments, tmp_path):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        rotated_mnist(root=tmp_path, **arguments)


def test_real_mnist(data_root):
    benchmark = rotated_mnist(1, root=data_root)
    x, _ = read_tensors(benchmark.test_stream[0].dataset)
    assert (len(benchmark.train_stream[0].dataset), len(x)) == (60_000, 10_000)
    assert float(x.mean()) == pytest.approx(0.1325, abs=0.001)  # Turning keeps MNIST's ink.
