"""Computes what is known when compiling, and takes empty tensors out of the way."""

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.build.constants import fold
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.dsp.reductions import identity
from rowcast.dialects.read import Op
from rowcast.passes.graph.match import operands_of, splat_of
from rowcast.passes.graph.regions import inline
from rowcast.passes.rewrite import Replacement, pattern, pattern_pass

_COMPUTING = [
    name for name, op in OPS.items() if op.group is not Group.CONTROL and name != "dsp.constant"
]


@pattern(*_COMPUTING)
def empty_tensor(op: Op) -> Tensor | None:
    """An empty result is a constant, and an empty operand contributes nothing."""
    if all(0 not in read.shape_of(value) for value in (op.result, *op.operands)):
        return None
    result = read.type_of(op.result)
    if result.size == 0:
        return build.zeros(result.shape, result.element)
    operands = operands_of(op)
    match op.name:
        case "dsp.reduce":
            return build.full(result.shape, identity(read.attribute(op, "kind"), result.dtype))
        case "dsp.pad":
            return build.broadcast_to(operands[1], result.shape)
        case "dsp.dot_general" | "dsp.convolution":
            return build.zeros(result.shape, result.dtype)
    return next(operand for operand in operands if operand.size)


@pattern(*_COMPUTING)
def constant_operands(op: Op) -> Tensor | None:
    """An op on constants is a constant, unless that would store far more than they do."""
    arrays = []
    for operand in op.operands:
        array = read.constant_of(operand)
        if array is None:
            return None
        arrays.append(array)
    result = read.type_of(op.result)
    if op.name == "dsp.broadcast_in_dim" and _is_plain_broadcast(op):
        return None
    folded = fold(OPS[op.name], arrays, read.parameters(op), result)
    return None if folded is None else Tensor(result, array=folded)


def _is_plain_broadcast(op: Op) -> bool:
    """Whether a broadcast constant is in the form that the builder would give it."""
    source = op.operands[0]
    return (
        read.producer(source, "dsp.constant") is not None
        and splat_of(source) is None
        and read.type_of(source).size < read.type_of(op.result).size
    )


@pattern("dsp.check")
def check_that_holds(op: Op) -> Replacement | None:
    """A check goes if it always holds, or if an earlier check has tested the same flag."""
    flag = op.operands[0]
    others = (user for user in read.users(flag) if user.name == op.name and user != op)
    is_repeat = any(other.block == op.block and other.is_before_in_block(op) for other in others)
    return [] if is_repeat or splat_of(flag) else None


@pattern("scf.if")
def constant_branch(op: Op) -> Replacement | None:
    """if true {a} else {b} = a."""
    bridge = read.producer(op.operands[0], "dsp.to_scalar")
    condition = None if bridge is None else splat_of(bridge.operands[0])
    if condition is None:
        return None
    taken = op.regions[0 if condition else 1].blocks
    return inline(taken[0], []) if len(taken) else []


PATTERNS = (empty_tensor, constant_operands, check_that_holds, constant_branch)
"""These come first wherever rules are applied, so that no other rule meets an empty tensor."""
FOLD = pattern_pass("fold", "Compute ops on constants, and remove empty tensors.", PATTERNS)
