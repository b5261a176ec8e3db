"""Settles the precision of each product, and rewrites the graph to it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.read import Value
from rowcast.dialects.types import F32
from rowcast.passes.cleanup import cse, dce
from rowcast.passes.graph import layout, simplify, weights
from rowcast.passes.graph.loops import hoist_invariants
from rowcast.passes.precision import requantise
from rowcast.passes.precision.fp16 import to_fp16
from rowcast.passes.precision.int8 import MAX_DEPTH, to_int8, to_int16
from rowcast.passes.precision.products import Product, match_layers, products_of
from rowcast.passes.precision.safety import FP16_MAX, delicate_values, range_hazard, weight_hazard
from rowcast.passes.precision.table import Scheme, Table
from rowcast.passes.precision.weights_only import to_w4, to_w8
from rowcast.passes.rewrite import rewrite_and_clean
from rowcast.support.errors import FormatError
from rowcast.support.precisions import Precision

_HEADROOM = 4
_SMALLEST_RANGE = 1e-3
_SMALLEST_STEP = 1024
_LAYERS_NAMED = 3


def obstacle(product: Product, precision: Precision, table: Table | None) -> str | None:
    """Why a product cannot take a precision, even on request."""
    constants = [array for side in (0, 1) if (array := product.weights(side)) is not None]
    if precision == Precision.FP16:
        return next(filter(None, map(weight_hazard, constants)), None)
    if len(constants) == 2 or not all(np.isfinite(array).all() for array in constants):
        return "its weights cannot be quantised"
    if not constants and precision != Precision.INT8:
        return f"{precision} is for products with constant weights"
    if not precision.needs_calibration:
        return None
    if product.depth > MAX_DEPTH:
        return "its sums could overflow int32"
    known = {} if table is None else table.ranges
    if any(product.weights(side) is None and (product.name, side) not in known for side in (0, 1)):
        return "the calibration holds no range for it"
    return None


def risk(
    product: Product, precision: Precision, table: Table | None, delicate: Mapping[Value, str]
) -> str | None:
    """Why a product keeps fp32 unless it is named. Measured ranges count for more than guesses."""
    if product.op.result in delicate:
        return delicate[product.op.result]
    if precision.activation_bits == 32:
        return None
    if product.op.parent.name == "scf.for" and product.macs_at_once < _SMALLEST_STEP:
        return "in a loop, so small a product would lose more time converting than it gains"
    for side, value in enumerate(product.op.operands if precision == Precision.FP16 else ()):
        found = None if table is None else table.ranges.get((product.name, side))
        if found is not None:
            largest = max(-found.low, found.high)
            if largest * _HEADROOM > FP16_MAX or 0 < largest < _SMALLEST_RANGE:
                return "the range of its operand does not suit fp16"
        elif product.weights(side) is None and (hazard := range_hazard(value)):
            return hazard
    return None


def choose(
    module: ir.Module,
    default: Precision,
    patterns: Mapping[str, Precision],
    table: Table | None,
    note: Callable[[str], None],
) -> dict[str, Precision]:
    """The precision of each product that does not keep its own, by name."""
    products = products_of(module)
    named, delicate = match_layers(products, patterns), delicate_values(module)
    if table is not None:
        _check_names(table, products)
    choices: dict[str, Precision] = {}
    kept: dict[tuple[Precision, str], list[str]] = defaultdict(list)
    for product in products:
        precision, is_named = named.get(product.name, default), product.name in named
        scheme = table.schemes.get(product.name) if table and not is_named else None
        is_spoilt = precision == Precision.INT8 and scheme is Scheme.FLOAT
        precision = Precision.FP16 if is_spoilt else precision
        if precision == Precision.FP32 or (
            precision == Precision.FP16 and read.dtype_of(product.op.result) != F32
        ):
            continue
        if not product.gains_from(precision):
            if is_named:
                kept[Precision.FP32, "narrow operands would not speed it up"].append(product.layer)
            continue
        reason = obstacle(product, precision, table)
        if reason is None and not is_named:
            reason = risk(product, precision, table, delicate)
        if reason is None:
            choices[product.name] = precision
        if reason or is_spoilt:
            outcome = choices.get(product.name, Precision.FP32)
            kept[outcome, reason or "bytes are too coarse for it"].append(product.layer)
    for (outcome, reason), layers in kept.items():
        note(f"{_listed(layers)} in {outcome}: {reason}")
    return choices


def _listed(layers: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(layers))
    names, more = ", ".join(map(repr, distinct[:_LAYERS_NAMED])), len(distinct) - _LAYERS_NAMED
    if len(distinct) == 1:
        return f"layer {names} stays"
    return f"each of {names}{f' and {more} more' if more > 0 else ''} stays"


def _check_names(table: Table, products: Sequence[Product]) -> None:
    unknown = {name for name, _ in table.ranges} - {product.name for product in products}
    if unknown:
        raise FormatError(
            f"the calibration table names the layer {min(unknown)!r}, which is no product of this "
            "model; calibrate this model again, with the same options"
        )


def narrow_products(
    module: ir.Module, choices: Mapping[str, Precision], table: Table | None, weights_only: bool
) -> None:
    """Rewrite the chosen products, and leave their tails as they come."""
    products = products_of(module)
    chosen = {
        precision: [product for product in products if choices.get(product.name) == precision]
        for precision in Precision
    }
    to_fp16(chosen[Precision.FP16], delicate_values(module), weights_only)
    to_w8(chosen[Precision.W8])
    to_w4(chosen[Precision.W4])
    if table is not None:
        to_int16(chosen[Precision.INT16], table)
        to_int8(chosen[Precision.INT8], table)
    cse(module)
    dce(module)


def apply_choices(
    module: ir.Module, choices: Mapping[str, Precision], table: Table | None, weights_only: bool
) -> None:
    """Rewrite the chosen products, and bring each conversion into the kernel before it."""
    narrow_products(module, choices, table, weights_only)
    tails = (
        (*requantise.PATTERNS, *weights.PATTERNS)
        if any(each.needs_calibration for each in choices.values())
        else ()
    )
    if choices:
        rewrite_and_clean(module, (*simplify.PATTERNS, *layout.SINKING, *tails))
        hoist_invariants(module)
