"""Reductions and pooling, and the composites built on them: softmax and layer norm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import isclose, prod
from typing import NamedTuple

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.dsp import OPS
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32, I8, Array
from rowcast.passes.graph.match import inverse, splat_of
from rowcast.passes.kernels import products
from rowcast.passes.kernels.lazy_tensor import LazyTensor, Leaf, aligned
from rowcast.passes.kernels.padding import cut
from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.library.call import OUT, A, LoopRole, RoutineLoop, float_word, merged
from rowcast.targets.dsp.library.operators.elementwise import apply, converted
from rowcast.targets.dsp.library.operators.site import (
    Operator,
    Site,
    operator,
    other_operand,
    sole_user,
)
from rowcast.targets.dsp.library.routines.lanewise import moving
from rowcast.targets.dsp.library.routines.rows import ByRows
from rowcast.targets.dsp.library.routines.tiled import MOST_ROWS, Tiled
from rowcast.targets.dsp.library.storage import (
    LibraryStorage,
    Request,
    loops_over,
    request,
    with_lane,
)

_KINDS = {"add": "sum", "maximum": "max", "minimum": "min"}
_MOVES = ("dsp.reshape", "dsp.broadcast_in_dim", "dsp.transpose")
# A shorter window along contiguous elements is slid over every one of them, and then thinned.
_WINDOW_WORTH_A_ROW = 16
# A longer sum into few vectors is done in two rounds, so that the first has several rows.
_TERMS_WORTH_TWO_ROUNDS = 48
_TINY = float(np.finfo(F32).tiny)


def reduction(op: Op) -> Operator | None:
    """A sum takes in a scale that follows it, and so is a mean."""
    if op.name not in ("dsp.reduce", "dsp.reduce_window"):
        return None
    kind, dtype = _KINDS.get(read.attribute(op, "kind")), read.dtype_of(op.result)
    if kind is None or dtype not in (F32, I8) or (kind, dtype) == ("sum", I8):
        return None
    ops, scale = [op], 1.0
    if kind == "sum" and (user := sole_user(op, "dsp.multiply") or sole_user(op, "dsp.divide")):
        step = _step_of(user)
        if step is not None and step.name == "multiply":
            ops, scale = [op, user], step.constant

    def of_floats(site: Site, x: LazyTensor, value: Value | None) -> LazyTensor:
        given = read.parameters(op)
        if op.name == "dsp.reduce":
            x = _first_round(site, x, given["dimensions"], kind)
            return _reduce(site, x, given["dimensions"], kind, scale, value)
        window = products.Window(given["window"], given["strides"], given["dilations"])
        return _pool(site, site.storage.strided(x), window, kind, scale, value)

    def emit(site: Site) -> LazyTensor:
        x, value = site.operand(op.operands[0]), ops[-1].result
        if dtype == F32:
            return of_floats(site, x, value)
        extremes = of_floats(site, converted(site, x, F32), None)
        return apply(site, moving("f32_to_s8"), [extremes], I8, value)

    return operator(ops, emit, op)


def _first_round(site: Site, x: LazyTensor, dimensions: Sequence[int], kind: str) -> LazyTensor:
    """Shorten the leading dimensions of a dense tensor whose results fill few vectors."""
    terms = prod(x.shape[dim] for dim in dimensions)
    first, last = min(dimensions, default=0), max(dimensions, default=0)
    results = prod(x.shape) // terms
    ways = next((ways for ways in range(MOST_ROWS, 2, -1) if terms % ways == 0), None)
    is_leading = prod(x.shape[: last + 1]) == terms and x.leaves[0].strides[-1:] == (1,)
    is_few = _WINDOW_WORTH_A_ROW <= results <= 2 * site.storage.machine.lanes
    if not (ways and is_leading and is_few and terms >= _TERMS_WORTH_TWO_ROUNDS):
        return x
    folded = x.reshaped([terms // ways, ways, *x.shape[last + 1 :]])
    if folded is None:
        return x
    shape = [*[1] * (last + 1), *x.shape[last + 1 :]]
    shape[first] = ways
    return site.storage.reshaped(_reduce(site, folded, [0], kind), shape)


def _pool(
    site: Site, x: LazyTensor, window: products.Window, kind: str, scale: float, value: Value | None
) -> LazyTensor:
    rank, leaf = len(x.shape), x.leaves[0]
    contiguous = (dim for dim, run in enumerate(x.runs()) if run and leaf.strides[run[0]] == 1)
    inner = next(contiguous, None)
    taps = range(rank, 2 * rank)
    if inner is None or window.strides[inner] == 1 or window.sizes[inner] >= _WINDOW_WORTH_A_ROW:
        return _reduce(site, products.windows(site.storage, x, window), taps, kind, scale, value)
    everywhere = replace(
        window, strides=[1 if dim == inner else step for dim, step in enumerate(window.strides)]
    )
    full = _reduce(site, products.windows(site.storage, x, everywhere), taps, kind, scale)
    step = window.strides[inner]
    return cut(site.storage, full, inner, 0, ceil_div(full.shape[inner], step), step)


def _reduce(
    site: Site,
    x: LazyTensor,
    dimensions: Sequence[int],
    kind: str,
    scale: float = 1.0,
    value: Value | None = None,
) -> LazyTensor:
    storage, total = site.storage, x.accumulated("add", dimensions)
    result = site.home(value, storage.like(total, F32))
    pair = aligned([total, result])
    if pair is None:
        result = storage.like(total, F32)
        pair = aligned([total, result]) or []
    total, target = pair
    source, out = total.leaves[0], target.leaves[0]
    parallel = loops_over(total.axes, source, None, None, out)
    depth = merged(
        RoutineLoop(extent, (4 * stride, 0, 0, 0), LoopRole.DEPTH, 0)
        for extent, stride in zip(total.reduced, source.reduced, strict=False)
    )

    *outer, lane = with_lane(parallel, 4, storage.machine.lanes)
    if lane.strides[A] != 4:
        outer, lane = (
            [*outer, lane._replace(kind=LoopRole.PARALLEL)],
            RoutineLoop(1, (4, 0, 0, 4), LoopRole.LANE),
        )
    factor = storage.constant_leaf(np.array([scale], F32)) if kind == "sum" else None
    ways = [request(Tiled(f"pool_{kind}_f32"), [*outer, lane, *depth], source, factor, None, out)]
    if len(depth) == 1 and depth[0].strides[A] == 4:
        routine = ByRows(f"row_{kind}_f32", (float_word(scale), 0))
        row = depth[0]._replace(kind=LoopRole.LANE)
        ways.append(request(routine, [*merged(parallel), row], source, None, None, out))
    elif lane.extent == 1 and len(depth) > 1 and value is not None:
        return _reduce(site, _in_rows(storage, x, dimensions), [len(total.shape)], kind, scale)
    storage.add_fastest(ways)
    return result


def _in_rows(storage: LibraryStorage, x: LazyTensor, dimensions: Sequence[int]) -> LazyTensor:
    """The other dimensions, and then these as one that is contiguous."""
    kept = [dim for dim in range(len(x.shape)) if dim not in dimensions]
    shape = [*(x.shape[dim] for dim in kept), prod(x.shape[dim] for dim in dimensions)]
    rows = storage.reshaped(x.transposed([*kept, *dimensions]), shape).merged()
    is_contiguous = len(rows.runs()[-1]) == 1 and rows.leaves[0].strides[-1] == 1
    return rows if is_contiguous else storage.dense(rows)


class _Step(NamedTuple):
    name: str
    constant: float = 0


@dataclass(frozen=True)
class _Statistic:
    """A reduction, put through some scalar steps, and spread back over what it reduced."""

    reduce: Op
    steps: list[_Step]
    """From the reduction on."""
    ops: list[Op]

    def is_of(self, value: Value, kind: str, *names: str) -> bool:
        is_right = self.reduce.operands[0] == value and read.attribute(self.reduce, "kind") == kind
        return is_right and tuple(step.name for step in self.steps) == names

    @property
    def dimensions(self) -> list[int]:
        return sorted(read.attribute(self.reduce, "dimensions"))

    @property
    def is_a_mean(self) -> bool:
        count = prod(read.shape_of(self.reduce.operands[0])[dim] for dim in self.dimensions)
        return isclose(self.steps[0].constant * count, 1, rel_tol=1e-6)


def _statistic(value: Value) -> _Statistic | None:
    ops: list[Op] = []
    steps: list[_Step] = []
    shape = read.shape_of(value)
    while (op := read.producer(value)) is not None and op.name != "dsp.reduce":
        ops.insert(0, op)
        if step := _step_of(op):
            steps.insert(0, step)
        elif op.name not in _MOVES:
            return None
        is_second = len(op.operands) > 1 and splat_of(op.operands[0]) is not None
        value = op.operands[1 if is_second else 0]
    if op is None or read.shape_of(op.operands[0]) != shape or read.dtype_of(value) != F32:
        return None
    # Follow the results' numbers through the moves, to see that each comes back to its own row.
    places = spread = np.arange(prod(read.shape_of(value))).reshape(read.shape_of(value))
    for move in ops:
        if move.name in _MOVES:
            spread = np.asarray(OPS[move.name].evaluate(spread, **read.parameters(move)))
    wanted = np.expand_dims(places, tuple(read.attribute(op, "dimensions")))
    return _Statistic(op, steps, [op, *ops]) if (compact(spread) == wanted).all() else None


def _step_of(op: Op) -> _Step | None:
    name = op.name.removeprefix("dsp.")
    match name, [splat_of(operand) for operand in op.operands]:
        case "multiply" | "add", [_, constant] if constant is not None:
            return _Step(name, constant)
        case "divide", [_, divisor] if divisor and _TINY <= abs(divisor) <= 1 / _TINY:
            return _Step("multiply", 1 / divisor)
        case "divide", [1, _]:
            return _Step("reciprocal")
        case "sqrt" | "rsqrt", _:
            return _Step(name)
    return None


def _scaled_by(op: Op) -> tuple[Op, _Statistic] | None:
    """The user that multiplies or divides an op's result by a statistic."""
    for user in read.users(op.result):
        is_divided = user.name == "dsp.divide" and user.operands[0] == op.result
        if not is_divided and user.name != "dsp.multiply":
            continue
        if statistic := _statistic(other_operand(user, op)):
            if is_divided:
                statistic = replace(statistic, steps=[*statistic.steps, _Step("reciprocal")])
            return user, statistic
    return None


