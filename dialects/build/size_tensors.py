"""Small tensors of sizes, such as a shape. They are followed at compile time, as constants are."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rowcast.dialects.build.arithmetic import elementwise, where
from rowcast.dialects.build.constants import constant
from rowcast.dialects.build.movement import full, stack
from rowcast.dialects.build.tensor import Tensor
from rowcast.dialects.dsp import Group, OpDef
from rowcast.dialects.sizes import (
    NotBoundable,
    Size,
    Symbol,
    as_extent,
    highest,
    larger,
    lowest,
    smaller,
)
from rowcast.dialects.types import I32, I64, DType

_MOST_ELEMENTS = 32
_EXACT_IN_FLOATS = ("add", "subtract", "multiply")
_OPS = {"+": "add", "-": "subtract", "*": "multiply", "min": "minimum", "max": "maximum"}


def _is_equal(a: int, b: int) -> bool:
    return a == b or not (a < b or a > b)


def _truncated(a: int, b: int) -> int:
    return (a if a >= 0 else -a) // (b if b >= 0 else -b) * (1 if (a >= 0) == (b >= 0) else -1)


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "minimum": smaller,
    "maximum": larger,
    "divide": _truncated,
    "remainder": lambda a, b: a - _truncated(a, b) * b,
    "abs": lambda a: larger(a, -a),
    "select": lambda flag, a, b: a if flag else b,
    "EQ": _is_equal,
    "NE": lambda a, b: not _is_equal(a, b),
    **{name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}


def folded(
    definition: OpDef, tensors: Sequence[Tensor], parameters: Mapping[str, Any]
) -> Tensor | None:
    """An op on sizes and constants, if the bounds are enough to tell its result."""
    arrays = [each.array if each.sizes is None else each.sizes for each in tensors]
    if any(array is None or array.size > _MOST_ELEMENTS for array in arrays):
        return None
    try:
        result = definition.result_type([each.type for each in tensors], parameters)
        if result is None or int(result.size) > _MOST_ELEMENTS:
            return None
        values = _evaluated(definition, tensors, arrays, parameters)
    except (NotBoundable, ZeroDivisionError):
        return None
    return None if values is None else constant(values, result.dtype)


def _evaluated(
    definition: OpDef, tensors: Sequence[Tensor], arrays: list[Any], parameters: Mapping[str, Any]
) -> Any:
    name, first = parameters.get("direction", definition.name), arrays[0].astype(object)
    if name == "convert":
        dtype = parameters["dtype"]
        is_whole = not np.any(first % 1 != 0)
        return first if is_whole and dtype.itemsize >= I32.itemsize and dtype.kind in "if" else None
    if name == "reduce" and parameters["kind"] in _ON_INTEGERS and tensors[0].ndim == 1:
        name = parameters["kind"]
        values = np.frompyfunc(_ON_INTEGERS[name], 2, 1).reduce(first)
        return values if tensors[0].dtype.kind == "i" else None
    if definition.group is Group.MOVEMENT or (name == "gather" and tensors[1].sizes is None):
        return definition.evaluate(first, *arrays[1:], **parameters)
    if tensors[-1].dtype.kind == "f":
        # Exporters also compute whole sizes in floats.
        if name in ("floor", "ceil"):
            return first
        if name not in _EXACT_IN_FLOATS or any(np.any(array % 1 != 0) for array in arrays):
            return None
        first, *arrays[1:] = map(np.frompyfunc(as_extent, 1, 1), arrays)
    elif name not in _ON_INTEGERS or tensors[-1].dtype.kind != "i":
        return None
    return np.frompyfunc(_ON_INTEGERS[name], len(arrays), 1)(first, *arrays[1:])


def computed(tensor: Tensor) -> Tensor:
    """A tensor of sizes, as ops that compute it."""
    assert tensor.sizes is not None

    def element(extent: int) -> Tensor:
        if not isinstance(extent, Size):
            return constant(extent, tensor.dtype)
        return _scalar(extent, I32 if _fits_in_32_bits(extent) else I64).astype(tensor.dtype)

    if len(set(tensor.sizes.flat)) == 1:
        return full(tensor.shape, element(tensor.sizes.flat[0]))
    return stack(list(map(element, tensor.sizes.flat))).reshape(tensor.shape)


def _fits_in_32_bits(extent: int) -> bool:
    terms = extent.operands if isinstance(extent, Size) and not isinstance(extent, Symbol) else ()
    limits = np.iinfo(I32)
    is_within = limits.min <= lowest(extent) and highest(extent) <= limits.max
    return is_within and all(map(_fits_in_32_bits, terms))


def _scalar(extent: int, dtype: DType) -> Tensor:
    if isinstance(extent, Symbol):
        return Tensor.of(extent.scalar).astype(dtype)
    if not isinstance(extent, Size):
        return constant(extent, dtype)
    left, right = (_scalar(each, dtype) for each in extent.operands)
    if extent.operation != "//":
        return elementwise(_OPS[extent.operation], left, right)
    quotient = left / right
    if min(map(lowest, extent.operands)) >= 0:
        return quotient
    return where((quotient * right != left) & ((left ^ right) < 0), quotient - 1, quotient)
