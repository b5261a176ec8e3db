"""Evaluates what must be known at compile time: arguments, sizes, loop bounds and indices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from rowcast.dialects.types import Shape
from rowcast.frontends.limits import check_shape
from rowcast.frontends.nnl import operators
from rowcast.frontends.nnl.source import NnlError, NnlLimitError, Position, unknown_name
from rowcast.frontends.nnl.syntax import Expression, Name, Number, Row
from rowcast.support.errors import LimitError

_LARGEST = 1 << 31


@dataclass(frozen=True)
class Affine:
    """`offset` plus, for each counter in `slopes`, the counter times its slope (never 0)."""

    offset: int = 0
    slopes: Mapping[int, int] = field(default_factory=dict)

    def __add__(self, other: "Affine") -> "Affine":
        counters = sorted({*self.slopes, *other.slopes})
        sums = {key: self.slopes.get(key, 0) + other.slopes.get(key, 0) for key in counters}
        slopes = {key: slope for key, slope in sums.items() if slope}
        return Affine(self.offset + other.offset, slopes)

    def __mul__(self, factor: int) -> "Affine":
        slopes = {counter: slope * factor for counter, slope in self.slopes.items() if factor}
        return Affine(self.offset * factor, slopes)

    def __sub__(self, other: "Affine") -> "Affine":
        return self + other * -1

    def bounds(self, counts: Mapping[int, int] | Shape) -> tuple[int, int]:
        """The least and the greatest value, when each counter runs from 0 below its count."""
        reaches = [slope * (counts[counter] - 1) for counter, slope in self.slopes.items()]
        low = self.offset + sum(reach for reach in reaches if reach < 0)
        return low, self.offset + sum(reach for reach in reaches if reach > 0)


Scope = Mapping[str, float | Affine]


def number(expression: Expression, scope: Mapping[str, float]) -> float:
    """The value of an argument. Division is exact."""
    value = _evaluate(expression, scope, floor_division=False)
    assert not isinstance(value, Affine)
    return value


def affine(expression: Expression, scope: Scope) -> Affine:
    """The value of an index or a bound. Division of whole numbers rounds down."""
    return _as_affine(_evaluate(expression, scope, floor_division=True), expression.at)


def whole(expression: Expression, scope: Scope, what: str) -> int:
    """The value of a size or a step, which no loop variable may change."""
    value = affine(expression, scope)
    if value.slopes:
        raise NnlError(expression.at, f"{what} cannot depend on a loop variable")
    return value.offset


def shape_of(sizes: tuple[Expression, ...], scope: Scope, at: Position) -> Shape:
    """The shape that a port declares."""
    shape = tuple(whole(size, scope, "a size") for size in sizes)
    for size, expression in zip(shape, sizes, strict=True):
        if size < 1:
            raise NnlError(expression.at, f"a size must be 1 or more, but this is {size}")
    check_size(shape, at)
    return shape


def check_size(shape: Shape, at: Position, what: str = "this") -> None:
    """Refuses a value that is too large to compile."""
    try:
        check_shape(shape, what)
    except LimitError as error:
        raise NnlLimitError(at, str(error)) from None


def spell(shape: Shape) -> str:
    """A shape as NNL writes it."""
    return "".join(f"[{size}]" for size in shape) or "a scalar"


def _evaluate(expression: Expression, scope: Scope, floor_division: bool) -> float | Affine:
    if isinstance(expression, Number):
        return float(expression.value)
    if isinstance(expression, Name):
        if expression.name not in scope:
            raise unknown_name(expression.at, "name", expression.name, scope)
        return scope[expression.name]
    if isinstance(expression, Row):
        raise NnlError(expression.at, "a subscript can stand only in a formula")

    operator, operands = operators.elementwise(expression)
    values = [_evaluate(operand, scope, floor_division) for operand in operands]
    constants = [value for value in values if not isinstance(value, Affine)]
    if len(constants) < len(values):
        return _combine(operator.op, [_as_affine(v, expression.at) for v in values], expression.at)
    result = operator.on_constants(*constants)
    if not math.isfinite(result):
        raise NnlError(expression.at, f"this has no finite value: it comes to {result}")
    is_whole = all(float(value).is_integer() for value in constants)
    return math.floor(result) if floor_division and operator.op == "divide" and is_whole else result


def _combine(op: str, values: list[Affine], at: Position) -> Affine:
    first, last = values[0], values[-1]
    if op == "add":
        return first + last
    if op == "subtract":
        return first - last
    if op == "negate":
        return first * -1
    if op == "multiply" and not (first.slopes and last.slopes):
        return first * last.offset if first.slopes else last * first.offset
    hint = "; split the loop in two instead" if op in ("divide", "remainder") else ""
    rule = "loop variables may only be added, subtracted and multiplied by constants"
    raise NnlError(at, f"this is not affine: {rule}{hint}")


def _as_affine(value: float | Affine, at: Position) -> Affine:
    if not isinstance(value, Affine):
        if not float(value).is_integer():
            hint = "an argument such as n/2 is exact, so write Floor(n/2)"
            raise NnlError(at, f"{value:g} is not a whole number; {hint}")
        value = Affine(int(value))
    if max(map(abs, [value.offset, *value.slopes.values()])) >= _LARGEST:
        raise NnlLimitError(at, f"sizes and indices must be below {_LARGEST:,}")
    return value
