"""How the adaptive network's kernels find its stored samples: one record for each block.

A field named after an array holds its address, or 0 if the block has none.
"""

from typing import Any

import numpy as np

#: The most words, of eight 4-bit digits each, that a search reads of a sample.
SEARCHED = 8
#: Blocks are padded to a multiple of this many samples.
TILE = 32
#: The middle of a digit's range, which stands for 0.
MIDDLE = 7.5

FIELDS = (
    *("size", "stride", "heads", "ids", "norms"),
    "raw",  # The open page.
    *("codes", "centre", "step", "fine_norms"),  # A byte for each feature.
    *("origin", "unit", "axes", "gains", "bounds", "high", "n_high", "low", "n_low"),
)
ENTRY = np.dtype([(name, np.int64) for name in FIELDS])
#: One such record. In a kernel its fields are attributes.
Entry = Any
