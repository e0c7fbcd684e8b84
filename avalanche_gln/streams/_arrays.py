"""A benchmark from one array of samples and one of labels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from avalanche_gln.streams._benchmark import Benchmark, Scenario
from avalanche_gln.streams._embedding import Features, Texts, embed, open_backbone
from avalanche_gln.streams._features import embed_rows
from avalanche_gln.streams._labels import as_names
from avalanche_gln.streams._split import Splitter
from avalanche_gln.streams._tables.encode import encode_words
from avalanche_gln.streams._tensors import as_array, as_inputs


def split_classes(
    x: Any,
    y: Any,
    test: tuple[Any, ...] | None = None,
    n_experiences: int | None = None,
    seed: int | None = None,
    *,
    features: Features | None = None,
    experience: Any = None,
    scenario: Scenario | None = None,
    validation: float = 0.0,
    test_share: float = 0.2,
    device: str | torch.device = "cpu",
    progress: bool = True,
    token_ids: bool = False,
) -> Benchmark:
    """Split samples into experiences by class. Other arguments are those of :func:`from_table`.

    Args:
        x: a tensor or array ``[samples, ...]``, served as float32 and unscaled, or a list of
            strings. Images of uint8, with their channels first, last or absent, are served as
            ``[channels, height, width]`` in 0..1.
        y: ``[samples]`` labels, as numbers or text. They are numbered from 0 in sorted order.
        test: ``(x, y)`` of the test data, or ``(x, y, experience)``.
        features: a backbone for the samples, as in :func:`with_features`.
        experience: ``[samples]``, the name of each sample's experience.
        token_ids: serve ``x`` as int64.

    Example:
        >>> benchmark = split_classes(torch.rand(50, 3), list("abcde") * 10, n_experiences=2)
        >>> [experience.classes_in_this_experience for experience in benchmark.train_stream]
        [[0, 1, 2], [3, 4]]
    """
    splitter = Splitter(n_experiences, seed, scenario, validation, test_share)
    given: dict[str, Any] = {"the training data": (x, y, experience)}
    if test is not None:
        if not isinstance(test, tuple | list) or len(test) != 2 + (experience is not None):
            raise ValueError("test must be (x, y), or (x, y, experience) if experience is given.")
        given["the test data"] = test
    inputs = [_inputs(part[0], f"x of {role}", token_ids) for role, part in given.items()]
    if len({(part.shape[1:], part.dtype) for part in inputs}) > 1:
        kinds = " and ".join(f"{part.dtype} {list(part.shape[1:])}" for part in inputs)
        raise ValueError(f"Training and test samples must be alike, but they are {kinds}.")

    def names(place: int, what: str) -> list[list[str]]:
        return [
            _names(part[place], len(samples), f"{what} of {role}")
            for (role, part), samples in zip(given.items(), inputs, strict=True)
        ]

    split = splitter.split(names(1, "y"), None if experience is None else names(2, "experience"))
    data = inputs[0] if test is None else np.concatenate(inputs)
    if features is None:
        if data.dtype == object:
            return split.serve(encode_words(data.tolist()), "table")
        return split.serve(data, "pixels" if data.dtype == np.uint8 else None)
    if data.dtype == object:
        vectors, size = embed(
            open_backbone(features, "text", device), Texts(data.tolist()), progress
        )
    else:
        vectors, size = embed_rows(data, features, device, progress)
    return split.serve(vectors, "embeddings", size)


def _inputs(values: Any, name: str, token_ids: bool) -> np.ndarray:
    """Strings as objects, images as uint8, token ids as int64, and anything else as float32."""
    flat = isinstance(values, list | tuple) or getattr(values, "ndim", None) == 1
    if flat and len(values) and all(isinstance(value, str) for value in values):
        return np.array([str(value) for value in values], dtype=object)
    x = as_array(values, name)
    if x.ndim < 2 or x.size == 0:
        raise ValueError(f"{name} must be shaped [samples, ...], not {list(x.shape)}.")
    if x.dtype != np.uint8 or x.ndim not in (3, 4) or token_ids:
        return as_inputs(x, name, token_ids)
    if x.ndim == 3:
        return x[:, None]
    return x.transpose(0, 3, 1, 2) if x.shape[3] in (1, 3) and x.shape[1] not in (1, 3) else x


def _names(values: Any, count: int, name: str) -> list[str]:
    array = np.asarray(values.tolist() if isinstance(values, Tensor) else values, dtype=object)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} needs one value for each of the {count} samples, but is shaped "
            f"{list(array.shape)}."
        )
    names = as_names(array.reshape(count))
    if "" in names:
        raise ValueError(f"{name} lacks {names.count('')} values, first at {names.index('')}.")
    return names
