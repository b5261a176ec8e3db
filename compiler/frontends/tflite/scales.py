"""Which scales count. LiteRT's kernels overrule the quantisation that a file states in places."""

from dataclasses import replace

import numpy as np

from rowcast.dialects.build import Tensor
from rowcast.dialects.quantised import NarrowWeights
from rowcast.dialects.types import I8, U8
from rowcast.frontends.tflite.fixed_point import along, dequantise
from rowcast.frontends.tflite.hybrid import Hybrid
from rowcast.frontends.tflite.model import Quantisation
from rowcast.frontends.tflite.node import Node
from rowcast.support.errors import UnsupportedError

UNSCALED = {
    *("ARG_MAX", "ARG_MIN", "TOPK_V2", "MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN"),
    *("BITWISE_XOR", "CAST", "FLOOR_DIV", "FLOOR_MOD", "NEG", "RIGHT_SHIFT"),
    *("RESIZE_BILINEAR", "SCATTER_ND", "SELECT", "SELECT_V2"),
}
"""The operators that compute on stored values as if they had no scale."""
_DATA_AND_BIAS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (0, 2)),
    "TRANSPOSE_CONV": (2, 3),
}
"""The positions of these operands. The weights are at 1."""
_REJECT_ZERO_POINTS = {"BATCH_MATMUL", "EMBEDDING_LOOKUP", "FULLY_CONNECTED"}


def uses_scales(node: Node) -> bool:
    """Results of 32 and 64 bits are plain integers, and a comparison rescales for itself."""
    if node.name == "EMBEDDING_LOOKUP":
        return node.dtype.kind == "f"
    is_plain = node.dtype.kind == "b" or (node.dtype.kind in "iu" and node.dtype.itemsize >= 4)
    return node.name not in UNSCALED and not is_plain


def real_operand(node: Node, position: int, x: Tensor) -> Tensor:
    """The real values that the kernel takes an operand to hold."""
    info = node.inputs[position]
    data, bias = _DATA_AND_BIAS.get(node.name, (0, None))
    if info is not None and position == bias and node.outputs[0].quantisation:
        scales = node.quantisation(1).scales * np.float32(node.quantisation(data).scale)
        return dequantise(x, Quantisation(scales, np.zeros(1, np.int32), x.ndim - 1))
    if info is None or info.quantisation is None:
        return x
    if position and node.dtype.kind == "f":
        return _hybrid_weights(node, x, info.quantisation)
    return dequantise(x, info.quantisation)


def _hybrid_weights(node: Node, w: Tensor, quantisation: Quantisation) -> Tensor:
    """Beside float activations, weights are signed and symmetric, even if typed as uint8."""
    if quantisation.zero_points.any() and node.name in _REJECT_ZERO_POINTS:
        raise UnsupportedError(
            f"{node.name} in floats, with weights that have a zero point, is not supported"
        )
    w = w.astype(I8) if w.dtype == U8 else w
    if w.array is None or w.dtype != I8 or w.size == 0:
        return dequantise(w, replace(quantisation, zero_points=np.zeros(1, np.int32)))
    if quantisation.block:
        scales = quantisation.scales.repeat(quantisation.block).reshape(w.shape)
    else:
        scales = along(quantisation.scales, quantisation.axis, w.ndim)
    return Hybrid(NarrowWeights.of(w.array, scales))
