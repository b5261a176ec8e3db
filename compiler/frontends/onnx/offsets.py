"""Proves that two run-time integers are a constant apart, as the ends of `x[i : i + 4]` are."""

from rowcast.dialects import read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Value


def constant_difference(end: Tensor, start: Tensor) -> int | None:
    """`end - start`, for one-element tensors that are the same run-time value plus constants."""
    if end.value is None or start.value is None or end.size != 1 or start.size != 1:
        return None
    if end.dtype.kind != "i" or start.dtype.kind != "i":
        return None
    (end_base, end_offset), (start_base, start_offset) = _split(end.value), _split(start.value)
    return end_offset - start_offset if end_base == start_base else None


def _split(value: Value) -> tuple[Value, int]:
    offset = 0
    while op := read.producer(
        value, "dsp.reshape", "dsp.broadcast_in_dim", "dsp.add", "dsp.subtract"
    ):
        first, *others = op.operands
        if op.name == "dsp.add" and read.constant_of(first) is not None:
            first, others = others[0], [first]
        for other in others:
            if (constant := read.constant_of(other)) is None:
                return value, offset
            offset += constant.item() * (1 if op.name == "dsp.add" else -1)
        value = first
    return value, offset
