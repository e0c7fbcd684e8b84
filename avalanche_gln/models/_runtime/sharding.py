"""The processes that share out a network's classes."""

import zlib
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from avalanche_gln.models._data.arrays import Array, State


class Unsharded:
    """One process that holds every class."""

    is_alone = True

    def owns(self, label: int) -> bool:
        """Whether this process holds the network of the class ``label``."""
        return True

    def check_same(self, what: str, *arrays: Array) -> None:
        """Raise unless every process passes the same ``arrays``."""

    def all_agree(self, answer: bool) -> bool:
        """Whether every process answers yes."""
        return answer

    def add_up(self, logits: Array) -> Array:
        """The sum over the processes, each of which has zeros for the others' classes."""
        return logits

    def gather(self, state: State) -> State | None:
        """The whole network's state, in the first process."""
        return state


class Sharded(Unsharded):
    """The ranks of a ``torch.distributed`` group. Class ``c`` lives on rank ``c % size``."""

    is_alone = False

    def __init__(self, group: Any) -> None:
        if not (dist.is_available() and dist.is_initialized()):
            raise RuntimeError("Call torch.distributed.init_process_group before distribute.")
        self._group = group
        self._rank, self._size = dist.get_rank(group), dist.get_world_size(group)
        self._first = 0 if group is None else dist.get_global_rank(group, 0)
        self._device = "cuda" if dist.get_backend(group) == "nccl" else "cpu"

    def _reduce(self, values: Array, operation: Any) -> Array:
        tensor = torch.tensor(values, device=self._device)
        dist.all_reduce(tensor, operation, self._group)
        return tensor.cpu().numpy()

    def owns(self, label: int) -> bool:
        return label % self._size == self._rank

    def first_ranks(self, value: int) -> int:
        """The ``value`` that the first rank passes."""
        return int(self._reduce(np.array(value * (self._rank == 0)), dist.ReduceOp.SUM))

    def check_same(self, what: str, *arrays: Array) -> None:
        digest = 0
        for array in arrays:
            digest = zlib.crc32(b"%a" % (array.shape,), digest)
            digest = zlib.crc32(np.ascontiguousarray(array).data, digest)
        highest, lowest = self._reduce(np.array([digest, -digest]), dist.ReduceOp.MAX)
        if highest != -lowest:
            raise ValueError(
                f"The ranks have different {what}. A distributed network shares out its classes, "
                "not its data: build it alike on every rank, and give each the same batches "
                "(no DistributedSampler)."
            )

    def all_agree(self, answer: bool) -> bool:
        return bool(self._reduce(np.array(int(answer)), dist.ReduceOp.MIN))

    def add_up(self, logits: Array) -> Array:
        return self._reduce(logits, dist.ReduceOp.SUM)

    def gather(self, state: State) -> State | None:
        shares: list[Any] | None = [None] * self._size if self._rank == 0 else None
        dist.gather_object(state, shares, dst=self._first, group=self._group)
        if shares is None:
            return None
        whole = {name: value for share in shares for name, value in share.items()}
        if "prototypes" in whole:
            ids = np.concatenate([share["prototype_ids"] for share in shares])
            whole["prototype_ids"], places = np.unique(ids, return_index=True)
            whole["prototypes"] = np.concatenate([share["prototypes"] for share in shares])[places]
        return whole


#: The name in pickles of release 0.1.
Solo = Unsharded
