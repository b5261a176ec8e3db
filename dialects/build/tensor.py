"""The handle that front ends and passes compute with."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from rowcast.dialects import build, read
from rowcast.dialects.attributes import compact
from rowcast.dialects.read import Value
from rowcast.dialects.types import Array, DType, Shape, TensorType

Operand: TypeAlias = "Tensor | Value | Array | np.generic | float | Sequence[Any]"
Axes: TypeAlias = int | Sequence[int] | None


class Tensor:
    """A value in the IR, a constant that is not in the IR yet, or both."""

    __slots__ = ("array", "type", "value")
    __array_ufunc__ = None  # NumPy then leaves `array + tensor` to `__radd__`.

    def __init__(
        self, tensor_type: TensorType, value: "Value | None" = None, array: Array | None = None
    ) -> None:
        self.type = tensor_type
        self.value = value
        self.array = array

    @staticmethod
    def of(value: Value) -> "Tensor":
        """A handle on a value of existing IR."""
        return Tensor(read.type_of(value), value, read.constant_of(value))

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return self.type.ndim

    @property
    def size(self) -> int:
        return self.type.size

    @property
    def splat(self) -> float | None:
        """The one number that a constant holds everywhere, or None for any other tensor."""
        if self.array is None or compact(self.array).size != 1:
            return None
        number: float = self.array.flat[0].item()
        return number

    @property
    def T(self) -> "Tensor":
        return build.transpose(self)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return build.convert(self, dtype)

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        return build.reshape(self, _unpacked(shape))

    def transpose(self, *axes: int | Sequence[int]) -> "Tensor":
        return build.transpose(self, _unpacked(axes) if axes else None)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return build.reduce(self, "add", axis, keepdims)

    def prod(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return build.reduce(self, "multiply", axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return build.reduce(self, "maximum", axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return build.reduce(self, "minimum", axis, keepdims)

    def all(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return build.reduce(self.astype(np.bool_), "and", axis, keepdims)

    def any(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return build.reduce(self.astype(np.bool_), "or", axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> "Tensor":
        return build.mean(self, axis, keepdims)

    def __getitem__(self, index: object) -> "Tensor":
        return build.subscript(self, index)

    def __add__(self, other: Operand) -> "Tensor":
        return build.add(self, other)

    def __radd__(self, other: Operand) -> "Tensor":
        return build.add(other, self)

    def __sub__(self, other: Operand) -> "Tensor":
        return build.subtract(self, other)

    def __rsub__(self, other: Operand) -> "Tensor":
        return build.subtract(other, self)

    def __mul__(self, other: Operand) -> "Tensor":
        return build.multiply(self, other)

    def __rmul__(self, other: Operand) -> "Tensor":
        return build.multiply(other, self)

    def __truediv__(self, other: Operand) -> "Tensor":
        return build.divide(self, other)

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return build.divide(other, self)

    def __pow__(self, other: Operand) -> "Tensor":
        return build.power(self, other)

    def __rpow__(self, other: Operand) -> "Tensor":
        return build.power(other, self)

    def __matmul__(self, other: Operand) -> "Tensor":
        return build.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> "Tensor":
        return build.matmul(other, self)

    def __and__(self, other: Operand) -> "Tensor":
        return build.bitwise_and(self, other)

    def __rand__(self, other: Operand) -> "Tensor":
        return build.bitwise_and(other, self)

    def __or__(self, other: Operand) -> "Tensor":
        return build.bitwise_or(self, other)

    def __ror__(self, other: Operand) -> "Tensor":
        return build.bitwise_or(other, self)

    def __xor__(self, other: Operand) -> "Tensor":
        return build.bitwise_xor(self, other)

    def __rxor__(self, other: Operand) -> "Tensor":
        return build.bitwise_xor(other, self)

    def __lshift__(self, other: Operand) -> "Tensor":
        return build.shift_left(self, other)

    def __rlshift__(self, other: Operand) -> "Tensor":
        return build.shift_left(other, self)

    def __rshift__(self, other: Operand) -> "Tensor":
        return build.shift_right(self, other)

    def __rrshift__(self, other: Operand) -> "Tensor":
        return build.shift_right(other, self)

    def __lt__(self, other: Operand) -> "Tensor":
        return build.compare(self, other, "LT")

    def __le__(self, other: Operand) -> "Tensor":
        return build.compare(self, other, "LE")

    def __gt__(self, other: Operand) -> "Tensor":
        return build.compare(self, other, "GT")

    def __ge__(self, other: Operand) -> "Tensor":
        return build.compare(self, other, "GE")

    def __eq__(self, other: Operand) -> "Tensor":  # type: ignore[override]
        return build.compare(self, other, "EQ")

    def __ne__(self, other: Operand) -> "Tensor":  # type: ignore[override]
        return build.compare(self, other, "NE")

    def __neg__(self) -> "Tensor":
        return build.negate(self)

    def __abs__(self) -> "Tensor":
        return build.absolute(self)

    def __invert__(self) -> "Tensor":
        return build.bitwise_not(self)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if self.array is None:
            raise TypeError("a tensor that is computed at run time has no truth value yet")
        return bool(self.array)

    def __repr__(self) -> str:
        return f"Tensor({self.type}{'' if self.array is None else ', constant'})"


def _unpacked(arguments: Sequence[int | Sequence[int]]) -> list[int]:
    """The ints of `f(1, 2)` or of `f((1, 2))`."""
    return [int(item) for argument in arguments for item in np.ravel(argument)]
