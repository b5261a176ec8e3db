"""Padding that repeats a tensor's own elements."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import larger
from rowcast.frontends.limits import check_table
from rowcast.support.integers import ceil_div

Mode = Literal["edge", "reflect", "symmetric", "wrap"]


def same_padding(size: int, extent: int, stride: int) -> tuple[int, int]:
    """The edges that give ceil(size / stride) windows of `extent`; the odd element goes last."""
    total = larger((ceil_div(size, stride) - 1) * stride + extent - size, 0)
    return total // 2, total - total // 2


def pad_with_mode(x: Tensor, low: Sequence[int], high: Sequence[int], mode: Mode) -> Tensor:
    """`np.pad`. Negative edges crop first."""
    x = b.pad(x, [min(width, 0) for width in low], [min(width, 0) for width in high])
    for axis, (before, after) in enumerate(zip(low, high, strict=True)):
        if before > 0 or after > 0:
            x = _pad_axis(x, axis, max(before, 0), max(after, 0), mode)
    return x


def _pad_axis(x: Tensor, axis: int, before: int, after: int, mode: Mode) -> Tensor:
    size = x.shape[axis]
    if size == 0:
        b.refuse(f"an empty axis cannot be padded in the mode {mode!r}")
    skipped = int(mode == "reflect")
    if mode == "edge":
        head = _repeated(b.slice_axis(x, axis, 0, 1), axis, before)
        tail = _repeated(b.slice_axis(x, axis, -1, None), axis, after)
    elif max(before, after) > size - skipped:
        check_table(before + size + after, f"padding in the mode {mode!r}")
        return b.take(x, np.pad(np.arange(size, dtype=np.int32), (before, after), mode), axis)
    elif mode == "wrap":
        head, tail = b.slice_axis(x, axis, size - before, size), b.slice_axis(x, axis, 0, after)
    else:
        head = b.flip(b.slice_axis(x, axis, skipped, skipped + before), axis)
        tail = b.flip(b.slice_axis(x, axis, size - skipped - after, size - skipped), axis)
    return b.concatenate([head, x, tail], axis)


def _repeated(edge: Tensor, axis: int, count: int) -> Tensor:
    return b.broadcast_to(edge, (*edge.shape[:axis], count, *edge.shape[axis + 1 :]))
