"""Chooses Winograd's tiles for a convolution. `form-kernels` then builds it from them."""

from itertools import product
from math import prod

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.attributes import compact, to_attribute
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32
from rowcast.passes.graph.match import operands_of, rebuilt
from rowcast.passes.graph.rounding import feeds_a_discontinuity
from rowcast.passes.hardware import Hardware
from rowcast.passes.kernels.winograd import POINTS, TILES
from rowcast.passes.settings import Settings
from rowcast.support.integers import round_up

# With more points in a tile, over all its axes, errors could pass 1e-4 of the largest result.
_MOST_POINTS = 36
_TILE_SIZES = (1, 2, 3, 4, 6)
# Estimates are rough, so tiles must take no more than this share of the plain product's time.
_WORTH_IT = 0.8
# What a kernel costs beside its products: once, and for each vector that it writes.
_KERNEL_CYCLES, _WRITE_CYCLES = 400, 1.5
_UNBOUNDED = frozenset(f"dsp.{name}" for name in ("log", "log_plus_one", "exponential", "power"))
# A constant of this size is a mask, which would drown the other values of its tile.
_MASK = 1e4
_SEARCH = 256


def in_tiles(op: Op, settings: Settings) -> Tensor | None:
    weights = read.constant_of(op.operands[1])
    if op.name != "dsp.convolution" or weights is None or TILES in op.attributes:
        return None
    if read.attribute(op, "groups") > 1 or {read.dtype_of(each) for each in op.operands} != {F32}:
        return None
    given, shape = read.parameters(op), read.shape_of(op.result)
    choices = [
        [
            size
            for size in _TILE_SIZES
            if size == 1 or (stride == 1 < taps and size + taps - 1 <= len(POINTS) + 1)
        ]
        for taps, stride in zip(weights.shape, given["strides"], strict=False)
    ]
    costs = {tiles: _cycles(op, tiles, settings.hardware) for tiles in product(*choices)}
    tiles = min(costs, key=costs.__getitem__)
    if costs[tiles] > _WORTH_IT * costs[(1,) * len(tiles)] or not np.isfinite(weights).all():
        return None
    if _may_be_unbounded(op.operands[0]) or feeds_a_discontinuity(op.result):
        return None
    spare = [
        -count % (size * dilation) if size > 1 else 0
        for count, size, dilation in zip(shape[1:], tiles, given["dilations"], strict=False)
    ]
    whole = rebuilt(op, *operands_of(op), high=tuple(np.add(given["high"], spare).tolist()))
    build.value_of(whole).owner.attributes[TILES] = to_attribute(list(tiles), op.context)
    return whole[tuple(map(slice, shape))]


def _cycles(op: Op, tiles: tuple[int, ...], hardware: Hardware) -> float:
    batch, *counts, filters = read.shape_of(op.result)
    *taps, channels, _ = read.shape_of(op.operands[1])
    axes = [axis for axis, size in enumerate(tiles) if size > 1]
    points = {axis: tiles[axis] + taps[axis] - 1 for axis in axes}
    if prod(points.values()) > _MOST_POINTS:
        return float("inf")
    for axis in axes:
        counts[axis] = round_up(counts[axis], tiles[axis] * read.attribute(op, "dilations")[axis])
    pixels = batch * prod(counts)
    read_pixels = pixels * prod(read.attribute(op, "strides"))
    isa, memory, work, growth, moved = hardware.isa, hardware.memory, 0.0, 1.0, 0.0
    for axis in axes:
        written = (
            read_pixels * channels * growth * points[axis] / tiles[axis] + pixels * filters * growth
        )
        work += written * (points[axis] + _WRITE_CYCLES)
        growth *= points[axis] / tiles[axis]
        moved = 4 * growth * (read_pixels * channels + pixels * filters)
    terms = channels * prod(count for axis, count in enumerate(taps) if axis not in axes)
    work += pixels * growth * filters * (terms + _WRITE_CYCLES)
    weight_bytes = 4 * prod(points.values()) * terms * filters
    if moved <= memory.sram_bytes // 2:
        moved = 0
    kernels = 1 + 2 * len(axes)
    return (
        work / (isa.lanes * isa.multipliers)
        + (weight_bytes + moved) * memory.cycles_per_byte
        + kernels * _KERNEL_CYCLES
    )


def _may_be_unbounded(value: Value) -> bool:
    """Whether a mask, a logarithm or the like leads to it. A tile turns one infinity into NaNs."""
    pending = [value]
    for current in pending:
        op, array = read.producer(current), read.constant_of(current)
        if array is not None and not (abs(compact(array).astype(F32)) < _MASK).all():
            return True
        if op is None or op.name not in OPS or OPS[op.name].group is Group.PRODUCT:
            continue
        is_quotient = op.name == "dsp.divide" and read.constant_of(op.operands[1]) is None
        if op.name in _UNBOUNDED or is_quotient or len(pending) > _SEARCH:
            return True
        if op.name not in ("dsp.tanh", "dsp.logistic"):
            pending += [
                each
                for each in op.operands
                if read.dtype_of(each).kind == "f" and each not in pending
            ]
    return False
