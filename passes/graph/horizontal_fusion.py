"""Merges narrow products of one operand into a wide one, where that fills more of the lanes."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op
from rowcast.passes.cleanup import dce
from rowcast.passes.graph.loops import hoist_invariants
from rowcast.passes.graph.match import PRODUCTS, rebuilt, split_constant, varying_axes
from rowcast.passes.graph.weights import weight_axes
from rowcast.passes.manager import Pass
from rowcast.passes.settings import Settings

_TAIL_COST = 4
"""The multiply-accumulates that it costs to store a vector and load it again for its tail."""


def _feature_axis(product: Op) -> int | None:
    """The axis of constant weights that runs along the last axis of the result."""
    weights = product.operands[1]
    if read.producer(weights, "dsp.constant") is None or read.type_of(weights).size == 0:
        return None
    if read.dtype_of(product.result).kind != "f":
        return None  # The tail of an integer product is too long to leave its kernel.
    found = read.parameters(product)
    axis = weight_axes(product, 1).get(len(read.shape_of(product.result)) - 1)
    return None if found.get("groups", 1) > 1 or axis in found.get("rhs_batching", ()) else axis


def _family(product: Op, axis: int) -> Hashable:
    weights = read.type_of(product.operands[1])
    rest = weights.shape[:axis], weights.shape[axis + 1 :], weights.dtype
    return product.name, product.operands[0], rest, tuple(read.parameters(product).items())


def _pays(products: Sequence[Op], lanes: int) -> bool:
    widths = [read.shape_of(product.result)[-1] for product in products]
    depth = read.type_of(products[0].operands[1]).size // widths[0]
    apart = sum(math.ceil(width / lanes) for width in widths)
    return (apart - math.ceil(sum(widths) / lanes)) * depth > _TAIL_COST * apart


def _with_bias(product: Op) -> tuple[Op, Tensor]:
    """A product's last op that can be merged, which is itself or its bias, and that bias."""
    result = read.type_of(product.result)
    readers = read.users(product.result)
    terms = split_constant(readers[0]) if [op.name for op in readers] == ["dsp.add"] else None
    if terms is not None:
        bias = next(operand for operand in readers[0].operands if operand != product.result)
        if set(varying_axes(bias)) <= {result.ndim - 1}:
            return readers[0], terms.constant[(0,) * (result.ndim - 1)]
    return product, build.zeros(result.shape[-1:], result.dtype)


def _merge(products: Sequence[Op], axis: int) -> None:
    ends, biases = zip(*map(_with_bias, products), strict=True)
    with build.before(products[0]):
        weights = build.concatenate([product.operands[1] for product in products], axis)
        merged = rebuilt(products[0], products[0].operands[0], weights)
        if list(ends) != list(products):
            merged = merged + build.concatenate(biases)
        parts = build.split(merged, [bias.size for bias in biases], -1)
        for end, part in zip(ends, parts, strict=True):
            end.result.replace_all_uses_with(build.value_of(part))


def _merge_siblings(module: ir.Module, settings: Settings) -> None:
    families: dict[Hashable, list[Op]] = defaultdict(list)
    for op in read.walk(module):
        if op.name in PRODUCTS and (axis := _feature_axis(op)) is not None:
            families[op.block, _family(op, axis)].append(op)
    chosen = [ops for ops in families.values() if _pays(ops, settings.hardware.isa.lanes)]
    for products in chosen:
        _merge(products, _feature_axis(products[0]) or 0)
    if chosen:
        dce(module)
        hoist_invariants(module)


MERGE_SIBLINGS = Pass(
    "merge-siblings", "Merge narrow products that share an operand.", _merge_siblings
)
