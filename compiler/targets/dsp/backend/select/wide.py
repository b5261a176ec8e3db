"""Selects arithmetic on integers of 33 to 64 bits, as pairs of words.

C seldom asks for it, but clang writes it all the same: for a widening multiply, and in the closed
form of a loop that sums its counter.
"""

from rowcast.support.errors import UnsupportedError
from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.mir import Input
from rowcast.targets.dsp.backend.select.builder import Builder

_Pair = tuple[Input, Input]
"""The low word and the high word."""


def _pair_of(builder: Builder, value: ir.Value, signed: bool = False) -> _Pair:
    low, high = builder.parts(value)
    return low, builder.signed(high, value.type.bits - 32) if signed else high


def binary(builder: Builder, operation: ir.Operation) -> list[Input]:
    name, emit = operation.opcode, builder.emit
    low, high = left = _pair_of(builder, operation.operands[0], signed=name == "ashr")
    other_low, other_high = _pair_of(builder, operation.operands[1])
    result: _Pair
    if name in ("and", "or", "xor"):
        result = emit(name, low, other_low), emit(name, high, other_high)
    elif name in ("add", "sub"):
        word = emit(name, low, other_low)
        carry = emit("cmp.ltu", word, low) if name == "add" else emit("cmp.ltu", low, other_low)
        result = word, emit(name, emit(name, high, other_high), carry)
    elif name == "mul":
        across = emit("add", emit("mul", low, other_high), emit("mul", high, other_low))
        result = emit("mul", low, other_low), emit("add", emit("mulhu", low, other_low), across)
    elif name in ("shl", "lshr", "ashr"):
        result = _shift(builder, name, left, other_low)
    else:
        raise UnsupportedError(f"the machine has no arithmetic on {operation.type.text}")
    return [result[0], builder.truncated(result[1], operation.type.bits - 32)]


def _shift(builder: Builder, name: str, number: _Pair, count: Input) -> _Pair:
    """Counts are unsigned, so a word that is shifted by a negative one is emptied."""
    emit, (low, high) = builder.emit, number
    short, beyond = emit("sub", 32, count), emit("sub", count, 32)
    is_long = emit("cmp.le", 32, count)
    if name == "shl":
        near = emit("or", emit("shl", high, count), emit("shru", low, short))
        return emit("shl", low, count), emit("sel", is_long, emit("shl", low, beyond), near)
    shift = "shr" if name == "ashr" else "shru"
    near = emit("or", emit("shru", low, count), emit("shl", high, short))
    return emit("sel", is_long, emit(shift, high, beyond), near), emit(shift, high, count)


def comparison(builder: Builder, operation: ir.Operation) -> Input:
    """The high words decide, unless they are equal."""
    predicate, emit = operation.detail, builder.emit
    left, right = (_pair_of(builder, each, predicate[0] == "s") for each in operation.operands)
    if predicate in ("eq", "ne"):
        differences = (emit("xor", *words) for words in zip(left, right, strict=True))
        return emit(f"cmp.{predicate}", emit("or", *differences), 0)
    if predicate[1] == "g":
        left, right = right, left
    by_high = emit("cmp.lt" if predicate[0] == "s" else "cmp.ltu", left[1], right[1])
    by_low = emit(f"cmp.l{predicate[2]}u", left[0], right[0])
    return emit("sel", emit("cmp.eq", left[1], right[1]), by_low, by_high)
