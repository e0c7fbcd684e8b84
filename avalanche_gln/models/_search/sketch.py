"""Rows kept in 16 bits, to multiply them quickly with a batch of contexts."""

from collections.abc import Callable

import numpy as np

from avalanche_gln.models._data.arrays import Array, Table, aligned
from avalanche_gln.models._kernels.bounds import SHORTEST, bound_errors
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._kernels.products import FEW, ROWS, TILE, estimate, quantize
from avalanche_gln.models._kernels.simd import LANES
from avalanche_gln.models._kernels.single import STREAMS, score_rows

_TYPICAL = 256


def centre_of(rows: Array) -> Array:
    """The mean of some of the ``rows``, but for any that lie far out."""
    rows = rows[:: 1 + len(rows) // _TYPICAL].astype(np.float64)
    mean = rows.mean(axis=0)
    if len(rows) < 4:
        return mean
    squares = np.square(rows - mean).sum(axis=1)
    return rows[squares <= 8 * np.median(squares)].mean(axis=0)


def _quantize(rows: Array, origin: Array, codes: Array) -> Array:
    """Fill ``codes`` ``[rows, pairs]``, and return the facts of `quantize`."""
    facts = np.empty((len(rows), 3))
    in_parallel(quantize, len(rows), 20 * rows.size, rows, origin, codes.view(np.int16), facts)
    return facts


class Sketch:
    """Estimates of ``row · context``, or of ``|row - context|²`` less a term of the context alone.

    Distances are taken from ``origin``. It changes no result, but the nearer it lies to the data,
    the tighter the estimates are.
    """

    def __init__(self, origin: Array, *, distances: bool) -> None:
        self.origin = origin.astype(np.float64)
        self.distances = distances
        self.codes = Table(len(origin) // 2, np.int32)
        self.terms = Table(2, np.float32)
        self.row_bytes = 2 * len(origin) + 8
        #: The greatest length, rounding error, and share of the one in the other, of any row.
        self.extremes = (0.0, 0.0, 0.0)

    def __len__(self) -> int:
        return len(self.codes.values)

    def append(self, rows: Array) -> None:
        """Add padded ``rows`` ``[rows, width]``."""
        scales, lengths, lost = _quantize(rows, self.origin, self.codes.append(len(rows))).T
        terms = self.terms.append(len(rows))
        terms[:, 0] = lengths**2 if self.distances else 0
        terms[:, 1] = -2 * scales if self.distances else scales
        own = (lengths, lost, lost / np.maximum(lengths, SHORTEST))
        longest, coarsest, share = (
            float(v.max(initial=m)) for v, m in zip(own, self.extremes, strict=True)
        )
        self.extremes = longest, coarsest, share


class Query:
    """A batch of padded contexts ``[batch, width]``, ready to be scored against a sketch.

    Attributes:
        bounds: ``[3, batch]``, on the error of the scores.
        distance_bounds: The same, once `squares` are added to them in float32.
    """

    def __init__(self, sketch: Sketch, contexts: Array) -> None:
        self._sketch = sketch
        self._codes = aligned((len(contexts), contexts.shape[1] // 2), np.int32)
        self._facts = _quantize(contexts, sketch.origin, self._codes)
        self.bounds = np.empty((3, len(contexts)), np.float32)
        self.distance_bounds = np.zeros((3, len(contexts)))
        bounds = (self.bounds, self.distance_bounds)
        bound_errors(self._facts, sketch.extremes, sketch.distances, *bounds)

    @property
    def squares(self) -> Array:
        """``[batch]``, the float32 term that turns a score into a squared distance."""
        return np.square(self._facts[:, 1]).astype(np.float32)

    def scores(self) -> Array:
        """``[batch, rows]``, in the way that is quickest for a batch of less than `FEW`."""
        codes, terms = self._sketch.codes.values, self._sketch.terms.values
        scores = np.empty((len(self._codes), len(codes)), np.float32)
        arguments = (codes, terms, self._codes, self._facts, scores)
        in_parallel(score_rows, -(-len(codes) // STREAMS), 2 * codes.size * len(scores), *arguments)
        return scores

    def scan(self, visit: Callable[[slice, int, Array], None], block: int | None = None) -> None:
        """Score every tile of samples against the sketch, ``block`` rows at a time, in parallel.

        ``visit`` gets the samples, the block's first row, and the scores ``[slabs, block, LANES]``.
        """
        codes, terms = self._sketch.codes.values, self._sketch.terms.values
        n_samples, n_pairs = self._codes.shape
        block = max(1, min(block or len(codes), len(codes)))
        n_tiles, n_slabs = -(-n_samples // TILE), -(-min(TILE, n_samples) // LANES)
        tiles, scales = (
            aligned((n_tiles, n_pairs, TILE), np.int32),
            np.zeros(n_tiles * TILE, np.float32),
        )
        scales[:n_samples] = self._facts[:, 0]
        for index, tile in enumerate(tiles):
            batch = self._codes[index * TILE : (index + 1) * TILE]
            tile[:, : len(batch)] = batch.T

        def score(start: int, stop: int, sums: Array, scores: Array) -> None:
            # A block meets all tiles in a row, so it is read from memory once.
            for item in range(start, stop):
                first, index = item // n_tiles * block, item % n_tiles
                rows, samples = slice(first, first + block), slice(index * TILE, (index + 1) * TILE)
                tile = (min(TILE, n_samples - samples.start), tiles[index], scales[samples])
                estimate(codes[rows], terms[rows], *tile, sums, scores)
                visit(slice(samples.start, min(samples.stop, n_samples)), first, scores)

        def space() -> tuple[Array, Array]:
            return np.zeros((ROWS, TILE), np.int32), aligned((n_slabs, block, LANES))

        n_items = -(-len(codes) // block) * n_tiles
        in_parallel(score, n_items, 2 * n_samples * codes.size, scratch=space)

    def squared_distances(self) -> Array:
        """Every estimate at once: float32 ``[batch, rows]``, within ``distance_bounds``."""
        squares = self.squares[:, None]
        if len(squares) < FEW:
            return self.scores() + squares
        result = np.empty((len(self._codes), len(self._sketch)), np.float32)

        def fill(samples: slice, _: int, scores: Array) -> None:
            by_sample = scores.transpose(0, 2, 1).reshape(-1, result.shape[1])
            np.add(by_sample[: samples.stop - samples.start], squares[samples], out=result[samples])

        self.scan(fill)
        return result
