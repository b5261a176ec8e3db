"""HLO's values: tensors, complex tensors as pairs of real ones, and tuples of any of these."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.types import Array, DType
from rowcast.frontends.composites.fourier import Complex
from rowcast.support.errors import UnsupportedError

Value: TypeAlias = "b.Tensor | Complex | tuple[Value, ...]"

# XLA's PrimitiveType numbers: the type of one real part, and the literal's field.
_TYPES = {
    1: ("bool", "preds"),
    2: ("int8", "s8s"),
    3: ("int16", "s16s"),
    4: ("int32", "s32s"),
    5: ("int64", "s64s"),
    6: ("uint8", "u8s"),
    7: ("uint16", "u16s"),
    8: ("uint32", "u32s"),
    9: ("uint64", "u64s"),
    10: ("float16", "f16s"),
    11: ("float32", "f32s"),
    12: ("float64", "f64s"),
    15: ("float32", "c64s"),
    16: ("float32", "bf16s"),
    18: ("float64", "c128s"),
}
TUPLE, BFLOAT16, TOKEN = 13, 16, 17
COMPLEX = (15, 18)


def dtype_of(shape: Any) -> DType:
    """The type of an element, or of each part of a complex one. bfloat16 is held as fp32."""
    if shape.element_type not in _TYPES:
        raise UnsupportedError("its element type is not supported")
    return np.dtype(_TYPES[shape.element_type][0])


def from_array(array: Array) -> b.Tensor | Complex:
    if array.dtype.kind == "c":
        return Complex(b.constant(array.real), b.constant(array.imag))
    return b.constant(array.astype(np.float32) if array.dtype.name == "bfloat16" else array)


def from_literal(literal: Any) -> Value:
    shape = literal.shape
    if shape.element_type == TUPLE:
        return tuple(map(from_literal, literal.tuple_literals))
    dtype = dtype_of(shape)
    stored = getattr(literal, _TYPES[shape.element_type][1])
    if shape.element_type == BFLOAT16:
        flat = (np.frombuffer(stored, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif isinstance(stored, bytes):
        flat = np.frombuffer(stored, dtype.newbyteorder("<"))
    else:
        flat = np.array(stored, dtype)
    if shape.element_type in COMPLEX:
        flat = flat.view(f"c{2 * dtype.itemsize}")
    # A literal is stored in its layout's order.
    order = list(shape.layout.minor_to_major)[::-1] or list(range(len(shape.dimensions)))
    array = flat.reshape([shape.dimensions[axis] for axis in order])
    return from_array(array.transpose(np.argsort(order).tolist()))


def stand_in(shape: Any) -> Value:
    """Zeros in place of a refused result, so that the rest of the model is still examined."""
    if shape.element_type == TUPLE:
        return tuple(map(stand_in, shape.tuple_shapes))
    dtype = dtype_of(shape) if shape.element_type in _TYPES else np.dtype(np.float32)
    zeros = b.zeros(shape.dimensions, dtype)
    return Complex(zeros, zeros) if shape.element_type in COMPLEX else zeros


def leaves(value: Value) -> list[b.Tensor]:
    """The real tensors in a value, in order."""
    if isinstance(value, b.Tensor):
        return [value]
    return [leaf for part in value for leaf in leaves(part)]


def assemble(shape: Any, parts: Iterator[b.Tensor]) -> Value:
    """The inverse of `leaves`, for a value of the given HLO shape."""
    if shape.element_type == TUPLE:
        return tuple(assemble(element, parts) for element in shape.tuple_shapes)
    return Complex(next(parts), next(parts)) if shape.element_type in COMPLEX else next(parts)
