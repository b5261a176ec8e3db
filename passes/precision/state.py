"""Stores a state tensor in fp16 if nothing but fp16 products would see the difference.

A cache then takes half the bytes, and only its new rows are rounded on each call.
"""

from dataclasses import replace

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.ports import Ports, read_ports, write_ports
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F16, F32, TensorType
from rowcast.passes.graph.match import rebuilt


def narrow_state(module: ir.Module) -> None:
    main, ports = read.function_named(module), read_ports(module)
    body, arguments, results = read.body_of(main), list(ports.arguments), list(ports.results)
    ending = read.terminator_of(body)
    for at, port in enumerate(ports.arguments):
        if port.initial is None or port.type.dtype != F32:
            continue
        slot = [each.updates for each in results].index(port.name)
        users = _moves_and_roundings(body.arguments[at], ending, slot)
        initial = port.initial.astype(F16)
        if users and (initial == port.initial).all():
            _narrow(body.arguments[at], users, ending, slot)
            half = TensorType(port.type.shape, F16)
            arguments[at] = replace(port, type=half, initial=initial)
            results[slot] = replace(results[slot], type=half)
    write_ports(main, Ports(tuple(arguments), tuple(results)))


def _moves_and_roundings(state: Value, ending: Op, slot: int) -> list[Op]:
    """The ops that the state's elements reach, in order. None if another op would see them."""
    reached, users = {state}, []
    for op in read.ops_in(ending.block)[:-1]:
        inner = (value for each in read.walk(op) if each != op for value in each.operands)
        if not reached.isdisjoint(inner):
            return []
        if not reached.isdisjoint(op.operands):
            if op.name in OPS and OPS[op.name].group in (Group.MOVEMENT, Group.INDEXING):
                reached.add(op.result)
            elif op.name != "dsp.narrow":
                return []
            users.append(op)
    returned = [at for at, value in enumerate(ending.operands) if value in reached]
    adds = any(
        op.name == "dsp.scatter" and read.attribute(op, "combine") != "replace" for op in users
    )
    is_rounded = any(op.name == "dsp.narrow" for op in users)
    return users if returned == [slot] and is_rounded and not adds else []


def _narrow(state: Value, users: list[Op], ending: Op, slot: int) -> None:
    reader = next(read.attribute(op, "reader") for op in users if op.name == "dsp.narrow")
    state.set_type(TensorType(read.shape_of(state), F16).to_mlir(state.context))
    halves = {state: Tensor.of(state)}

    def half(value: Value) -> Tensor:
        if value in halves or read.dtype_of(value) != F32:
            return halves.get(value, Tensor.of(value))
        return build.emit("narrow", value, reader=reader)

    for op in users:
        with build.before(op):
            if op.name == "dsp.narrow":
                op.result.replace_all_uses_with(build.value_of(halves[op.operands[0]]))
            else:
                halves[op.result] = rebuilt(op, *map(half, op.operands))
    ending.operands[slot] = halves[ending.operands[slot]].value
    for op in reversed(users):
        op.erase()
