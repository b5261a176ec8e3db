"""Pixels in the lanes: the way for layers with few filters. Each channel is a plane.

The lanes run over a whole plane, so results are computed between its rows too, and never read.
"""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import F32
from rowcast.passes.kernels.lazy_tensor import LazyTensor, Leaf, viewing
from rowcast.passes.kernels.products import Window, windows
from rowcast.passes.plan.nest import row_major
from rowcast.passes.plan.steps import View
from rowcast.support.integers import round_up
from rowcast.targets.dsp.library.call import LoopRole, RoutineLoop, merged
from rowcast.targets.dsp.library.operators.elementwise import converted
from rowcast.targets.dsp.library.operators.filters import (
    Filters,
    cuttable,
    exchanged,
    is_channels_last,
)
from rowcast.targets.dsp.library.operators.site import Site
from rowcast.targets.dsp.library.routines.depthwise import Depthwise3x3
from rowcast.targets.dsp.library.routines.tiled import MOST_ROWS, Tiled
from rowcast.targets.dsp.library.storage import LibraryStorage, Request, byte_strides, request

# An image is read where it lies if no more than this many lanes go to each pixel.
_SPARSEST = 2


class _Planes(NamedTuple):
    """An image in which neighbouring results read neighbouring elements. Steps are in bytes."""

    view: View
    channel: int
    pitches: list[int]
    taps: list[int]


def apply(
    site: Site, image: LazyTensor, filters: Filters, value: Value | None, closes_gaps: bool = False
) -> LazyTensor:
    """With `closes_gaps`, each tap of a row gets a plane of its own, so no lane is wasted."""
    storage, pixels = site.storage, filters.pixels(image)
    image = converted(site, image, F32).merged()
    planes = None if closes_gaps else _in_place(image, filters)
    planes = planes or _unfolded(storage, image, filters, closes_gaps)
    steps = [pitch // 4 for pitch in planes.pitches]
    span = 1 + sum((size - 1) * step for size, step in zip(pixels, steps, strict=True))
    plane = round_up(span, storage.machine.lanes) if span > prod(pixels) else span
    out = storage.allocate([filters.count, plane], F32).leaves[0]
    ways = _ways(storage, planes, filters, span, plane, out)
    storage.cheapest([partial(storage.add, way) for way in ways])
    result = viewing(out.view, F32, [*pixels, filters.count], [*steps, plane])
    return converted(site, result, filters.dtype, value)


def _ways(
    storage: LibraryStorage, planes: _Planes, filters: Filters, span: int, plane: int, out: Leaf
) -> Iterator[Request]:
    """A tile's rows are filters, or if there are too few of those, vectors of one plane."""
    weights = np.moveaxis(filters.weights, -1, 0).astype(F32)
    each_filter, *in_weights = row_major(weights.shape, 4)
    depths = zip(weights.shape[1:], in_weights, [*planes.taps, planes.channel], strict=True)
    members = RoutineLoop(filters.per_group, (each_filter, 0, 4, 4 * plane), granule=MOST_ROWS)
    a, _, c, result = members.grouped(members.extent, 1).strides
    loops = merged(
        [
            RoutineLoop(filters.groups, (a, planes.channel * filters.channels, c, result)),
            members,
            RoutineLoop(span, (0, 4, 0, 4), LoopRole.LANE, storage.machine.lanes),
            *(RoutineLoop(size, (a, b, 0, 0), LoopRole.DEPTH, 0) for size, a, b in depths),
        ]
    )
    packed, image = storage.constant_leaf(weights), Leaf(planes.view, F32, ())
    bias = storage.constant_leaf(filters.bias)
    yield request(Tiled("gemm_rows_f32", filters.clamp), cuttable(loops), packed, image, bias, out)
    if filters.per_group < MOST_ROWS:
        for routine in (
            Tiled("depthwise_planar_f32", filters.clamp),
            Depthwise3x3("depthwise3x3_planar_f32", filters.clamp),
        ):
            yield request(routine, list(map(exchanged, loops)), image, packed, bias, out)


def _in_place(image: LazyTensor, filters: Filters) -> _Planes | None:
    window, pixels = filters.window, filters.pixels(image)
    *pitches, channel = byte_strides(image)
    span = 4
    for pitch, size, hop in sorted(zip(pitches, pixels, window.strides, strict=True)):
        if size > 1 and (hop > 1 or pitch < span):
            return None
        span += (size - 1) * pitch
    if span > 4 * _SPARSEST * prod(pixels):
        return None
    taps = [pitch * gap for pitch, gap in zip(pitches, window.dilations, strict=True)]
    return _Planes(image.leaves[0].view, channel, pitches, taps)


def _unfolded(
    storage: LibraryStorage, image: LazyTensor, filters: Filters, closes_gaps: bool
) -> _Planes:
    """A planar copy, with a plane for each tap of every dimension that has a stride."""
    window, rank = filters.window, len(filters.window.sizes)
    taps = [size if hop > 1 else 1 for size, hop in zip(window.sizes, window.strides, strict=True)]
    if closes_gaps:
        taps[-1] = window.sizes[-1]
    if prod(taps) > 1 and is_channels_last(image):
        planar = storage.dense(image.transposed([rank, *range(rank)]))
        image = planar.transposed([*range(1, rank + 1), 0])
    patches = windows(storage, image, Window(taps, window.strides, window.dilations))
    copy = storage.dense(patches.transposed([*range(rank, 2 * rank + 1), *range(rank)]))
    channel, *steps = row_major(copy.shape, 4)
    pitches = steps[rank:]
    tap_steps = [
        steps[dim] if taps[dim] > 1 else pitches[dim] * window.dilations[dim] for dim in range(rank)
    ]
    return _Planes(copy.leaves[0].view, channel, pitches, tap_steps)
