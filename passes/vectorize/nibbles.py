"""Stores a product's weights in four bits where they fit, and unpacks them beside the multiply.

The last loop is split in two. The outer one walks words of eight weights. The inner one shifts a
word by a count that it reads from a short constant, and keeps the bits that this brings to the top.
"""

from dataclasses import replace

import numpy as np

from rowcast.dialects.types import I8, I32, Array, ElementType
from rowcast.passes.kernels.packing import packable
from rowcast.passes.plan.body import Body, Node, constant_node
from rowcast.passes.plan.nest import Access, Nest, row_major
from rowcast.passes.plan.steps import Call, View, constant_buffer

# Below this, the code that unpacks the weights would be longer than what it saves.
_FEWEST_WEIGHTS = 512
_NIBBLES = 8
_HIGH_NIBBLES = -0x0F0F0F10


def with_nibbles(call: Call, nest: Nest) -> Nest:
    """The nest as it is, or with its weights in nibbles; the call then gets new views."""
    if nest.accumulation is None or nest.word > 1 or nest.rereads_terms:
        return nest
    term = nest.body[nest.body[nest.accumulation].args[0]]
    for operand in sorted(nest.term_operands):
        in_dot = term.op == "dot" and str(term.detail).endswith(".int8")
        if in_dot and nest.body[term.args[1]] != Node("read", (), I32, operand):
            continue
        is_weight = in_dot or (term.op == "multiply" and nest.operands[operand].dtype == I8)
        if is_weight and (weights := _small_weights(call, nest, operand, in_dot)) is not None:
            return _unpacking(call, nest, operand, weights, in_dot)
    return nest


def _small_weights(call: Call, nest: Nest, operand: int, in_dot: bool) -> Array | None:
    """With an axis for each loop, and the last in groups of eight."""
    access = nest.operands[operand]
    if not (packable(nest, call)[operand] and access.strides[-1]):
        return None
    extents = [
        extent if stride else 1 for extent, stride in zip(nest.extents, access.strides, strict=True)
    ]
    elements = call.views[operand].elements(access.dtype, extents, access.strides)
    weights: Array = np.ascontiguousarray(elements).view(I8)
    is_worth_it = weights.size >= _FEWEST_WEIGHTS and weights.shape[-1] % _NIBBLES == 0
    if not (is_worth_it and ElementType.I4.holds(weights)):
        return None
    return weights.reshape(*extents[:-1], -1, _NIBBLES)


def _unpacking(call: Call, nest: Nest, operand: int, weights: Array, in_dot: bool) -> Nest:
    """For a `dot`, the low nibbles are one word of bytes and the high ones the next."""
    counts = np.arange(4 if in_dot else 28, -1, -4, dtype=I32)
    order = [0, 4, 1, 5, 2, 6, 3, 7] if in_dot else range(_NIBBLES)
    words = ElementType.I4.pack(np.ascontiguousarray(weights[..., order])).view(I32)[..., 0]

    operands = [
        replace(
            each, strides=(*each.strides[:-1], each.strides[-1] * len(counts), each.strides[-1])
        )
        for each in nest.operands
    ]
    walked = zip(row_major(words.shape), nest.operands[operand].strides, strict=True)
    operands[operand] = Access(I32, (*(new if old else 0 for new, old in walked), 0))
    views = list(call.views)
    views[operand] = View(constant_buffer(words))
    call.views = (View(constant_buffer(counts)), *views)
    extents = (*nest.extents[:-1], words.shape[-1], len(counts))
    shifts = Access(I32, (*[0] * len(nest.extents), 1))
    return Nest(extents, nest.parallel, (shifts, *operands), _unpacked(nest, operand, in_dot))


def _unpacked(nest: Nest, operand: int, in_dot: bool) -> tuple[Node, ...]:
    """The counts are the new operand 0. A `dot` takes 16 times the weights, and so sums as much."""
    body = Body()

    def by_constant(op: str, value: int, number: int) -> int:
        return body.add(Node(op, (value, body.add(constant_node(number, I32))), I32))

    def place(node: Node) -> int:
        if node.op == "accumulate" and in_dot:
            return by_constant("shift_right_arithmetic", body.add(node), 4)
        if node.op == "convert" and body.nodes[node.args[0]].dtype == node.dtype:
            return node.args[0]
        if node.op != "read":
            return body.add(node)
        if node.operand != operand:
            return body.add(replace(node, detail=node.operand + 1))
        word, count = (body.add(Node("read", (), I32, at)) for at in (operand + 1, 0))
        raised = body.add(Node("shift_left", (word, count), I32))
        if in_dot:
            return by_constant("and", raised, _HIGH_NIBBLES)
        return by_constant("shift_right_arithmetic", raised, 28)

    return body.finish(body.extend(nest.body, place))
