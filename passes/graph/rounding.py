"""Tells where rounding differently would change a result by more than its last bits."""

import math

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import Array
from rowcast.passes.graph.match import splat_of, split_constant

_STEPS = frozenset(
    f"dsp.{name}"
    for name in (
        *("floor", "ceil", "round_nearest_even", "remainder"),
        *("sign", "atan2", "bitcast_convert"),
    )
)
_STEP_SEARCH = 64
_LARGEST_ORDINARY_INPUT = 256
"""Image data reaches this size."""


def is_normal(array: Array | None) -> bool:
    """Whether no element is zero, subnormal, infinite or NaN."""
    if array is None:
        return False
    magnitudes, limits = np.abs(compact(array)), np.finfo(array.dtype)
    return bool(np.all((magnitudes >= limits.tiny) & (magnitudes <= limits.max)))


def feeds_a_discontinuity(value: Value) -> bool:
    """Whether a value's last bit, or the sign of its zero, may soon decide a whole step."""
    pending = [value]
    for current in pending:
        for op in read.users(current):
            if _is_step(op, current):
                return True
            passes_on = op.name in OPS and OPS[op.name].group in (Group.PRIMITIVE, Group.MOVEMENT)
            if passes_on and op.name != "dsp.compare" and len(pending) < _STEP_SEARCH:
                pending.append(op.result)
    return False


def _is_step(op: Op, operand: Value) -> bool:
    match op.name:
        case "dsp.convert":
            return read.dtype_of(op.result).kind != "f"
        case "dsp.divide":
            return bool(op.operands[1] == operand)
        case "dsp.compare":
            return not _only_rectifies(op)
    return op.name in _STEPS


def _only_rectifies(test: Op) -> bool:
    """Whether x < 0 only chooses between x and a function of it that is 0 at 0, as in ELU."""
    x, bound = test.operands
    return splat_of(bound) == 0 and all(
        user.name == "dsp.select"
        and x in list(user.operands)
        and all(splat_of(choice) in (None, 0) for choice in user.operands)
        for user in read.users(test.result)
    )


def only_feeds_products(value: Value) -> bool:
    """Whether a value goes only into sums of products, which hide the sign of a zero."""
    pending = [value]
    for current in pending:
        for op in read.users(current):
            group = OPS[op.name].group if op.name in OPS else None
            if group in (Group.MOVEMENT, Group.INDEXING) and len(pending) < _STEP_SEARCH:
                pending.append(op.result)
            elif group is not Group.PRODUCT:
                return False
    return True


def swallows_terms(add: Op, product: Op) -> bool:
    """Whether the constant that an op adds to a product is too large for the sum to start from.

    With no weights to judge by, only one number for all results counts as such.
    """
    if add.name != "dsp.add" or read.dtype_of(add.result).kind != "f":
        return False
    if (total := split_constant(add)) is None:
        return False
    has_weights = any(read.constant_of(operand) is not None for operand in product.operands)
    return (has_weights or total.array.size == 1) and not is_ordinary_bias(total.array, product)


def is_ordinary_bias(bias: Array, product: Op) -> bool:
    """Whether a bias is within what the product gives on ordinary inputs.

    Such a bias may be added in another order, which costs no more than reordering the product's own
    terms. A larger one swallows the product's low bits, as when p + 2^23 - 2^23 rounds p.
    """
    for side, operand in enumerate(product.operands):
        if (weights := read.constant_of(operand)) is not None and weights.size:
            if product.name == "dsp.convolution":
                terms = read.type_of(product.operands[1]).size // read.shape_of(product.result)[-1]
            else:
                axes = read.attribute(product, ("lhs_contracting", "rhs_contracting")[side])
                terms = math.prod(weights.shape[axis] for axis in axes)
            reach = np.abs(compact(weights)).mean(dtype=np.float64) * terms
            return bool(np.abs(compact(bias)).max() <= _LARGEST_ORDINARY_INPUT * reach < np.inf)
    return False
