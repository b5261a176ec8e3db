"""Selects LLVM's arithmetic, comparisons and conversions."""

from rowcast.support.errors import UnsupportedError
from rowcast.support.integers import wrap
from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.llvm.types import Type
from rowcast.targets.dsp.backend.mir import Input, file_of
from rowcast.targets.dsp.backend.relations import GREATER, MIRRORED
from rowcast.targets.dsp.backend.select import wide
from rowcast.targets.dsp.backend.select.builder import Builder, Rule

_INTEGER = {"udiv": "divu", "sdiv": "div", "urem": "remu", "srem": "rem"}
_INTEGER |= {"lshr": "shru", "ashr": "shr"}
_INTEGER |= {name: name for name in ("add", "sub", "mul", "shl", "and", "or", "xor")}
_SIGNED = {"sdiv", "srem", "ashr"}
_CAN_OVERFLOW = {"add", "sub", "mul", "shl"} | _SIGNED
_BITWISE = ("and", "or", "xor")
_VECTOR = {
    ("fadd", "float"): "vadd.40",
    ("fsub", "float"): "vsub.40",
    ("fmul", "float"): "vfmul.40",
    ("fadd", "half"): "vadd.20",
    ("fsub", "half"): "vsub.20",
    ("fmul", "half"): "vfmul.20",
    ("add", "i32"): "vadd.32",
    ("sub", "i32"): "vsub.32",
    ("mul", "i32"): "vmul.32",
    ("shl", "i32"): "vshl.32",
    ("ashr", "i32"): "vshr.32",
    ("lshr", "i32"): "vshr.u32",
}
# An unordered comparison is the negation of the opposite ordered one.
_NEGATED = {"ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt", "ueq": "one", "ord": "uno"}


def widened(builder: Builder, value: ir.Value) -> Input:
    """A float or a half, as a float."""
    operand = builder.operand(value)
    require_scalar(value.type)
    return builder.emit("fcvt.40.20", operand) if value.type.bits == 16 else operand


def narrowed(builder: Builder, operand: Input, to_type: Type) -> Input:
    require_scalar(to_type)
    return builder.emit("fcvt.20.40", operand) if to_type.bits == 16 else operand


def require_scalar(*types: Type) -> None:
    for each in types:
        if each.kind == "vector":
            raise UnsupportedError(f"on {each.text}, use an llvm.dsp intrinsic for this")
        if each.bits > 32:
            raise UnsupportedError(f"the machine has no arithmetic on {each.text}")


def _binary(builder: Builder, operation: ir.Operation) -> list[Input]:
    name, of_type = operation.opcode, operation.type
    if of_type.kind == "vector":
        return [_vector_binary(builder, operation)]
    if of_type.kind == "float":
        inputs = [widened(builder, operand) for operand in operation.operands]
        return [narrowed(builder, builder.emit(name, *inputs), of_type)]
    if len(builder.files(of_type)) > 1:
        return wide.binary(builder, operation)
    left, right = (builder.operand(operand) for operand in operation.operands)
    if name in _SIGNED:
        left = builder.signed(left, of_type.bits)
        right = right if name == "ashr" else builder.signed(right, of_type.bits)
    result = builder.emit(_INTEGER[name], left, right)
    return [builder.truncated(result, of_type.bits) if name in _CAN_OVERFLOW else result]


def _vector_binary(builder: Builder, operation: ir.Operation) -> Input:
    inputs = [builder.operand(operand) for operand in operation.operands]
    if operation.opcode in _BITWISE:
        return builder.emit(file_of(inputs[0]) + operation.opcode, *inputs)
    name = _VECTOR.get((operation.opcode, operation.type.members[0].text))
    if name is None:
        raise UnsupportedError(f"no instruction does this on {operation.type.text}")
    return builder.emit(name, *inputs)


def _negate(builder: Builder, operation: ir.Operation) -> list[Input]:
    require_scalar(operation.type)
    sign = wrap(1 << operation.type.bits - 1)
    return [builder.emit("xor", builder.operand(operation.operands[0]), sign)]


def integer_comparison(builder: Builder, operation: ir.Operation) -> tuple[str, Input, Input]:
    """The relation as the machine spells it (`eq`, `lt`, `geu`...), and its two sides."""
    predicate, of_type = operation.detail, operation.operands[0].type
    if of_type.kind == "int" and len(builder.files(of_type)) > 1:
        return "ne", wide.comparison(builder, operation), 0
    require_scalar(of_type)
    left, right = (builder.operand(operand) for operand in operation.operands)
    if predicate[0] == "s":
        bits = of_type.bits
        return predicate[1:], builder.signed(left, bits), builder.signed(right, bits)
    relation = predicate[1:] + "u" if predicate[0] == "u" else predicate
    return relation, left, right


