"""Finds what an HLO `while` does to each tensor that it carries, and how often it runs.

TensorFlow carries weights through a loop unchanged, beside counters that step by a constant. The
computations are run on symbols: an integer, a carried tensor plus an integer, a bound on the number
of trips, or None for anything else.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rowcast.dialects import build as b
from rowcast.frontends.tensorflow.hlo.translator import Instruction, live_instructions
from rowcast.frontends.tensorflow.hlo.values import COMPLEX, TUPLE, assemble, from_literal

_INTEGER_TYPES = (4, 5)
"""XLA's numbers for s32 and s64."""
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE"}


@dataclass(frozen=True)
class _Carried:
    """The carried tensor at `position`, plus `offset`."""

    position: int
    offset: int = 0


@dataclass(frozen=True)
class _Counter:
    """start + step·trip."""

    start: int
    step: int


@dataclass(frozen=True)
class _Until:
    """True on the first `trips` trips, and false on the next."""

    trips: int


def find_steps(loop: Instruction, count: int) -> dict[int, int]:
    """What the body adds to each carried tensor that it only steps. An invariant has step 0."""
    shape = loop.proto.shape
    carried = assemble(shape, map(_Carried, range(count)), lambda *parts: parts)
    results = _flatten(_run(loop, loop.computation(0), [carried]), shape)
    return {
        position: result.offset
        for position, result in enumerate(results)
        if isinstance(result, _Carried) and result.position == position
    }


def known_integer(x: b.Tensor) -> int | None:
    return int(x.array) if x.array is not None and not x.shape and x.dtype.kind == "i" else None


def find_trips(loop: Instruction, initial: Sequence[b.Tensor], steps: dict[int, int]) -> int | None:
    """The number of trips, if constants decide it."""
    symbols: list[Any] = []
    for position, tensor in enumerate(initial):
        start = known_integer(tensor) if position in steps else None
        step = steps.get(position)
        symbols.append(_Counter(start, step) if start is not None and step else start)
    carried = assemble(loop.proto.shape, iter(symbols), lambda *parts: parts)
    result = _run(loop, loop.computation(1), [carried])
    return result.trips if isinstance(result, _Until) else None


def _flatten(symbol: Any, shape: Any) -> list[Any]:
    if shape.element_type != TUPLE:
        width = 2 if shape.element_type in COMPLEX else 1
        return list(symbol) if isinstance(symbol, tuple) else [symbol] * width
    parts = symbol or [None] * len(shape.tuple_shapes)
    pairs = zip(parts, shape.tuple_shapes, strict=True)
    return [leaf for part, part_shape in pairs for leaf in _flatten(part, part_shape)]


def _run(loop: Instruction, computation: Any, arguments: Sequence[Any]) -> Any:
    symbols: dict[int, Any] = {}
    shapes: dict[int, Any] = {}
    for proto in live_instructions(computation):
        operands = [symbols[number] for number in proto.operand_ids]
        shapes[proto.id] = proto.shape
        if proto.opcode == "parameter":
            symbols[proto.id] = arguments[proto.parameter_number]
        elif proto.opcode == "call":
            called = loop.translator.computations[proto.called_computation_ids[0]]
            symbols[proto.id] = _run(loop, called, operands)
        elif proto.opcode in ("copy", "reshape", "convert"):
            source = shapes[proto.operand_ids[0]]
            keeps_type = source.element_type == proto.shape.element_type
            is_same = keeps_type and source.dimensions == proto.shape.dimensions
            symbols[proto.id] = operands[0] if is_same else None
        else:
            symbols[proto.id] = _evaluate(proto, operands)
    return symbols[computation.root_id]


def _evaluate(proto: Any, operands: list[Any]) -> Any:
    is_integer = proto.shape.element_type in _INTEGER_TYPES and not proto.shape.dimensions
    match proto.opcode, operands:
        case "tuple", _:
            return tuple(operands)
        case "get-tuple-element", [tuple() as elements]:
            return elements[proto.tuple_index]
        case "constant", _ if is_integer:
            literal = from_literal(proto.literal)
            return known_integer(literal) if isinstance(literal, b.Tensor) else None
        case "add", [int() as number, other] | [other, int() as number]:
            return _plus(other, number)
        case "subtract", [other, int() as number]:
            return _plus(other, -number)
        case "and", [_Until(first), _Until(second)]:
            return _Until(min(first, second))
        case "compare", [_Counter() as counter, int() as limit]:
            return _until(counter, proto.comparison_direction, limit)
        case "compare", [int() as limit, _Counter() as counter]:
            return _until(counter, _MIRRORED.get(proto.comparison_direction, ""), limit)
    return None


def _plus(symbol: Any, number: int) -> Any:
    match symbol:
        case int():
            return symbol + number
        case _Carried(position, offset):
            return _Carried(position, offset + number)
        case _Counter(start, step):
            return _Counter(start + number, step)
    return None


def _until(counter: _Counter, direction: str, limit: int) -> _Until | None:
    strict, loose = ("LT", "LE") if counter.step > 0 else ("GT", "GE")
    if direction == loose:
        limit += 1 if counter.step > 0 else -1
    elif direction != strict:
        return None
    return _Until(len(range(counter.start, limit, counter.step)))