def softmax(op: Op) -> Operator | None:
    """exp(x - max x) / sum of that, found from its subtraction."""
    largest = _statistic(op.operands[1]) if op.name == "dsp.subtract" else None
    powers = sole_user(op, "dsp.exponential") if largest else None
    if not (largest and powers and largest.is_of(op.operands[0], "maximum")):
        return None
    root, total = _scaled_by(powers) or (None, None)
    if not (root and total and total.is_of(powers.result, "add", "reciprocal")):
        return None
    if total.dimensions != largest.dimensions:
        return None
    emit = _along_rows(ByRows("softmax_f32"), op.operands[0], total.dimensions, root.result)
    return operator([op, powers, root, *largest.ops, *total.ops], emit, powers)


def layer_norm(op: Op) -> Operator | None:
    """(x - mean) / sqrt(variance + epsilon), found from its subtraction, with a scale and shift."""
    mean = _statistic(op.operands[1]) if op.name == "dsp.subtract" else None
    if not (mean and mean.is_of(op.operands[0], "add", "multiply") and mean.is_a_mean):
        return None
    root, spread = _scaled_by(op) or (None, None)
    square = spread and read.producer(spread.reduce.operands[0], "dsp.multiply")
    if not (root and spread and square and list(square.operands) == [op.result] * 2):
        return None
    endings = (("rsqrt",), ("sqrt", "reciprocal"))
    if not any(spread.is_of(square.result, "add", "multiply", "add", *end) for end in endings):
        return None
    if spread.dimensions != mean.dimensions or not spread.is_a_mean:
        return None

    shape, dimensions = read.shape_of(op.result), mean.dimensions
    ops, affine = [op, square, root, *mean.ops, *spread.ops], []
    for name, neutral in (("dsp.multiply", 1), ("dsp.add", 0)):
        user = sole_user(root, name)
        row = user and along(read.constant_of(other_operand(user, root)), dimensions)
        if user and row is not None:
            ops.append(root := user)
        else:
            row = np.full(prod(shape[dim] for dim in dimensions), neutral, F32)
        affine.append(row)
    constants = float_word(spread.steps[1].constant), float_word(1 / len(affine[0]))
    routine = ByRows("layer_norm_f32", constants)
    emit = _along_rows(routine, op.operands[0], dimensions, root.result, affine)
    return operator(ops, emit, op)


