"""Dense layers and convolutions. Quantised ones multiply bytes, and sum in i32."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.quantised import in_two_bytes
from rowcast.dialects.types import F32, F64, I8, I32, I64, U8, DType
from rowcast.frontends.composites.padding import same_padding
from rowcast.frontends.composites.windows import Window, transposed_convolution
from rowcast.frontends.tflite import hybrid
from rowcast.frontends.tflite.fixed_point import (
    Factor,
    centred,
    requantise,
    requantise_exactly,
    requantise_wide,
    store,
)
from rowcast.frontends.tflite.hybrid import Hybrid
from rowcast.frontends.tflite.model import custom
from rowcast.frontends.tflite.node import Node, exact, exact16, real
from rowcast.support.errors import UnsupportedError

_SAME = 0
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D")
Product = Callable[[Tensor, Tensor], Tensor]


def window_of(node: Node, x: Tensor, sizes: Sequence[int]) -> Window:
    """The window that a node's strides, dilations and padding describe."""
    axes = "dhw"[-len(sizes) :]
    strides = [node.option(f"stride_{axis}") for axis in axes]
    dilations = [node.option(f"dilation_{axis}_factor", 1) for axis in axes]
    if min(*strides, *dilations, *sizes) < 1:
        b.refuse("window sizes, strides and dilations must be positive")
    extents = Window(sizes, strides, dilations, (), ()).extents
    edges = [
        same_padding(*axis) if node.option("padding") == _SAME else (0, 0)
        for axis in zip(x.shape[1:-1], extents, strides, strict=True)
    ]
    return Window(sizes, strides, dilations, *zip(*edges, strict=True))


def _filters(node: Node, w: Tensor) -> Tensor:
    """In the dialect's layout: [spatial..., C / groups, F]."""
    if node.name == "DEPTHWISE_CONV_2D":
        return b.expand_dims(b.squeeze(w, 0), 2)
    return w if node.name == "CONV_3D" else b.moveaxis(w, 0, -1)


def _rows(node: Node, x: Tensor, w: Tensor) -> Tensor:
    if node.option("weights_format"):
        raise UnsupportedError("FULLY_CONNECTED with shuffled weights is not supported")
    return x if node.option("keep_num_dims") else x.reshape(-1, w.shape[1])


def _finish(node: Node, total: Tensor, bias: Tensor | None) -> Tensor:
    return node.activate(total if bias is None else total + bias)


