"""A run of stored samples that share their coding."""

from dataclasses import dataclass, field

import numpy as np

from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.state import nest, require, section, take
from avalanche_gln.models._kernels.directory import ENTRY, FIELDS
from avalanche_gln.models._learners.adaptive.codes import Bytes, Digits, tiled
from avalanche_gln.models._learners.adaptive.metric import Metric


@dataclass(eq=False)
class Block:
    """It has bytes, digits or both. A search prefers the digits, and a fit the bytes.

    Attributes:
        heads: The column of each sample's class.
        ids: Each sample's place in the stream, modulo 2³².
    """

    heads: Array
    ids: Array
    bytes: Bytes | None
    digits: Digits | None
    #: What the kernels need in the current metric.
    _derived: State = field(init=False, default_factory=dict)

    def __len__(self) -> int:
        return len(self.heads)

    def measure(self, metric: Metric) -> "Block":
        """Work out what the kernels need in ``metric``. Every new block calls for this."""
        norms, self._derived = np.full(tiled(len(self)), np.inf, np.float32), {}
        if self.digits is not None:
            norms[: len(self)], self._derived["bounds"] = self.digits.measured(metric, len(self))
            if self.bytes is not None:
                self._derived["fine_norms"] = self.bytes.norms(metric)
                self._derived["fine_norms"] += metric.handicaps(self.ids)
        elif self.bytes is not None:
            norms[: len(self)] = self.bytes.norms(metric)
        norms[: len(self)] += metric.handicaps(self.ids)
        self._derived["norms"] = norms
        return self

    def drop_bytes(self) -> None:
        """Keep only the digits."""
        self.bytes = None
        del self._derived["fine_norms"]

    def drop_word(self, metric: Metric, *, high: bool) -> None:
        """Drop the last word of high or of low digits."""
        old = self.digits
        assert old is not None
        self.digits = old.cut(len(old.high) - high, len(old.low) - (not high))
        if self.digits.searched != old.searched:
            self.measure(metric)

    def decode(self, index: slice | Array) -> Array:
        """Some samples as well as they are known, ``[samples, width]``."""
        if self.bytes is not None:
            return self.bytes.decode(index)
        assert self.digits is not None
        return self.digits.decode(index, len(self))

    def select(self, index: Array) -> "Block":
        """Only these samples, coded as they are."""
        codes = self.bytes and self.bytes.select(index), self.digits and self.digits.select(index)
        return Block(self.heads[index], self.ids[index], *codes)

    def arrays(self) -> State:
        """All that it holds, by the names in the directory."""
        arrays = {"heads": self.heads, "ids": self.ids} | self._derived
        return arrays | _parts(self.bytes) | _parts(self.digits)

    @property
    def nbytes(self) -> int:
        """The memory held, with the block's entry in the directory."""
        return ENTRY.itemsize + sum(array.nbytes for array in self.arrays().values())

    @property
    def overhead(self) -> int:
        """The part of `nbytes` that does not shrink with the number of samples."""
        shared = ("bounds", "centre", "step", "origin", "unit", "axes", "gains", "worth")
        return ENTRY.itemsize + sum(a.nbytes for name, a in self.arrays().items() if name in shared)

    def entry(self) -> tuple[int, ...]:
        """The block's entry in the directory, valid for as long as its arrays live."""
        fields = {name: array.ctypes.data for name, array in self.arrays().items()}
        fields |= {"size": len(self), "stride": tiled(len(self))}
        if self.digits is not None:
            fields |= {"n_high": len(self.digits.high), "n_low": len(self.digits.low)}
        return tuple(fields.get(name, 0) for name in FIELDS)

    def state(self) -> State:
        """A copy."""
        state = {"heads": self.heads, "ids": self.ids}
        for name, codes in (("bytes", self.bytes), ("digits", self.digits)):
            state |= nest(name, _parts(codes))
        return {name: array.copy() for name, array in state.items()}

    @classmethod
    def restore(cls, state: State, width: int, n_heads: int) -> "Block":
        """The inverse of `state`."""
        heads, ids = take_labels(state, n_heads)
        plain, digits = section("bytes", state), section("digits", state)
        require(len(heads) and (plain or digits), "a block is empty")
        return cls(
            heads,
            ids,
            Bytes.restore(plain, len(heads), width) if plain else None,
            Digits.restore(digits, len(heads), width) if digits else None,
        )


def take_labels(state: State, n_heads: int) -> tuple[Array, Array]:
    """Copies of the ``heads`` and ``ids`` in a state, checked."""
    heads = take(state, "heads", np.int32, None)
    require(((heads >= 0) & (heads < n_heads)).all(), "a sample has no class")
    return heads.copy(), take(state, "ids", np.int32, len(heads)).copy()


def _parts(codes: Bytes | Digits | None) -> State:
    return {} if codes is None else vars(codes)
