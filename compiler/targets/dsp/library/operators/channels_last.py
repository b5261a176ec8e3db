"""Filters in the lanes: the way for layers with many. It packs the weights for each routine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import F16, F32, Array
from rowcast.passes.kernels.lazy_tensor import LazyTensor, Leaf, splat
from rowcast.passes.kernels.padding import Padding, pad
from rowcast.passes.plan.nest import row_major
from rowcast.support.integers import round_up
from rowcast.targets.dsp.library.call import OUT, A, LoopRole, RoutineLoop, merged, trips
from rowcast.targets.dsp.library.operators.elementwise import converted
from rowcast.targets.dsp.library.operators.filters import (
    Filters,
    cuttable,
    is_channels_last,
    lies_in_pairs,
)
from rowcast.targets.dsp.library.operators.site import Site
from rowcast.targets.dsp.library.routines.depthwise import Depthwise3x3
from rowcast.targets.dsp.library.routines.gemv import Gemv
from rowcast.targets.dsp.library.routines.rows import ByRows
from rowcast.targets.dsp.library.routines.tiled import Tiled
from rowcast.targets.dsp.library.storage import LibraryStorage, Request, byte_strides, request

_MOST_GEMV_ROWS = 4
# Up to this depth a tile holds all of it, and can round its sums to fp16 at once.
_DEPTH_OF_ONE_TILE = 256
# With so few pixels, a result's own buffer may give taller tiles than its final place would.
_FEW_PIXELS = 32


def apply(site: Site, image: LazyTensor, filters: Filters, value: Value | None) -> LazyTensor:
    storage = site.storage
    is_dense = filters.terms == filters.channels > 1 and filters.groups == 1
    if image.dtype == F16 and filters.channels % 2 and is_dense:
        image, filters = _with_even_channels(storage, image, filters)
    if image.dtype == F16 and (filters.channels % 2 or filters.terms <= 2):
        image = converted(site, image, F32).merged()
    if image.dtype == F16 and not lies_in_pairs(image):
        image = storage.store(image.in_row_major()).merged()
    if (filters.is_depthwise or filters.addend) and not is_channels_last(image):
        image = storage.dense(image)

    rounds = image.dtype == F16 and filters.terms <= _DEPTH_OF_ONE_TILE
    dtype, pixels = filters.dtype if rounds else F32, filters.pixels(image)
    fresh = storage.allocate([*pixels, filters.count], dtype)
    result = site.home(value if dtype == filters.dtype else None, fresh)

    directly = partial(write, storage, image, filters)

    def by_a_copy() -> None:
        directly(fresh)
        storage.write(fresh, result)

    if result is not fresh and 1 < prod(pixels) <= _FEW_PIXELS:
        storage.cheapest([partial(directly, result), by_a_copy])
    else:
        directly(result)
    return converted(site, result, filters.dtype, value)


def write(storage: LibraryStorage, image: LazyTensor, filters: Filters, result: LazyTensor) -> None:
    ways = _Product(storage, image, filters, result).ways()
    storage.cheapest([partial(storage.add_all, way) for way in ways])


def _with_even_channels(
    storage: LibraryStorage, image: LazyTensor, filters: Filters
) -> tuple[LazyTensor, Filters]:
    """A channel of zeros more, as fp16 terms go in pairs."""
    none = [0] * (len(image.shape) - 1)
    padding = Padding.around([*none, 0], [*none, 1])
    weights = np.pad(filters.weights, [*[(0, 0)] * len(none), (0, 1), (0, 0)])
    padded = pad(storage, image.in_row_major(), splat(0, F16, ()), padding)
    return padded, replace(filters, weights=weights)


def in_pairs(array: Array) -> Array:
    """[..., k, n] as [..., k/2, n], each element holding two neighbouring k."""
    *outer, depth, count = array.shape
    pairs = np.ascontiguousarray(array.reshape(*outer, depth // 2, 2, count).swapaxes(-1, -2))
    return pairs.view(f"u{2 * array.itemsize}")[..., 0]


def paired_with_zeros(bias: Array) -> Array:
    """For `gemm_pairs_f32`, which adds the two sums of each pair."""
    return in_pairs(np.stack([bias, np.zeros_like(bias)]))


@dataclass(frozen=True)
class _Product:
    storage: LibraryStorage
    image: LazyTensor
    filters: Filters
    result: LazyTensor

    def ways(self) -> Iterator[list[Request]]:
        """Whole vectors of filters may go to one routine, and the rest to a narrow one."""
        filters, lanes = self.filters, self.storage.machine.lanes
        if filters.is_depthwise:
            yield from self._depthwise()
            return
        everything, whole = range(filters.count), range(filters.count - filters.count % lanes)
        rest = range(len(whole), filters.count)
        if filters.addend:
            yield [self._gemv(everything, [])]
            return
        yield [self._gemm(everything)]
        if filters.groups > 1:
            return
        is_narrow = self.image.dtype == F32 and len(rest) > 0
        is_even = filters.channels % 2 == 0 and lies_in_pairs(self.image)
        if is_narrow and is_even and len(rest) <= lanes // 2:
            yield [*([self._gemm(whole)] if whole else []), self._gemm(rest, paired=True)]

        nest = merged(self._loops(self._weights(range(1)), self.image.dtype == F16))
        rows = [loop for loop in nest if loop.kind is LoopRole.PARALLEL]
        depth = [loop for loop in nest if loop.kind is LoopRole.DEPTH]
        if len(rows) > 1 or [loop.strides[A] for loop in depth] != [4]:
            return
        is_short = trips(rows) <= _MOST_GEMV_ROWS
        if is_short:
            yield [self._gemv(everything, rows)]
        if is_narrow and (is_short or not whole):
            yield [*([self._gemv(whole, rows)] if whole else []), self._dots(rest, rows)]

    @property
    def _suffix(self) -> str:
        if self.image.dtype == F32:
            return "f32"
        return "f16" if self.result.dtype == F16 else "f16_f32"

    def _weights(self, columns: range, paired: bool = False) -> Array:
        weights = self.filters.weights[..., columns.start : columns.stop]
        weights = weights.astype(self.image.dtype, copy=False)
        return in_pairs(weights) if paired or self.image.dtype == F16 else weights

    def _loops(self, weights: Array, paired: bool) -> list[RoutineLoop]:
        """Over the pixels, the taps and the channels of a group."""
        *in_image, channel = byte_strides(self.image)
        in_weights = row_major(weights.shape, weights.itemsize)
        term = 2 * channel if paired else channel
        return [
            *self.filters.window_loops(in_image, weights, self.result),
            RoutineLoop(weights.shape[-2], (term, in_weights[-2], 0, 0), LoopRole.DEPTH, 0),
        ]

    def _leaves(self, weights: Array, bias: Array, first: int) -> tuple[Leaf, Leaf, Leaf, Leaf]:
        """An element of the image is as wide as one of the weights: a term, or a pair."""
        out = self.result.leaves[0]
        return (
            Leaf(self.image.leaves[0].view, weights.dtype, ()),
            self.storage.constant_leaf(weights),
            self.storage.constant_leaf(bias),
            replace(out, view=out.view.moved(first * out.dtype.itemsize)),
        )

    def _depthwise(self) -> Iterator[list[Request]]:
        filters, weights = self.filters, self._weights(range(self.filters.count))
        lane = RoutineLoop(filters.count, (4, 4, 4, 4), LoopRole.LANE, self.storage.machine.lanes)
        nest = merged([*self._loops(weights, False), lane])
        leaves = self._leaves(weights, filters.bias, 0)
        yield [request(Tiled("depthwise_f32", filters.clamp), nest, *leaves)]
        yield [request(Depthwise3x3("depthwise3x3_f32", filters.clamp), nest, *leaves)]

    def _gemm(self, columns: range, paired: bool = False) -> Request:
        filters, weights = self.filters, self._weights(columns, paired)
        bias = filters.bias[columns.start : columns.stop]
        if paired:
            bias = paired_with_zeros(bias)
        strides = (0, weights.itemsize, bias.itemsize, self.result.dtype.itemsize)
        lanes = self.storage.machine.lanes // (2 if paired else 1)
        lane = RoutineLoop(len(columns) // filters.groups, strides, LoopRole.LANE, lanes)
        _, *per_group = lane.grouped(lane.extent, 1).strides
        groups = RoutineLoop(
            filters.groups, (byte_strides(self.image)[-1] * filters.channels, *per_group)
        )
        nest = merged([*self._loops(weights, paired or self.image.dtype == F16), groups, lane])
        routine = Tiled("gemm_pairs_f32" if paired else f"gemm_{self._suffix}", filters.clamp)
        nest = cuttable(nest) if self.result.dtype == F32 else nest
        return request(routine, nest, *self._leaves(weights, bias, columns.start))

    def _gemv(self, columns: range, rows: list[RoutineLoop]) -> Request:
        lanes, count = self.storage.machine.lanes, len(columns)
        weights = np.pad(self._weights(columns).reshape(-1, count), [(0, 0), (0, -count % lanes)])
        loops = (
            *rows,
            RoutineLoop(count, (0, 4, 4, self.result.dtype.itemsize), LoopRole.LANE, lanes),
            RoutineLoop(len(weights), (4, 4 * round_up(count, lanes), 0, 0), LoopRole.DEPTH, 0),
        )
        loops = cuttable(loops) if self.result.dtype == F32 else loops
        routine = Gemv(f"gemv_{self._suffix}", self.filters.clamp)
        x, matrix, bias, out = self._leaves(weights, self.filters.bias[:count], 0)
        if self.filters.addend:
            bias = self.filters.addend.leaves[0]
        return request(routine, loops, x, matrix, bias, out)

    def _dots(self, columns: range, rows: list[RoutineLoop]) -> Request:
        weights = self._weights(columns).reshape(-1, len(columns)).T
        bias = self.filters.bias[columns.start :]
        routine = ByRows("dot_f32", tuple(self.filters.clamp.words()))
        row = RoutineLoop(self.filters.terms, (4, 4, 0, 0), LoopRole.LANE, 0)
        if len(columns) == 1 and [loop.strides[OUT] for loop in rows] == [4]:
            # With one column, it is the input's rows that go four at a time.
            leaves = self._leaves(weights, np.repeat(bias, rows[0].extent), columns.start)
            loops = [RoutineLoop(rows[0].extent, (rows[0].strides[A], 0, 4, 4), granule=4), row]
            return request(routine, loops, *leaves)
        source, matrix, *rest = self._leaves(weights, bias, columns.start)
        sweeps = [
            loop._replace(strides=(0, loop.strides[A], 0, loop.strides[OUT])) for loop in rows
        ]
        loops = [*sweeps, RoutineLoop(len(columns), (4 * row.extent, 0, 4, 4), granule=4), row]
        return request(routine, loops, matrix, source, *rest)
