"""Symbolic dimensions: their bounds, and the formulas in which exporters relate them."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from rowcast.support.errors import ModelError

Bounds = tuple[int, int]

_LONGEST_FORMULA = 400
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def is_range(size: Any) -> bool:
    return isinstance(size, tuple | list)


def whole_size(given: Any, flag: str) -> int:
    try:
        size = operator.index(given)
    except TypeError:
        size = -1
    if size < 0:
        raise ModelError(f"{flag}: the size {given!r} is not a whole number of 0 or more")
    return size


def bounds_of(given: Any, flag: str) -> Bounds:
    ends = [whole_size(end, flag) for end in given]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ModelError(f"{flag}: bounds are the least size and then the most, not {given!r}")
    return ends[0], ends[1]


def extent_of(dimension: str, sizes: Mapping[str, int]) -> int | None:
    """The size of a symbol, or of a formula in the symbols such as `past + tokens`."""
    if dimension in sizes:
        return sizes[dimension]
    try:
        tree = ast.parse(dimension[: _LONGEST_FORMULA + 1].strip(), mode="eval")
        return _evaluated(tree.body, sizes) if len(dimension) <= _LONGEST_FORMULA else None
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
        return None


def _evaluated(node: ast.expr, sizes: Mapping[str, int]) -> int:
    match node:
        case ast.Name(id=name):
            return sizes[name]
        case ast.Constant(value=int(number)):
            return number
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluated(left, sizes), _evaluated(right, sizes))
    raise ValueError
