"""`ranges`: uses the intervals of integers to decide comparisons, and to compute in 32 bits.

A check that always holds goes with its comparison, as that of an index on a loop's counter does.
"""

import numpy as np
from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import I32, I64, NARROWED
from rowcast.passes.cleanup import dce
from rowcast.passes.graph import simplify
from rowcast.passes.graph.intervals import Intervals, is_integer
from rowcast.passes.graph.match import operands_of, rebuilt, sole_producer, split_constant
from rowcast.passes.graph.narrow_ports import narrow_indices, narrow_outputs
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import pattern, rewrite_and_clean
from rowcast.passes.settings import Settings

_WIDTH_MATTERS = ("dsp.constant", "dsp.bitcast_convert", "dsp.power")


def decided_comparison(op: Op, intervals: Intervals) -> Tensor | None:
    if op.name != "dsp.compare":
        return None
    low, high = intervals[op.result]
    return build.full(read.shape_of(op.result), bool(low)) if low == high else None


def idle_bound(op: Op, intervals: Intervals) -> Tensor | None:
    """max(a, b) = b and min(a, b) = a, where a is never above b."""
    if op.name not in ("dsp.maximum", "dsp.minimum") or not is_integer(op.result):
        return None
    for smaller, larger in (op.operands, list(op.operands)[::-1]):
        if intervals[smaller].high <= intervals[larger].low:
            return Tensor.of(larger if op.name == "dsp.maximum" else smaller)
    return None


def in_32_bits(op: Op, intervals: Intervals) -> Tensor | None:
    """f(a, b) = widen(f(narrow(a), narrow(b))), where 32 bits hold a, b and the result."""
    wide, dtype = list(filter(_is_wide, (*op.operands, op.result))), read.dtype_of(op.result)
    if not wide or op.name in _WIDTH_MATTERS:
        return None
    if op.name == "dsp.convert" and NARROWED.get(read.dtype_of(op.operands[0]), dtype) == dtype:
        return None
    if not all(intervals[value].fits(NARROWED[read.dtype_of(value)]) for value in wide):
        return None
    if not all(map(is_integer, op.operands)):
        return None
    operands = [x.astype(NARROWED.get(x.dtype, x.dtype)) for x in operands_of(op)]
    parameters = read.parameters(op)
    if "dtype" in parameters and op.name != "dsp.convert":
        parameters["dtype"] = NARROWED[dtype]
    return build.emit(op.name, *operands, **parameters).astype(dtype)


def without_offset(op: Op, intervals: Intervals) -> Tensor | None:
    """x + c < k is x < k - c, which takes 32 bits where the sum would take more."""
    if op.name != "dsp.compare" or read.dtype_of(op.operands[0]) != I64:
        return None
    total, bound = split_constant(read.producer(op.operands[0], "dsp.add")), op.operands[1]
    if total is None or (limit := read.constant_of(bound)) is None:
        return None
    if not all(intervals[value].fits(I32) for value in (*op.operands[0].owner.operands, bound)):
        return None
    moved = limit - total.array
    if not np.array_equal(moved, moved.astype(I32)):
        return None
    return build.compare(build.convert(total.variable, I32), moved, read.attribute(op, "direction"))


@pattern("dsp.convert")
def low_word_of_arithmetic(op: Op) -> Tensor | None:
    """narrow(a + b) = narrow(a) + narrow(b), as both wrap. The same holds for - and *."""
    wide, dtype = op.operands[0], read.dtype_of(op.result)
    source = sole_producer(wide, "dsp.add", "dsp.subtract", "dsp.multiply")
    if source is None or not _is_wide(wide) or dtype != NARROWED[read.dtype_of(wide)]:
        return None
    return rebuilt(source, *(x.astype(dtype) for x in operands_of(source)))


def _is_wide(value: Value) -> bool:
    return is_integer(value) and read.dtype_of(value) in NARROWED


_RULES = (decided_comparison, idle_bound, in_32_bits, without_offset)


def _apply_ranges(module: ir.Module, _settings: Settings) -> None:
    changed = narrow_indices(module)
    intervals = Intervals(module)
    ops = [
        op
        for op in read.walk(module)
        if op.name in OPS and OPS[op.name].group is not Group.CONTROL
        if is_integer(op.result) or any(map(_is_wide, op.operands))
    ]
    changed |= narrow_outputs(module, intervals)
    # Readers go first, so that the values which a rule asks about are still the analysed ones.
    for op in reversed(ops):
        with build.before(op):
            attempts = (rule(op, intervals) for rule in _RULES)
            replacement = next((found for found in attempts if found is not None), None)
            if replacement is None:
                continue
            op.result.replace_all_uses_with(build.value_of(replacement))
        op.erase()
        changed = True
    if changed:
        dce(module)
        rewrite_and_clean(module, (low_word_of_arithmetic, *simplify.PATTERNS))


RANGES = Pass(
    "ranges", "Decide comparisons and narrow 64-bit integers, by their ranges.", _apply_ranges
)
