"""Rewrites that use what a kernel's constants are known to hold."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from rowcast.dialects.types import I32, Array
from rowcast.passes.plan.body import Body, Node, constant_node
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Call, View, constant_buffer
from rowcast.targets.native.lowering.cutting import trips

Followers = dict[int, tuple[int, int]]


def content_of(view: View) -> Array | None:
    """A constant's whole buffer."""
    return view.buffer.data if view.is_constant and not view.offset else None


def set_content(call: Call, operand: int, data: Array) -> None:
    call.views = (*call.views[:operand], View(constant_buffer(data)), *call.views[operand + 1 :])


def with_short_requantisation(call: Call, nest: Nest, negates_counts: bool) -> Nest:
    """Drop the guards of shifts and of high multiplications whose constants need none.

    `negates_counts` is for a vector unit that shifts right by shifting left by less than 0.
    """
    body, is_scalar = Body(), not nest.mapped.lane_order
    uses = [arg for node in nest.body for arg in node.args]
    used_once = {
        n.operand for at, n in enumerate(nest.body) if n.op == "read" and uses.count(at) == 1
    }

    def within(position: int, low: int, high: int) -> bool:
        node = body.nodes[position]
        if node.op == "constant":
            return node.dtype == I32 and low <= node.value.item() <= high
        if node.op != "read" or node.operand not in used_once:
            return False
        values = content_of(call.views[node.operand])
        return (
            values is not None
            and values.dtype == I32
            and low <= values.min() <= values.max() <= high
        )

    def changed(position: int, change: Callable[[Array], Array]) -> int:
        node = body.nodes[position]
        if node.op == "constant":
            return body.add(constant_node(change(np.array(node.value)), I32))
        set_content(call, node.operand, change(np.asarray(content_of(call.views[node.operand]))))
        return position

    def place(node: Node) -> int:
        if node.dtype != I32 or len(node.args) != 2:
            return body.add(node)
        value, known = node.args
        if node.op == "shift_right_arithmetic" and within(known, 0, 31):
            if negates_counts and not is_scalar and body.nodes[known].op == "read":
                known = body.add(Node("negate", (changed(known, np.negative),), I32))
            return body.add(Node("shift_right_short", (value, known), I32))
        if node.op == "multiply_high" and is_scalar and within(known, 1 << 30, (1 << 31) - 1):
            # Doubling the multiplier wraps it to 2m - 2^32, and adding x makes up for that.
            doubled = changed(known, lambda multipliers: multipliers << 1)
            upper = body.add(Node("multiply_upper", (value, doubled), I32))
            return body.add(Node("add", (upper, value), I32))
        return body.add(node)

    return replace(nest, body=body.finish(body.extend(nest.body, place)))


def interleaved(call: Call, nest: Nest) -> tuple[Nest, Followers]:
    """Put constants that are walked alike into one buffer, so that one pointer serves them all."""
    alike: dict[Hashable, list[int]] = defaultdict(list)
    indices = {access.lookup.operand for access in nest.operands if access.lookup}
    for at, (access, view) in enumerate(zip(nest.operands, call.views, strict=True)):
        is_plain = at not in nest.term_operands | indices and not access.lookup
        if is_plain and content_of(view) is not None and any(access.strides):
            alike[access.strides, access.packed, access.dtype.itemsize, view.buffer.nbytes].append(
                at
            )
    followers: Followers = {}
    for first, *others in alike.values():
        if others and (run := _run_length(nest, first, call.views[first].buffer.count)):
            access = nest.operands[first]
            parts = [
                np.asarray(content_of(call.views[at])).view(access.dtype) for at in (first, *others)
            ]
            rows = [np.pad(part, (0, -len(part) % run)).reshape(-1, run) for part in parts]
            set_content(call, first, np.hstack(rows))
            strides = tuple(step * len(parts) if step >= run else step for step in access.strides)
            for number, at in enumerate((first, *others)):
                nest = nest.with_operand(at, replace(nest.operands[at], strides=strides))
                if number:
                    followers[at] = first, number * run * access.dtype.itemsize
    return nest, followers


def _run_length(nest: Nest, operand: int, count: int) -> int:
    """The elements that one trip of the innermost loop reads; 0 if they cannot be kept together."""
    access, mapping = nest.operands[operand], nest.mapped
    lanes = mapping.after_folding(nest.parallel).lanes
    walked = nest.walks(operand)
    run = min((access.strides[loop] for loop in walked if trips(nest, loop) > 1), default=count)
    span = access.packed or 1
    for loop in walked:
        stride = access.strides[loop]
        if stride < 0 or (
            stride >= run and (stride % run or (lanes[loop] > 1 and not access.packed))
        ):
            return 0
        if stride < run:
            span += nest.bytes_along(operand, loop, nest.extents[loop] - 1) // access.dtype.itemsize
    return run if span <= run else 0
