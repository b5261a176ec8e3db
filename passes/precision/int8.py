"""Gives products integer operands and int32 sums.

An activation x is stored as q = x / scale + zero, in a ui8, with one zero and a scale for each
channel. The channels' scales are multiplied into the weights, which then get a scale for each
output. What is left after the sum is one multiplication and one addition, in the product's tail.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.quantised import in_two_bytes
from rowcast.dialects.read import Value
from rowcast.dialects.types import F32, I8, I16, I32, U8, Array, DType
from rowcast.passes.graph.match import rebuilt
from rowcast.passes.precision.narrow import Box, just_after, narrowed
from rowcast.passes.precision.products import Product
from rowcast.passes.precision.table import SIDES, Range, Table
from rowcast.support.errors import FormatError

MAX_DEPTH = (1 << 31) // (255 * 255)
"""The longest sum of byte products that cannot overflow."""

_SMALLEST_SCALE = 1e-30


@dataclass(frozen=True)
class Quantised:
    """x = (q - zero) * scale. The scale has x's rank, or is a single number."""

    q: Tensor
    scale: Array
    zero: int = 0
    rows: Tensor | None = None
    """A further factor for each row, which is found as the model runs."""


def _along(values: Array, axis: int | None, rank: int) -> Array:
    return values.reshape([-1 if position == axis else 1 for position in range(rank)])


def _grid(found: Range, count: int) -> tuple[Array, int]:
    """The finest scale that holds each channel, and the byte that stands for 0."""
    low, high = (bound.astype(np.float64) for bound in found.per_channel(count))
    span = high.max() - low.min()
    if span == 0:
        return np.ones(count), 0
    zero = int(np.clip(round(-255 * low.min() / span), low.min() < 0, 255 - (high.max() > 0)))
    needed = np.maximum(high / max(255 - zero, 1), -low / max(zero, 1))
    needed = np.where(needed > 0, needed, needed.max())
    return np.maximum(needed, _SMALLEST_SCALE), zero


def _influence(product: Product, side: int, needed: Array) -> Array:
    """For each channel, its largest term in any output, as a share of that output's largest."""
    weights, axis = product.weights(1 - side), product.contracted_axis(1 - side)
    if weights is None or axis is None:
        return np.ones(1)
    loudness = _along(needed / needed.max(), axis, weights.ndim).astype(F32)
    terms = np.abs(weights.astype(F32)) * loudness
    largest = terms.max(product.summed_axes(1 - side), keepdims=True)
    shares = terms / np.maximum(largest, _SMALLEST_SCALE)
    return np.asarray(shares.max(tuple(set(range(weights.ndim)) - {axis})), np.float64)


def _balanced(needed: Array, influence: Array) -> Array:
    """Scales for the channels, from the one that each needs up to the largest of those.

    A channel of little influence would have weights of few bits. A coarser scale hands them half
    of the bits that they lack, and leaves the channel room for values that no sample showed.
    """
    slack = 1 / np.sqrt(np.maximum(influence, _SMALLEST_SCALE))
    return np.asarray(np.minimum(needed * slack, needed.max()))


def _unsigned(value: Value, scale: Array, zero: int) -> Quantised:
    """Converting truncates and saturates, so adding a half both rounds and clips."""
    factor = np.broadcast_to((1 / scale).astype(F32), read.shape_of(value))

    def convert(part: Tensor, box: Box) -> Tensor:
        return (part.astype(F32) * factor[box] + (zero + 0.5)).astype(U8)

    return Quantised(narrowed(value, convert), scale, zero)


def _signed(value: Value, scale: float, dtype: DType) -> Quantised:
    q = narrowed(value, lambda part, _: build.rint(part.astype(F32) * (1 / scale)).astype(dtype))
    return Quantised(q, np.asarray(scale))


def _multiply(product: Product, operands: list[Tensor], zero: int) -> Tensor:
    """The integer product, as fp32. A convolution pads with the byte that stands for 0."""
    op, edges = product.op, {}
    if op.name == "dsp.convolution" and zero:
        low, high = (read.attribute(op, edge) for edge in ("low", "high"))
        operands = [build.pad(operands[0], (0, *low, 0), (0, *high, 0), zero), operands[1]]
        edges = dict.fromkeys(("low", "high"), (0,) * len(low))
    return rebuilt(op, *operands, dtype=I32, **edges).astype(F32)


def _with_weights(product: Product, side: int, x: Quantised) -> Tensor:
    """sum((q - zero) * scale * w) = (sum(q * r) - zero * sum(r)) * step, r = scale * w / step."""
    weights, summed = product.weights(1 - side), product.summed_axes(1 - side)
    assert weights is not None
    axis = product.contracted_axis(1 - side) if x.scale.size > 1 else None
    scaled = weights * _along(x.scale, axis, weights.ndim)
    step = np.maximum(np.abs(scaled).max(summed, keepdims=True) / 127, _SMALLEST_SCALE)
    rounded = np.rint(scaled / step)
    codes = build.constant(rounded.astype(I8))

    def times(part: Tensor) -> Tensor:
        return _multiply(product, [codes, part] if side else [part, codes], x.zero)

    if x.q.dtype == I16:
        high, low = map(times, in_two_bytes(x.q))
        total = high * 256 + low
    else:
        total = times(x.q)
    total = total * product.in_result(1 - side, build.constant(step.astype(F32)))
    if not x.zero:
        return total
    offset = -x.zero * rounded.sum(summed, keepdims=True) * step
    return total + product.in_result(1 - side, build.constant(offset.astype(F32)))


