"""The samples that the adaptive network keeps, on their way from exact to coarse."""

from collections.abc import Callable, Sequence

import numpy as np

from avalanche_gln.models._data.arrays import Array, State
from avalanche_gln.models._data.state import nest, numbered, require, section, take
from avalanche_gln.models._kernels.directory import ENTRY, FIELDS, SEARCHED
from avalanche_gln.models._learners.adaptive.block import Block, take_labels
from avalanche_gln.models._learners.adaptive.codes import Bytes, Digits
from avalanche_gln.models._learners.adaptive.design import Design
from avalanche_gln.models._learners.adaptive.metric import Metric


class Store:
    """New samples fill the open page. A full page turns to bytes, and enough pages get axes.

    Sizes are counted in samples, so the batch size makes no difference.

    Attributes:
        metrics: The one that gates search in, then the inputs' own if there is a context.
        sealed, pages: The blocks, oldest first.
        rows, heads, ids, norms: The open page, of which ``n_open`` places are taken.
    """

    def __init__(self, design: Design, budget: int, n_features: int, metrics: list[Metric]) -> None:
        self.metrics, self.width = metrics, len(metrics[0].centre)
        self.sealed: list[Block] = []
        self.pages: list[Block] = []
        size, self.n_open = min(max(budget // (64 * self.width), 1), design.page), 0
        self.rows = np.zeros((size, self.width), np.float32)
        self.heads, self.ids = np.zeros((2, size), np.int32)
        self.norms = np.zeros(size, np.float32)
        self._budget, self._most_words = budget, -(-min(design.rank, n_features) // 8)
        page_bytes = size * (self.width + 12) + 8 * self.width + 300
        self._block_size = min(budget // 4 // page_bytes * size, design.block, 2**25 // self.width)
        #: A block keeps this many words, which let a dozen blocks fit, until samples are dropped.
        self.fewest_words = min(max(budget // (128 * self.width), 1), SEARCHED)
        self.changed()

    def __len__(self) -> int:
        return self._n_closed + self.n_open

    @property
    def blocks(self) -> list[Block]:
        """All but the open page."""
        return self.sealed + self.pages

    def changed(self) -> None:
        """Bring the directory and the counts up to date with the blocks."""
        entries = [block.entry() for block in self.blocks]
        directory = np.array([*entries, (0,) * len(FIELDS)], ENTRY)
        arrays = {"raw": self.rows, "heads": self.heads, "ids": self.ids, "norms": self.norms}
        for name, array in arrays.items():
            directory[name][-1] = array.ctypes.data
        # Should a change to the blocks fail halfway, these addresses must still be safe to read.
        self.directory, self._addressed = directory, [block.arrays() for block in self.blocks]
        self.has_both = any(block.bytes and block.digits for block in self.sealed)
        self.has_all_bytes = all(block.bytes for block in self.sealed)
        self._n_closed = sum(map(len, self.blocks))
        self.open_bytes = ENTRY.itemsize + sum(array.nbytes for array in arrays.values())
        self.nbytes = self.open_bytes + sum(block.nbytes for block in self.blocks)

    def append(self, rows: Array, heads: Array, ids: Array, norms: Array) -> None:
        """Add samples to the open page, which has room."""
        places = slice(self.n_open, self.n_open + len(rows))
        self.rows[places], self.heads[places] = rows, heads
        self.ids[places], self.n_open = ids, places.stop
        self.norms[places] = norms + self.metrics[0].handicaps(self.ids[places])

    def close_page(self) -> None:
        """Turn the open page into bytes."""
        n, self.n_open, gate = self.n_open, 0, self.metrics[0]
        if not gate.draws_lots:
            n_repeats = n - len({row.tobytes() for row in self.rows[:n, gate.scale > 0]})
            if n_repeats > gate.design.recurring * n:
                gate.draws_lots = True
                self.measure(self.metrics)
        page = Block(self.heads[:n].copy(), self.ids[:n].copy(), Bytes.of(self.rows[:n]), None)
        self.pages.append(page.measure(gate))
        self.seal_if_due()

    def seal_if_due(self) -> None:
        """Make one block of the pages, if there are enough."""
        if sum(map(len, self.pages)) >= max(self._block_size, 1):
            self.sealed, self.pages = [*self.sealed, self.joined(self.pages)], []
        self.changed()

    def joined(self, blocks: Sequence[Block]) -> Block:
        """One block for the samples of all. It has bytes if all had, or if those are smaller."""
        size = sum(map(len, blocks))
        heads, ids = (
            np.concatenate([getattr(b, name) for b in blocks]) for name in ("heads", "ids")
        )
        n_words = min(self._most_words, -(-size // 8))
        # More words than a block's share of the budget would be cut off again at once.
        share = self._budget // (len(self.sealed) + 1) // (8 * self.width + 4 * size)
        n_words = min(n_words, max(share, self.fewest_words))
        cheapest = min(n_words, self.fewest_words) * (8 * self.width + 4 * size)
        only_bytes = size * self.width <= cheapest
        plain = digits = None
        if only_bytes or (all(b.bytes for b in blocks) and size * self.width <= 2**26):
            everything = decode(blocks, np.arange(size))
            plain, rows = Bytes.of(everything), everything.__getitem__
        else:
            rows = lambda places: decode(blocks, np.arange(size)[places])  # noqa: E731
        if not only_bytes:
            digits = Digits.of(rows, size, n_words, self.metrics)
        return Block(heads, ids, plain, digits).measure(self.metrics[0])

    def keep(self, rule: Callable[[Block], Array]) -> None:
        """Keep the samples of each block that ``rule`` marks."""
        for blocks in (self.sealed, self.pages):
            kept = [(block, np.flatnonzero(rule(block))) for block in blocks]
            blocks[:] = [
                block if len(rows) == len(block) else block.select(rows).measure(self.metrics[0])
                for block, rows in kept
                if len(rows)
            ]
        self.changed()

    def keep_classes(self, stays: Array) -> None:
        """Keep the samples of the heads that ``stays`` marks, and number those heads from 0."""
        numbers = (np.cumsum(stays) - 1).astype(np.int32)
        self.keep(lambda block: stays[block.heads])
        for block in self.blocks:
            block.heads = numbers[block.heads]
        kept, self.n_open = np.flatnonzero(stays[self.heads[: self.n_open]]), 0
        rows = self.rows[kept]
        self.append(
            rows, numbers[self.heads[kept]], self.ids[kept], self.metrics[0].lift(rows).norms
        )
        self.changed()

    def look_up(self, places: Array) -> tuple[Array, Array, Array]:
        """The rows, heads and ids at ``places``, each ``block << 32 | row``; zeros at any other."""
        rows = np.zeros((*places.shape, self.width), np.float32)
        heads, ids = np.zeros((2, *places.shape), np.int64)
        for number, block in enumerate([*self.blocks, None]):
            here = places >> 32 == number
            index, source = places[here] % 2**32, block or self
            if len(index):
                rows[here] = self.rows[index] if block is None else block.decode(index)
                heads[here], ids[here] = source.heads[index], source.ids[index]
        return rows, heads, ids

    def sample(self, most: int) -> tuple[Array, Array]:
        """At most so many samples, evenly spread, and their heads."""
        count = min(len(self), most, max(2**24 // self.width, 2))
        places = np.arange(count) * len(self) // count
        closed, rest = places[places < self._n_closed], places[places >= self._n_closed]
        rows = [self.rows[rest - self._n_closed]]
        rows = [decode(self.blocks, closed), *rows] if len(closed) else rows
        heads = np.concatenate([*(block.heads for block in self.blocks), self.heads])
        return np.concatenate(rows), heads[places]

    def measure(self, metrics: list[Metric]) -> None:
        """Search in new ``metrics`` from now on."""
        self.metrics = metrics
        for block in self.blocks:
            block.measure(metrics[0])
        rows, ids = self.rows[: self.n_open], self.ids[: self.n_open]
        self.norms[: self.n_open] = metrics[0].lift(rows).norms + metrics[0].handicaps(ids)
        self.changed()

    def state(self) -> State:
        """A copy of the samples."""
        page = {
            name: getattr(self, name)[: self.n_open].copy() for name in ("rows", "heads", "ids")
        }
        counts = [len(self.sealed), len(self.pages), sum(bool(b.bytes) for b in self.blocks)]
        state = nest("open", page) | {"n_blocks": np.array(counts, np.int64)}
        for number, block in enumerate(self.blocks):
            state |= nest(f"block.{number}", block.state())
        return state

    def restore(self, state: State, n_heads: int) -> tuple[Array, Array, Array]:
        """Take on the blocks of a `state`, unmeasured. Return its open rows, heads and ids."""
        n_sealed, n_pages, n_plain = take(state, "n_blocks", np.int64, 3).tolist()
        by_number = numbered("block", state)
        require(0 <= n_sealed <= n_sealed + n_pages == len(by_number), "it lacks blocks")
        states = [by_number.get(number, {}) for number in range(len(by_number))]
        blocks = [Block.restore(own, self.width, n_heads) for own in states]
        require(sum(bool(block.bytes) for block in blocks) == n_plain, "it lacks bytes")
        self.sealed, self.pages = blocks[:n_sealed], blocks[n_sealed:]
        heads, ids = take_labels(page := section("open", state), n_heads)
        return take(page, "rows", np.float32, len(heads), self.width), heads, ids


def decode(blocks: Sequence[Block], places: Array) -> Array:
    """The samples at sorted ``places``, counted through ``blocks``."""
    starts = np.cumsum([0, *map(len, blocks)])
    parts = np.split(places, np.searchsorted(places, starts[1:-1]))
    pairs = zip(blocks, parts, starts, strict=False)
    return np.concatenate([block.decode(part - start) for block, part, start in pairs if len(part)])
