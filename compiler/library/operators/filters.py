"""Applies constant filters: packs their weights, and picks what goes in the lanes.

With many filters the lanes hold filters, and the result is channels-last. With few they hold the
pixels of a plane, and the result is channels-first. One row of input makes it a GEMV.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, prod

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import F16, F32, U32, Array, DType
from rowcast.library.call import OUT, A, B, Clamp, Kind, Loop, merged
from rowcast.library.operators.elementwise import converted
from rowcast.library.operators.site import Site
from rowcast.library.routines.gemv import Gemv
from rowcast.library.routines.rows import ByRows
from rowcast.library.routines.tiled import MOST_ROWS, Tiled
from rowcast.library.storage import LibraryStorage, Request, byte_strides, request
from rowcast.passes.kernels.formula import Formula, Leaf, splat, viewing
from rowcast.passes.kernels.nest import ceil_div, round_up, row_major
from rowcast.passes.kernels.padding import Padding, pad
from rowcast.passes.kernels.plan import View
from rowcast.passes.kernels.products import Window, windows

_DEPTH_GRANULE = 8
_FULL_SPEED_ROWS = 5
_MOST_GEMV_ROWS = 4
# Up to this depth a tile holds all of it, and can round its sums to fp16 at once.
_DEPTH_OF_ONE_TILE = 256
# The cycles that it takes, an element, to change a layout.
_TRANSPOSING = 0.2
# What a byte of weights costs in cycles, as it may push itself or others out of SRAM.
_BYTE_COST = 1 / 128


@dataclass(frozen=True)
class Filters:
    weights: Array
    """[taps..., channels of a group, filters], with taps for every dimension of the pixels."""
    window: Window
    groups: int
    bias: Array
    clamp: Clamp
    dtype: DType
    """Of the result."""

    @property
    def channels(self) -> int:
        return int(self.weights.shape[-2])

    @property
    def count(self) -> int:
        return int(self.weights.shape[-1])

    @property
    def per_group(self) -> int:
        return self.count // self.groups

    @property
    def terms(self) -> int:
        return prod(self.weights.shape[:-1])

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.channels == self.per_group == 1

    def pixels(self, image: Formula) -> list[int]:
        window = self.window
        axes = zip(image.shape, window.sizes, window.strides, window.dilations, strict=False)
        return [(size - (taps - 1) * gap - 1) // step + 1 for size, taps, step, gap in axes]


def row_granule(extent: int) -> int:
    return MOST_ROWS if extent >= MOST_ROWS**2 else 1


def cuttable(loops: Sequence[Loop]) -> tuple[Loop, ...]:
    """Let tiles split the longest loop of the depth, and carry partial sums between them."""
    deepest = max(loops, key=lambda loop: (loop.kind is Kind.DEPTH, loop.extent))
    if deepest.kind is not Kind.DEPTH:
        return tuple(loops)
    return tuple(x._replace(granule=_DEPTH_GRANULE) if x is deepest else x for x in loops)


def apply_filters(site: Site, image: Formula, filters: Filters, value: Value | None) -> Formula:
    """`image` is [pixels..., channels], and is padded already."""
    storage = site.storage
    image = storage.strided(image)
    if image.dtype == F16 and filters.channels % 2 and filters.terms == filters.channels > 1:
        image, filters = _evened(storage, image, filters)
    in_halves = image.dtype == F16 and filters.channels % 2 == 0 and filters.terms > 2
    if _cycles_by_planes(storage, image, filters) < _cycles_by_channels(
        storage, image, filters, in_halves
    ):
        result = _by_planes(storage, converted(site, image, F32), filters)
        return converted(site, result, filters.dtype, value)

    image = image if in_halves else converted(site, image, F32)
    rounds = in_halves and filters.terms <= _DEPTH_OF_ONE_TILE
    dtype = filters.dtype if rounds else F32
    fresh = storage.allocate([*filters.pixels(image), filters.count], dtype)
    result = site.home(value if dtype == filters.dtype else None, fresh)
    _by_channels(storage, image, filters, result)
    return converted(site, result, filters.dtype, value)


def _evened(storage: LibraryStorage, image: Formula, filters: Filters) -> tuple[Formula, Filters]:
    """A channel of zeros more, as fp16 terms go in pairs."""
    if filters.groups > 1:
        return image, filters
    none = [0] * (len(image.shape) - 1)
    padding = Padding.around([*none, 0], [*none, 1])
    weights = np.pad(filters.weights, [*[(0, 0)] * len(none), (0, 1), (0, 0)])
    padded = pad(storage, image.in_row_major(), splat(0, F16, ()), padding)
    return padded, replace(filters, weights=weights)


def _is_channels_last(image: Formula) -> bool:
    return byte_strides(image)[-1] in (0, image.dtype.itemsize)


def _cycles_by_channels(
    storage: LibraryStorage, image: Formula, filters: Filters, in_halves: bool
) -> float:
    lanes, pixels = storage.machine.lanes, prod(filters.pixels(image))
    must_turn = (filters.is_depthwise or in_halves) and not _is_channels_last(image)
    turning = _TRANSPOSING * prod(image.shape) * must_turn
    if filters.is_depthwise:
        return pixels * ceil_div(filters.count, lanes) * (1.2 * filters.terms + 3) + turning
    panels = filters.groups * ceil_div(filters.per_group, lanes)
    steps = filters.terms / (1 + in_halves) + 3
    if filters.terms == filters.channels and filters.groups == 1 and not in_halves:
        by_dots = filters.count * (12 + 1.25 * ceil_div(filters.terms, lanes))
        return pixels * min(panels * steps, by_dots if _is_channels_last(image) else inf)
    return pixels * panels * steps + turning


def _by_channels(
    storage: LibraryStorage, image: Formula, filters: Filters, result: Formula
) -> None:
    in_halves, weights, window = image.dtype == F16, filters.weights, filters.window
    if in_halves:
        words = [stride for stride in byte_strides(image)[:-1] if stride % 4]
        if words or not _is_channels_last(image) or not image.leaves[0].view.is_aligned(4):
            image = storage.store(image.in_row_major()).merged()
        *taps, channels, count = weights.shape
        pairs = weights.reshape(*taps, channels // 2, 2, count).swapaxes(-1, -2)
        weights = np.ascontiguousarray(pairs).view(U32)[..., 0]
    else:
        weights = weights.astype(F32, copy=False)
        if filters.is_depthwise and not _is_channels_last(image):
            image = storage.dense(image)

    *in_image, channel = byte_strides(image)
    in_weights, size = row_major(weights.shape, 4), result.dtype.itemsize
    step, channels = 4 if in_halves else channel, weights.shape[-2]
    axes = zip(result.shape, in_image, window.strides, byte_strides(result), strict=False)
    loops = [Loop(n, (a * hop, 0, 0, out), granule=row_granule(n)) for n, a, hop, out in axes]
    taps = zip(window.sizes, in_image, window.dilations, in_weights, strict=False)
    loops += [Loop(n, (a * gap, b, 0, 0), Kind.DEPTH, 0) for n, a, gap, b in taps]
    source = Leaf(image.leaves[0].view, U32, ())
    bias, out = _constant(storage, filters.bias), result.leaves[0]
    lanes = storage.machine.lanes
    if filters.is_depthwise:
        nest = merged([*loops, Loop(filters.count, (4, 4, 4, 4), Kind.LANE, lanes)])
        routine = Tiled("depthwise_f32", filters.clamp)
        storage.add(request(routine, nest, source, _constant(storage, weights), bias, out))
        return

    lane = Loop(filters.per_group, (0, 4, 4, size), Kind.LANE, lanes)
    groups = Loop(filters.groups, (step * channels, *lane.grouped(lane.extent, 1).strides[1:]))
    nest = merged(
        [*loops, Loop(channels, (step, in_weights[-2], 0, 0), Kind.DEPTH, 0), groups, lane]
    )
    nest = cuttable(nest) if result.dtype == F32 else nest
    suffix = "f32" if not in_halves else "f16" if result.dtype == F16 else "f16_f32"
    general = Tiled(f"gemm_{suffix}", filters.clamp)
    ways = [[request(general, nest, source, _constant(storage, weights), bias, out)]]
    depth = [loop for loop in nest if loop.kind is Kind.DEPTH]
    rows = [loop for loop in nest if loop.kind is Kind.PARALLEL]
    if filters.groups == 1 and len(rows) <= 1 and len(depth) == 1 and depth[0].strides[A] == 4:
        matrix = _Matrix(storage, weights.reshape(-1, filters.count), filters, source, out, rows)
        ways += matrix.ways(Gemv(f"gemv_{suffix}", filters.clamp), depth[0], in_halves)

    def cost(way: list[Request]) -> float:
        views = (view for each in way for view in each.views if view and view.is_constant)
        cycles = sum(each.call.cycles(storage.machine) for each in way)
        return cycles + _BYTE_COST * sum(view.buffer.nbytes for view in views)

    for each in min(ways, key=cost):
        storage.add(each)


@dataclass(frozen=True)
class _Matrix:
    """A product whose terms lie side by side in the input, as GEMV and the dot product need."""

    storage: LibraryStorage
    weights: Array
    filters: Filters
    source: Leaf
    out: Leaf
    rows: list[Loop]

    def ways(self, gemv: Gemv, depth: Loop, in_halves: bool) -> list[list[Request]]:
        """Whole panels by GEMV, and the columns that would leave lanes empty by dots, or not."""
        count, lanes = self.filters.count, self.storage.machine.lanes
        whole = count - count % lanes
        is_short = prod(loop.extent for loop in self.rows) <= _MOST_GEMV_ROWS
        ways = [[self._panels(gemv, depth, count)]] if is_short else []
        if not in_halves and whole < count and (is_short or not whole):
            ways.append([*([self._panels(gemv, depth, whole)] if whole else []), self._dots(whole)])
        return ways

    def _panels(self, gemv: Gemv, depth: Loop, count: int) -> Request:
        lanes = self.storage.machine.lanes
        padded = np.pad(self.weights[:, :count], [(0, 0), (0, -count % lanes)])
        loops = [
            *self.rows,
            Loop(count, (0, 4, 4, self.out.dtype.itemsize), Kind.LANE, lanes),
            depth._replace(strides=(4, 4 * round_up(count, lanes), 0, 0)),
        ]
        weights, bias = (_constant(self.storage, x) for x in (padded, self.filters.bias[:count]))
        return request(gemv, loops, self.source, weights, bias, self.out)

    def _dots(self, first: int) -> Request:
        columns, bias = self.weights[:, first:].T, self.filters.bias[first:]
        count, terms = columns.shape
        routine = ByRows("dot_f32", tuple(self.filters.clamp.words()))
        row = Loop(terms, (4, 4, 0, 0), Kind.LANE, 0)
        weights = _constant(self.storage, columns)
        out = replace(self.out, view=self.out.view.moved(4 * first))
        if count == 1 and [loop.strides[OUT] for loop in self.rows] == [4]:
            # With one column, it is the input's rows that go four at a time.
            (rows,) = self.rows
            biases = _constant(self.storage, np.repeat(bias, rows.extent))
            loops = [Loop(rows.extent, (rows.strides[A], 0, 4, 4), granule=4), row]
            return request(routine, loops, self.source, weights, biases, out)
        sweeps = [x._replace(strides=(0, x.strides[A], 0, x.strides[OUT])) for x in self.rows]
        loops = [*sweeps, Loop(count, (4 * terms, 0, 4, 4), granule=4), row]
        return request(routine, loops, weights, self.source, _constant(self.storage, bias), out)


def _constant(storage: LibraryStorage, array: Array) -> Leaf:
    return Leaf(storage.constant(array), array.dtype, ())


def _planar_span(image: Formula, filters: Filters) -> int | None:
    """How many lanes the pixels of an image span as it lies, if it can be read in place."""
    *pitches, _ = byte_strides(image)
    pixels = filters.pixels(image)
    walked = [(n, pitch) for n, pitch in zip(pixels, pitches, strict=True) if n > 1]
    is_strided = any(
        n > 1 and hop > 1 for n, hop in zip(pixels, filters.window.strides, strict=True)
    )
    span = 4
    for size, pitch in sorted(walked, key=lambda each: each[1]):
        if pitch < span:
            return None
        span += (size - 1) * pitch
    return None if is_strided or image.dtype != F32 or span > 8 * prod(pixels) else span // 4


def _unfolded_shape(image: Formula, filters: Filters) -> tuple[list[int], list[int]]:
    """The taps and the pixels of a copy in which each strided dimension has a plane a tap."""
    window = filters.window
    axes = list(zip(window.strides, window.sizes, filters.pixels(image), image.shape, strict=False))
    return (
        [taps if hop > 1 else 1 for hop, taps, _, _ in axes],
        [places if hop > 1 else size for hop, _, places, size in axes],
    )


def _cycles_by_planes(storage: LibraryStorage, image: Formula, filters: Filters) -> float:
    lanes, pixels = storage.machine.lanes, filters.pixels(image)
    span, copying = _planar_span(image, filters), 0.0
    if span is None:
        taps, sizes = _unfolded_shape(image, filters)
        span = 1 + sum((n - 1) * pitch for n, pitch in zip(pixels, row_major(sizes), strict=True))
        copied = image.shape[-1] * prod(taps) * prod(sizes)
        copying = _TRANSPOSING * copied
        if 4 * copied > max(storage.machine.sram_bytes // 2, 16 * prod(image.shape)):
            return inf
    vectors = ceil_div(span, lanes)
    if filters.per_group >= _FULL_SPEED_ROWS:
        steps = vectors * (filters.terms + 4.0)
    else:
        steps = max(vectors * 1.2, _FULL_SPEED_ROWS) * (filters.terms + 4)
    # Whatever comes next may want the channels last again.
    turning = _TRANSPOSING / 4 * filters.count * prod(pixels) * (filters.count > 1)
    return filters.count * steps + copying + turning


def _by_planes(storage: LibraryStorage, image: Formula, filters: Filters) -> Formula:
    """The lanes run over a whole plane, so the results between its rows are computed too."""
    window, pixels, lanes = filters.window, filters.pixels(image), storage.machine.lanes
    if _planar_span(image, filters) is None:
        view, channel, pitches, tap_steps = _unfolded(storage, image, filters)
    else:
        view, (*pitches, channel) = image.leaves[0].view, byte_strides(image)
        tap_steps = [pitch * gap for pitch, gap in zip(pitches, window.dilations, strict=True)]
    span = 1 + sum((size - 1) * pitch // 4 for size, pitch in zip(pixels, pitches, strict=True))
    plane = round_up(span, lanes) if span > prod(pixels) else span
    planes = storage.allocate([filters.count, plane], F32).leaves[0]

    weights = np.moveaxis(filters.weights, -1, 0).astype(F32)
    each_filter, *in_weights = row_major(weights.shape, 4)
    depths = zip(weights.shape[1:], in_weights, [*tap_steps, channel], strict=True)
    one = Loop(filters.per_group, (each_filter, 0, 4, 4 * plane))
    group = one.grouped(one.extent, filters.groups)
    loops = [
        group._replace(strides=(group.strides[A], channel * filters.channels, *group.strides[2:])),
        one._replace(granule=MOST_ROWS),
        Loop(span, (0, 4, 0, 4), Kind.LANE, lanes),
        *(Loop(size, (a, b, 0, 0), Kind.DEPTH, 0) for size, a, b in depths),
    ]
    a, b = _constant(storage, weights), Leaf(view, F32, ())
    if filters.per_group >= _FULL_SPEED_ROWS:
        symbol, nest = "gemm_rows_f32", cuttable(merged(loops))
    else:
        swapped = (x._replace(strides=(x.strides[B], x.strides[A], *x.strides[2:])) for x in loops)
        symbol, nest, (a, b) = "depthwise_planar_f32", merged(swapped), (b, a)
    bias = _constant(storage, filters.bias)
    storage.add(request(Tiled(symbol, filters.clamp), nest, a, b, bias, planes))
    strides = [*(pitch // 4 for pitch in pitches), plane]
    return viewing(planes.view, F32, [*pixels, filters.count], strides)


def _unfolded(
    storage: LibraryStorage, image: Formula, filters: Filters
) -> tuple[View, int, list[int], list[int]]:
    """A planar copy that is read with unit strides: its steps by channel, by pixel and by tap."""
    window, rank = filters.window, len(filters.window.sizes)
    taps, _ = _unfolded_shape(image, filters)
    patches = windows(storage, image, Window(taps, window.strides, window.dilations))
    copy = storage.dense(patches.transposed([*range(rank, 2 * rank + 1), *range(rank)]))
    channel, *steps = row_major(copy.shape, 4)
    pitches = steps[rank:]
    tap_steps = [
        steps[dim] if window.strides[dim] > 1 else pitches[dim] * window.dilations[dim]
        for dim in range(rank)
    ]
    return copy.leaves[0].view, channel, pitches, tap_steps
