"""The largest models that the front ends accept."""

import math
from collections.abc import Sequence

from rowcast.dialects.sizes import highest
from rowcast.support.errors import LimitError

MAX_FILE_BYTES = 1 << 30
"""A model's file, and its external weights together."""
MAX_ELEMENTS = 1 << 28
"""Elements of one tensor: 1 GiB of fp32, in a 32-bit address space."""
MAX_RANK = 16
MAX_TABLE = 1 << 22
"""Entries of a table computed at import: a range, a window, the coordinates of a resized axis."""
MAX_NODES = 200_000
"""Nodes imported, counting each inlined function and unrolled iteration."""
MAX_NESTING = 32
"""Subgraphs and function calls inside one another."""
MAX_COUNTED_ITERATIONS = 16_384
"""Iterations through which a loop's condition is followed to find how often it runs."""
MAX_UNROLLED_ITERATIONS = 1024
"""Iterations of one loop that must be unrolled because its shapes change."""


def check_shape(shape: Sequence[int], what: str) -> None:
    """Refuses a tensor too large to compile, before anything is allocated for it."""
    if len(shape) > MAX_RANK:
        raise LimitError(f"{what} has {len(shape)} axes; the limit is {MAX_RANK}")
    # Empty axes count as 1, so that the other axes of an empty tensor are bounded too.
    if math.prod(max(highest(size), 1) for size in shape) > MAX_ELEMENTS:
        sizes = "x".join(map(str, shape))
        raise LimitError(f"{what} has shape {sizes}; the limit is {MAX_ELEMENTS:,} elements")


def check_table(entries: int, what: str) -> None:
    if entries > MAX_TABLE:
        raise LimitError(f"{what} needs a table of {entries:,} entries; the limit is {MAX_TABLE:,}")
