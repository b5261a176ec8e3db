"""Extents that are known only at run time, within bounds.

A `Size` stands wherever a shape has an int, and the same arithmetic works on it, so front ends need
no second set of rules. Whatever would need its value at compile time is refused.

Sizes are compared by their values over all their symbols' ranges, not by algebra. Two that are
always equal are one object, and one that never changes is a plain int.
"""

import hashlib
import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from rowcast.support.errors import LimitError, UnsupportedError

if TYPE_CHECKING:
    _Extent = int
else:
    _Extent = object

# Past this many combinations, each symbol keeps both ends of its range and a sample of the rest.
_MOST_POINTS, _END_POINTS = 1 << 20, 24
_LARGEST_TERM = 1 << 40
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: a // np.where(b == 0, 1, b),
    "min": np.minimum,
    "max": np.maximum,
}
_serials = itertools.count()


class NotBoundable(UnsupportedError):
    """A layer needs more of a size than its bounds tell."""


def _arithmetic(operation: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(size: "Size", other: Any) -> Any:
        if isinstance(other, float):
            size.refuse()
        if not isinstance(other, Size | numbers.Integral):
            return NotImplemented
        return _combined(operation, *((other, size) if is_reflected else (size, other)))

    return method


def _ordering(holds: Callable[[int, Any], bool], spelling: str) -> Callable[[Any, Any], Any]:
    def method(size: "Size", other: Any) -> Any:
        if not isinstance(other, Size | numbers.Real):
            return NotImplemented
        left, right = (size - other, 0) if isinstance(other, Size) else (size, other)
        answers = {holds(end(left), right) for end in (lowest, highest)}
        if len(answers) > 1:
            raise NotBoundable(
                f"it depends on whether {size} {spelling} {other}, which the bounds leave open; "
                "narrow them with --dim"
            )
        return answers.pop()

    return method


class Size(_Extent):
    """An operation on two extents. `==` tells whether two are always equal."""

    operation: str
    operands: tuple[int, ...]
    symbols: tuple["Symbol", ...]
    limits: tuple[int, int]

    __add__, __radd__ = _arithmetic("+"), _arithmetic("+", True)
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", True)
    __mul__, __rmul__ = _arithmetic("*"), _arithmetic("*", True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", True)
    __lt__, __le__ = _ordering(operator.lt, "<"), _ordering(operator.le, "<=")
    __gt__, __ge__ = _ordering(operator.gt, ">"), _ordering(operator.ge, ">=")

    def __neg__(self) -> int:
        return _combined("-", 0, self)

    def __mod__(self, divisor: int) -> int:
        return _combined("-", self, self // divisor * divisor)

    def refuse(self, *_: object) -> NoReturn:
        raise NotBoundable(f"it cannot be bounded, as it needs {self} at compile time")

    __index__ = __int__ = __float__ = __truediv__ = __rtruediv__ = __rmod__ = bit_length = refuse

    def __repr__(self) -> str:
        left, right = self.operands
        if self.operation.isalpha():
            return f"{self.operation}({left}, {right})"
        return f"({left} {self.operation} {right})"


class Symbol(Size):
    """A size that a port or a computed value gives."""

    name: str
    scalar: Any
    """Its i32 tensor in the IR."""
    serial: int
    known: dict[object, int]
    """The extents of which it is the oldest symbol, by how they were made and by their values."""

    def __repr__(self) -> str:
        return self.name


def symbol(name: str, least: int, most: int, scalar: Any) -> int:
    if least == most:
        return most
    if most >= 1 << 31:
        raise LimitError(f"the bound of {name} is {most:,}; a size must fit in an int32")
    made = Symbol()
    made.name, made.scalar, made.serial = name, scalar, next(_serials)
    made.symbols, made.limits = (made,), (least, most)
    made.known = {_fingerprint(made.symbols, _tabulated(made, made.symbols)): made}
    return made


def lowest(extent: int) -> int:
    return extent.limits[0] if isinstance(extent, Size) else extent


def highest(extent: int) -> int:
    return extent.limits[1] if isinstance(extent, Size) else extent


def smaller(first: int, second: int) -> int:
    if highest(first) <= lowest(second):
        return first
    return second if highest(second) <= lowest(first) else _combined("min", first, second)


def larger(first: int, second: int) -> int:
    if lowest(first) >= highest(second):
        return first
    return second if lowest(second) >= highest(first) else _combined("max", first, second)


def as_extent(number: Any) -> int:
    return number if isinstance(number, Size) else int(number)


def any_bounded(extents: Iterable[object]) -> bool:
    return any(isinstance(extent, Size) for extent in extents)


def _combined(operation: str, *operands: Any) -> int:
    sizes = [each for each in operands if isinstance(each, Size)]
    if any(max(highest(each), -lowest(each)) > _LARGEST_TERM for each in operands):
        sizes[0].refuse()
    found = {each for size in sizes for each in size.symbols}
    symbols = tuple(sorted(found, key=lambda each: each.serial))
    recipe = operation, *map(as_extent, operands)
    if recipe not in symbols[0].known:
        made = Size()
        made.operation, made.operands = operation, tuple(map(as_extent, operands))
        symbols[0].known[recipe] = _canonical(made, symbols)
    return symbols[0].known[recipe]


def _canonical(made: Size, symbols: tuple[Symbol, ...]) -> int:
    table = _tabulated(made, symbols)
    needed = tuple(each for axis, each in enumerate(symbols) if np.ptp(table, axis).any())
    if not needed:
        return int(table.flat[0])
    if needed != symbols:
        return _canonical(made, needed)
    made.symbols, made.limits = symbols, (int(table.min()), int(table.max()))
    return symbols[0].known.setdefault(_fingerprint(symbols, table), made)


def _fingerprint(symbols: tuple[Symbol, ...], table: Any) -> object:
    return symbols, hashlib.sha256(table.tobytes()).digest()


def _tabulated(size: Size, symbols: tuple[Symbol, ...]) -> Any:
    """With an axis for each symbol."""
    counts = [each.limits[1] - each.limits[0] + 1 for each in symbols]
    most = max(counts)
    while math.prod(min(count, most) for count in counts) > _MOST_POINTS:
        most //= 2
    axes = [
        lowest(each) + _sample(count, most) for each, count in zip(symbols, counts, strict=True)
    ]
    values = _evaluated(size, dict(zip(symbols, np.ix_(*axes), strict=True)), {})
    return np.broadcast_to(values, tuple(map(len, axes)))


def _sample(count: int, most: int) -> Any:
    if count <= most:
        return np.arange(count)
    ends = np.arange(min(_END_POINTS, most // 2))
    others = np.random.default_rng(0).integers(count, size=most - 2 * len(ends))
    return np.concatenate([ends, others, count - 1 - ends])


def _evaluated(extent: int, points: Mapping[Symbol, Any], done: dict[int, Any]) -> Any:
    if isinstance(extent, Symbol):
        return points.get(extent, lowest(extent))
    if not isinstance(extent, Size):
        return extent
    if extent not in done:
        operands = (_evaluated(each, points, done) for each in extent.operands)
        done[extent] = _OPERATIONS[extent.operation](*operands)
    return done[extent]
