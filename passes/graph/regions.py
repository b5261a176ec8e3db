"""Moves the bodies of loops and branches."""

from collections.abc import Sequence

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Operand, Tensor
from rowcast.dialects.read import Op, Value


def inline(block: ir.Block, arguments: Sequence[Operand]) -> list[Tensor]:
    """Move a block's ops to the insertion point, and give what it yields. Its op must then go.

    The counter of an `scf.for` is given as a rank-0 tensor.
    """
    for parameter, argument in zip(block.arguments, arguments, strict=True):
        if isinstance(parameter.type, ir.RankedTensorType):
            parameter.replace_all_uses_with(build.value_of(argument))
            continue
        for bridge in read.users(parameter):
            bridge.result.replace_all_uses_with(build.value_of(argument))
            bridge.erase()
    *ops, terminator = read.ops_in(block)
    point = build.current().point
    for op in ops:
        point.insert(op.detach_from_parent())
    return [Tensor.of(value) for value in terminator.operands]


def is_outside(value: Value, loop: Op) -> bool:
    """Whether a value is defined before a loop, and so is the same in every trip."""
    owner = value.owner
    parent = (owner.owner if isinstance(owner, ir.Block) else owner.operation.parent).operation
    while parent is not None and parent != loop:
        parent = parent.parent
    return parent is None


def values_read(op: Op) -> list[Value]:
    """The operands of an op and of every op inside it."""
    return [operand for reader in (op, *read.walk(op)) for operand in reader.operands]
