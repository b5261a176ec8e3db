"""Selects calls: the machine's intrinsics, LLVM's, and real ones."""

import functools

from rowcast.intrinsics.assembly import Symbol
from rowcast.intrinsics.opcode import INTRINSIC_PREFIX, Opcode, OperandKind
from rowcast.intrinsics.table import INTRINSICS, OPCODES
from rowcast.support.errors import UnsupportedError
from rowcast.targets.dsp.backend import convention
from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.llvm.types import Type
from rowcast.targets.dsp.backend.mir import (
    ADDRESS_AT,
    CALLER,
    LOADS,
    LOCALS,
    STORES,
    Access,
    Input,
    Op,
    Value,
    file_of,
)
from rowcast.targets.dsp.backend.select import accesses, intrinsics
from rowcast.targets.dsp.backend.select.builder import Builder

UNREACHABLE_TRAP = -1
"""The code of the trap that stands for `unreachable` and `llvm.trap`."""
_MEMORY_ROUTINES = ("memcpy", "memmove", "memset")
_CONVERTERS = {"m": "vtomask", "v": "vfrommask"}
_WORD = Access(convention.STACK_ARGUMENT_BYTES)


def select_call(builder: Builder, operation: ir.Operation) -> list[Input]:
    callee = operation.detail
    if callee.startswith(INTRINSIC_PREFIX):
        return _machine_intrinsic(builder, operation)
    if not callee.startswith("llvm."):
        arguments = [part for operand in operation.operands for part in builder.parts(operand)]
        results = _call(builder, callee, arguments, builder.files(operation.type))
        return _received(builder, results, operation.type)
    family = intrinsics.family(operation)
    if family in intrinsics.RULES:
        return intrinsics.RULES[family](builder, operation)
    if family in _MEMORY_ROUTINES:
        _call(builder, family, [builder.parts(each)[0] for each in operation.operands[:3]], [])
    elif family == "trap":
        builder.append(OPCODES["trap"], [UNREACHABLE_TRAP])
    elif callee == "llvm.experimental.noalias.scope.decl":
        builder.block.scopes |= operation.scopes
    else:
        raise UnsupportedError("this intrinsic is not supported")
    return []


@functools.cache
def _files(opcode: Opcode) -> tuple[list[str], list[str]]:
    """The register files of an instruction's inputs and of its results."""
    files = [
        kind.value if kind in (OperandKind.VECTOR, OperandKind.MASK) else "r"
        for kind in opcode.operands
    ]
    return files[len(opcode.results) :], files[: len(opcode.results)]


def _machine_intrinsic(builder: Builder, operation: ir.Operation) -> list[Input]:
    opcode = INTRINSICS.get(operation.detail.removeprefix(INTRINSIC_PREFIX))
    if opcode is None:
        raise UnsupportedError("the machine has no such intrinsic")
    wanted, given = _files(opcode)
    inputs = [builder.operand(operand) for operand in operation.operands]
    # C returns a pair of vectors through a pointer, which comes first.
    by_pointer = len(given) > 1 and len(inputs) > len(wanted) and file_of(inputs[0]) == "r"
    destination = inputs.pop(0) if by_pointer else None
    if [file_of(each) for each in inputs] != wanted:
        inputs = _converted(builder, opcode, inputs, wanted)
    op = builder.append(opcode, inputs)
    if opcode in ADDRESS_AT:
        size = opcode.access_bytes or builder.machine.vector_bytes
        op.access = builder.access(operation, operation.operands[ADDRESS_AT[opcode]], size)
    results: list[Input] = list(op.results)
    if destination is not None:
        access = builder.access(operation, operation.operands[0], builder.machine.vector_bytes)
        for place, result in enumerate(results):
            builder.append(STORES["v"], [result, destination], access).offset = place * access.size
        results, given = [], []
    expected = builder.files(operation.type)
    return results if expected == given else _converted(builder, opcode, results, expected)


def _converted(
    builder: Builder, opcode: Opcode, operands: list[Input], files: list[str]
) -> list[Input]:
    """C has no type for masks, so a vector of 0 and 0xFF bytes may stand for one."""
    if [file_of(each) == "r" for each in operands] != [file == "r" for file in files]:
        raise UnsupportedError(f"expected: {opcode.llvm_declaration(builder.machine.lanes)}")
    return [
        operand if file_of(operand) == file else builder.emit(_CONVERTERS[file], operand)
        for operand, file in zip(operands, files, strict=True)
    ]


def _call(builder: Builder, callee: str, arguments: list[Input], results: list[str]) -> list[Input]:
    inputs: list[Input] = [Symbol(callee)]
    stacked = 0
    places = convention.argument_registers([file_of(argument) for argument in arguments])
    for argument, register in zip(arguments, places, strict=True):
        if register is None:
            builder.append(STORES["r"], [argument, Symbol(LOCALS, stacked)], _WORD)
            stacked += _WORD.size
        else:
            inputs.append(argument)
    if None in convention.argument_registers(results):
        raise UnsupportedError("the result has too many fields to come back in registers")
    op = Op(OPCODES["call"], [Value(file) for file in results], inputs, builder.layer)
    builder.block.ops.append(op)
    return list(op.results)


def _received(builder: Builder, parts: list[Input], of_type: Type) -> list[Input]:
    """Handwritten code may leave anything above the bits of a narrow value."""
    if 0 < of_type.bits < 32:
        return [builder.truncated(parts[0], of_type.bits)]
    return parts


def reserve_outgoing_arguments(builder: Builder, source: ir.Function) -> None:
    """They lie at the bottom of the frame, so this comes before any other reservation."""
    scalars = [
        sum(builder.files(operand.type).count("r") for operand in operation.operands)
        for block in source.blocks.values()
        for operation in block
        if operation.opcode == "call" and not operation.detail.startswith("llvm.")
    ]
    stacked = max(scalars, default=0) - len(convention.ARGUMENTS["r"])
    builder.function.reserve(max(stacked, 0) * _WORD.size, _WORD.size)


def receive_arguments(builder: Builder, source: ir.Function) -> None:
    files = [builder.files(parameter.value.type) for parameter in source.parameters]
    places = iter(convention.argument_registers([file for each in files for file in each]))
    stacked = 0
    for parameter, its_files in zip(source.parameters, files, strict=True):
        parts: list[Input] = []
        for file in its_files:
            if next(places) is None:
                parts += builder.append(LOADS["r"], [Symbol(CALLER, stacked)], _WORD).results
                stacked += _WORD.size
            else:
                builder.block.parameters.append(Value(file))
                parts.append(builder.block.parameters[-1])
        parts = _received(builder, parts, parameter.value.type)
        if parameter.by_value:
            size = parameter.by_value.size
            copy = accesses.reserve(builder, size, max(parameter.by_value.align, _WORD.size))
            _call(builder, "memcpy", [copy, parts[0], size], [])
            parts = [copy]
        builder.values[parameter.value.name] = parts