def along(constant: Array | None, dimensions: Sequence[int]) -> Array | None:
    """The values of a constant along some dimensions, flat, if it is the same along the rest."""
    if constant is None:
        return None
    first = constant[tuple(slice(None if dim in dimensions else 1) for dim in range(constant.ndim))]
    return first.ravel() if (compact(constant) == first).all() else None


def _along_rows(
    routine: ByRows, x: Value, dimensions: list[int], result: Value, tables: Sequence[Array] = ()
) -> Callable[[Site], LazyTensor]:
    shape = read.shape_of(x)
    order = [*(dim for dim in range(len(shape)) if dim not in dimensions), *dimensions]

    def emit(site: Site) -> LazyTensor:
        storage = site.storage
        rows = storage.strided(_in_rows(storage, site.operand(x), dimensions))
        is_in_place = dimensions == [len(shape) - 1]
        target = site.home(result if is_in_place else None, storage.allocate(rows.shape, F32))
        leaves = [storage.constant_leaf(table) for table in tables]
        storage.add(_rows_request(routine, rows, leaves, target))
        whole = storage.reshaped(target, [shape[dim] for dim in order])
        return whole.transposed(inverse(order))

    return emit


def _rows_request(
    routine: ByRows, rows: LazyTensor, tables: list[Leaf], target: LazyTensor
) -> Request:
    source, out, length = rows.leaves[0], target.leaves[0], rows.shape[-1]
    loops = loops_over(rows.axes, source, None, None, out)
    outer = [loop for loop in loops if length == 1 or loop.strides[OUT] != 4]
    in_tables = 4 if tables else 0
    row = RoutineLoop(length, (4, in_tables, in_tables, 4), LoopRole.LANE, 0)
    scale, shift = tables or (None, None)
    return request(routine, [*merged(outer), row], source, scale, shift, out)
