"""The compiled search: 16-bit estimates decide, and float64 settles what they leave in doubt."""

import numpy as np

from avalanche_gln.models._data.arrays import Array
from avalanche_gln.models._data.batch import Batch
from avalanche_gln.models._kernels import single
from avalanche_gln.models._kernels.bounds import FLOAT64_ERROR, SLOPE
from avalanche_gln.models._kernels.gates import MEMO, nearest_members, sides_of_hyperplanes
from avalanche_gln.models._kernels.products import FEW
from avalanche_gln.models._kernels.simd import LANES
from avalanche_gln.models._search.base import BLOCK, Members, Search
from avalanche_gln.models._search.sketch import Query, Sketch

_PIECE = 8192


class SketchSearch(Search):
    """Searches a `Sketch` of the rows."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch, self.row_bytes = sketch, sketch.row_bytes

    def append(self, rows: Array) -> None:
        self.sketch.append(rows)

    def sides(self, contexts: Array, exact: Array, n_bits: int) -> Array:
        query = Query(self.sketch, contexts)
        regions = np.empty((len(exact) // n_bits, len(contexts)), np.int32)
        if len(contexts) < FEW:
            single.sides_of_hyperplanes(query.scores(), query.bounds, contexts, exact, regions)
            return regions

        def decide(samples: slice, first_row: int, scores: Array) -> None:
            estimates = (samples.start, samples.stop, first_row, scores, query.bounds)
            sides_of_hyperplanes(*estimates, contexts, exact, regions)

        query.scan(decide, BLOCK - BLOCK % n_bits)
        return regions

    def nearest(
        self, batch: Batch, exact: Array, members: Members, regions: Array
    ) -> tuple[Array, Array]:
        query, distances = self._query(batch), np.empty(regions.shape, np.float32)

        def decide(samples: slice, first_row: int, scores: Array) -> None:
            some = members.neurons_at(first_row)
            estimates = (samples.start, samples.stop, first_row, scores, query.bounds)
            lists = (exact, members.rows[some], members.sizes[some])
            outputs = (regions[some], distances[some], np.empty((LANES, MEMO, 2)))
            nearest_members(*estimates, batch.contexts, batch.metric, *lists, *outputs)

        if len(batch) < FEW:
            samples = (query.scores(), query.bounds, batch.contexts, batch.metric)
            outputs = (regions, distances, np.empty((MEMO, 2)))
            single.nearest_members(*samples, exact, members.rows, members.sizes, *outputs)
        else:
            query.scan(decide, members.block(len(exact)))
        if not batch.metric.size:
            distances += query.squares
        return distances, query.distance_bounds

    def _query(self, batch: Batch) -> Query:
        return Query(self.sketch, batch.contexts)


class ScaledSketchSearch(SketchSearch):
    """For samples that each bring their own scales ``s`` in `Batch.metric`.

    ``|s (z - p)|²`` is linear in ``(p, p²)``, so one product still gives every distance.
    """

    def __init__(self, typical: Array) -> None:
        super().__init__(Sketch(np.zeros(2 * typical.shape[1]), distances=False))
        self._origin = typical.mean(axis=0, dtype=np.float64)
        self._unit = typical.std(axis=0, dtype=np.float64) + 1

    def append(self, rows: Array) -> None:
        for start in range(0, len(rows), _PIECE):
            centred = (rows[start : start + _PIECE] - self._origin) / self._unit
            self.sketch.append(np.hstack([centred, centred**2], dtype=np.float32))

    def _query(self, batch: Batch) -> Query:
        centred = (batch.contexts - self._origin) / self._unit
        weights = np.square(batch.metric * self._unit)
        query = Query(self.sketch, np.hstack([-2 * weights * centred, weights], dtype=np.float32))
        query.bounds[:SLOPE] += FLOAT64_ERROR * (weights * centred**2).sum(axis=1)
        return query
