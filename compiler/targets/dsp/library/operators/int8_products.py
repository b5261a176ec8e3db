"""Finds convolutions, products and sums of bytes, with the requantisation that follows them."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import I8, I32, Array
from rowcast.passes.kernels.destinations import padding_of
from rowcast.passes.kernels.lazy_tensor import LazyTensor, splat
from rowcast.passes.kernels.padding import pad
from rowcast.passes.kernels.products import Window
from rowcast.targets.dsp.library.call import UNCLAMPED, Clamp
from rowcast.targets.dsp.library.operators import byte_filters
from rowcast.targets.dsp.library.operators.byte_filters import Scaling
from rowcast.targets.dsp.library.operators.filters import Filters
from rowcast.targets.dsp.library.operators.patterns import Match, anything, constant, match, op
from rowcast.targets.dsp.library.operators.reductions import along
from rowcast.targets.dsp.library.operators.requantising import (
    WHOLE_RANGE,
    Requantisation,
    requantisation,
)
from rowcast.targets.dsp.library.operators.site import Operator, Site

_IMAGE, _WEIGHTS, _BIAS = anything(), constant(), constant()
_WIDE = op("convert", _IMAGE)
_PRODUCT = (
    op("convolution", _IMAGE, _WEIGHTS)
    | op("dot_general", _IMAGE, _WEIGHTS)
    | op("reduce_window", _WIDE)
    | op("reduce", _WIDE)
)
_SUMS = (_PRODUCT + _BIAS) | _PRODUCT

_Layer = tuple[Callable[[Site], LazyTensor], Filters]
"""What gives the padded image, and the filters for it."""


def requantised_product(root: Op) -> Operator | None:
    tail = requantisation(root)
    last = tail and read.producer(tail.sums)
    found = last and match(_SUMS, last)
    layer = found and _layer(found)
    if not (tail and found and layer):
        return None
    image_of, filters = layer
    shape = read.shape_of(root.result)
    scaling = _scaling(tail, filters.count) if shape[-1:] == (filters.count,) else None

    def emit(site: Site) -> LazyTensor:
        image = image_of(site)
        if scaling:
            clamp = UNCLAMPED if tail.bounds == WHOLE_RANGE else Clamp(*tail.bounds)
            fused = replace(filters, clamp=clamp, dtype=I8)
            if byte_filters.can_requantise(site.storage, image, fused):
                value = root.result if (*fused.pixels(image), fused.count) == shape else None
                result = byte_filters.apply(site, image, fused, value, scaling)
                return site.storage.reshaped(result, shape)
        return tail.apply(site, byte_filters.apply(site, image, filters), root.result)

    whole = Match({}, (*found.ops, *tail.found.ops)).operator(root, emit)
    return whole and replace(whole, layer=read.layer_of(found.op(_PRODUCT)))


def byte_product(root: Op) -> Operator | None:
    """One whose sums are wanted as they are."""
    found = match(_PRODUCT, root)
    layer = found and _layer(found)
    if not (found and layer):
        return None
    image_of, filters = layer

    def emit(site: Site) -> LazyTensor:
        sums = byte_filters.apply(site, image_of(site), filters)
        return site.storage.reshaped(sums, read.shape_of(root.result))

    return found.operator(root, emit)


def _scaling(tail: Requantisation, count: int) -> Scaling | None:
    """The constants for each filter, if the routines of int8.s round in this way."""
    rows = [_for_filters(array, count) for array in (tail.multiplier, tail.shift)]
    is_plain = not (
        tail.rounds_once or tail.left.any() or (tail.is_signed and not tail.shift.all())
    )
    is_byte = WHOLE_RANGE[0] <= tail.zero_point <= WHOLE_RANGE[1]
    if rows[0] is None or rows[1] is None or not (is_plain and is_byte):
        return None
    return Scaling(rows[0], rows[1], tail.zero_point, tail.is_signed)


def _for_filters(array: Array, count: int) -> Array | None:
    row = along(array, [array.ndim - 1])
    return None if row is None or row.size not in (1, count) else np.broadcast_to(row, count)


def _layer(found: Match) -> _Layer | None:
    product = found.op(_PRODUCT)
    source = found.op(_WIDE) if _WIDE in found else product
    image = found.values[_IMAGE]
    dtypes = {read.dtype_of(value) for value in source.operands}
    if dtypes != {I8} or read.dtype_of(product.result) != I32:
        return None
    finders = {"dsp.convolution": _convolution, "dsp.dot_general": _dense}
    layer = finders.get(product.name, _pool)(product, image)
    if layer is None or _BIAS not in found:
        return layer
    image_of, filters = layer
    bias = _for_filters(found.array(_BIAS).reshape(-1, filters.count), filters.count)
    return None if bias is None else (image_of, replace(filters, bias=bias))


def _filters(weights: Array, window: Window, groups: int = 1) -> Filters:
    return Filters(weights, window, groups, np.zeros(weights.shape[-1], I32), UNCLAMPED, I32)


def _convolution(product: Op, image: Value) -> _Layer | None:
    weights, given = read.constant_of(product.operands[1]), read.parameters(product)
    if weights is None or (given["groups"] > 1 and weights.shape[-2] > 1):
        return None
    window = Window((1, *weights.shape[:-2]), (1, *given["strides"]), (1, *given["dilations"]))

    def padded(site: Site) -> LazyTensor:
        x = site.storage.reshaped(site.operand(image), read.shape_of(product.operands[0]))
        x = x.in_row_major()
        return pad(site.storage, x, splat(0, I8, ()), padding_of(product))

    return padded, _filters(weights[None], window, given["groups"])


def _dense(product: Op, image: Value) -> _Layer | None:
    weights, given = read.constant_of(product.operands[1]), read.parameters(product)
    *rows, depth = read.shape_of(product.operands[0])
    is_plain = not given["lhs_batching"] and tuple(given["lhs_contracting"]) == (len(rows),)
    if weights is None or not is_plain:
        return None
    matrix = np.moveaxis(weights, given["rhs_contracting"][0], 0).reshape(1, 1, depth, -1)
    filters = _filters(matrix, Window((1, 1), (1, 1), (1, 1)))
    return _reshaping(image, [prod(rows), 1, depth]), filters


def _pool(product: Op, image: Value) -> _Layer | None:
    """A sum is a depthwise convolution with ones."""
    given, shape = read.parameters(product), read.shape_of(product.operands[0])
    if given["kind"] != "add" or len(shape) < 2:
        return None
    if product.name == "dsp.reduce":
        first = min(given["dimensions"], default=0)
        if sorted(given["dimensions"]) != list(range(first, len(shape) - 1)):
            return None
        shape = (prod(shape[:first]), prod(shape[first:-1]), shape[-1])
        window = Window((1, shape[1]), (1, 1), (1, 1))
    elif given["window"][-1] == given["strides"][-1] == 1:
        window = Window(given["window"][:-1], given["strides"][:-1], given["dilations"][:-1])
    else:
        return None
    ones = np.ones((*window.sizes, 1, shape[-1]), I8)
    return _reshaping(image, list(shape)), _filters(ones, window, shape[-1])


def _reshaping(image: Value, shape: list[int]) -> Callable[[Site], LazyTensor]:
    return lambda site: site.storage.reshaped(site.operand(image), shape)
