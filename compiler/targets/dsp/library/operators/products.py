"""Finds products and convolutions, with the bias, clamp and rounding that follow them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F16, F32, Array, DType
from rowcast.passes.graph.rounding import swallows_terms
from rowcast.passes.kernels.destinations import padding_of
from rowcast.passes.kernels.lazy_tensor import LazyTensor, splat, viewing
from rowcast.passes.kernels.padding import canvas, pad
from rowcast.passes.kernels.products import DotSide, Window
from rowcast.targets.dsp.library.call import UNCLAMPED, Clamp
from rowcast.targets.dsp.library.operators import channels_first, channels_last, narrow_depthwise
from rowcast.targets.dsp.library.operators.elementwise import converted
from rowcast.targets.dsp.library.operators.filters import Filters, is_channels_last
from rowcast.targets.dsp.library.operators.reductions import along
from rowcast.targets.dsp.library.operators.site import (
    Operator,
    Site,
    clamp_after,
    operator,
    other_operand,
    sole_user,
)
from rowcast.targets.dsp.library.operators.variables import VariableProduct
from rowcast.targets.dsp.library.storage import LibraryStorage, NoRoutineError, byte_strides

# The cycles an element that planar results are charged, as what follows may have to turn them.
_TURNING = 0.05
_FEWEST_GEMV_COLUMNS = 16


@dataclass(frozen=True)
class _Tail:
    """A product, and the ops after it that its routine does as well."""

    ops: list[Op]
    bias: Array
    clamp: Clamp
    addend: Value | None = None
    """A bias that is no constant."""

    @property
    def result(self) -> Value:
        return self.ops[-1].result

    @property
    def dtype(self) -> DType:
        """A depthwise convolution computes in fp32, so what only such read is not rounded."""
        is_converted = self.ops[-1].name == "dsp.convert"
        is_wasted = is_converted and all(map(_is_depthwise, read.users(self.result)))
        return F32 if is_wasted else read.dtype_of(self.result)


def _tail_of(op: Op, features: Sequence[int], takes_addend: bool = False) -> _Tail:
    """`features` are the dimensions of the result along which a bias may vary."""
    shape = read.shape_of(op.result)
    ops, bias = [op], np.zeros(prod(shape[dim] for dim in features), F32)
    if read.dtype_of(op.result) != F32:
        return _Tail(ops, bias, UNCLAMPED)
    addend = None
    if (user := sole_user(op, "dsp.add")) and not swallows_terms(user, op):
        other = other_operand(user, op)
        found = along(read.constant_of(other), features)
        # Of two products that are added, the later takes in the earlier.
        rival = read.producer(other, "dsp.dot_general")
        is_last = rival is None or rival.block != op.block or rival.is_before_in_block(op)
        if found is not None:
            ops, bias = [op, user], found
        elif takes_addend and is_last:
            ops, addend = [op, user], other
    clamping, clamp = clamp_after(ops[-1])
    ops += clamping
    user = sole_user(ops[-1], "dsp.convert") or sole_user(ops[-1], "dsp.narrow")
    if user and read.dtype_of(user.result) == F16:
        ops.append(user)
    return _Tail(ops, bias, clamp, addend)


def _is_floating(op: Op) -> bool:
    return all(read.dtype_of(value) in (F16, F32) for value in (*op.operands, op.result))


def takes_convolution(op: Op) -> bool:
    is_constant = op.name == "dsp.convolution" and read.constant_of(op.operands[1]) is not None
    return is_constant and _is_floating(op)


def _is_depthwise(op: Op) -> bool:
    return takes_convolution(op) and read.shape_of(op.operands[1])[-2] == 1


def zero_canvas(
    storage: LibraryStorage, op: Op, image: LazyTensor
) -> tuple[LazyTensor, LazyTensor]:
    """A convolution's padded input and its middle. Thin edges cost more to fill than the whole."""
    zero = splat(0, image.dtype, ())
    with storage.block() as edges:
        whole, middle = canvas(storage, image, zero, padding_of(op))
    at_once = partial(storage.write, zero.broadcast(whole.shape, []), whole)
    storage.cheapest([lambda: storage.steps.extend(edges), at_once])
    return whole, middle


def convolution(op: Op) -> Operator | None:
    weights = read.constant_of(op.operands[1]) if takes_convolution(op) else None
    if weights is None:
        return None
    given, tail = read.parameters(op), _tail_of(op, [weights.ndim - 1])
    window = Window((1, *weights.shape[:-2]), (1, *given["strides"]), (1, *given["dilations"]))
    filters = Filters(weights[None], window, given["groups"], tail.bias, tail.clamp, tail.dtype)

    def emit(site: Site) -> LazyTensor:
        image = site.operand(op.operands[0])
        padding = padding_of(op)
        if padding.adds and not padding.cuts:
            whole, middle = site.destinations.padded.get(op) or zero_canvas(site.storage, op, image)
            site.storage.write(image, middle)
        else:
            whole = pad(site.storage, image, splat(0, image.dtype, ()), padding)
        return _apply_filters(site, whole, filters, tail.result)

    return operator(tail.ops, emit, op)


