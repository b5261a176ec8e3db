"""Finds TFLite's quantised sums, its functions by table, and its softmax."""

from math import prod

from rowcast.dialects import read
from rowcast.dialects.read import Op
from rowcast.dialects.types import I8, I32
from rowcast.passes.kernels.lazy_tensor import LazyTensor
from rowcast.targets.dsp.library.call import LoopRole, RoutineCall, RoutineLoop, packed_words
from rowcast.targets.dsp.library.operators.elementwise import apply
from rowcast.targets.dsp.library.operators.patterns import (
    Match,
    Pattern,
    anything,
    constant,
    match,
    op,
)
from rowcast.targets.dsp.library.operators.requantising import (
    HIGH,
    LOW,
    WHOLE_RANGE,
    range_of,
    stored,
)
from rowcast.targets.dsp.library.operators.site import Operator, Site
from rowcast.targets.dsp.library.routines.lanewise import Lanewise
from rowcast.targets.dsp.library.routines.rows import ByteSoftmax
from rowcast.targets.dsp.library.storage import Request, byte_strides

_BYTE_VALUES = 256
_X, _Y = anything(), anything()
_WIDE = op("convert", _X)

_FIRST, _SECOND, _OFFSET, _SHIFT = constant(), constant(), constant(), constant()
_PLANE = _WIDE * _FIRST + op("convert", _Y) * _SECOND
_SCALED = ((_PLANE + _OFFSET) | _PLANE) >> _SHIFT
# A bound that no two bytes can reach is left out of the graph.
_ABOVE = op("maximum", _SCALED, LOW) | _SCALED
_SUM = op("convert", op("minimum", _ABOVE, HIGH) | _ABOVE)

_ENTRY = op("lookup", _WIDE)
_FUNCTION = stored(_ENTRY) | op("convert", _ENTRY)


def _spread(x: Pattern) -> Pattern:
    return op("broadcast_in_dim", x) | x


def _top_bit(x: Pattern) -> Pattern:
    top = op("select", op("compare", x >> 16, 0), 16, 0)
    for step in (8, 4, 2, 1):
        higher = top + step
        top = op("select", op("compare", x >> higher, 0), higher, top)
    return top


def _reciprocal(half: Pattern) -> Pattern:
    estimate = op("multiply_high", half, -1010580540) + 1515870810
    for _ in range(3):
        error = (1 << 29) - op("multiply_high", half, estimate)
        estimate += op("multiply_high", estimate, error) << 2
    return op("select", op("compare", estimate, 1 << 30), (1 << 31) - 1, estimate << 1)


_LARGEST = op("reduce", _WIDE)
_POWERS = op("lookup", op("negate", _WIDE - _spread(_LARGEST)))
_TOTAL = op("reduce", ((_POWERS >> 11) + 1) >> 1)
_TOP = _top_bit(_TOTAL)
_INVERSE = _reciprocal(op("shift_right_logical", _TOTAL << (31 - _TOP), 1))
_SHARES = op("multiply_high", _spread(_INVERSE), _POWERS) >> _spread(_TOP + 3)
_SOFTMAX = stored(((_SHARES + 1) >> 1) + -128)


def _of_bytes(formula: Pattern, root: Op) -> Match | None:
    is_narrowing = root.name == "dsp.convert" and read.dtype_of(root.result) == I8
    found = match(formula, root) if is_narrowing else None
    if found is None or read.dtype_of(found.values[_WIDE]) != I32:
        return None
    dtypes = {read.dtype_of(found.values[each]) for each in (_X, _Y) if each in found}
    return found if dtypes == {I8} else None


def _lanewise(found: Match, root: Op, routine: Lanewise) -> Operator | None:
    def emit(site: Site) -> LazyTensor:
        shape = read.shape_of(root.result)
        values = (found.values[each] for each in (_X, _Y) if each in found)
        operands = [site.storage.reshaped(site.operand(value), shape) for value in values]
        return apply(site, routine, operands, I8, root.result)

    return found.operator(root, emit)


