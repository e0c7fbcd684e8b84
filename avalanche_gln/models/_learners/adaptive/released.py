"""The adaptive network of file format 1, for prediction only."""

import numpy as np

from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.state import require, take
from avalanche_gln.models._gating.router import Layout

_NEIGHBOURS, _RIDGES, _PIECE = 96, (0.03, 3.0), 64
_NAMES = ("head_labels", "partners", "mixing", "prototype_ids", "prototypes", "inputs")
_NAMES_OF_FACTS = ("heads", "masses", "costs")


class Prototypes:
    """Kriging on the Euclidean nearest prototypes, each the mean of ``mass`` samples of a class."""

    def __init__(self, state: State, layout: Layout, n_heads: int) -> None:
        self.state = {k: state[k].copy() for k in (*_NAMES, *_NAMES_OF_FACTS) if k in state}
        own = self.state
        self.ids = take(own, "prototype_ids", np.int64, None)
        size = len(self.ids)
        self.contexts = self.inputs = take(
            own, "prototypes", np.float32, size, layout.context_width
        )
        if not layout.context_is_input:
            self.inputs = take(own, "inputs", np.float32, size, layout.input_width)
        self.heads = take(own, "heads", np.int64, size)
        self.masses = take(own, "masses", np.float64, size)
        self._mixing = take(own, "mixing", np.float64, 2, None)
        self.weight = float(np.clip(self._mixing[0].sum(), 1, 100))
        require(size and 0 <= self.heads.min() <= self.heads.max() < n_heads, "a class is missing")
        require(self.masses.min() >= 1, "a prototype has no samples")
        self._n_heads, self.nbytes = n_heads, sum(array.nbytes for array in own.values())

    def predict(self, contexts: Array, inputs: Array) -> Array:
        """The logits ``[batch, heads]`` of samples that may be padded."""
        origin = self.contexts.mean(axis=0, dtype=np.float64)
        stored = self.contexts - origin
        lengths, logits = np.square(stored).sum(axis=1), list[Array]()
        for start in range(0, len(inputs), _PIECE):
            piece = slice(start, start + _PIECE)
            scores = lengths - 2 * (contexts[piece, : len(origin)] - origin) @ stored.T
            regions = scores.argsort(axis=1, kind="stable")[:, :_NEIGHBOURS]
            logits += map(self._fit, regions, inputs[piece, : self.inputs.shape[1]])
        return np.array(logits, np.float32)

    def _fit(self, region: Array, sample: Array) -> Array:
        offsets = self.inputs[region] - sample.astype(np.float64)
        products = offsets @ offsets.T
        products /= max(products.diagonal().max(), 1e-60)
        squares = products.diagonal()
        between = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))
        covariance, votes = np.sqrt(squares)[:, None] + np.sqrt(squares) - between, []
        for ridge in np.geomspace(*_RIDGES, self._mixing.shape[1]):
            noise = np.diag(ridge / self.masses[region])
            weights = np.linalg.solve(covariance + noise, np.ones(len(region)))
            votes.append(np.bincount(self.heads[region], weights / weights.sum(), self._n_heads))
        disagree = len({vote.argmax() for vote in votes}) > 1
        return self._mixing[int(disagree)] @ votes
