"""Moves immediates into registers where the instruction has no room for them."""

from rowcast.intrinsics.assembly import Immediate, Symbol
from rowcast.intrinsics.opcode import Effect, OperandKind
from rowcast.intrinsics.table import OPCODES
from rowcast.targets.dsp.backend.mir import (
    ADD,
    FRAME_PARTS,
    MOVES,
    BasicBlock,
    Function,
    Input,
    Value,
)

_SCALAR_PLACES = {
    opcode: [
        (place, kind is OperandKind.REGISTER)
        for place, kind in enumerate(opcode.inputs)
        if kind in (OperandKind.REGISTER, OperandKind.SCALAR)
    ]
    for opcode in OPCODES.values()
}


def in_frame(operand: Input) -> bool:
    return isinstance(operand, Symbol) and operand.name in FRAME_PARTS


def as_value(function: Function, operand: Input) -> Value:
    return operand if isinstance(operand, Value) else _constant(function, operand)


def _constant(function: Function, immediate: Immediate) -> Value:
    """The recipe of an address in the frame adds the stack pointer to it."""
    return function.constant(ADD if in_frame(immediate) else MOVES["r"], immediate)


def put_in_registers(function: Function, block: BasicBlock) -> None:
    """Afterwards the only immediate that stands for a register is 0, which `r0` holds."""
    for op in block.instructions():
        inputs, effect = op.inputs, op.opcode.effect
        if effect is Effect.CALL or effect is Effect.RETURN:
            first = 1 if effect is Effect.CALL else 0  # The callee stays a symbol.
            inputs[first:] = [as_value(function, operand) for operand in inputs[first:]]
            continue
        for place, needs_register in _SCALAR_PLACES[op.opcode]:
            operand = inputs[place] if place < len(inputs) else 0
            if isinstance(operand, Value) or operand == 0:
                continue
            if needs_register or in_frame(operand):
                inputs[place] = _constant(function, operand)