@real(*_CONVOLUTIONS)
def _convolution(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    filters = _filters(node, w)
    window, groups = window_of(node, x, filters.shape[:-2]), x.shape[-1] // filters.shape[-2]
    geometry = window.strides, window.dilations
    if not isinstance(w, Hybrid):
        total = b.convolution(x, filters, *geometry, window.low, window.high, groups)
        return _finish(node, total, bias)
    stored = w.stored.rearranged(lambda term: np.asarray(_filters(node, b.constant(term)).array))
    is_asymmetric = groups > 1 or node.name != "CONV_2D" or np.ptp(stored.scales) > 0
    padded = b.pad(x, [0, *window.low, 0], [0, *window.high, 0])
    image = hybrid.quantise_rows(padded, range(1, x.ndim), is_asymmetric)
    total = hybrid.product(
        image, lambda x, w: b.convolution(x, w, *geometry, groups=groups, dtype=I32), stored
    )
    return _finish(node, total, bias)


@real("FULLY_CONNECTED")
def _dense(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    total = hybrid.times_transposed(_rows(node, x, w), w, node.option("asymmetric_quantize_inputs"))
    return _finish(node, total, bias)


def _factor(node: Node, data: int = 0) -> Factor:
    scales = node.quantisation(1).scales
    if node.name == "BATCH_MATMUL":
        # This kernel of LiteRT rounds the product of the scales to fp32.
        product = (scales * np.float32(node.quantisation(data).scale)).astype(np.float64)
    else:
        product = scales.astype(np.float64) * node.quantisation(data).scale
    return Factor.of(np.squeeze(product / node.result.scale))


def _signed(node: Node, w: Tensor) -> tuple[Tensor, int]:
    """Weights as signed bytes, and their zero point."""
    zero_point = node.quantisation(1).zero_point
    if w.dtype == U8:
        return (w.astype(I32) - 128).astype(I8), zero_point - 128
    return w, zero_point


def _accumulate(node: Node, product: Product, x: Tensor, w: Tensor, groups: int = 1) -> Tensor:
    """Σ(x - a)(w - c) = Σxw - cΣx - aΣ(w - c), without the last term, which joins the bias."""
    w, zero_point = _signed(node, w)
    total = product(x, w)
    if zero_point == 0:
        return total
    sums = product(x, b.full((*w.shape[:-1], groups), zero_point, I8))[..., None]
    spread = b.broadcast_to(sums, (*sums.shape[:-1], w.shape[-1] // groups))
    return total - spread.reshape(total.shape)


def _folded_bias(node: Node, w: Tensor, bias: Tensor | None) -> Tensor:
    sums = (w.astype(I32) - node.quantisation(1).zero_point).sum(range(w.ndim - 1))
    folded = sums * -node.quantisation(0).zero_point
    return folded if bias is None else folded + bias


@exact(*_CONVOLUTIONS)
def _integer_convolution(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    """The input is padded with its zero point, so one bias serves the edges too."""
    w = _filters(node, w)
    window, groups = window_of(node, x, w.shape[:-2]), x.shape[-1] // w.shape[-2]
    x = b.pad(x, [0, *window.low, 0], [0, *window.high, 0], node.quantisation(0).zero_point)

    def product(x: Tensor, w: Tensor) -> Tensor:
        return b.convolution(x, w, window.strides, window.dilations, groups=groups, dtype=I32)

    total = _accumulate(node, product, x, w, groups) + _folded_bias(node, w, bias)
    return requantise(node, total, _factor(node))


@exact("FULLY_CONNECTED")
def _integer_dense(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    total = _accumulate(node, lambda x, w: b.matmul(x, w, I32), _rows(node, x, w), w.T)
    return requantise_exactly(node, total + _folded_bias(node, w.T, bias), _factor(node))


def _transposed(node: Node, shape: Tensor, w: Tensor, dtype: DType | None = None) -> Product:
    """The product of a transposed convolution, cropped as the forward one would pad."""
    sizes = node.known(shape, "output shape")
    forward = window_of(node, b.zeros(sizes), w.shape[:-2])

    def product(x: Tensor, w: Tensor) -> Tensor:
        reached = np.subtract(x.shape[1:-1], 1) * forward.strides + forward.extents
        high = (reached - forward.low - sizes[1:-1]).tolist()
        window = Window(forward.sizes, forward.strides, forward.dilations, forward.low, high)
        return transposed_convolution(x, w, window, dtype=dtype)

    return product


@real("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def _transposed_convolution(
    node: Node, shape: Tensor, w: Tensor, x: Tensor, bias: Tensor | None = None
) -> Tensor:
    if isinstance(w, Hybrid) and node.name == "TRANSPOSE_CONV":
        stored = w.stored.rearranged(lambda term: np.moveaxis(term, 0, -1))
        image, codes = hybrid.quantise_rows(x, range(1, x.ndim), True), b.constant(stored.codes)
        total = _transposed(node, shape, codes, F32)(image.centred(), codes)
        return _finish(node, total * (image.scale * stored.scales.reshape(-1)), bias)
    w = b.moveaxis(w, 0, -1) if node.name == "TRANSPOSE_CONV" else b.swapaxes(w, -1, -2)
    return _finish(node, _transposed(node, shape, w)(x, w), bias)


@real(custom("Convolution2DTransposeBias"))
def _mediapipe_transposed_convolution(node: Node, x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    """The file states the result's shape, for the operand's shape that it states."""
    stated, strides = node.inputs[0] or node.outputs[0], [node.option(f"stride_{a}") for a in "hw"]
    sizes = np.subtract(x.shape[1:3], stated.shape[1:3]) * strides + node.outputs[0].shape[1:3]
    shape, w = b.constant([x.shape[0], *sizes.tolist(), w.shape[0]]), b.moveaxis(w, 0, -1)
    return _transposed(node, shape, w)(x, w) + bias


@exact("TRANSPOSE_CONV")
def _integer_transposed_convolution(
    node: Node, shape: Tensor, w: Tensor, x: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Each position sees other taps, so the zero point's share is a constant image."""
    w = b.moveaxis(w, 0, -1)
    product = _transposed(node, shape, w, I32)
    summed = centred(w, node.quantisation(1)).sum(-2, keepdims=True)
    offsets = b.full((1, *x.shape[1:-1], 1), -node.quantisation(2).zero_point, I32)
    share = product(offsets, summed)
    total = _accumulate(node, product, x, w) + (share if bias is None else share + bias)
    return requantise(node, total, _factor(node, data=2))


def _adjoint(node: Node, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    x = b.swapaxes(x, -1, -2) if node.option("adj_x") else x
    return x, b.swapaxes(y, -1, -2) if node.option("adj_y") else y


@real("BATCH_MATMUL")
def _batch_matmul(node: Node, x: Tensor, y: Tensor) -> Tensor:
    """Bytes whose product is an int32 are multiplied as they are stored."""
    if node.dtype == I32:
        return b.matmul(*_adjoint(node, x, y), I32)
    if isinstance(y, Hybrid) and y.size == math.prod(y.shape[-2:]) and y.stored.scales.size == 1:
        stored = y.stored.rearranged(lambda term: term.reshape(term.shape[-2:]))
        rows = Hybrid(stored if node.option("adj_y") else stored.rearranged(np.transpose))
        x = _adjoint(node, x.reshape(*[1] * (y.ndim - x.ndim), *x.shape), y)[0]
        return hybrid.times_transposed(x, rows, node.option("asymmetric_quantize_inputs"))
    return _finish(node, b.matmul(*_adjoint(node, x, y)), None)


@exact("BATCH_MATMUL")
def _integer_batch_matmul(node: Node, x: Tensor, y: Tensor) -> Tensor:
    x, y = _adjoint(node, x, y)
    total = b.matmul(x, y, I32)
    if zero_point := node.quantisation(1).zero_point:
        total -= x.astype(I32).sum(-1, keepdims=True) * zero_point
    if zero_point := node.quantisation(0).zero_point:
        total -= centred(y, node.quantisation(1)).sum(-2, keepdims=True) * zero_point
    return requantise(node, total, _factor(node))


def _wide_total(product: Product, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    """Of int16 activations and byte weights, in i32 if the bias has that type, and else in i64."""
    dtype = I32 if bias is not None and bias.dtype == I32 else I64
    high, low = (product(part, w).astype(dtype) for part in in_two_bytes(x))
    total = (high << 8) + low
    return total if bias is None else total + bias


def _has_byte_weights(node: Node, w: Tensor) -> bool:
    data = 2 if node.name == "TRANSPOSE_CONV" else 0
    return w.dtype == I8 and not (node.quantisation(data).zero_point or node.result.zero_point)


@exact16("CONV_2D", "DEPTHWISE_CONV_2D")
def _wide_convolution(
    node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None
) -> Tensor | None:
    if not _has_byte_weights(node, w):
        return None
    w = _filters(node, w)
    window, groups = window_of(node, x, w.shape[:-2]), x.shape[-1] // w.shape[-2]
    geometry = window.strides, window.dilations, window.low, window.high
    total = _wide_total(lambda x, w: b.convolution(x, w, *geometry, groups, I32), x, w, bias)
    return requantise_wide(node, total, _factor(node))


@exact16("FULLY_CONNECTED")
def _wide_dense(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor | None:
    if not _has_byte_weights(node, w):
        return None
    total = _wide_total(lambda x, w: b.matmul(x, w, I32), _rows(node, x, w), w.T, bias)
    scales = node.quantisation(1).scales.astype(F64) * node.quantisation(0).scale
    steps = total.astype(F64) * (scales / node.result.scale)  # LiteRT rounds a double here.
    size = (abs(steps) + 0.5).astype(I32)
    return store(node, b.where(total < 0, -size, size))


@exact16("TRANSPOSE_CONV")
def _wide_transposed_convolution(
    node: Node, shape: Tensor, w: Tensor, x: Tensor, bias: Tensor | None = None
) -> Tensor | None:
    if not _has_byte_weights(node, w):
        return None
    w = b.moveaxis(w, 0, -1)
    total = _wide_total(_transposed(node, shape, w, I32), x, w, bias)
    return requantise_wide(node, total, _factor(node, data=2))


@exact16("BATCH_MATMUL")
def _wide_batch_matmul(node: Node, x: Tensor, y: Tensor) -> Tensor:
    x, y = _adjoint(node, x, y)
    multiply = partial(b.matmul, dtype=I32)
    if y.dtype == I8:
        return requantise_wide(node, _wide_total(multiply, x, y, None), _factor(node))
    high, low = (_wide_total(multiply, x, part, None) for part in in_two_bytes(y))
    return requantise_wide(node, (high << 8) + low, _factor(node))
