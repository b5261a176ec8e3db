"""Fourier transforms, windows and mel filters. A complex number is a last axis of two."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects import spectra
from rowcast.dialects.build import Tensor
from rowcast.frontends.composites import fourier
from rowcast.frontends.limits import check_table
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.reader import element_dtype
from rowcast.frontends.onnx.values import from_array

# The weights of cos(0 t), cos(1 t) and cos(2 t).
_WINDOWS = {
    "BlackmanWindow": (0.42, -0.5, 0.08),
    "HammingWindow": (25 / 46, -21 / 46),
    "HannWindow": (0.5, -0.5),
}


@operator("DFT", "constant length and axis", in_fp32=True)
def dft(node: Node, x: Tensor, length: Tensor | None = None, axis: Tensor | None = None) -> Tensor:
    chosen = b.axis_in(node.get("axis", -2) if axis is None else node.integer(axis, "axis"), x.ndim)
    if chosen == x.ndim - 1:
        b.refuse("the last axis holds the parts of a complex number, and cannot be transformed")
    points = None if length is None else node.integer(length, "length")
    real, imag = _parts(b.moveaxis(x, chosen, -2))
    if node["inverse"] and node["onesided"]:
        imag = b.zeros(real.shape, real.dtype) if imag is None else imag
        result = fourier.irfft(real, imag, points)[..., None]
    else:
        result = _spectrum(real, imag, points, node["onesided"], bool(node["inverse"]))
    return b.moveaxis(result, -2, chosen)


@operator("STFT", "constant step and length", in_fp32=True)
def stft(
    node: Node, x: Tensor, step: Tensor, window: Tensor | None = None, length: Tensor | None = None
) -> Tensor:
    real, imag = _parts(x[..., None] if x.ndim == 2 else x)
    size = x.shape[1] if window is None else window.size
    if length is not None:
        size = node.integer(length, "frame length")
    if window is not None and window.size != size:
        b.refuse(f"the frame length is {size}, but the window has {window.size} samples")

    def framed(part: Tensor) -> Tensor:
        frames = spectra.frames(part, size, node.integer(step, "frame step"))
        return frames if window is None else frames * window

    return _spectrum(framed(real), None if imag is None else framed(imag), size, node["onesided"])


def _parts(x: Tensor) -> tuple[Tensor, Tensor | None]:
    if x.shape[-1] not in (1, 2):
        b.refuse(f"the last axis of a signal holds 1 or 2 parts, not {x.shape[-1]}")
    return x[..., 0], x[..., 1] if x.shape[-1] == 2 else None


def _spectrum(
    real: Tensor, imag: Tensor | None, length: int | None, one_sided: bool, inverse: bool = False
) -> Tensor:
    if one_sided and imag is None:
        return b.stack(fourier.rfft(real, length), -1)
    whole = b.stack(fourier.dft(real, imag, length, inverse), -1)
    return whole[..., : whole.shape[-2] // 2 + 1, :] if one_sided else whole


@operator(" ".join(_WINDOWS), "constant size")
def cosine_window(node: Node, size: Tensor) -> Tensor:
    count = node.integer(size, "size")
    check_table(count, node.label)
    weights = (
        (node["alpha"], -node["beta"]) if "alpha" in node.attributes else _WINDOWS[node.op_type]
    )
    angles = 2 * np.pi * np.arange(count) / (count if node["periodic"] else count - 1)
    window = np.cos(np.outer(angles, range(len(weights)))) @ weights
    return from_array(window.astype(element_dtype(node["output_datatype"])))


@operator("MelWeightMatrix", "constant operands")
def mel_filters(node: Node, *operands: Tensor) -> Tensor:
    bands, length, rate, low, high = (node.constant(x, "operands").item() for x in operands)
    check_table(max(bands, 1) * (length // 2 + 1), node.label)
    mels = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, endpoint=False)
    edges = (length + 1) * 700 * np.expm1(mels) // rate
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    bins = np.arange(length // 2 + 1)[:, None]
    slopes = np.where(
        bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre)
    )
    filters = np.where(bins == centre, 1, np.maximum(slopes, 0))
    return from_array(filters.astype(element_dtype(node["output_datatype"])))
