"""Omniglot with one experience per alphabet, as in ISYANA's paper."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from avalanche_gln._common.checks import whole_number
from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams._benchmark import Benchmark, Scenario, check_options
from avalanche_gln.streams._omniglot_files import N_CHARACTERS, SIZE, read_alphabets
from avalanche_gln.streams._root import Root

_N_TRAIN = 14
_SIDE = 28
_N_COPIES = 10  # Of each kind.
_MAX_DEGREES = 20
_MAX_SHIFT = 10  # In the original's 105 pixels, so that the drawing stays on the image.


def omniglot(
    n_experiences: int = 50,
    scenario: Scenario = "task",
    seed: int = 0,
    root: Root = None,
    *,
    augment: bool = True,
    validation: float = 0.0,
    download: bool = False,
) -> Benchmark:
    """Ten characters of one alphabet per experience: ``[1, 28, 28]`` images in 0..1, ink bright.

    Each character has 14 drawings to train on and 6 to test on.

    Args:
        n_experiences: the number of alphabets, up to 50.
        scenario: ``"task"`` labels the characters 0 to 9 and adds a task label, ``"domain"``
            leaves that out, and ``"class"`` gives experience i the labels ``10 i`` to ``10 i + 9``.
        seed: fixes the augmentation.
        root: the folder that holds ``images_background`` and ``images_evaluation``, as archives
            or extracted, directly or in ``omniglot-py``; by default ``$AVALANCHE_GLN_DATA``, or
            else Avalanche's own data folder.
        augment: add to each training drawing 10 copies rotated by up to 20° and 10 shifted by up
            to 10 of its 105 pixels.
        validation: the fraction of the training drawings to hold out, with no copies on either
            side, and serve as ``test_stream`` in place of the test data.
        download: let torchvision fetch the data if it is missing.
    """
    check_options(scenario, validation)
    whole_number("n_experiences", n_experiences, 1, 50)
    random = np.random.RandomState(whole_number("seed", seed, 0, 2**32 - 1))
    n_held = min(max(round(validation * _N_TRAIN), 1), _N_TRAIN - 1) if validation else 0
    n_train = _N_TRAIN - n_held
    train, test = [], []
    for number, alphabet in enumerate(read_alphabets(root, download, n_experiences)):
        drawings = _smoothed(torch.from_numpy(alphabet))
        held = drawings[:, n_train:_N_TRAIN] if validation else drawings[:, _N_TRAIN:]
        first_label = N_CHARACTERS * number if scenario == "class" else 0
        train.append(_samples(drawings[:, :n_train], first_label, random if augment else None))
        test.append(_samples(held, first_label, None))
    return Benchmark(train, test, scenario, input_kind="pixels")


def _smoothed(images: Tensor) -> Tensor:
    """Blur as an antialiased resize would, so that one lookup can both move and shrink them."""
    pixels = torch.arange(SIZE, dtype=torch.float32)
    triangle = (1 - (pixels[:, None] - pixels).abs() * _SIDE / SIZE).clamp(min=0)
    triangle /= triangle.sum(dim=1, keepdim=True)
    return triangle @ images.float() @ triangle.T


def _samples(drawings: Tensor, first_label: int, random: np.random.RandomState | None) -> Samples:
    """Shrink ``[characters, drawings, 105, 105]``; with ``random``, copies follow each drawing."""
    images = drawings.flatten(0, 1)[:, None]
    n_views = 1 if random is None else 1 + 2 * _N_COPIES
    angle, shift = np.zeros((len(images), n_views)), np.zeros((2, len(images), n_views))
    if random is not None:
        size = (len(images), _N_COPIES)
        angle[:, 1 : 1 + _N_COPIES] = np.radians(_MAX_DEGREES) * random.uniform(-1, 1, size)
        shift[..., 1 + _N_COPIES :] = 2 * _MAX_SHIFT / SIZE * random.uniform(-1, 1, (2, *size))
    cos, sin = np.cos(angle), np.sin(angle)
    maps = torch.from_numpy(np.stack([cos, -sin, shift[0], sin, cos, shift[1]], axis=-1))
    shape = [len(images) * n_views, 1, _SIDE, _SIDE]
    grid = affine_grid(maps.float().view(-1, 2, 3), shape, align_corners=False)
    views = grid_sample(images, grid.view(len(images), -1, _SIDE, 2), align_corners=False)
    labels = first_label + np.arange(len(drawings)).repeat(drawings.shape[1] * n_views)
    return Samples.of(views.view(shape).round().to(torch.uint8), labels)
