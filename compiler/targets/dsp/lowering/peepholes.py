"""Pairs of ops in a kernel's body that are one instruction on the DSP."""

from dataclasses import replace

from rowcast.dialects.types import F32, I8
from rowcast.passes.plan.body import Body, Node
from rowcast.passes.plan.nest import Nest


def with_fused_ops(nest: Nest) -> Nest:
    body = Body()

    def place(node: Node) -> int:
        return body.add(_negated_product(body, node) or _conversion(nest, body, node) or node)

    return replace(nest, body=body.finish(body.extend(nest.body, place)))


def _negated_product(body: Body, node: Node) -> Node | None:
    """fma(-a, b, c) = fms(a, b, c)."""
    if node.op == "fma" and node.dtype.kind == "f":
        for factor, other in (node.args[:2], node.args[1::-1]):
            if body.nodes[factor].op == "negate":
                return Node("fms", (*body.nodes[factor].args, other, node.args[2]), node.dtype)
    return None


def _conversion(nest: Nest, body: Body, node: Node) -> Node | None:
    """Bytes become floats in one conversion, for which a read of them as f32 stands."""
    if node.op != "convert" or node.dtype != F32:
        return None
    source = body.nodes[node.args[0]]
    if source.op == "read" and source.dtype == I8:
        position = nest.body.index(source)
        if sum(position in user.args for user in nest.body) == 1:
            return replace(source, dtype=F32)
    return None
