"""Stores 64-bit ports in 32 bits where that loses nothing.

The host refuses an input that does not fit its port. So an integer input is narrowed only if the
program's own checks would stop at every such value, as they do for ids that index a table.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build.movement import INDEX_GUARD
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.ports import Port, read_ports, write_ports
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import I32, I64, NARROWED, U64, Array, TensorType
from rowcast.passes.graph.intervals import Intervals, is_integer
from rowcast.passes.graph.match import split_constant


def narrow_inputs(module: ir.Module, can_narrow: Callable[[Value], bool]) -> bool:
    """@main takes the chosen 64-bit inputs in 32 bits, and widens them. Says if any changed."""
    main, ports = read.function_named(module), read_ports(module)
    body, arguments = read.body_of(main), list(ports.arguments)
    for position, (port, argument) in enumerate(zip(ports.arguments, body.arguments, strict=True)):
        if port.is_state or port.type.dtype not in NARROWED or not can_narrow(argument):
            continue
        arguments[position] = _narrowed(port)
        uses = [(use.owner, use.operand_number) for use in argument.uses]
        argument.set_type(arguments[position].type.to_mlir(module.context))
        with build.before(body.operations[0].operation):
            widened = build.value_of(build.convert(argument, port.type.dtype))
        for user, number in uses:
            user.operands[number] = widened
    write_ports(main, replace(ports, arguments=tuple(arguments)))
    return tuple(arguments) != ports.arguments


def narrow_results(module: ir.Module, can_narrow: Callable[[Value], bool]) -> bool:
    """@main gives the chosen 64-bit outputs in 32 bits. Says if any changed."""
    main, ports = read.function_named(module), read_ports(module)
    ending, results = read.terminator_of(read.body_of(main)), list(ports.results)
    for position, (port, value) in enumerate(zip(ports.results, ending.operands, strict=True)):
        if port.is_state or port.type.dtype not in NARROWED or not can_narrow(value):
            continue
        results[position] = _narrowed(port)
        with build.before(ending):
            narrow = build.convert(value, results[position].type.dtype)
            ending.operands[position] = build.value_of(narrow)
    write_ports(main, replace(ports, results=tuple(results)))
    return tuple(results) != ports.results


def _narrowed(port: Port) -> Port:
    return replace(port, type=TensorType(port.type.shape, NARROWED[port.type.dtype]))


def narrow_outputs(module: ir.Module, intervals: Intervals) -> bool:
    def fits(value: Value) -> bool:
        return is_integer(value) and intervals[value].fits(NARROWED[read.dtype_of(value)])

    return narrow_results(module, fits)


def narrow_indices(module: ir.Module) -> bool:
    body = read.body_of(read.function_named(module))
    inputs = [each for each in body.arguments if read.dtype_of(each) in (I64, U64)]
    if not inputs:
        return False
    origins = _origins(body, inputs)
    count = sum(read.type_of(each).size for each in inputs)
    # The last entry takes the elements that come from no input, whose origin is -1.
    has_floor, has_ceiling = np.zeros((2, count + 1), bool)
    for value, is_ceiling in _checked_bounds(body):
        if value in origins:
            (has_ceiling if is_ceiling else has_floor)[origins[value]] = True

    def is_bounded(value: Value) -> bool:
        if value not in origins or not has_ceiling[origins[value]].all():
            return False
        return read.dtype_of(value) == U64 or bool(has_floor[origins[value]].all())

    return narrow_inputs(module, is_bounded)


def _origins(body: ir.Block, inputs: list[Value]) -> dict[Value, Array]:
    """Numbers the inputs' elements, and follows them through moves and small offsets."""
    origins, count = {}, 0
    for value in inputs:
        found = read.type_of(value)
        origins[value] = np.arange(count, count + found.size).reshape(found.shape)
        count += found.size
    for op in read.ops_in(body):
        if op.name not in OPS or not any(operand in origins for operand in op.operands):
            continue
        if OPS[op.name].group is Group.MOVEMENT:
            unknown = [np.broadcast_to(-1, read.shape_of(each)) for each in op.operands]
            arrays = map(origins.get, op.operands, unknown)
            origins[op.result] = np.asarray(OPS[op.name].evaluate(*arrays, **read.parameters(op)))
        elif op.name == "dsp.add" and (shifted := _beside_small_constant(op)) in origins:
            origins[op.result] = origins[shifted]
    return origins


def _checked_bounds(body: ir.Block) -> Iterator[tuple[Value, bool]]:
    """The values that every call checks against a small constant, and whether from above."""
    pending = [op.operands[0] for op in read.ops_in(body) if op.name == "dsp.check"]
    seen = set()
    while pending:
        op = read.producer(pending.pop(), "dsp.and", "dsp.reduce", "dsp.reshape", "dsp.compare")
        if op is None or op in seen:
            continue
        seen.add(op)
        if op.name != "dsp.compare":
            if op.name != "dsp.reduce" or read.attribute(op, "kind") == "and":
                pending += op.operands
        elif (value := _beside_small_constant(op)) is not None:
            direction = read.attribute(op, "direction")
            if direction not in ("EQ", "NE"):
                yield value, (direction in ("LT", "LE")) == (value == op.operands[0])


def _beside_small_constant(op: Op) -> Value | None:
    """The operand that meets a constant of 32 bits, or the guard of a check of its low word."""
    operands = split_constant(op)
    if operands is None or not is_integer(operands.variable):
        return None
    fits = np.array_equal(operands.array, operands.array.astype(I32))
    return operands.variable if fits or (abs(operands.array) == INDEX_GUARD).all() else None
