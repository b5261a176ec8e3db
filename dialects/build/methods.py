"""Gives `Tensor` NumPy's operators and methods."""

from collections.abc import Callable, Sequence

import numpy as np

from rowcast.dialects.build import arithmetic, contraction, movement
from rowcast.dialects.build.tensor import Axes, Operand, Tensor
from rowcast.dialects.sizes import as_extent

_Binary = Callable[[Operand, Operand], Tensor]

_OPERATORS: dict[str, _Binary] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "pow": arithmetic.power,
    "matmul": contraction.matmul,
    "and": arithmetic.bitwise_and,
    "or": arithmetic.bitwise_or,
    "xor": arithmetic.bitwise_xor,
    "lshift": arithmetic.shift_left,
    "rshift": arithmetic.shift_right,
}
_REDUCTIONS = {
    "sum": "add",
    "prod": "multiply",
    "max": "maximum",
    "min": "minimum",
    "all": "and",
    "any": "or",
}


def _reflected(function: _Binary) -> _Binary:
    return lambda x, y: function(y, x)


def _comparison(direction: str) -> _Binary:
    return lambda x, y: arithmetic.compare(x, y, direction)


def _reduction(kind: str) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        terms = x.astype(np.bool_) if kind in ("and", "or") else x
        return contraction.reduce(terms, kind, axis, keepdims)

    return reduce


def _unpacked(arguments: Sequence[int | Sequence[int]]) -> list[int]:
    """The ints of `f(1, 2)` or of `f((1, 2))`."""
    return [as_extent(item) for argument in arguments for item in np.ravel(argument)]


def define_methods() -> None:
    methods = {
        "T": property(movement.transpose),
        "astype": arithmetic.convert,
        "reshape": lambda x, *shape: movement.reshape(x, _unpacked(shape)),
        "transpose": lambda x, *axes: movement.transpose(x, _unpacked(axes) if axes else None),
        "mean": contraction.mean,
        "__getitem__": movement.subscript,
        "__neg__": arithmetic.negate,
        "__abs__": arithmetic.absolute,
        "__invert__": arithmetic.bitwise_not,
        **{name: _reduction(kind) for name, kind in _REDUCTIONS.items()},
        **{f"__{name}__": function for name, function in _OPERATORS.items()},
        **{f"__r{name}__": _reflected(function) for name, function in _OPERATORS.items()},
        **{
            f"__{name}__": _comparison(name.upper())
            for name in ("lt", "le", "gt", "ge", "eq", "ne")
        },
    }
    for name, method in methods.items():
        setattr(Tensor, name, method)