def dot(op: Op) -> Operator | None:
    if op.name != "dsp.dot_general" or not _is_floating(op):
        return None
    given, shape = read.parameters(op), read.shape_of(op.result)
    batch, depth = len(given["lhs_batching"]), len(given["lhs_contracting"])
    first_column = len(read.shape_of(op.operands[0])) - depth
    constants = [not batch and read.constant_of(value) is not None for value in op.operands]
    is_swapped = constants == [True, False]
    columns = shape[first_column:]
    is_gemv = constants[1] and prod(shape) == prod(columns) >= _FEWEST_GEMV_COLUMNS
    features = range(first_column) if is_swapped else range(first_column, len(shape))
    tail = _tail_of(op, features, takes_addend=is_gemv)

    def emit(site: Site) -> LazyTensor:
        storage = site.storage
        lhs, rhs = (
            DotSide(site.operand(value), given[f"{side}_batching"], given[f"{side}_contracting"])
            for value, side in zip(op.operands, ("lhs", "rhs"), strict=True)
        )
        left, right = lhs.arranged(), rhs.arranged()
        terms = prod(left.shape[first_column:])
        if is_swapped:
            x = storage.reshaped(right, [*columns, terms])
            result = _apply_filters(site, x, _dense_filters(left, x, tail), None)
            return storage.reshaped(result.transposed([len(columns), *range(len(columns))]), shape)
        x = storage.reshaped(left, [*shape[:first_column], terms])
        value = tail.result if len(columns) == 1 else None
        if constants[1]:
            addend = storage.dense(site.operand(tail.addend)) if tail.addend else None
            filters = replace(_dense_filters(right, x, tail), addend=addend)
            result = _apply_filters(site, x, filters, value)
        else:
            y = storage.reshaped(right, [*shape[:batch], prod(columns), terms])
            result = _of_variables(site, x, y, tail, value)
        return storage.reshaped(result, shape)

    return operator(tail.ops, emit, op)


def _dense_filters(weights: LazyTensor, x: LazyTensor, tail: _Tail) -> Filters:
    """A dense layer is a convolution whose window is one element."""
    ones = (1,) * (len(x.shape) - 1)
    matrix = weights.array().reshape(-1, x.shape[-1]).T
    window = Window(ones, ones, ones)
    return Filters(
        matrix.reshape(*ones, *matrix.shape), window, 1, tail.bias, tail.clamp, tail.dtype
    )


def _apply_filters(
    site: Site, image: LazyTensor, filters: Filters, value: Value | None
) -> LazyTensor:
    """Try each layout that could be the best, and keep the cheapest."""
    storage, lanes = site.storage, site.storage.machine.lanes
    image = storage.strided(image)
    pixels = prod(filters.pixels(image))

    def as_it_lies(value: Value | None) -> LazyTensor:
        return channels_last.apply(site, image, filters, value)

    def turned(value: Value | None) -> LazyTensor:
        return channels_last.apply(site, storage.dense(image), filters, value)

    def turned_whole(value: Value | None) -> LazyTensor:
        return channels_last.apply(site, _turned_with_its_gaps(storage, image), filters, value)

    def side_by_side(value: Value | None) -> LazyTensor:
        return narrow_depthwise.apply(site, image, filters, value)

    def planar(value: Value | None) -> LazyTensor:
        return channels_first.apply(site, image, filters, value)

    def planar_without_gaps(value: Value | None) -> LazyTensor:
        return channels_first.apply(site, image, filters, value, closes_gaps=True)

    ways = {as_it_lies: 0.0}
    if not is_channels_last(image):
        ways |= {turned: 0.0, turned_whole: 0.0}
    if filters.is_depthwise and 2 * filters.count <= lanes:
        ways[side_by_side] = 0.0
    width = filters.count if filters.is_depthwise else filters.per_group
    if width % lanes and pixels >= lanes // 4:
        turning = _TURNING * pixels * filters.count if filters.count > 1 else 0.0
        ways |= {planar: turning, planar_without_gaps: turning}
    if len(ways) == 1:
        return as_it_lies(value)
    # A trial claims no room, as that would fix the layout of what follows.
    costs = {way: extra + storage.cost_of(partial(way, None)) for way, extra in ways.items()}
    return min(costs, key=costs.__getitem__)(value)


def _turned_with_its_gaps(storage: LibraryStorage, image: LazyTensor) -> LazyTensor:
    """A channels-last copy of planes that have gaps between their rows, by one transposition."""
    *pitches, plane = (stride // image.dtype.itemsize for stride in byte_strides(image))
    *pixels, channels = image.shape
    span = 1 + sum((size - 1) * pitch for size, pitch in zip(pixels, pitches, strict=True))
    if not prod(pixels) < span <= plane:
        raise NoRoutineError
    copy = storage.dense(viewing(image.leaves[0].view, image.dtype, [span, channels], [1, plane]))
    steps = [*(pitch * channels for pitch in pitches), 1]
    return viewing(copy.leaves[0].view, image.dtype, image.shape, steps)


def _of_variables(
    site: Site, x: LazyTensor, y: LazyTensor, tail: _Tail, value: Value | None
) -> LazyTensor:
    storage = site.storage
    x, y = (storage.strided(converted(site, each, F32)) for each in (x, y))
    fresh = storage.allocate([*x.shape[:-1], y.shape[-2]], F32)
    result = site.home(value if tail.dtype == F32 else None, fresh)
    VariableProduct(storage, tail.bias, tail.clamp, result).apply(x, y)
    return converted(site, result, tail.dtype, value)
