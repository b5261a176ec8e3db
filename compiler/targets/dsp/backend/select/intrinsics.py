"""Selects LLVM's own intrinsics on scalars."""

from rowcast.support.errors import UnsupportedError
from rowcast.support.integers import wrap
from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.mir import Input
from rowcast.targets.dsp.backend.select.arithmetic import narrowed, require_scalar, widened
from rowcast.targets.dsp.backend.select.builder import Builder, Rule

_FLOAT = {
    "sqrt": "fsqrt",
    "floor": "ffloor",
    "ceil": "fceil",
    "trunc": "ftrunc",
    "roundeven": "fround",
    "rint": "fround",
    "nearbyint": "fround",
    "minimum": "fmin",
    "maximum": "fmax",
    "minnum": "fminnum",
    "maxnum": "fmaxnum",
}
_INTEGER = {"smin": "min", "smax": "max", "umin": "minu", "umax": "maxu", "abs": "abs"}


def family(operation: ir.Operation) -> str:
    """`fma` for `llvm.fma.f32`, and `sadd.sat` for `llvm.sadd.sat.i8`."""
    words = operation.detail.split(".")[1:]
    return ".".join(words[:2]) if words[1:2] in (["sat"], ["with"]) else words[0]


def _operands(builder: Builder, operation: ir.Operation) -> list[Input]:
    require_scalar(*(operand.type for operand in operation.operands))
    return [builder.operand(operand) for operand in operation.operands]


def _float(builder: Builder, operation: ir.Operation) -> list[Input]:
    inputs = [widened(builder, operand) for operand in operation.operands]
    return [narrowed(builder, builder.emit(_FLOAT[family(operation)], *inputs), operation.type)]


def _multiply_add(builder: Builder, operation: ir.Operation) -> list[Input]:
    if operation.type.text == "half" and family(operation) == "fma":
        raise UnsupportedError("the machine has no scalar fma that rounds once to half")
    if operation.type.kind == "vector" and operation.type.members[0].text == "float":
        left, right, addend = (builder.operand(operand) for operand in operation.operands)
        return [builder.emit("vfmac.40", addend, left, right)]
    left, right, addend = (widened(builder, operand) for operand in operation.operands)
    return [narrowed(builder, builder.emit("fmac", addend, left, right), operation.type)]


def _sign(builder: Builder, operation: ir.Operation) -> list[Input]:
    """`fabs` and `copysign`."""
    number, *donor = _operands(builder, operation)
    sign = 1 << operation.type.bits - 1
    magnitude = builder.emit("and", number, sign - 1)
    if not donor:
        return [magnitude]
    return [builder.emit("or", magnitude, builder.emit("and", donor[0], wrap(sign)))]


def _integer(builder: Builder, operation: ir.Operation) -> list[Input]:
    name, bits = family(operation), operation.type.bits
    inputs = _operands(builder, operation)[: 1 if name == "abs" else 2]
    if name[0] == "u":
        return [builder.emit(_INTEGER[name], *inputs)]
    result = builder.emit(_INTEGER[name], *(builder.signed(each, bits) for each in inputs))
    return [builder.truncated(result, bits)]


def _clamp(builder: Builder, number: Input, bits: int) -> Input:
    """Saturates a signed word to a narrower signed integer."""
    if bits == 32:
        return number
    limit = 1 << bits - 1
    clamped = builder.emit("max", builder.emit("min", number, limit - 1), -limit)
    return builder.truncated(clamped, bits)


def _convert_saturating(builder: Builder, operation: ir.Operation) -> list[Input]:
    require_scalar(operation.type)
    number, bits = widened(builder, operation.operands[0]), operation.type.bits
    if family(operation) == "fptosi.sat":
        return [_clamp(builder, builder.emit("fcvt.32.40", number), bits)]
    word = builder.emit("fcvt.u32.40", number)
    return [word if bits == 32 else builder.emit("minu", word, (1 << bits) - 1)]


def _add_saturating(builder: Builder, operation: ir.Operation) -> list[Input]:
    name, bits = family(operation), operation.type.bits
    left, right = _operands(builder, operation)
    emit = builder.emit
    # usub.sat(a, b) = max(a, b) - b
    if name == "usub.sat":
        return [emit("sub", emit("maxu", left, right), right)]
    # uadd.sat(a, b) = a + min(b, ~a)
    if name == "uadd.sat":
        room = emit("xor", left, wrap((1 << bits) - 1))
        return [emit("add", left, emit("minu", right, room))]
    verb = name[1:4]
    result = emit(verb, builder.signed(left, bits), builder.signed(right, bits))
    if bits < 32:
        return [_clamp(builder, result, bits)]
    # A result that moves away from `left` in the wrong direction has wrapped round.
    should_fall = emit("cmp.lt", right, 0) if verb == "add" else emit("cmp.lt", 0, right)
    overflowed = emit("xor", emit("cmp.lt", result, left), should_fall)
    return [emit("sel", overflowed, emit("xor", emit("shr", result, 31), wrap(1 << 31)), result)]


