"""The types of the `dsp` dialect: elements with a width in bits, and static tensors of them."""

import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from mlir import ir
from numpy.typing import DTypeLike, NDArray

from rowcast.support.errors import ModelError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

# The NumPy types that hold values, under short names.
F64: DType = np.dtype(np.float64)
F32: DType = np.dtype(np.float32)
F16: DType = np.dtype(np.float16)
I64: DType = np.dtype(np.int64)
U64: DType = np.dtype(np.uint64)
I32: DType = np.dtype(np.int32)
U32: DType = np.dtype(np.uint32)
I16: DType = np.dtype(np.int16)
U16: DType = np.dtype(np.uint16)
I8: DType = np.dtype(np.int8)
U8: DType = np.dtype(np.uint8)
BOOL: DType = np.dtype(np.bool_)

NARROWED: dict[DType, DType] = {F64: F32, I64: I32, U64: U32}
"""The 64-bit types, each with the 32-bit type of its kind."""


class ShapeError(ModelError):
    """The operands, attributes or result of an op do not fit one another."""


class ElementType(Enum):
    """MLIR's spelling of a type, its width in bits, and the NumPy type that holds its values.

    NumPy has nothing narrower than a byte, so an array of i4 values is an int8 array, and only
    the tensor's type says that they are 4 bits wide.
    """

    F64 = "f64", 64, np.float64
    F32 = "f32", 32, np.float32
    F16 = "f16", 16, np.float16
    I64 = "i64", 64, np.int64
    U64 = "ui64", 64, np.uint64
    I32 = "i32", 32, np.int32
    U32 = "ui32", 32, np.uint32
    I16 = "i16", 16, np.int16
    U16 = "ui16", 16, np.uint16
    I8 = "i8", 8, np.int8
    U8 = "ui8", 8, np.uint8
    I4 = "i4", 4, np.int8
    U4 = "ui4", 4, np.uint8
    BOOL = "i1", 1, np.bool_

    def __init__(self, spelling: str, bits: int, scalar: type[np.generic]) -> None:
        self.spelling = spelling
        self.bits = bits
        self.scalar = scalar
        self.is_packed = 1 < bits < 8
        """Whether several elements share a byte in memory. A boolean has a byte to itself."""

    def __str__(self) -> str:
        return self.spelling

    @cached_property
    def dtype(self) -> DType:
        return np.dtype(self.scalar)

    @staticmethod
    def of(like: "ElementLike") -> "ElementType":
        """An element type itself, or the one that fills a NumPy type of either byte order."""
        if isinstance(like, ElementType):
            return like
        dtype = np.dtype(like)
        found = _BY_DTYPE.get(dtype) or _BY_DTYPE.get(dtype.newbyteorder("="))
        if found is None:
            raise ShapeError(f"tensors of {dtype.name} are not supported")
        return found

    @staticmethod
    def parse(spelling: str) -> "ElementType":
        if spelling not in BY_SPELLING:
            raise ShapeError(f"{spelling} is not an element type of the dsp dialect")
        return BY_SPELLING[spelling]

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest value of an integer type."""
        lowest = -(1 << self.bits - 1) if self.dtype.kind == "i" else 0
        return lowest, lowest + (1 << self.bits) - 1

    def holds(self, values: Array) -> bool:
        """Whether integers lie within a packed type's range. Other types are not checked."""
        if not self.is_packed or values.size == 0:
            return True
        lowest, highest = self.limits
        return bool(lowest <= values.min() and values.max() <= highest)

    def nbytes(self, count: int) -> int:
        """The bytes that so many consecutive elements take in memory."""
        return (count * self.bits + 7) // 8 if self.is_packed else count * self.dtype.itemsize

    def pack(self, values: Array) -> Array:
        """Values as they lie in memory, along their last axis: a byte's first in its low bits."""
        if not self.is_packed:
            return values
        shifts = np.arange(0, 8, self.bits, dtype=np.uint8)
        fields = values.view(np.uint8) & np.uint8((1 << self.bits) - 1)
        groups = fields.reshape(*values.shape[:-1], -1, len(shifts))
        return np.asarray(np.bitwise_or.reduce(groups << shifts, axis=-1))


ElementLike: TypeAlias = ElementType | DTypeLike

BY_SPELLING = {element.spelling: element for element in ElementType}
_BY_DTYPE = {element.dtype: element for element in ElementType if not element.is_packed}


@dataclass(frozen=True, slots=True, init=False)
class TensorType:
    """A shape and an element type, which may be given as the NumPy type that it fills."""

    shape: Shape
    element: ElementType

    def __init__(self, shape: Shape, element: ElementLike) -> None:
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "element", ElementType.of(element))

    @property
    def dtype(self) -> DType:
        """The NumPy type that holds the values. It is wider than a packed element."""
        return self.element.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.element.nbytes(self.size)

    def to_mlir(self, context: ir.Context | None = None) -> ir.Type:
        return ir.Type.parse(str(self), context=context)

    def __str__(self) -> str:
        return f"tensor<{''.join(f'{extent}x' for extent in self.shape)}{self.element}>"


_READ_TYPES: WeakKeyDictionary[ir.Context, dict[int, TensorType]] = WeakKeyDictionary()
"""By the hash of a type's address, since the type itself would keep its context alive."""


def is_lossless(source: DType, target: DType) -> bool:
    """Whether `target` holds every value of `source`. NumPy lets float64 pass for int64."""
    return bool(np.can_cast(source, target)) and (source == target or source not in NARROWED)


def from_mlir(mlir_type: ir.Type) -> TensorType:
    """Read a tensor or memref type. A scalar counts as rank 0."""
    context = mlir_type.context
    known = _READ_TYPES.get(context) or _READ_TYPES.setdefault(context, {})
    key = hash(mlir_type)
    if key not in known:
        shape, element = (), mlir_type
        if isinstance(mlir_type, ir.RankedTensorType | ir.MemRefType):
            shape, element = tuple(mlir_type.shape), mlir_type.element_type
        known[key] = TensorType(shape, ElementType.parse(str(element)))
    return known[key]
