"""Drops the clamps that a saturating store repeats, and the wrapping of values that fit."""

from dataclasses import replace

import numpy as np

from rowcast.dialects.types import F32, I32
from rowcast.passes.plan.body import Body, Node
from rowcast.passes.plan.nest import Nest


def with_saturation(nest: Nest) -> Nest:
    body = Body()

    def place(node: Node) -> int:
        if node.op == "convert" and _is_exact_narrowing(body, body.nodes[node.args[0]]):
            node = replace(node, args=body.nodes[node.args[0]].args)
            if node.dtype == I32:
                return node.args[0]
        return body.add(node)

    result = body.extend(nest.body, place)
    last = body.nodes[result]
    if _is_exact_narrowing(body, last):
        result = body.add(Node("saturate", (_unclamped(body, last),), last.dtype))
    elif _is_narrowing(last) and body.nodes[last.args[0]].dtype == F32:
        result = body.add(replace(last, args=(_unclamped(body, last),)))
    nodes = body.finish(result)
    return nest if len(nodes) == 1 else replace(nest, body=nodes)


def _is_narrowing(node: Node) -> bool:
    return node.op == "convert" and node.dtype.kind in "iu" and node.dtype.itemsize < 4


def _clamps(body: Body, position: int) -> tuple[int, dict[str, int]]:
    """What lies under a `maximum` and a `minimum` with constants, and those constants by op."""
    bounds: dict[str, int] = {}
    while (node := body.nodes[position]).op in ("maximum", "minimum") and node.op not in bounds:
        value, bound = node.args
        if body.nodes[bound].op != "constant":
            break
        position, bounds[node.op] = value, bound
    return position, bounds


def _is_exact_narrowing(body: Body, node: Node) -> bool:
    """Whether it converts an i32 that has been clamped to the narrow type's range."""
    if not _is_narrowing(node) or body.nodes[node.args[0]].dtype != I32:
        return False
    limits, (_, bounds) = np.iinfo(node.dtype), _clamps(body, node.args[0])
    values = [int(body.nodes[bound].value.item()) for bound in bounds.values()]
    return len(values) == 2 and limits.min <= min(values) and max(values) <= limits.max


def _unclamped(body: Body, narrowing: Node) -> int:
    """Its operand, with only those clamps that are tighter than the narrow type."""
    limits, (position, bounds) = np.iinfo(narrowing.dtype), _clamps(body, narrowing.args[0])
    for op, bound in reversed(bounds.items()):
        value = body.nodes[bound].value.item()
        if not (value <= limits.min if op == "maximum" else value >= limits.max):
            position = body.add(Node(op, (position, bound), body.nodes[bound].dtype))
    return position
