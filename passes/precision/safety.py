"""Finds, from the graph alone, the products that narrow operands would spoil.

Only the operands of products are ever narrowed, so sums, variances, softmax, masks and epsilons
are safe by construction. What is left is a product whose small results matter, and one whose
operands do not fit fp16.
"""

import math

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F16, Array
from rowcast.passes.graph.loops import carried_by
from rowcast.passes.graph.match import PRODUCTS, splat_of, split_constant

FP16_MAX = float(np.finfo(F16).max)
_LARGEST_SAFE_SCALE = 1024.0
# Values of this size keep about eight bits in fp16.
_SMALLEST_SAFE_SCALE = 1e-5
_WORST_WEIGHT_ERROR = 2e-3
_SEARCH = 64

_SQUASHING = frozenset(
    f"dsp.{name}"
    for name in ("exponential", "logistic", "tanh", "erf", "sine", "cosine", "compare")
)
_KEEPS_MAGNITUDE = frozenset(
    f"dsp.{name}"
    for name in ("add", "subtract", "negate", "abs", "maximum", "minimum", "select", "convert")
)


def _sources(value: Value) -> list[Value]:
    """What a value is made from, through loops and branches too."""
    owner = value.owner
    op = (owner.owner if isinstance(owner, ir.Block) else owner).operation
    if op.name in ("scf.for", "scf.while"):
        matching = [each for each in carried_by(op) if value in (each.result, *each.arguments)]
        return [source for carried in matching for source in (carried.initial, carried.following)]
    if op.name == "scf.if":
        position = list(op.results).index(value)
        return [read.terminator_of(block).operands[position] for block in read.blocks_of(op)]
    return list(op.operands) if op.name in OPS else []


def _magnifies_errors(op: Op) -> str | None:
    if op.name in ("dsp.log", "dsp.log_plus_one"):
        return "it feeds a logarithm"
    if op.name == "dsp.atan2":
        return "it feeds a phase angle"
    if op.name == "dsp.convert" and read.dtype_of(op.result) == np.int32:
        return "it feeds an index" if read.dtype_of(op.operands[0]).kind == "f" else None
    return None


def delicate_values(module: ir.Module) -> dict[Value, str]:
    """The values whose small elements must keep their own precision, each with the reason.

    The search goes back from each logarithm, phase and index. It ends at a function that
    squashes its argument, and, once it has passed a product, at a rectifier: what comes before
    that is a network, and no longer a filter bank.
    """
    pending = [
        (operand, reason, False)
        for op in read.walk(module)
        if (reason := _magnifies_errors(op))
        for operand in op.operands
    ]
    found: dict[Value, str] = {}
    seen = set()
    while pending:
        value, reason, is_past_product = pending.pop()
        if (value, is_past_product) in seen:
            continue
        seen.add((value, is_past_product))
        found.setdefault(value, reason)
        op = read.producer(value)
        if op is not None:
            is_rectifier = op.name == "dsp.maximum" and 0 in map(splat_of, op.operands)
            if op.name in _SQUASHING or (is_rectifier and is_past_product):
                continue
            is_past_product |= op.name in PRODUCTS
        pending += [(source, reason, is_past_product) for source in _sources(value)]
    return found


def _largest(array: Array) -> float:
    return float(np.abs(compact(array).astype(np.float32)).max(initial=0))


def _largest_finite(array: Array) -> float:
    """fp16 holds an infinity, such as the one that a maximum starts from, as it is."""
    stored = compact(array)
    return _largest(np.where(np.isfinite(stored), stored, 0))


def weight_hazard(weights: Array) -> str | None:
    """Why fp16 cannot hold these weights."""
    stored = compact(weights).astype(np.float32, copy=False)
    if (largest := _largest(stored)) > FP16_MAX:
        return f"a weight of {largest:.3g} overflows fp16"
    lost = np.linalg.norm((stored.astype(F16) - stored).astype(np.float64))
    if lost > _WORST_WEIGHT_ERROR * np.linalg.norm(stored.astype(np.float64)):
        return "its weights are too small for fp16"
    return None


def range_hazard(value: Value) -> str | None:
    """Why a run-time operand may well be past the range of fp16."""
    if 0 < _magnitude(value, {}) < _SMALLEST_SAFE_SCALE:
        return "its operand is scaled down, and may vanish in fp16"
    pending = [value]
    for current in pending:
        if (array := read.constant_of(current)) is not None:
            if _largest_finite(array) > FP16_MAX:
                return "its operand holds a mask or an offset that overflows fp16"
            continue
        op = read.producer(current)
        if op is None or op.name not in OPS or len(pending) > _SEARCH:
            continue
        if (hazard := _grows(op)) is not None:
            return hazard
        pending += _followed(op)
    return None


def _magnitude(value: Value, known: dict[Value, float]) -> float:
    """A guess from the constants on the way to a value. What they say nothing of counts as 1."""
    if value in known:
        return known[value]
    op, known[value] = read.producer(value), 1.0
    if (array := read.constant_of(value)) is not None:
        known[value] = _largest_finite(array)
    elif op is not None and op.name in OPS and len(known) <= _SEARCH:
        if op.name in (*PRODUCTS, "dsp.multiply"):
            known[value] = math.prod(_magnitude(operand, known) for operand in op.operands)
        elif sources := _followed(op):
            known[value] = max(_magnitude(source, known) for source in sources)
    return known[value]


def _grows(op: Op) -> str | None:
    if op.name == "dsp.power" or (op.name == "dsp.multiply" and len(set(op.operands)) == 1):
        return "its operand is a power, which may overflow fp16"
    if op.name == "dsp.exponential" and read.producer(op.operands[0], "dsp.subtract") is None:
        return "its operand is an exponential, which may overflow fp16"
    if op.name == "dsp.convert" and read.dtype_of(op.operands[0]) in (np.int32, np.uint32):
        is_product = read.producer(op.operands[0], *PRODUCTS) is not None
        return None if is_product else "its operand is an integer, which fp16 may not hold"
    if op.name == "dsp.multiply":
        scaling = split_constant(op)
        if scaling is not None and _largest(scaling.array) > _LARGEST_SAFE_SCALE:
            return "its operand is scaled up, and may overflow fp16"
    return None


def _followed(op: Op) -> list[Value]:
    """The operands whose magnitude an op's result inherits."""
    if op.name in ("dsp.maximum", "dsp.minimum"):
        variables = [operand for operand in op.operands if read.constant_of(operand) is None]
        is_capped = op.name == "dsp.minimum" and len(variables) == 1
        return [] if is_capped else variables
    if op.name == "dsp.convert" and read.dtype_of(op.operands[0]).kind != "f":
        return []
    group = OPS[op.name].group
    if op.name in _KEEPS_MAGNITUDE or group in (Group.MOVEMENT, Group.INDEXING, Group.REDUCTION):
        return [operand for operand in op.operands if read.dtype_of(operand).kind == "f"]
    return []
