"""Resize and Upsample, one axis at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import NotBoundable, any_bounded
from rowcast.dialects.types import F32, Array, Shape
from rowcast.frontends.composites import resize
from rowcast.frontends.limits import check_table
from rowcast.frontends.onnx.node import Node, operator


@dataclass(frozen=True)
class Axis:
    """How one axis is resized. `start` and `end` bound the region of interest, from 0 to 1."""

    number: int
    before: int
    after: int
    scale: float
    start: float = 0
    end: float = 1


def _half_pixel(x: Array, axis: Axis) -> Array:
    return (x + 0.5) / axis.scale - 0.5


def _half_pixel_symmetric(x: Array, axis: Axis) -> Array:
    return _half_pixel(x, axis) + (axis.before - axis.after / axis.scale) / 2


def _cropped(x: Array, axis: Axis) -> Array:
    if axis.after == 1:
        return x + (axis.start + axis.end) * (axis.before - 1) / 2
    span = (axis.end - axis.start) * (axis.before - 1)
    return x * span / (axis.after - 1) + axis.start * (axis.before - 1)


# From positions in the result to positions in the input.
_COORDINATES: dict[str, Callable[[Array, Axis], Array]] = {
    "asymmetric": lambda x, axis: x / axis.scale,
    "align_corners": lambda x, axis: x * (axis.before - 1) / max(axis.after - 1, 1),
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda x, axis: _half_pixel(x, axis) * (axis.after > 1),
    "tf_crop_and_resize": _cropped,
    "tf_half_pixel_for_nn": lambda x, axis: (x + 0.5) / axis.scale,
}
_TIE = 1e-6
"""onnxruntime takes a position this near to a half for a tie."""
_ROUNDING_ERROR = 2.0**-21
"""Of interpolating along two or three axes in fp32."""
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE),
}


@operator("Resize Upsample", "constant scales, sizes and region", in_fp32=True)
def resized(node: Node, x: Tensor, *operands: Tensor | None) -> Tensor:
    names = ["region", "scales", "sizes"] if node.version >= 11 else ["scales"]
    pairs = zip(names, operands, strict=False)
    given = {name: operand for name, operand in pairs if operand is not None and operand.size}
    if any_bounded(x.shape):
        return _bounded(node, x, given)
    return _resized(node, x, given)


def _bounded(node: Node, x: Tensor, given: dict[str, Tensor]) -> Tensor:
    numbers, shape = b.axes_in(node.get("axes"), x.ndim), list(x.shape)
    if "sizes" in given:
        sizes = node.integers(given["sizes"], "sizes")
    else:
        scales = node.constant(given["scales"], "scales") if "scales" in given else node["scales"]
        sizes = [
            x.shape[at] * int(scale) if scale % 1 == 0 else int(F32.type(x.shape[at]) * scale)
            for at, scale in zip(numbers, scales, strict=True)
        ]
    for at, size in zip(numbers, sizes, strict=True):
        shape[at] = size
    follows_ends = node.get("coordinate_transformation_mode") in (
        "align_corners",
        "tf_crop_and_resize",
    )
    is_scaled = any(
        old != new and any_bounded([old]) for old, new in zip(x.shape, shape, strict=True)
    )
    keeps_ratio = node.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    if keeps_ratio or (is_scaled and (follows_ends or node.get("exclude_outside"))):
        raise NotBoundable("its coordinates depend on the length of an axis of bounded size")

    def at_bounds(padded: Tensor, room: Shape) -> Tensor:
        stated = {"sizes": b.constant([room[at] for at in numbers])} if "sizes" in given else {}
        return _resized(node, padded, given | stated)

    return resize.with_bounded_axes(x, shape, at_bounds)


def _resized(node: Node, x: Tensor, given: dict[str, Tensor]) -> Tensor:
    mode = node.choice("mode", "nearest", "linear", "bilinear", "cubic")
    result = x if mode == "nearest" else x.astype(F32)
    axes = _axes(node, x, **given)
    if all((axis.after, axis.start, axis.end) == (axis.before, 0, 1) for axis in axes):
        return x  # As in onnxruntime and PyTorch, even if a scale is not quite 1.
    # Shrinking axes go first, which leaves the others less to do.
    for axis in sorted(axes, key=lambda axis: axis.scale):
        if (axis.after, axis.scale, axis.start, axis.end) != (axis.before, 1, 0, 1):
            result = _resized_axis(node, result, axis, mode)
    if result.dtype == x.dtype:
        return result
    # Integers are truncated, so a whole result that fp32 only just missed would lose a step.
    nearest = b.rint(result)
    return b.where(abs(result - nearest) <= abs(result) * _ROUNDING_ERROR, nearest, result)


def _axes(
    node: Node,
    x: Tensor,
    region: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
) -> list[Axis]:
    numbers = b.axes_in(node.get("axes"), x.ndim)
    before = np.array([x.shape[number] for number in numbers])
    if sizes is None:
        factors = np.asarray(
            node["scales"] if scales is None else node.constant(scales, "scales"), F32
        )
        after = np.floor(before.astype(F32) * factors)
    else:
        after = np.array(node.integers(sizes, "sizes"))
        factors = np.where(after == before, 1, after / before)
        policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
        if policy != "stretch":
            factors[:] = factors.min() if policy == "not_larger" else factors.max()
            after = np.floor(before * factors + 0.5)
    if len(factors) != len(numbers) or not all(0 < factor < math.inf for factor in factors):
        b.refuse(f"{x.type} cannot be resized by {factors.tolist()}")
    bounds = [[0.0] * len(numbers), [1.0] * len(numbers)]
    if region is not None and node["coordinate_transformation_mode"] == "tf_crop_and_resize":
        bounds = node.constant(region, "region").reshape(2, len(numbers)).tolist()
    return list(map(Axis, numbers, before.tolist(), map(int, after), factors.tolist(), *bounds))


def _resized_axis(node: Node, x: Tensor, axis: Axis, mode: str) -> Tensor:
    stretch = max(1 / axis.scale, 1) if node.get("antialias") else 1
    check_table(math.ceil(axis.after * stretch), node.label)
    transform = node.choice("coordinate_transformation_mode", *_COORDINATES)
    # onnxruntime finds positions in fp32, and its rounding decides which sample is the nearest.
    steps = np.arange(axis.after, dtype=F32 if mode == "nearest" else np.float64)
    positions = _COORDINATES[transform](steps, axis).astype(np.float64)
    if mode == "nearest" or not axis.after:
        is_old_shrink = node.version < 11 and axis.scale < 1
        rounding = "ceil" if is_old_shrink else node.choice("nearest_mode", *_ROUNDINGS)
        result = resize.pick(x, axis.number, _ROUNDINGS[rounding](positions))
    else:
        kernel = resize.cubic(node["cubic_coeff_a"]) if mode == "cubic" else resize.LINEAR
        excluded = bool(node.get("exclude_outside"))
        result = resize.interpolate(x, axis.number, positions, kernel, stretch, excluded)
    if transform != "tf_crop_and_resize":
        return result
    is_inside = (positions >= 0) & (positions.astype(F32) <= axis.before - 1)
    is_inside = is_inside.reshape(-1, *[1] * (x.ndim - axis.number - 1))
    return b.where(is_inside, result, node["extrapolation_value"])