def byte_sum(root: Op) -> Operator | None:
    found = _of_bytes(_SUM, root)
    if found is None:
        return None
    first, second, offset, shift = map(found.number, (_FIRST, _SECOND, _OFFSET, _SHIFT))
    if first is None or second is None or offset is None or shift is None or not 0 <= shift < 32:
        return None
    ends = [(x * first + y * second + offset) >> shift for x in WHOLE_RANGE for y in WHOLE_RANGE]
    low, high = found.number(LOW, min(ends)), found.number(HIGH, max(ends))
    if low is None or high is None or not WHOLE_RANGE[0] <= low <= high <= WHOLE_RANGE[1]:
        return None
    symbol = "add_s8" if (low, high) == WHOLE_RANGE else "add_s8.clamped"
    words = low, high, first, second, offset, shift
    return _lanewise(found, root, Lanewise(symbol, words, 32, is_general=True, widest=4))


def byte_function(root: Op) -> Operator | None:
    found = _of_bytes(_FUNCTION, root)
    if found is None:
        return None
    table = read.attribute(found.op(_ENTRY), "table")
    bounds = range_of(found)
    if len(table) != _BYTE_VALUES or (LOW in found and bounds is None):
        return None
    entries = table.clip(*bounds) if LOW in found and bounds else table
    words = packed_words(entries.astype(I8).tobytes())
    return _lanewise(found, root, Lanewise("table_s8", (0, 0, *words)))


def byte_softmax(root: Op) -> Operator | None:
    found = _of_bytes(_SOFTMAX, root)
    if found is None or range_of(found) != WHOLE_RANGE:
        return None
    shape, table = read.shape_of(root.result), read.attribute(found.op(_POWERS), "table")
    kinds = [read.attribute(found.op(each), "kind") for each in (_LARGEST, _TOTAL)]
    tests = [
        read.attribute(each, "direction")
        for each in dict.fromkeys(found.ops)
        if each.name == "dsp.compare"
    ]
    is_usual = sorted(tests) == ["GE", *["NE"] * 5] and len(table) == _BYTE_VALUES
    if kinds != ["maximum", "add"] or not is_usual or not _is_along_rows(found, shape[-1]):
        return None

    def emit(site: Site) -> LazyTensor:
        storage, length = site.storage, shape[-1]
        x = storage.dense(site.operand(found.values[_X]))
        fresh = storage.allocate(shape, I8)
        home = site.home(root.result, fresh)
        result = home if byte_strides(home) == byte_strides(fresh) else fresh
        loops = (
            RoutineLoop(prod(shape[:-1]), (length, 0, 0, length)),
            RoutineLoop(length, (1, 0, 0, 1), LoopRole.LANE, 0),
        )
        call = RoutineCall(ByteSoftmax(), loops, (1, table.nbytes, 0, 1))
        views = x.leaves[0].view, storage.constant(table), None, result.leaves[0].view
        storage.add(Request(call, views))
        return result

    return found.operator(root, emit)


def _is_along_rows(found: Match, length: int) -> bool:
    """Whether each reduction takes the last dimension, and each broadcast brings it back."""
    for each in found.ops:
        if each.name not in ("dsp.reduce", "dsp.broadcast_in_dim"):
            continue
        dimensions = list(read.attribute(each, "dimensions"))
        before, after = read.shape_of(each.operands[0]), read.shape_of(each.result)
        if each.name == "dsp.reduce":
            if dimensions != [len(before) - 1] or before[-1] != length:
                return False
        else:
            sizes = dict(zip(dimensions, before, strict=True))
            kept = [sizes.get(dim, 1) for dim in range(len(after))]
            if dimensions != sorted(dimensions) or kept != [*after[:-1], 1] or after[-1] != length:
                return False
    return True