def _range_for(product: Product, side: int, table: Table) -> Range:
    found, axis = table.ranges[product.name, side], product.channel_axis(side)
    count = 1 if axis is None else read.shape_of(product.op.operands[side])[axis]
    for channels in (found.channel_low, found.channel_high):
        if channels is not None and len(channels) != count:
            raise FormatError(
                f"the calibration table gives {len(channels)} channels for the {SIDES[side]} of "
                f"{product.name!r}, which has {count}; calibrate this model again"
            )
    return found


@dataclass(frozen=True)
class Reader:
    """A run-time operand of a product, and its range."""

    product: Product
    side: int
    range: Range
    by_rows: bool = False

    @staticmethod
    def all_of(product: Product, table: Table, by_rows: bool) -> list["Reader"]:
        by_rows &= product.op.name == "dsp.dot_general"
        sides = (side for side in (0, 1) if product.weights(side) is None)
        return [Reader(product, side, _range_for(product, side, table), by_rows) for side in sides]

    @property
    def value(self) -> Value:
        return self.product.op.operands[self.side]

    @property
    def axis(self) -> int | None:
        return self.product.channel_axis(self.side)

    @property
    def has_zero_point(self) -> bool:
        is_filter = self.product.op.name == "dsp.convolution" and self.side == 1
        return self.product.weights(1 - self.side) is not None and not is_filter

    @property
    def identity(self) -> Hashable:
        """Readers with equal identities share one quantised copy of their operand."""
        found = self.range
        channels = (found.channel_low, found.channel_high)
        contents = tuple(None if bounds is None else bounds.tobytes() for bounds in channels)
        scheme = self.by_rows and self.product.summed_axes(self.side), self.has_zero_point
        return self.value, self.axis, scheme, found.low, found.high, contents

    def rounded(self, x: Array) -> Array:
        """The values that the product would see in place of these."""
        scale, zero = _channel_scales([self])
        steps = x / scale.astype(F32)
        if self.by_rows:
            peaks = abs(steps).max(self.product.summed_axes(self.side), keepdims=True)
            step = np.maximum(peaks, F32.type(_SMALLEST_SCALE)) / 127
            return np.asarray(np.rint(steps / step) * (step * scale.astype(F32)))
        return np.asarray(np.clip(np.rint(steps), -zero, 255 - zero) * scale.astype(F32))


def _channel_scales(readers: Sequence[Reader]) -> tuple[Array, int]:
    """The scales, and the byte that stands for 0.

    A product of two run-time tensors has 0 or 128 for that, since any other would cost sums.
    """
    first, found = readers[0], readers[0].range
    if not first.has_zero_point:
        scale = found.high / 255 if found.low >= 0 else max(-found.low, found.high) / 127
        return np.asarray(max(scale, _SMALLEST_SCALE)), 0 if found.low >= 0 else 128
    shape, axis = read.shape_of(first.value), first.axis
    needed, zero = _grid(found, 1 if axis is None else shape[axis])
    influences = [_influence(reader.product, reader.side, needed) for reader in readers]
    return _along(_balanced(needed, np.max(influences, axis=0)), axis, len(shape)), zero


def _quantised_for(readers: Sequence[Reader]) -> Quantised:
    first, (scale, zero) = readers[0], _channel_scales(readers)
    if first.by_rows:
        with just_after(first.value).active():
            steps = Tensor.of(first.value).astype(F32) * (1 / scale).astype(F32)
            peaks = abs(steps).max(first.product.summed_axes(first.side), keepdims=True)
            peaks = build.maximum(peaks, _SMALLEST_SCALE)
            return Quantised(build.rint(steps * (127 / peaks)).astype(I8), scale / 127, rows=peaks)
    if first.has_zero_point or zero == 0:
        return _unsigned(first.value, scale, zero)
    return _signed(first.value, float(scale), I8)


def _in_integers(product: Product, operands: Mapping[int, Quantised]) -> Tensor:
    """A product of its quantised run-time operands, which are given by side."""
    if len(operands) == 1:
        ((side, operand),) = operands.items()
        total = _with_weights(product, side, operand)
    else:
        lhs, rhs = operands[0], operands[1]
        total = _multiply(product, [lhs.q, rhs.q], 0) * float(lhs.scale * rhs.scale)
    for side, operand in operands.items():
        total = total if operand.rows is None else total * product.in_result(side, operand.rows)
    return total


def to_int8(products: Sequence[Product], table: Table) -> None:
    sharing: dict[Hashable, list[Reader]] = defaultdict(list)
    for product in products:
        for reader in Reader.all_of(product, table, by_rows=product.name in table.schemes):
            sharing[reader.identity].append(reader)
    operands: dict[str, dict[int, Quantised]] = defaultdict(dict)
    for readers in sharing.values():
        shared = _quantised_for(readers)
        for reader in readers:
            operands[reader.product.name][reader.side] = shared
    for product in products:
        with build.before(product.op):
            product.replace(_in_integers(product, operands[product.name]))


def to_int16(products: Sequence[Product], table: Table) -> None:
    """With so many bits, one scale serves all the channels, which leaves the weights all theirs."""
    for product in products:
        (reader,) = Reader.all_of(product, table, by_rows=False)
        scale = max(-reader.range.low, reader.range.high, _SMALLEST_SCALE) / np.iinfo(I16).max
        operand = _signed(reader.value, scale, I16)
        with build.before(product.op):
            product.replace(_in_integers(product, {reader.side: operand}))
