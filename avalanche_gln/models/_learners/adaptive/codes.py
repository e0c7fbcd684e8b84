"""Two coarse ways to hold samples: a byte for each feature, or digits along principal axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._kernels.directory import MIDDLE, SEARCHED, TILE
from avalanche_gln.models._learners.adaptive.metric import Metric, principal_axes

#: Where each of a word's eight digits lies. Neighbours are 16 bits apart, as the search reads them.
_SHIFTS = np.array([0, 16, 4, 20, 8, 24, 12, 28], np.uint32)
#: The raw samples in a range of a block's places.
Rows = Callable[[slice], Array]


def pieces(size: int, width: int) -> list[slice]:
    """Ranges that cover ``size`` samples, each small enough to decode at once."""
    step = max(2**23 // width, 1)
    return [slice(start, start + step) for start in range(0, size, step)]


def tiled(size: int) -> int:
    """``size``, rounded up to whole tiles."""
    return -(-size // TILE) * TILE


@dataclass(frozen=True)
class Bytes:
    """A sample is ``centre + step * codes[sample]``."""

    centre: Array
    step: Array
    codes: Array

    @classmethod
    def of(cls, rows: Array) -> "Bytes":
        """Divide each feature's range into 254 steps."""
        low, high = rows.min(axis=0), rows.max(axis=0)
        centre, step = (low + high) / 2, (high - low) / 254
        codes = np.rint((rows - centre) / np.maximum(step, 1e-35)).clip(-127, 127)
        return cls(centre, step, codes.astype(np.int8))

    def decode(self, index: slice | Array) -> Array:
        """Some samples, ``[samples, width]``."""
        return self.centre + self.step * self.codes[index]

    def select(self, index: Array) -> "Bytes":
        """Only these samples."""
        return replace(self, codes=self.codes[index])

    def norms(self, metric: Metric) -> Array:
        """Each sample's squared distance from the metric's centre."""
        frame = np.vstack([self.centre - metric.centre, self.step]) * metric.scale
        basis, step, norms = metric.basis[: len(metric.mild)], 2**17 // len(self.step) + 1, []
        for start in range(0, len(self.codes), step):
            scaled = self.codes[start : start + step] * frame[1]
            scaled += frame[0]
            norms.append(_squares(scaled) - np.square(scaled @ basis.T) @ metric.mild)
        return np.concatenate(norms)

    @classmethod
    def restore(cls, state: State, size: int, width: int) -> "Bytes":
        """The inverse of ``vars``."""
        centre, step = (take(state, name, np.float32, width).copy() for name in ("centre", "step"))
        return cls(centre, step, take(state, "codes", np.int8, size, width).copy())


