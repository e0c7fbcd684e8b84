"""Turning whatever the user passes into clean arrays, or saying what is wrong with it."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor, nn
from torch._subclasses import FakeTensor

from avalanche_gln.models._data.arrays import Array

#: Beyond this, products of inputs could overflow float32.
LARGEST_VALUE = 1e12
#: Logits have a column for every label up to the largest.
MOST_CLASSES = 2**20
_FEATURE_BATCH = 256


def as_tensor(name: str, data: Any) -> Tensor:
    """``data`` as a dense tensor of real numbers, without a copy where possible."""
    if torch.jit.is_tracing() or isinstance(data, FakeTensor):
        raise RuntimeError(
            "This model cannot be traced or exported: it computes outside PyTorch's graph, which "
            "would record its output as a constant. Use save and load."
        )
    if not isinstance(data, Tensor):
        data = torch.from_numpy(_as_numbers(name, data))
    if data.is_complex():
        raise ValueError(f"{name} must hold real numbers, not {data.dtype}.")
    data = data.detach() if data.requires_grad else data
    return data if data.layout == torch.strided else data.to_dense()


def _as_numbers(name: str, data: Any) -> Array:
    try:
        if issparse(data):
            data = data.toarray()
        array = np.asarray(data)
        if array.dtype == object and not any(isinstance(value, str) for value in array.flat):
            # Columns of several types. Those of pandas have their own mark for a missing value.
            nullable = hasattr(data, "to_numpy")
            array = data.to_numpy(float, na_value=np.nan) if nullable else array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a tensor or an array of numbers: {error}") from None
    if array.dtype.kind in "OSTU":
        raise ValueError(
            f"{name} must be a tensor or an array of numbers, but it holds text. "
            "estimators.GLNClassifier takes text labels, and streams.from_table text in any column."
        )
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must be a tensor or an array of numbers, not of {array.dtype}.")
    # PyTorch takes neither read-only memory, negative strides nor foreign byte order.
    return np.require(array, array.dtype.newbyteorder("="), ["C", "W"])


def as_rows(name: str, data: Any, features: nn.Module | None = None) -> Array:
    """A batch as float32 ``[batch, width]``, after ``features`` if there are any."""
    batch = as_tensor(name, data)
    shape = batch.shape
    if shape and shape[0] == 0:
        return np.empty((0, 0), np.float32)
    if len(shape) < 2 or 0 in shape:
        raise ValueError(
            f"{name} must have shape [batch, ...] with at least one feature, not "
            f"{list(batch.shape)}. Pass a single sample as {name}[None]."
        )
    if features is not None:
        _check_values(name, batch.float())
        name, batch = f"features({name})", _extract(features, batch)
    rows = (batch if batch.dtype == torch.float32 else batch.cpu().float()).numpy(force=True)
    _check_values(name, rows, batch)
    return rows.reshape(len(rows), -1)


def as_samples(
    x: Any, context: Any, features: nn.Module | None, widths: list[int] | None
) -> list[Array]:
    """The rows of ``x``, then those of ``context`` if given, of the ``widths`` seen before."""
    samples = [as_rows("x", x, features)]
    if context is not None:
        samples.append(as_rows("context", context))
        if len(samples[1]) != len(samples[0]):
            raise ValueError(f"x has {len(samples[0])} samples, but context has {len(samples[1])}.")
    if widths is None or len(samples[0]) == 0:
        return samples
    if len(samples) != len(widths):
        learned = "with" if context is None else "without"
        raise ValueError(f"The network has learned {learned} a context, so call it {learned} one.")
    for name, rows, width in zip(("x", "context"), samples, widths, strict=False):
        if rows.shape[1] != width:
            raise ValueError(
                f"{name} has width {rows.shape[1]}, but the network has learned on width {width}."
            )
    return samples


def _check_values(name: str, values: Array | Tensor, original: Tensor | None = None) -> None:
    if values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE:
        return
    source = torch.as_tensor(values if original is None else original).flatten(1).cpu().double()
    sample = int((~(source.abs() <= LARGEST_VALUE)).any(dim=1).nonzero()[0])
    if source[sample].isfinite().all():
        raise ValueError(f"{name} holds values beyond ±{LARGEST_VALUE:g} in sample {sample}.")
    fault = "NaN" if source[sample].isnan().any() else "infinity"
    raise ValueError(f"{name} holds {fault} in sample {sample}; all values must be finite.")


def _extract(features: nn.Module, batch: Tensor) -> Tensor:
    weight = next(features.parameters(), torch.empty(0, device=batch.device))
    takes_tokens = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in features.modules())
    dtype = batch.dtype if takes_tokens and not batch.is_floating_point() else weight.dtype
    try:
        with torch.no_grad(), torch.autocast(weight.device.type, enabled=False):
            pieces = [
                features(part.to(weight.device, dtype)) for part in batch.split(_FEATURE_BATCH)
            ]
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise ValueError(f"features cannot take the shape {list(batch.shape)}: {error}") from error
    if not all(isinstance(piece, Tensor) and piece.ndim >= 2 for piece in pieces):
        raise ValueError("features must return one tensor of shape [batch, ...].")
    return torch.cat(pieces)


def as_labels(data: Any, n_classes: int | None) -> Array:
    """Labels as int64 ``[batch]``."""
    tensor = as_tensor("y", data)
    values = (tensor if tensor.dtype == torch.int64 else tensor.cpu().double()).numpy(force=True)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y must hold one label per sample, not shape {list(values.shape)}.")
    limit = n_classes or MOST_CLASSES
    # As unsigned numbers, negative ones are too large.
    if values.dtype == np.int64 and values.view(np.uint64).max(initial=0) < limit:
        return values.copy()
    if n_classes is None:
        too_large = f"Labels must be below {MOST_CLASSES}; number the classes from 0"
    else:
        too_large = f"Labels must be below n_classes={n_classes}"
    for wrong, rule in (
        (~np.isfinite(values), "Labels must be finite, not NaN or infinity"),
        (values != np.floor(values), "Labels must be whole numbers, not fractional"),
        (values < 0, "Labels must not be negative"),
        (values >= limit, too_large),
    ):
        if wrong.any():
            raise ValueError(f"{rule}: y[{wrong.argmax()}] is {values[wrong.argmax()]:g}.")
    return values.astype(np.int64)
