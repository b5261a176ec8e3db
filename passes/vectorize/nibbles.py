"""Stores a product's weights in four bits where they fit, and unpacks them beside the multiply.

The last loop is split in two. The outer one walks words of weights. The inner one takes each weight
out of a word, with numbers that it reads from short tables. How it does depends on the product.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from rowcast.dialects.types import F32, I8, I32, U16, Array, DType, ElementType
from rowcast.passes.kernels.packing import packable
from rowcast.passes.math.floats import MANTISSA_BITS
from rowcast.passes.plan.body import Body, Node, constant_node
from rowcast.passes.plan.nest import Access, Nest, row_major
from rowcast.passes.plan.steps import Call, View, constant_buffer

# Below this, the code that unpacks the weights would be longer than what it saves.
_FEWEST_WEIGHTS = 512
# More rows share the cost of a conversion, and need the registers that two tables would take.
_MOST_ROWS = 2
_NIBBLES = 8
_HIGH_NIBBLES = -0x0F0F0F10
_ZERO_CODE = 8
# A dot adds four bytes times 16 times a weight. More than this many could overflow their sum.
_MOST_DOTS = (1 << 31) // (4 * 255 * 16 * 8)


@dataclass(frozen=True)
class _Layout:
    word: DType
    order: tuple[int, ...]
    """Which weight each nibble of a word holds, from the lowest."""
    offset: int
    """What is added to a weight to give its code."""
    tables: tuple[Array, ...]
    unpack: Callable[..., int]
    """Takes a body, and the nodes of a word and of an entry of each table."""


def _by_constant(body: Body, op: str, value: int, number: int) -> int:
    return body.add(Node(op, (value, body.add(constant_node(number, I32))), I32))


def _as_bytes(body: Body, word: int, count: int) -> int:
    """The low nibbles are one word of bytes and the high ones the next, each times 16."""
    return _by_constant(
        body, "and", body.add(Node("shift_left", (word, count), I32)), _HIGH_NIBBLES
    )


def _as_integer(body: Body, word: int, count: int) -> int:
    raised = body.add(Node("shift_left", (word, count), I32))
    return _by_constant(body, "shift_right_arithmetic", raised, 28)


def _as_float(body: Body, word: int, mask: int, zero: int) -> int:
    """The mask sets the other bits of the word, and an exponent at which the nibble counts ones.

    Taking away what that gives for a weight of zero is exact, and needs no conversion.
    """
    bits = body.add(Node("or", (body.add(Node("convert", (word,), I32)), mask), I32))
    return body.add(Node("subtract", (body.add(Node("bitcast_convert", (bits,), F32)), zero), F32))


def _float_tables() -> tuple[Array, ...]:
    places = np.arange(0, 16, 4)
    exponents = np.exp2(MANTISSA_BITS - places).astype(F32).view(I32)
    masks = exponents | 0xFFFF ^ 0xF << places
    return masks.astype(I32), (masks | _ZERO_CODE << places).astype(I32).view(F32)


_FOR_DOTS = _Layout(I32, (0, 4, 1, 5, 2, 6, 3, 7), 0, (np.array([4, 0], I32),), _as_bytes)
_FOR_INTEGERS = _Layout(I32, tuple(range(8)), 0, (np.arange(28, -1, -4, dtype=I32),), _as_integer)
_FOR_FLOATS = _Layout(U16, tuple(range(4)), _ZERO_CODE, _float_tables(), _as_float)


def with_nibbles(call: Call, nest: Nest) -> Nest:
    """The nest as it is, or with its weights in nibbles; the call then gets new views."""
    if nest.accumulation is None or nest.word > 1 or nest.rereads_terms:
        return nest
    term = nest.body[nest.body[nest.accumulation].args[0]]
    for operand in sorted(nest.term_operands):
        in_dot = term.op == "dot" and str(term.detail).endswith(".int8")
        if in_dot and nest.body[term.args[1]] != Node("read", (), I32, operand):
            continue
        uses = _uses_of(nest, operand)
        is_widened = nest.operands[operand].dtype == I8 and {op for op, _ in uses} == {"convert"}
        is_weight = in_dot or (term.op == "multiply" and is_widened)
        if not is_weight or (weights := _small_weights(call, nest, operand)) is None:
            continue
        if not in_dot:
            has_few_rows = prod(nest.extents) <= _MOST_ROWS * weights.size
            as_floats = has_few_rows and uses == {("convert", F32)}
            layout = _FOR_FLOATS if as_floats else _FOR_INTEGERS
            return _unpacking(call, nest, operand, weights, layout)
        if prod(nest.extents[nest.parallel :]) <= _MOST_DOTS:
            return _unpacking(call, nest, operand, weights, _FOR_DOTS)
    return nest


def _uses_of(nest: Nest, operand: int) -> set[tuple[str, DType]]:
    reads = {
        at for at, node in enumerate(nest.body) if node.op == "read" and node.operand == operand
    }
    return {(node.op, node.dtype) for node in nest.body if reads & set(node.args)}


def _small_weights(call: Call, nest: Nest, operand: int) -> Array | None:
    """With an axis for each loop."""
    access, view = nest.operands[operand], call.views[operand]
    if not (view.is_constant and packable(nest, call)[operand] and access.strides[-1]):
        return None
    extents = [
        extent if stride else 1 for extent, stride in zip(nest.extents, access.strides, strict=True)
    ]
    elements = view.elements(access.dtype, extents, access.strides)
    weights: Array = np.ascontiguousarray(elements).view(I8)
    is_worth_it = weights.size >= _FEWEST_WEIGHTS and weights.shape[-1] % _NIBBLES == 0
    return weights if is_worth_it and ElementType.I4.holds(weights) else None


def _unpacking(call: Call, nest: Nest, operand: int, weights: Array, layout: _Layout) -> Nest:
    """The tables are the first operands of the new nest."""
    grouped = weights.reshape(*weights.shape[:-1], -1, len(layout.order))
    codes = np.ascontiguousarray(grouped[..., layout.order]) + I8.type(layout.offset)
    words = ElementType.I4.pack(codes).view(layout.word)[..., 0]
    steps = len(layout.tables[0])

    operands = [
        replace(each, strides=(*each.strides[:-1], each.strides[-1] * steps, each.strides[-1]))
        for each in nest.operands
    ]
    walked = zip(row_major(words.shape), nest.operands[operand].strides, strict=True)
    operands[operand] = Access(layout.word, (*(new if old else 0 for new, old in walked), 0))
    views = list(call.views)
    views[operand] = View(constant_buffer(words))
    call.views = (*(View(constant_buffer(table)) for table in layout.tables), *views)
    extents = (*nest.extents[:-1], words.shape[-1], steps)
    tables = (Access(table.dtype, (*[0] * len(nest.extents), 1)) for table in layout.tables)
    return Nest(extents, nest.parallel, (*tables, *operands), _unpacked(nest, operand, layout))


def _unpacked(nest: Nest, operand: int, layout: _Layout) -> tuple[Node, ...]:
    body, added = Body(), len(layout.tables)

    def place(node: Node) -> int:
        if node.op == "accumulate" and layout is _FOR_DOTS:  # It has summed 16 times the weights.
            return _by_constant(body, "shift_right_arithmetic", body.add(node), 4)
        if node.op == "convert" and body.nodes[node.args[0]].dtype == node.dtype:
            return node.args[0]
        if node.op != "read":
            return body.add(node)
        if node.operand != operand:
            return body.add(replace(node, detail=node.operand + added))
        word = body.add(Node("read", (), layout.word, operand + added))
        entries = (Node("read", (), table.dtype, at) for at, table in enumerate(layout.tables))
        return layout.unpack(body, word, *map(body.add, entries))

    return body.finish(body.extend(nest.body, place))
