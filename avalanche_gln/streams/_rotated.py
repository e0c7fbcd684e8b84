"""Rotated MNIST (data: LeCun, Cortes and Burges)."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from numbers import Real

import numpy as np
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import rotate

from avalanche_gln._common.checks import whole_number
from avalanche_gln._reading.samples import Samples
from avalanche_gln.streams._benchmark import Benchmark, Scenario, check_options
from avalanche_gln.streams._mnist import load_mnist
from avalanche_gln.streams._root import Root

_ISYANA_ANGLES = (38, 141, 73, 138, 134, 80, 145, 130, 72, 135)
_MAX_ANGLES = 100


def rotated_mnist(
    n_experiences: int | None = None,
    scenario: Scenario = "domain",
    root: Root = None,
    *,
    angles: Iterable[float] = _ISYANA_ANGLES,
    validation: float = 0.0,
    download: bool = False,
) -> Benchmark:
    """All of MNIST at one angle per experience: ``[1, 28, 28]`` images in 0..1.

    The images are rotated once, bilinearly, and each experience takes 55 MB. ``scenario`` is that
    of :func:`permuted_mnist`; ``root``, ``validation`` and ``download`` are those of
    :func:`split_mnist`.

    Args:
        n_experiences: how many of the angles to use, from the first. None uses them all.
            The limit is 100.
        angles: in degrees, anticlockwise. The default is the ten behind ISYANA's figures.
    """
    check_options(scenario, validation)
    chosen = list(islice(angles, _MAX_ANGLES + 1)) if isinstance(angles, Iterable) else []
    if not chosen or not all(isinstance(a, Real) and math.isfinite(a) for a in chosen):
        raise ValueError(f"angles must be a list of finite numbers of degrees, not {angles!r}.")
    if n_experiences is not None:
        whole_number("n_experiences", n_experiences, 1, min(len(chosen), _MAX_ANGLES))
    elif len(chosen) > _MAX_ANGLES:
        raise ValueError(f"There may be {_MAX_ANGLES} angles at most, since each takes 55 MB.")
    step = 10 if scenario == "class" else 0
    train, test = (
        [
            replace(part, data=_rotated(part, float(angle)), labels=part.labels + step * i)
            for i, angle in enumerate(chosen[:n_experiences])
        ]
        for part in load_mnist(root, download)
    )
    return Benchmark(train, test, scenario, validation, input_kind="pixels")


def _rotated(samples: Samples, angle: float) -> np.ndarray:
    # As channels of one image, a chunk shares its sampling grid and stays in the cache.
    chunks = torch.from_numpy(samples.data)[:, 0].split(64)
    turned = [rotate(chunk, angle, InterpolationMode.BILINEAR) for chunk in chunks]
    return torch.cat(turned)[:, None].numpy()