def _multiply_checked(builder: Builder, operation: ir.Operation) -> list[Input]:
    left, right = _operands(builder, operation)
    bits = operation.operands[0].type.bits
    low = builder.emit("mul", left, right)
    lost = builder.emit("or", builder.emit("mulhu", left, right), builder.emit("shru", low, bits))
    return [builder.truncated(low, bits), builder.emit("cmp.ne", lost, 0)]


def _funnel_shift(builder: Builder, operation: ir.Operation) -> list[Input]:
    high, low, count = _operands(builder, operation)
    bits, emit = operation.type.bits, builder.emit
    count = emit("and", count, bits - 1) if bits.bit_count() == 1 else emit("remu", count, bits)
    rest = emit("sub", bits, count)
    up, down = (count, rest) if family(operation) == "fshl" else (rest, count)
    return [builder.truncated(emit("or", emit("shl", high, up), emit("shru", low, down)), bits)]


def _count_zeros(builder: Builder, operation: ir.Operation) -> list[Input]:
    number, bits, emit = _operands(builder, operation)[0], operation.type.bits, builder.emit
    if family(operation) == "ctlz":
        return [emit("sub", emit("clz", number), 32 - bits)]
    # (x - 1) & ~x has a one for each trailing zero of x.
    below = emit("and", emit("sub", number, 1), emit("xor", number, wrap((1 << bits) - 1)))
    return [emit("sub", 32, emit("clz", below))]


def _count_ones(builder: Builder, operation: ir.Operation) -> list[Input]:
    """Adds neighbouring fields of 1, 2, 4, 8 and 16 bits."""
    number, emit = _operands(builder, operation)[0], builder.emit
    for width in (1, 2, 4, 8, 16):
        fields = 0xFFFF_FFFF // ((1 << width) + 1)
        upper = emit("and", emit("shru", number, width), fields)
        number = emit("add", emit("and", number, fields), upper)
    return [number]


def _reverse(builder: Builder, operation: ir.Operation) -> list[Input]:
    """Swaps neighbouring fields, from halves down to bytes or to bits."""
    number, emit = _operands(builder, operation)[0], builder.emit
    for width in (16, 8) if family(operation) == "bswap" else (16, 8, 4, 2, 1):
        fields = 0xFFFF_FFFF // ((1 << width) + 1)
        upper = emit("and", emit("shru", number, width), fields)
        number = emit("or", emit("shl", emit("and", number, fields), width), upper)
    return [emit("shru", number, 32 - operation.type.bits)]


def _three_way(builder: Builder, operation: ir.Operation) -> list[Input]:
    left, right = _operands(builder, operation)
    less, bits = "cmp.ltu", operation.operands[0].type.bits
    if family(operation) == "scmp":
        less, left, right = "cmp.lt", builder.signed(left, bits), builder.signed(right, bits)
    require_scalar(operation.type)
    order = builder.emit("sub", builder.emit(less, right, left), builder.emit(less, left, right))
    return [builder.truncated(order, operation.type.bits)]


RULES: dict[str, Rule] = {
    **dict.fromkeys(_FLOAT, _float),
    **dict.fromkeys(_INTEGER, _integer),
    **dict.fromkeys(("fma", "fmuladd"), _multiply_add),
    **dict.fromkeys(("fabs", "copysign"), _sign),
    **dict.fromkeys(("fptosi.sat", "fptoui.sat"), _convert_saturating),
    **dict.fromkeys(("sadd.sat", "ssub.sat", "uadd.sat", "usub.sat"), _add_saturating),
    **dict.fromkeys(("fshl", "fshr"), _funnel_shift),
    **dict.fromkeys(("ctlz", "cttz"), _count_zeros),
    **dict.fromkeys(("bswap", "bitreverse"), _reverse),
    **dict.fromkeys(("scmp", "ucmp"), _three_way),
    **dict.fromkeys(
        ("lifetime", "assume", "dbg", "prefetch", "stackrestore"), lambda _builder, _operation: []
    ),
    "umul.with": _multiply_checked,
    "ctpop": _count_ones,
    "stacksave": lambda _builder, _operation: [0],
    "expect": lambda builder, operation: builder.parts(operation.operands[0]),
}
