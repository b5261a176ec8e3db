"""Applies filters of bytes. Where they are few, neighbouring pixels share the lanes.

The last dimension of the pixels, with the channels, is one *line* of bytes. A call makes the
results of every so many places of the line. Its weights are laid out by where their bytes lie in
the line, with zeros between, so that one shape of loop serves every stride and channel count.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import gcd, lcm, prod
from typing import NamedTuple

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import I8, I32, Array
from rowcast.passes.kernels.lazy_tensor import LazyTensor
from rowcast.passes.kernels.padding import cut
from rowcast.passes.kernels.products import Window
from rowcast.support.integers import ceil_div, round_up
from rowcast.targets.dsp.library.call import (
    UNCLAMPED,
    LoopRole,
    RoutineCall,
    RoutineLoop,
    merged,
    trips,
)
from rowcast.targets.dsp.library.operators.filters import Filters, cuttable
from rowcast.targets.dsp.library.operators.site import Site
from rowcast.targets.dsp.library.routines.depthwise import SlidingBytes
from rowcast.targets.dsp.library.routines.gemv import Gemv
from rowcast.targets.dsp.library.routines.tiled import TiledBytes
from rowcast.targets.dsp.library.storage import (
    LibraryStorage,
    NoRoutineError,
    Request,
    byte_strides,
)

_WORD, _PAIR = 4, 8
_MOST_GEMV_ROWS = 2
_FARTHEST_TAP = 256
"""A permutation's indices are bytes."""
# The share of the SRAM that one strip's weights may take, as a tile must hold them all.
_STRIP_SHARE = 1 / 14


class Scaling(NamedTuple):
    """A multiplier and a shift for each filter."""

    multiplier: Array
    shift: Array
    zero_point: int
    is_signed: bool


class _Places(NamedTuple):
    """`groups` runs of `together` neighbouring results of a line, one in `every`."""

    first: int
    together: int
    every: int
    groups: int


def can_requantise(storage: LibraryStorage, image: LazyTensor, filters: Filters) -> bool:
    """Partial sums cannot be carried in bytes, and a gemv is faster than a tile of one row."""
    machine = storage.machine
    is_shallow = filters.terms * machine.lanes <= machine.sram_bytes * _STRIP_SHARE
    is_tall = prod(filters.pixels(image)) > _MOST_GEMV_ROWS
    return is_shallow and (is_tall or filters.groups > 1)


