"""Rows kept in 16 bits, to multiply them quickly with a batch of contexts."""

from collections.abc import Callable

import numpy as np

from avalanche_gln.models._data.arrays import Array, Table, aligned
from avalanche_gln.models._kernels.launch import in_parallel
from avalanche_gln.models._kernels.products import ROWS, TILE, estimate, quantize
from avalanche_gln.models._kernels.simd import LANES
from avalanche_gln.models._search.base import FLOAT32_ERROR, FLOAT64_ERROR

_UNDERFLOW = 1e-36


def _quantized(rows: Array, origin: Array) -> tuple[Array, Array]:
    codes, facts = aligned(rows.shape, np.int16), np.empty((len(rows), 3))
    in_parallel(quantize, len(rows), 20 * rows.size, rows, origin, codes, facts)
    return codes.view(np.int32), facts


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
        self.longest = self.coarsest = 0.0

    def __len__(self) -> int:
        return len(self.codes.values)

    def append(self, rows: Array) -> None:
        """Add padded ``rows`` ``[rows, width]``."""
        codes, facts = _quantized(rows, self.origin)
        scales, lengths, lost = facts.T
        self.codes.append(len(rows))[:] = codes
        terms = self.terms.append(len(rows))
        terms[:, 0] = lengths**2 if self.distances else 0
        terms[:, 1] = -2 * scales if self.distances else scales
        self.longest = max(self.longest, lengths.max(initial=0))
        self.coarsest = max(self.coarsest, lost.max(initial=0))


class Query:
    """A batch of padded contexts ``[batch, width]``, ready to be scored against a sketch.

    Attributes:
        errors: ``[batch]``, a bound on the error of every score of a sample.
        squares: ``[batch]``, the term that turns a score into a squared distance.
        distance_errors: ``[batch]``, the bound once that term is added in float32.
    """

    def __init__(self, sketch: Sketch, contexts: Array) -> None:
        self._sketch = sketch
        self._codes, facts = _quantized(contexts, sketch.origin)
        self._scales, lengths, lost = facts.T
        self.squares = lengths**2

        rounding = lost * sketch.longest + (lengths + lost) * sketch.coarsest
        self.errors = rounding + FLOAT32_ERROR * lengths * sketch.longest + _UNDERFLOW
        if sketch.distances:
            self.errors *= 2
            self.errors += FLOAT32_ERROR * sketch.longest**2 + FLOAT64_ERROR * self.squares
        self.distance_errors = 2 * self.errors + FLOAT32_ERROR * self.squares
        self.errors = self.errors.astype(np.float32)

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
        scales[:n_samples] = self._scales
        for index, tile in enumerate(tiles):
            batch = self._codes[index * TILE : (index + 1) * TILE]
            tile[:, : len(batch)] = batch.T

        def score(start: int, stop: int, sums: Array, scores: Array) -> None:
            # A block meets all tiles in a row, so it is read from memory once.
            for item in range(start, stop):
                first, index = item // n_tiles * block, item % n_tiles
                rows, samples = slice(first, first + block), slice(index * TILE, (index + 1) * TILE)
                tile = (self._codes[samples], tiles[index], scales[samples])
                estimate(codes[rows], terms[rows], *tile, sums, scores)
                visit(slice(samples.start, min(samples.stop, n_samples)), first, scores)

        def space() -> tuple[Array, Array]:
            return np.zeros((ROWS, TILE), np.int32), aligned((n_slabs, block, LANES))

        n_items = -(-len(codes) // block) * n_tiles
        in_parallel(score, n_items, 2 * n_samples * codes.size, scratch=space)

    def squared_distances(self) -> Array:
        """Every estimate at once: float32 ``[batch, rows]``, within ``distance_errors``."""
        result = np.empty((len(self._codes), len(self._sketch)), np.float32)

        def fill(samples: slice, _: int, scores: Array) -> None:
            by_sample = scores.transpose(0, 2, 1).reshape(-1, result.shape[1])
            squares = self.squares[samples, None].astype(np.float32)
            np.add(by_sample[: len(squares)], squares, out=result[samples])

        self.scan(fill)
        return result
