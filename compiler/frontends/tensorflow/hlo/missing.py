"""Operators for which XLA has no lowering. `substitutes/marked.py` makes their markers."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, F64, Array, Shape
from rowcast.frontends.composites import audio, indexing, resize
from rowcast.frontends.composites.suppression import Suppression, best_of_classes
from rowcast.frontends.tensorflow.hlo.operators import Operator, marked_name, replacement
from rowcast.frontends.tensorflow.hlo.replacements import SPATIAL_AXES, positions_among
from rowcast.support.errors import UnsupportedError

_BICUBIC_STEPS = 1024
"""TensorFlow reads the cubic's weights from a table."""


def _lanczos(radius: int) -> resize.Interpolation:
    return resize.Interpolation(radius, lambda d: np.sinc(d) * np.sinc(d / radius) * (d <= radius))


def _mitchell(d: Array) -> Array:
    near, far = (7 / 6 * d - 2) * d * d + 8 / 9, ((2 - 7 / 18 * d) * d - 10 / 3) * d + 16 / 9
    return np.where(d < 1, near, np.where(d < 2, far, 0))


_KERNELS = {
    "box": resize.Interpolation(1, lambda d: np.where(d == 0.5, 0.5, d < 0.5)),
    "gaussian": resize.Interpolation(2, lambda d: np.exp(-2 * d * d) * (d < 1.5)),
    "keyscubic": resize.cubic(-0.5),
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "mitchellcubic": resize.Interpolation(2, _mitchell),
    "triangle": resize.LINEAR,
}


@replacement(marked_name("AudioSpectrogram"))
def _spectrogram(operator: Operator, _: Shape, samples: Tensor) -> Tensor:
    options = (operator.attributes[key] for key in ("window_size", "stride", "magnitude_squared"))
    return audio.spectrogram(samples, *options)


@replacement(marked_name("Mfcc"))
def _cepstrum(operator: Operator, shape: Shape, power: Tensor, rate: Tensor) -> Tensor:
    lowest, highest = (operator.attributes[f"{end}_frequency_limit"] for end in ("lower", "upper"))
    bands = operator.attributes["filterbank_channel_count"]
    return audio.mel_cepstrum(power, rate, lowest, highest, bands, shape[-1])


@replacement(marked_name("ScaleAndTranslate"))
def _scale(operator: Operator, shape: Shape, x: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    """A pixel whose centre falls outside the image is 0."""
    if (kernel := _KERNELS.get(name := operator.attributes["kernel_type"].lower())) is None:
        raise UnsupportedError(f"ScaleAndTranslate has no kernel {name!r}")
    for axis, scale, shift in zip(SPATIAL_AXES, *map(_numbers, (scales, shifts)), strict=True):
        step = np.float32(1) / scale
        centres = (np.arange(shape[axis], dtype=F32) + np.float32(0.5)) * step - step * shift
        is_inside = ((centres >= 0) & (centres <= x.shape[axis])).reshape(-1, *[1] * (3 - axis))
        stretch = max(float(step), 1) if operator.attributes["antialias"] else 1
        x = resize.interpolate(x, axis, centres.astype(F64) - 0.5, kernel, stretch, True)
        x = x if is_inside.all() else b.where(is_inside, x, 0)
    return x


def _numbers(constant: Tensor) -> Array:
    return np.asarray(constant.array)


@replacement(marked_name("ResizeBicubic"))
def _bicubic(operator: Operator, shape: Shape, x: Tensor) -> Tensor:
    is_centred = operator.attributes["half_pixel_centers"]
    kernel = resize.cubic(-0.5 if is_centred else -0.75)
    for axis in SPATIAL_AXES:
        places = positions_among(operator, x.shape[axis], shape[axis]) - np.float32(is_centred / 2)
        rounded = np.rint(places.astype(F64) * _BICUBIC_STEPS) / _BICUBIC_STEPS
        x = resize.interpolate(x, axis, rounded, kernel, exclude_outside=is_centred)
    return x


@replacement(marked_name("ResizeArea"))
def _area(operator: Operator, shape: Shape, x: Tensor) -> Tensor:
    """An old pixel counts as much as the new one covers of it."""
    for axis in SPATIAL_AXES:
        ends = int(operator.attributes["align_corners"] and shape[axis] > 1)
        width = (x.shape[axis] - ends) / (shape[axis] - ends)
        centres = (np.arange(shape[axis]) + 0.5) * width - 0.5
        x = resize.interpolate(x, axis, centres, _covered(width))
    return x


def _covered(width: float) -> resize.Interpolation:
    reach = (width + 1) / 2
    return resize.Interpolation(int(reach) + 1, lambda d: np.clip(reach - d, 0, min(width, 1)))


@replacement(marked_name("NonMaxSuppression"))
def _suppress(
    _: Operator, shape: Shape, boxes: Tensor, scores: Tensor, overlap: Tensor, *limits: Tensor
) -> Tensor:
    """Two rows: the indices and their scores. With a sigma, no overlap drops a box."""
    least = limits[0] if limits else b.constant(-np.inf)
    sigma = float(_numbers(limits[1])) if limits[1:] else 0
    rule = Suppression(np.inf if sigma > 0 else overlap, sigma=sigma, least_score=least)
    picks, tops = rule.pick(boxes, scores, scores > least, shape[1])
    return b.stack([b.pad_to(picks, shape[1], -1).astype(F32), b.pad_to(tops, shape[1])])


@replacement(marked_name("CombinedNonMaxSuppression"))
def _suppress_by_class(
    operator: Operator,
    shape: Shape,
    boxes: Tensor,
    scores: Tensor,
    per_class: Tensor,
    overlap: Tensor,
    least: Tensor,
) -> Tensor:
    """A row is a box, its score, its class, and 1 if it is one. Classes may share their boxes."""
    scores, most = b.swapaxes(scores, 1, 2), int(_numbers(per_class))
    picked = Suppression(overlap).pick(b.swapaxes(boxes, 1, 2), scores, scores > least, most)
    picks, classes, tops = best_of_classes(*picked, shape[1])
    places = b.stack([b.relu(picks), b.minimum(classes, boxes.shape[2] - 1)], -1)
    corners = indexing.gather_nd(boxes, places, batch_rank=1)
    corners = b.clip(corners, 0, 1) if operator.attributes["clip_boxes"] else corners
    others = b.stack([tops, classes.astype(F32), b.full(picks.shape, 1.0)], -1)
    return b.where(picks[..., None] >= 0, b.concatenate([corners, others], -1), 0)