@dataclass(frozen=True)
class Digits:
    """A sample is ``origin + unit * (coordinates * gains) @ axes``.

    A coordinate has a high digit of four bits and, on the leading axes, a low one. Dropping the
    last word of either kind frees memory and changes no other digit.

    Attributes:
        high, low: ``[words, samples in whole tiles]``, eight digits a word.
        worth: The share of the samples' variance that would be lost with each high word, with each
            low word and (first in the last row) with any bytes that are held beside the digits.
    """

    origin: Array
    unit: Array
    axes: Array
    gains: Array
    high: Array
    low: Array
    worth: Array

    @classmethod
    def of(cls, rows: Rows, size: int, n_words: int, metrics: Sequence[Metric]) -> "Digits":
        """Find the axes along which the samples vary most, as ``metrics`` see it."""
        scale = sum(metric.scale for metric in metrics)
        assert isinstance(scale, np.ndarray)

        def whiten(scaled: Array, power: float = 1) -> Array:
            for metric in metrics:  # They concern different features.
                scaled = metric.whiten(scaled, power)
            return scaled

        parts = pieces(size, len(scale))
        typical = rows(slice(None, None, len(parts)))
        origin = typical.mean(axis=0, dtype=np.float64).astype(np.float32)
        typical = whiten((typical - origin) * scale)
        directions = whiten(principal_axes(typical, 8 * n_words)[0], -1)
        largest = np.maximum(abs(directions).max(axis=1, keepdims=True), 1e-20)
        axes = np.rint(directions / largest * 127).astype(np.int8)

        # Least squares against the rounded axes, so that their rounding costs next to nothing.
        basis = whiten(axes.astype(np.float32))
        products = (basis @ basis.T).astype(np.float64)
        lengths = products.diagonal()
        encoder = np.linalg.inv(products + np.diag(lengths == 0)).astype(np.float32) @ basis
        if len(parts) == 1:
            coordinates = typical @ encoder.T
        else:
            encoder = whiten(encoder)
            coordinates = np.vstack([(rows(part) - origin) * scale @ encoder.T for part in parts])
        gains = np.maximum(abs(coordinates).max(axis=0), 1e-20) / np.float32(MIDDLE * 17 / 16)
        codes = np.zeros((tiled(size), len(axes)), np.uint8)
        codes[:size] = np.rint(coordinates / gains * 16 + 127.5).clip(0, 255)

        total = max(float(_squares(typical).mean()), 1e-20)
        worth = np.zeros((3, n_words), np.float32)
        for kind, variance in enumerate((np.square(coordinates).mean(axis=0), gains**2 / 12)):
            worth[kind] = (variance * lengths / total).reshape(-1, 8).sum(axis=1)
        worth[2, 0] = max(1 - worth[0].sum(), 0)
        unit = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        return cls(origin, unit, axes, gains, _pack(codes >> 4), _pack(codes & 15), worth)

    def decode(self, index: slice | Array, size: int) -> Array:
        """Some of the ``size`` samples, ``[samples, width]``."""
        coordinates = _coordinates(self.high[:, :size][:, index], self.low[:, :size][:, index])
        return self.origin + self.unit * (coordinates * self.gains @ self.axes.astype(np.float32))

    def select(self, index: Array) -> "Digits":
        """Only these samples."""
        padding = ((0, 0), (0, tiled(len(index)) - len(index)))
        high, low = (np.pad(w[:, index], padding).copy() for w in (self.high, self.low))
        return replace(self, high=high, low=low)

    def cut(self, n_high: int, n_low: int) -> "Digits":
        """Only the leading words."""
        lengths = {"high": n_high, "low": n_low, "axes": 8 * n_high, "gains": 8 * n_high}
        shorter = {name: n for name, n in lengths.items() if n < len(getattr(self, name))}
        return replace(
            self, **{name: getattr(self, name)[:n].copy() for name, n in shorter.items()}
        )

    @property
    def searched(self) -> tuple[int, int]:
        """The high and the low words that a search reads."""
        n_high = min(len(self.high), SEARCHED)
        return n_high, min(len(self.low), SEARCHED - n_high)

    def measured(self, metric: Metric, size: int) -> tuple[Array, Array]:
        """What a search needs: each sample's norm as it sees it, and a bound on all their scores.

        A score is quadratic in the coordinates, and `recall` takes the least of a diagonal
        quadratic that lies below it. The bound is that one's linear terms, inverse curvatures
        and constant.
        """
        n_high, n_low = self.searched
        axes = self.axes[: 8 * n_high] * self.gains[: 8 * n_high, None]
        scaled = np.vstack([axes * self.unit, self.origin - metric.centre]) * metric.scale
        whitened = metric.whiten(scaled)
        products = whitened @ whitened.T
        square, linear, constant = products[:-1, :-1], products[-1, :-1], products[-1, -1]
        coordinates = _coordinates(self.high[:n_high, :size], self.low[:n_low, :size])
        own = np.einsum("ij,ij->i", coordinates @ square, coordinates)
        norms = constant + 2 * (coordinates @ linear) + own

        live = square.diagonal() > 1e-12 * square.diagonal().max() + 1e-30
        lengths = np.sqrt(square.diagonal()[live], dtype=np.float64)
        angles = square[live][:, live] / np.outer(lengths, lengths)
        inverse = np.zeros(len(square))
        inverse[live] = 1 / (max(np.linalg.eigvalsh(angles).min(initial=1), 1e-6) * lengths**2)
        return norms, np.concatenate([linear, inverse, [constant]]).astype(np.float32)

    @classmethod
    def restore(cls, state: State, size: int, width: int) -> "Digits":
        """The inverse of ``vars``."""
        origin, unit = (take(state, name, np.float32, width) for name in ("origin", "unit"))
        high, low = (take(state, name, np.int32, None, tiled(size)) for name in ("high", "low"))
        axes = take(state, "axes", np.int8, 8 * len(high), width)
        gains = take(state, "gains", np.float32, len(axes))
        worth = take(state, "worth", np.float32, 3, None)
        fits = len(low) <= len(high) <= worth.shape[1] and 0 < len(axes) <= width
        require(fits, "a block's digits do not match its axes")
        return cls(*(part.copy() for part in (origin, unit, axes, gains, high, low, worth)))


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def _pack(digits: Array) -> Array:
    """``[samples, 8 * words]`` digits as ``[words, samples]``."""
    words = np.zeros((digits.shape[1] // 8, len(digits)), np.uint32)
    for place, shift in enumerate(_SHIFTS):
        words |= digits[:, place::8].T.astype(np.uint32) << shift
    return words.view(np.int32)


def _coordinates(high: Array, low: Array) -> Array:
    """The inverse of `_pack` for both kinds of digit, as float32 around 0."""

    def unpack(words: Array) -> Array:
        digits = (words.view(np.uint32)[:, None] >> _SHIFTS[:, None] & 15).astype(np.float32)
        return digits.reshape(8 * len(words), words.shape[1]) - np.float32(MIDDLE)

    coordinates = unpack(high)
    coordinates[: 8 * len(low)] += unpack(low) / 16
    return coordinates.T