def _compare_integers(builder: Builder, operation: ir.Operation) -> list[Input]:
    relation, left, right = integer_comparison(builder, operation)
    if relation in GREATER:
        relation, left, right = MIRRORED[relation], right, left
    return [builder.emit(f"cmp.{relation}", left, right)]


def _compare_floats(builder: Builder, operation: ir.Operation) -> list[Input]:
    left, right = (widened(builder, operand) for operand in operation.operands)

    def holds(predicate: str) -> Input:
        if predicate in ("true", "false"):
            return int(predicate == "true")
        if predicate in _NEGATED:
            return builder.emit("xor", holds(_NEGATED[predicate]), 1)
        if predicate == "one":
            return builder.emit("or", holds("olt"), holds("ogt"))
        relation = "un" if predicate == "uno" else predicate[1:]
        if relation in GREATER:
            return builder.emit(f"fcmp.{MIRRORED[relation]}", right, left)
        return builder.emit(f"fcmp.{relation}", left, right)

    return [holds(operation.detail)]


def _select(builder: Builder, operation: ir.Operation) -> list[Input]:
    condition = builder.operand(operation.operands[0])
    chosen, other = (builder.parts(operand) for operand in operation.operands[1:])
    return [_choose(builder, condition, *pair) for pair in zip(chosen, other, strict=True)]


def _choose(builder: Builder, condition: Input, chosen: Input, other: Input) -> Input:
    if file_of(chosen) == "r":
        return builder.emit("sel", condition, chosen, other)
    if file_of(condition) == "r":
        count = builder.emit("mul", condition, builder.machine.vector_bytes)
        condition = builder.emit("mfirst", count)
    if file_of(chosen) == "v":
        return builder.emit("vsel", condition, chosen, other)
    # c ? a : b = (c & (a ^ b)) ^ b
    difference = builder.emit("mand", condition, builder.emit("mxor", chosen, other))
    return builder.emit("mxor", difference, other)


def _same_bits(builder: Builder, operation: ir.Operation) -> list[Input]:
    source = operation.operands[0]
    if builder.files(source.type) != builder.files(operation.type):
        raise UnsupportedError(f"{source.type.text} and {operation.type.text} share no register")
    return builder.parts(source)


def _resize(builder: Builder, operation: ir.Operation) -> list[Input]:
    source, bits = operation.operands[0], operation.type.bits
    if operation.type.kind == "vector":
        require_scalar(operation.type)
    words, is_signed = list(builder.parts(source)), operation.opcode == "sext"
    if is_signed:
        words[-1] = builder.signed(words[-1], (source.type.bits - 1) % 32 + 1)
    words.append(builder.emit("shr", words[-1], 31) if is_signed else 0)
    del words[len(builder.files(operation.type)) :]
    if is_signed or bits < source.type.bits:
        words[-1] = builder.truncated(words[-1], (bits - 1) % 32 + 1)
    return words


def _resize_float(builder: Builder, operation: ir.Operation) -> list[Input]:
    return [narrowed(builder, widened(builder, operation.operands[0]), operation.type)]


def _to_float(builder: Builder, operation: ir.Operation) -> list[Input]:
    source = operation.operands[0]
    require_scalar(source.type)
    operand = builder.operand(source)
    if operation.opcode == "sitofp":
        result = builder.emit("fcvt.40.32", builder.signed(operand, source.type.bits))
    else:
        result = builder.emit("fcvt.40.u32", operand)
    return [narrowed(builder, result, operation.type)]


def _to_integer(builder: Builder, operation: ir.Operation) -> list[Input]:
    require_scalar(operation.type)
    name = "fcvt.32.40" if operation.opcode == "fptosi" else "fcvt.u32.40"
    result = builder.emit(name, widened(builder, operation.operands[0]))
    return [builder.truncated(result, operation.type.bits)]


def _member(builder: Builder, operation: ir.Operation) -> list[Input]:
    fields, index = list(builder.parts(operation.operands[0])), operation.operands[-1]
    assert isinstance(index, ir.Number)
    if operation.opcode == "extractvalue":
        return [fields[index.bits]]
    fields[index.bits] = builder.operand(operation.operands[1])
    return fields


RULES: dict[str, Rule] = {
    **dict.fromkeys((*_INTEGER, "fadd", "fsub", "fmul", "fdiv"), _binary),
    **dict.fromkeys(("bitcast", "freeze"), _same_bits),
    **dict.fromkeys(("trunc", "zext", "sext", "ptrtoint", "inttoptr"), _resize),
    **dict.fromkeys(("fpext", "fptrunc"), _resize_float),
    **dict.fromkeys(("sitofp", "uitofp"), _to_float),
    **dict.fromkeys(("fptosi", "fptoui"), _to_integer),
    **dict.fromkeys(("extractvalue", "insertvalue"), _member),
    "fneg": _negate,
    "icmp": _compare_integers,
    "fcmp": _compare_floats,
    "select": _select,
}
