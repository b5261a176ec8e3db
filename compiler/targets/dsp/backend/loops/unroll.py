"""Unrolls a whole loop."""

from rowcast.targets.dsp.backend.cfg import Loop
from rowcast.targets.dsp.backend.mir import MOVES, Input, Op, Value


def _copy_ops(ops: list[Op], names: dict[Input, Input]) -> list[Op]:
    """Copies ops, reading their inputs through `names`, to which it adds their results."""
    copies = []
    for op in ops:
        copy = op.copy([names.get(operand, operand) for operand in op.inputs])
        names.update(zip(op.results, copy.results, strict=True))
        copies.append(copy)
    return copies


def unroll(loop: Loop, escaping: set[Input]) -> None:
    """Replaces a single-block loop by all its iterations."""
    block, arguments = loop.header, loop.entry_edge.arguments
    ops: list[Op] = []
    names: dict[Input, Input] = {}
    for _ in range(loop.trips or 0):
        names = dict(zip(block.parameters, arguments, strict=True))
        ops += _copy_ops(block.ops, names)
        arguments = [names.get(argument, argument) for argument in loop.back_edge.arguments]
    for value, final in names.items():
        if value in escaping and isinstance(value, Value):
            ops.append(Op(MOVES[value.file], [value], [final]))
    block.parameters, block.ops, loop.entry_edge.arguments = [], ops, []
    block.jump_to(block.edges[1].target, block.edges[1].arguments)
