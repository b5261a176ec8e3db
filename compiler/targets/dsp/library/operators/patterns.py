"""Formulas to look for in a graph, written as Python expressions. Reshapes are seen through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import Array
from rowcast.passes.graph.match import splat_of
from rowcast.passes.kernels.lazy_tensor import LazyTensor
from rowcast.targets.dsp.library.operators.site import Operator, Site, operator

_COMMUTATIVE = ("add", "multiply", "multiply_high", "maximum", "minimum", "and")


@dataclass(frozen=True, eq=False)
class Pattern:
    """An op on other patterns. One that stands twice in a formula must match one value."""

    name: str
    operands: tuple["Pattern | float", ...] = ()

    def __add__(self, other: "Pattern | float") -> "Pattern":
        return op("add", self, other)

    def __sub__(self, other: "Pattern | float") -> "Pattern":
        return op("subtract", self, other)

    def __rsub__(self, other: float) -> "Pattern":
        return op("subtract", other, self)

    def __mul__(self, other: "Pattern | float") -> "Pattern":
        return op("multiply", self, other)

    def __and__(self, other: "Pattern | float") -> "Pattern":
        return op("and", self, other)

    def __lshift__(self, other: "Pattern | float") -> "Pattern":
        return op("shift_left", self, other)

    def __rshift__(self, other: "Pattern | float") -> "Pattern":
        return op("shift_right_arithmetic", self, other)

    def __or__(self, other: "Pattern") -> "Pattern":
        """Either of two formulas, the first for preference."""
        return Pattern("either", (self, other))


def op(name: str, *operands: Pattern | float) -> Pattern:
    return Pattern(name, operands)


def anything() -> Pattern:
    return Pattern("anything")


def constant() -> Pattern:
    return Pattern("constant")


@dataclass(frozen=True)
class Match:
    values: dict[Pattern, Value]
    ops: tuple[Op, ...]

    def __contains__(self, pattern: Pattern) -> bool:
        return pattern in self.values

    def op(self, pattern: Pattern) -> Op:
        found = read.producer(self.values[pattern])
        assert found is not None, "only `anything` matches an argument"
        return found

    def array(self, pattern: Pattern) -> Array:
        found = read.constant_of(self.values[pattern])
        assert found is not None, "the pattern is a constant"
        return found

    def number(self, pattern: Pattern, absent: int = 0) -> int | None:
        """The integer that fills a constant, if one does."""
        found = splat_of(self.values[pattern]) if pattern in self else absent
        return None if found is None else int(found)

    def operator(self, root: Op, emit: Callable[[Site], LazyTensor]) -> Operator | None:
        """It leaves out the ops that others use too. Those get calls of their own."""
        operands = [value for each, value in self.values.items() if each.name == "anything"]
        members = {root, *(each for each in self.ops if each.result not in operands)}
        while shared := {
            each
            for each in members - {root}
            if each.block != root.block or not members.issuperset(read.users(each.result))
        }:
            members -= shared
        return operator(members, emit, root)


def match(pattern: Pattern, root: Op) -> Match | None:
    if len(root.results) != 1 or root.name == "dsp.reshape":
        return None
    return next(_matches(pattern, root.result, Match({}, ())), None)


def _matches(pattern: Pattern | float, value: Value, so_far: Match) -> Iterator[Match]:
    if not isinstance(pattern, Pattern):
        if splat_of(value) == pattern:
            yield so_far
        return
    ops = so_far.ops
    while reshape := read.producer(value, "dsp.reshape"):
        value, ops = reshape.operands[0], (*ops, reshape)
    if pattern in so_far:
        if so_far.values[pattern] == value:
            yield Match(so_far.values, ops)
        return
    values = so_far.values | {pattern: value}
    if pattern.name == "either":
        for choice in pattern.operands:
            yield from _matches(choice, value, Match(values, ops))
    elif pattern.name in ("anything", "constant"):
        if pattern.name == "anything" or read.constant_of(value) is not None:
            yield Match(values, ops)
    elif producer := read.producer(value, f"dsp.{pattern.name}"):
        operands = list(producer.operands)
        for order in (operands, operands[::-1])[: 1 + (pattern.name in _COMMUTATIVE)]:
            pairs = list(zip(pattern.operands, order, strict=True))
            yield from _all_match(pairs, Match(values, (*ops, producer)))


def _all_match(pairs: list[tuple[Pattern | float, Value]], so_far: Match) -> Iterator[Match]:
    if not pairs:
        yield so_far
        return
    for found in _matches(*pairs[0], so_far):
        yield from _all_match(pairs[1:], found)
