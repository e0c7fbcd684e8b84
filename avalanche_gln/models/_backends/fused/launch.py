"""Starting a Triton kernel over rows of a given width."""

from contextlib import nullcontext
from typing import Any

import torch
import triton

#: The widest row that a program holds in registers, and its block for walking wider ones.
_WIDEST, _WALKED = 8192, 4096
#: 32 numbers a thread. So a row of MNIST takes one warp, whose sums need no shared memory.
_PER_WARP = 1024


def launch(
    kernel: Any, n_programs: int, device: torch.device, width: int, **arguments: Any
) -> None:
    """Queue ``kernel`` on the current stream of ``device``, without waiting for it."""
    block = triton.next_power_of_2(width) if width <= _WIDEST else _WALKED
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        kernel[(n_programs,)](
            **arguments, WIDTH=width, BLOCK=block, num_warps=max(block // _PER_WARP, 1)
        )
