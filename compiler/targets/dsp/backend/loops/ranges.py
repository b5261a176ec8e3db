"""Bounds the addresses that each access can have, so that two buffers in one symbol stay apart."""

from typing import NamedTuple

from rowcast.intrinsics.assembly import Symbol
from rowcast.targets.dsp.backend.loops.induction import Induction
from rowcast.targets.dsp.backend.mir import Function, Input, Op, Value

_LARGEST = 1 << 30
"""Below this, 32-bit arithmetic cannot wrap round."""


class Span(NamedTuple):
    """`symbol + low <= value <= symbol + high`."""

    symbol: str | None
    low: int
    high: int


def bound_accesses(function: Function, inductions: dict[Value, Induction]) -> None:
    spans: dict[Value, Span] = {}

    def span(operand: Input) -> Span | None:
        if isinstance(operand, Value):
            return spans.get(operand)
        if isinstance(operand, Symbol):
            return Span(operand.name, operand.offset, operand.offset)
        return Span(None, operand, operand)

    def record(value: Value, found: Span | None) -> None:
        if found and found.low > -_LARGEST and found.high < _LARGEST:
            spans[value] = found

    for block in function.blocks:
        for parameter in block.parameters:
            induction = inductions.get(parameter)
            if induction and induction.loop.trips and (start := span(induction.start)):
                travel = induction.step * (induction.loop.trips - 1)
                low, high = start.low + min(travel, 0), start.high + max(travel, 0)
                record(parameter, Span(start.symbol, low, high))
        for op in block.ops:
            if op.access:
                if (base := span(op.base)) and base.symbol:
                    low, high = base.low + op.offset, base.high + op.offset + op.access.size
                    op.access = op.access._replace(
                        target=base.symbol, distinct=False, low=low, high=high
                    )
            elif len(op.results) == 1 and op.results[0].file == "r" and len(op.inputs) > 1:
                record(op.results[0], _result(op, span(op.inputs[-2]), span(op.inputs[-1])))


def _result(op: Op, left: Span | None, right: Span | None) -> Span | None:
    name = op.opcode.name
    if name.startswith(("cmp.", "fcmp.")):
        return Span(None, 0, 1)
    if right and not right.symbol and right.low >= 0 and name in ("and", "minu"):
        return Span(None, 0, right.high)
    if not left or not right:
        return None
    if name == "sel" and left.symbol == right.symbol:
        return Span(left.symbol, min(left.low, right.low), max(left.high, right.high))
    if name == "add" and not (left.symbol and right.symbol):
        return Span(left.symbol or right.symbol, left.low + right.low, left.high + right.high)
    if name == "sub" and not right.symbol:
        return Span(left.symbol, left.low - right.high, left.high - right.low)
    if left.symbol or right.symbol:
        return None
    if name == "mul":
        corners = [
            one * other for one in (left.low, left.high) for other in (right.low, right.high)
        ]
        return Span(None, min(corners), max(corners))
    if name == "shl" and 0 <= right.low == right.high < 32:
        return Span(None, left.low << right.low, left.high << right.low)
    if name in ("min", "max"):
        pick = min if name == "min" else max
        return Span(None, pick(left.low, right.low), pick(left.high, right.high))
    return None
