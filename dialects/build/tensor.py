"""The handle that front ends and passes compute with."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.read import Value
from rowcast.dialects.types import Array, DType, ElementLike, ElementType, Shape, TensorType

Operand: TypeAlias = "Tensor | Value | Array | np.generic | float | Sequence[Any]"
Axes: TypeAlias = int | Sequence[int] | None
_Binary: TypeAlias = Callable[["Tensor", Operand], "Tensor"]


class _Rearrangement(Protocol):
    def __call__(self, *axes: int | Sequence[int]) -> "Tensor": ...


class _Reduction(Protocol):
    def __call__(self, axis: Axes = None, keepdims: bool = False) -> "Tensor": ...


class Tensor:
    """A value in the IR, a constant that is not in the IR yet, or both.

    Where its shape holds a `Size`, the value has the shape's bounds; see `bounded.py`.
    """

    __slots__ = ("array", "is_zero_padded", "sizes", "type", "value")
    __array_ufunc__ = None  # NumPy then leaves `array + tensor` to `__radd__`.

    def __init__(
        self, tensor_type: TensorType, value: "Value | None" = None, array: Array | None = None
    ) -> None:
        self.type = tensor_type
        self.value = value
        self.array = array
        self.sizes: Array | None = None
        """In place of a value: its elements, some of which are a `Size`."""
        self.is_zero_padded = False

    def become(self, other: "Tensor") -> None:
        """For the constructor of a subclass."""
        for name in Tensor.__slots__:
            setattr(self, name, getattr(other, name))

    @staticmethod
    def of(value: Value) -> "Tensor":
        """A handle on a value of existing IR."""
        return Tensor(read.type_of(value), value, read.constant_of(value))

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def element(self) -> ElementType:
        return self.type.element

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
    def is_known(self) -> bool:
        """Whether it is a constant, or holds sizes and constants."""
        return self.array is not None or self.sizes is not None

    @property
    def splat(self) -> float | None:
        """The one number that a constant holds everywhere, or None for any other tensor."""
        if self.array is None or compact(self.array).size != 1:
            return None
        number: float = self.array.flat[0].item()
        return number

    # `methods.py` defines these, with the functions that build their ops.
    T: "Tensor"
    astype: Callable[[ElementLike], "Tensor"]
    reshape: _Rearrangement
    transpose: _Rearrangement
    sum: _Reduction
    prod: _Reduction
    max: _Reduction
    min: _Reduction
    all: _Reduction
    any: _Reduction
    mean: _Reduction
    __getitem__: ClassVar[Callable[["Tensor", object], "Tensor"]]
    __add__: ClassVar[_Binary]
    __radd__: ClassVar[_Binary]
    __sub__: ClassVar[_Binary]
    __rsub__: ClassVar[_Binary]
    __mul__: ClassVar[_Binary]
    __rmul__: ClassVar[_Binary]
    __truediv__: ClassVar[_Binary]
    __rtruediv__: ClassVar[_Binary]
    __pow__: ClassVar[_Binary]
    __rpow__: ClassVar[_Binary]
    __matmul__: ClassVar[_Binary]
    __rmatmul__: ClassVar[_Binary]
    __and__: ClassVar[_Binary]
    __rand__: ClassVar[_Binary]
    __or__: ClassVar[_Binary]
    __ror__: ClassVar[_Binary]
    __xor__: ClassVar[_Binary]
    __rxor__: ClassVar[_Binary]
    __lshift__: ClassVar[_Binary]
    __rlshift__: ClassVar[_Binary]
    __rshift__: ClassVar[_Binary]
    __rrshift__: ClassVar[_Binary]
    __lt__: ClassVar[_Binary]
    __le__: ClassVar[_Binary]
    __gt__: ClassVar[_Binary]
    __ge__: ClassVar[_Binary]
    __eq__: ClassVar[_Binary]  # type: ignore[assignment]
    __ne__: ClassVar[_Binary]  # type: ignore[assignment]
    __neg__: ClassVar[Callable[["Tensor"], "Tensor"]]
    __abs__: ClassVar[Callable[["Tensor"], "Tensor"]]
    __invert__: ClassVar[Callable[["Tensor"], "Tensor"]]

    def __bool__(self) -> bool:
        if self.array is None:
            raise TypeError("a tensor that is computed at run time has no truth value yet")
        return bool(self.array)

    def __repr__(self) -> str:
        return f"Tensor({self.type}{'' if self.array is None else ', constant'})"
