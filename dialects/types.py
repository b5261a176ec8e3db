"""Static tensor types, as NumPy sees them and as MLIR spells them."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from mlir import ir
from numpy.typing import DTypeLike, NDArray

from rowcast.support.errors import ModelError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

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

SPELLINGS: dict[DType, str] = {
    F64: "f64",
    F32: "f32",
    F16: "f16",
    I64: "i64",
    U64: "ui64",
    I32: "i32",
    U32: "ui32",
    I16: "i16",
    U16: "ui16",
    I8: "i8",
    U8: "ui8",
    BOOL: "i1",
}
_DTYPES = {spelling: dtype for dtype, spelling in SPELLINGS.items()}
NARROWED: dict[DType, DType] = {F64: F32, I64: I32, U64: U32}
"""The 64-bit types, each with the 32-bit type of its kind."""


class ShapeError(ModelError):
    """The operands, attributes or result of an op do not fit one another."""


@dataclass(frozen=True, slots=True)
class TensorType:
    """A shape and an element type."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def to_mlir(self, context: ir.Context | None = None) -> ir.Type:
        return ir.Type.parse(str(self), context=context)

    def __str__(self) -> str:
        element = SPELLINGS.get(self.dtype, self.dtype.name)
        return f"tensor<{''.join(f'{extent}x' for extent in self.shape)}{element}>"


_READ_TYPES: WeakKeyDictionary[ir.Context, dict[int, TensorType]] = WeakKeyDictionary()
"""By the hash of a type's address, since the type itself would keep its context alive."""


def supported(dtype: DTypeLike) -> DType:
    """An element type of the dialect, in this machine's byte order."""
    native = np.dtype(dtype).newbyteorder("=")
    if native not in SPELLINGS:
        raise ShapeError(f"tensors of {native.name} are not supported")
    return native


def is_lossless(source: DType, target: DType) -> bool:
    """Whether `target` holds every value of `source`. NumPy lets float64 pass for int64."""
    return bool(np.can_cast(source, target)) and (source == target or source not in NARROWED)


def element_type(dtype: DTypeLike, context: ir.Context | None = None) -> ir.Type:
    """The MLIR type of one element."""
    return ir.Type.parse(SPELLINGS[np.dtype(dtype)], context=context)


def element_dtype(element: ir.Type) -> DType:
    """The NumPy type of an MLIR element type."""
    try:
        return _DTYPES[str(element)]
    except KeyError:
        raise ShapeError(f"{element} is not an element type of the dsp dialect") from None


def from_mlir(mlir_type: ir.Type) -> TensorType:
    """Read a tensor or memref type. A scalar counts as rank 0."""
    known = _READ_TYPES.setdefault(mlir_type.context, {})
    key = hash(mlir_type)
    if key not in known:
        if isinstance(mlir_type, ir.RankedTensorType | ir.MemRefType):
            known[key] = TensorType(tuple(mlir_type.shape), element_dtype(mlir_type.element_type))
        else:
            known[key] = TensorType((), element_dtype(mlir_type))
    return known[key]
