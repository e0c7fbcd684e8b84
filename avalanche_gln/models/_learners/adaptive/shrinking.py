"""Fitting the store into its room: detail goes first, and samples only after that."""

import heapq

import numpy as np

from avalanche_gln.models._learners.adaptive.block import Block
from avalanche_gln.models._learners.adaptive.metric import spread
from avalanche_gln.models._learners.adaptive.store import Store

_HIGH, _LOW, _BYTES = range(3)
#: Thinning takes at least one sample in this many, so that it is seldom due.
_LEAST_SHARE = 32


def shrink(store: Store, room: int, now: int) -> None:
    """Have ``store.nbytes`` be at most ``room``, which holds its open page. ``now`` is the time."""
    while store.nbytes > room:
        _coarsen(store, store.nbytes - room)
        if store.nbytes <= room:
            return
        if _merging_pays(store):
            _merge(store)
        elif store.sealed:
            _thin(store, store.nbytes - room, now)
        else:
            store.sealed, store.pages = [store.joined(store.pages)], []
        store.changed()


def _next_cut(block: Block, fewest_words: int) -> tuple[float, int] | None:
    """The least variance that the block can lose for each byte freed, and the part to drop."""
    if block.digits is None:
        return None
    worth, n, width = block.digits.worth, len(block), len(block.digits.origin)
    n_high, n_low, options = len(block.digits.high), len(block.digits.low), []
    if block.bytes is not None:
        options.append((worth[_BYTES, 0] / width, _BYTES))
    if n_high + n_low > fewest_words and n_low:
        options.append((worth[_LOW, n_low - 1] / 4, _LOW))
    if n_high > max(fewest_words, n_low):
        options.append((worth[_HIGH, n_high - 1] * n / (4 * n + 8 * width), _HIGH))
    return min(options, default=None)


def _coarsen(store: Store, excess: int) -> None:
    """Drop the parts that explain the least, until ``excess`` bytes are free or none may go."""
    cuts = enumerate(_next_cut(block, store.fewest_words) for block in store.sealed)
    queue = sorted((*cut, number) for number, cut in cuts if cut)
    while queue and excess > 0:
        _, part, number = heapq.heappop(queue)
        block = store.sealed[number]
        before = block.nbytes
        if part == _BYTES:
            block.drop_bytes()
        else:
            block.drop_word(store.metrics[0], high=part == _HIGH)
        excess -= before - block.nbytes
        if cut := _next_cut(block, store.fewest_words):
            heapq.heappush(queue, (*cut, number))
    store.changed()


def _merging_pays(store: Store) -> bool:
    """Whether there are blocks to merge, and their axes take too large a share of them."""
    overhead, whole = sum(b.overhead for b in store.sealed), sum(b.nbytes for b in store.sealed)
    return len(store.sealed) > 1 and store.metrics[0].design.merging * overhead > whole


def _merge(store: Store) -> None:
    """Let two neighbours share axes. Coding again adds noise, so small and equal ones go first."""
    sizes = np.array([len(block) for block in store.sealed], float)
    older, newer = sizes[:-1], sizes[1:]
    first = int(((older + newer) * np.maximum(older / newer, newer / older) ** 2).argmin())
    store.sealed[first : first + 2] = [store.joined(store.sealed[first : first + 2])]


def _thin(store: Store, excess: int, now: int) -> None:
    """Drop samples of the largest classes; of classes that are down to one, the oldest."""
    sealed = store.sealed
    heads, ids = (np.concatenate([getattr(b, name) for b in sealed]) for name in ("heads", "ids"))
    each = sum(block.nbytes - block.overhead for block in sealed) / len(heads)
    count = max(min(int(excess / each), len(heads) // 2), len(heads) // _LEAST_SHARE, 1)
    # A class keeps the samples with the lowest hashes, so all of its past stays equally likely.
    order = np.lexsort((spread(ids), heads))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(heads[order], heads[order])
    ages = (now - ids.astype(np.int64)) % 2**32
    stays = np.ones(len(order), bool)
    stays[np.lexsort((ages, ranks))[-count:]] = False
    ends = np.cumsum([len(block) for block in sealed])
    marks = dict(zip(sealed, np.split(stays, ends[:-1]), strict=True))
    store.keep(lambda block: marks.get(block, np.ones(len(block), bool)))