def apply(
    site: Site,
    image: LazyTensor,
    filters: Filters,
    value: Value | None = None,
    scaling: Scaling | None = None,
) -> LazyTensor:
    """Without a scaling, the result is the sums."""
    storage = site.storage
    fresh = storage.allocate([*filters.pixels(image), filters.count], filters.dtype)
    result, image = site.home(value, fresh), storage.strided(image)
    if byte_strides(image)[-2:] != byte_strides(storage.allocate(image.shape, I8))[-2:]:
        image = storage.dense(image)

    def by_gemm(word: int, layer: _Layer, together: int) -> None:
        layer = replace(layer, image=_aligned(storage, layer.image, word))
        storage.add_all(layer.gemm(together, word))

    def by_depthwise(layer: _Layer, together: int) -> None:
        for tiled in layer.depthwise(together):
            sliding = replace(tiled, call=replace(tiled.call, routine=SlidingBytes()))
            is_plain = scaling and not scaling.is_signed and filters.clamp == UNCLAMPED
            storage.add_fastest([tiled, sliding] if is_plain else [tiled])

    def by_gemv(layer: _Layer) -> None:
        storage.add_all(replace(layer, image=_aligned(storage, layer.image, _WORD)).gemv())

    layer = _Layer(storage, image, filters, result, scaling)
    if filters.groups > 1:
        ways = [partial(by_depthwise, layer, each) for each in layer.sharings(1)]
    else:
        words = [_WORD, _PAIR] if scaling else [_WORD]
        layers = [layer, layer.pixel_by_pixel()] if filters.channels % _WORD == 0 else [layer]
        ways = [
            partial(by_gemm, word, each, together)
            for word in words
            for each in layers
            for together in each.sharings(word // _WORD)
            if word == _WORD or together * filters.count <= storage.machine.lanes // 2
        ]
        if not scaling and filters.terms == filters.channels and layer.has_few_rows:
            ways = [partial(by_gemv, layer)]
    storage.cheapest(ways)
    return result


def _aligned(storage: LibraryStorage, image: LazyTensor, word: int) -> LazyTensor:
    """With each line at a word's boundary."""
    *pitches, _, _ = byte_strides(image)
    if image.leaves[0].view.is_aligned(word) and not any(pitch % word for pitch in pitches):
        return image
    *outer, length, channels = image.shape
    lines = storage.allocate([*outer, round_up(length * channels, word)], I8)
    copy = storage.reshaped(cut(storage, lines, len(outer), 0, length * channels), image.shape)
    storage.write(image, copy)
    return copy


@dataclass(frozen=True)
class _Layer:
    storage: LibraryStorage
    image: LazyTensor
    filters: Filters
    result: LazyTensor
    scaling: Scaling | None

    def pixel_by_pixel(self) -> "_Layer":
        """With lines of one pixel, no zeros lie between the taps of a dilated window."""
        window = self.filters.window
        window = Window((*window.sizes, 1), (*window.strides, 1), (*window.dilations, 1))
        filters = replace(
            self.filters, weights=self.filters.weights[..., None, :, :], window=window
        )
        image, result = (
            self.storage.reshaped(each, [*each.shape[:-1], 1, each.shape[-1]])
            for each in (self.image, self.result)
        )
        return replace(self, image=image, filters=filters, result=result)

    @property
    def has_few_rows(self) -> bool:
        rows = merged(self._outer_loops(np.zeros(self.filters.weights.shape[:-3])))
        return self.result.shape[-2] == 1 and len(rows) <= 1 and trips(rows) <= _MOST_GEMV_ROWS

    def sharings(self, lanes_each: int) -> list[int]:
        """How many results of a line might go together: powers of two, and as many as fit."""
        count = self.filters.count
        if byte_strides(self.result)[-2] != count * self.result.dtype.itemsize:
            return [1]
        most = min(self.storage.machine.lanes // lanes_each // count, self.result.shape[-2])
        return sorted({1, max(most, 1), *(1 << bit for bit in range(most.bit_length()))})

    @property
    def _steps(self) -> tuple[int, int]:
        """In bytes of the line: from one result to the next, and from one tap to the next."""
        window, pitch = self.filters.window, self.image.shape[-1]
        return window.strides[-1] * pitch, window.dilations[-1] * pitch

    def _places(self, together: int, word: int) -> Iterator[_Places]:
        """Each call's groups lie a whole number of words apart. The last group may be smaller."""
        length = self.result.shape[-2]
        every = lcm(together, word // gcd(word, self._steps[0]))
        whole = length - length % together
        for first in range(0, min(every, whole), together):
            yield _Places(first, together, every, ceil_div(whole - first, every))
        if whole < length:
            yield _Places(whole, length - whole, every, 1)

    def _strips(self) -> Iterator[tuple[range, int]]:
        """The filters of a first strip, and how many such strips follow one another."""
        count, lanes = self.filters.count, self.storage.machine.lanes
        if count >= lanes:
            yield range(lanes), count // lanes
        if count % lanes:
            yield range(count - count % lanes, count), 1

    def gemm(self, together: int, word: int) -> Iterator[Request]:
        hop, gap = self._steps
        *outer, taps, channels, count = self.filters.weights.shape
        for places in self._places(together, word):
            start, lead = divmod(places.first * hop, word)
            reach = lead + (places.together - 1) * hop + (taps - 1) * gap + channels
            words = max(ceil_div(reach, word), 1 + (prod(outer) == 1))
            laid = np.zeros((*outer, words * word, places.together, count), I8)
            for pixel, tap in np.ndindex(places.together, taps):
                at = lead + pixel * hop + tap * gap
                laid[..., at : at + channels, pixel, :] = self.filters.weights[..., tap, :, :]
            packed = np.moveaxis(laid.reshape(*outer, words, word, places.together, count), -3, -1)
            symbol = "gemm_s8" if word == _WORD else "gemm_pairs_s8"
            for strip, strips in self._strips():
                yield self._request(symbol, packed, places, strip, strips, start * word, word)

    def depthwise(self, together: int) -> Iterator[Request]:
        machine, (hop, gap) = self.storage.machine, self._steps
        *outer, taps, _, count = self.filters.weights.shape
        per_channel, farthest = self.filters.per_group, min(machine.vector_bytes, _FARTHEST_TAP)
        for places in self._places(together, 1):
            for strip, strips in self._strips():
                channel = np.array(strip) // per_channel
                lanes = (np.arange(places.together)[:, None] * hop + channel - channel[0]).ravel()
                fit = min(_WORD, taps, (farthest - 1 - lanes[-1]) // gap + 1)
                if fit < 1 or (strips > 1 and len(strip) % per_channel):
                    raise NoRoutineError
                terms = max(ceil_div(taps, fit), 1 + (prod(outer) == 1))
                fit = ceil_div(taps, terms)
                packed = np.zeros((*outer, terms, places.together, count, _WORD), I8)
                for tap in range(taps):
                    packed[..., tap // fit, :, :, tap % fit] = self.filters.weights[..., tap, :, :]
                table = lanes[:, None] + gap * np.minimum(np.arange(_WORD), fit - 1)
                start = places.first * hop + int(channel[0])
                step = fit * gap if taps > 1 else 0
                yield self._request(
                    "depthwise_s8", packed, places, strip, strips, start, step, table
                )

    def gemv(self) -> Iterator[Request]:
        filters, lanes = self.filters, self.storage.machine.lanes
        edges = [(0, -filters.terms % _WORD), (0, -filters.count % lanes)]
        matrix = np.pad(filters.weights.reshape(-1, filters.count), edges)
        packed = matrix.reshape(-1, _WORD, matrix.shape[1]).swapaxes(1, 2)
        loops = [
            *merged(self._outer_loops(np.zeros(filters.weights.shape[:-3]))),
            RoutineLoop(filters.count, (0, 4, 4, 4), LoopRole.LANE, lanes),
            RoutineLoop(len(packed), (4, packed[0].nbytes, 0, 0), LoopRole.DEPTH, 0),
        ]
        constants = map(self.storage.constant, (packed, np.array(filters.bias)))
        views = self.image.leaves[0].view, *constants, self.result.leaves[0].view
        yield Request(RoutineCall(Gemv("gemv_s8_i32"), cuttable(loops), (4, 4, 4, 4)), views)

    def _outer_loops(self, weights: Array) -> list[RoutineLoop]:
        """Over the pixels and the taps of all dimensions but the line's."""
        return self.filters.window_loops(byte_strides(self.image)[:-2], weights, self.result)

    def _request(
        self,
        symbol: str,
        packed: Array,
        places: _Places,
        strip: range,
        strips: int,
        start: int,
        step: int,
        table: Array | None = None,
    ) -> Request:
        """`packed` is [taps..., terms, pixels, filters, bytes]. Terms are `step` apart in a."""
        columns = np.arange(strip.start, strip.start + strips * len(strip)).reshape(strips, -1)
        weights = np.stack([packed[..., each, :] for each in columns])
        *_, terms, _, _, word = weights.shape
        constants = np.stack([self._constants(each, places, word, table) for each in columns])
        size, pitch = self.result.dtype.itemsize, byte_strides(self.result)[-2]
        width, hop = places.together * len(strip), self._steps[0]
        across = 0 if table is None else len(strip) // self.filters.per_group
        loops = merged(
            [
                RoutineLoop(strips, (across, weights[0].nbytes, constants[0].nbytes, width * size)),
                *self._outer_loops(weights[0]),
                RoutineLoop(places.groups, (places.every * hop, 0, 0, places.every * pitch)),
                RoutineLoop(terms, (step, width * word, 0, 0), LoopRole.DEPTH, 0),
                RoutineLoop(width, (0, word, 0, size), LoopRole.LANE, 0),
            ]
        )
        if self.scaling is None:
            symbol, loops = f"{symbol}_i32", cuttable(loops) if table is None else loops
        elif self.scaling.is_signed:
            symbol += ".signed"
        reach = word if table is None else int(table.max()) + 1
        sizes = reach, word, constants[0].nbytes, size
        views = (
            self.image.leaves[0].view.moved(start),
            self.storage.constant(weights),
            self.storage.constant(constants),
            self.result.leaves[0].view.moved(places.first * pitch + strip.start * size),
        )
        return Request(RoutineCall(TiledBytes(symbol, self.filters.clamp), loops, sizes), views)

    def _constants(self, columns: Array, places: _Places, word: int, table: Array | None) -> Array:
        """The vectors of c for one strip."""
        lanes = self.storage.machine.lanes
        vectors = np.zeros(
            (1 if table is None and not self.scaling else 4 + (table is not None), lanes), I32
        )
        filters = np.tile(columns, places.together)
        vectors[0, :: word // _WORD][: len(filters)] = self.filters.bias[filters]
        if self.scaling:
            halves = vectors.reshape(len(vectors), word // _WORD, -1)[..., : len(filters)]
            halves[1], halves[2] = self.scaling.multiplier[filters], self.scaling.shift[filters]
            vectors[3] = self.scaling.zero_point
        if table is not None:
            vectors[4].view(np.uint8)[: table.size] = table.ravel()
        return vectors
