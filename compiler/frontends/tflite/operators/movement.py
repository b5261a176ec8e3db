"""Operators that make or rearrange tensors. Quantised values move as they are stored."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import any_bounded, highest, larger, lowest
from rowcast.dialects.types import F32, I32, I64, Array
from rowcast.frontends.composites import resize
from rowcast.frontends.composites.padding import pad_with_mode
from rowcast.frontends.limits import check_shape, check_table
from rowcast.frontends.tflite.fixed_point import dequantise, nearest, quantise
from rowcast.frontends.tflite.model import RANDOM
from rowcast.frontends.tflite.node import Node, OpenSlice, exact, exact16, moves, real
from rowcast.frontends.tflite.operators.indexing import update_list
from rowcast.support.errors import UnsupportedError


def _zero(node: Node) -> int:
    """The stored value of a real 0."""
    return node.result.zero_point if node.outputs[0].quantisation else 0


@moves("RESHAPE")
def _reshape(node: Node, x: Tensor, shape: Tensor | None = None) -> Tensor:
    stated = node.option("new_shape")
    # Old files write a scalar's shape as [0].
    is_stated = isinstance(stated, np.ndarray) and stated.tolist() != [0]
    is_int32 = any(info and info.kind == "int32" for info in node.inputs[1:])
    if shape is not None and shape.ndim == 1 and (is_int32 or not is_stated):
        return b.reshape(x, node.known(shape, "shape"))
    return b.reshape(x, stated.tolist() if is_stated else node.outputs[0].shape)


@moves("SQUEEZE")
def _squeeze(node: Node, x: Tensor) -> Tensor:
    axes = node.option("squeeze_dims")
    return b.squeeze(x, axes.tolist() if isinstance(axes, np.ndarray) and axes.size else None)


@moves("EXPAND_DIMS")
def _expand_dims(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    return b.expand_dims(x, node.number(axis, "axis"))


@moves("TRANSPOSE")
def _transpose(node: Node, x: Tensor, order: Tensor) -> Tensor:
    return b.transpose(x, node.known(order, "permutation"))


@moves("REVERSE_V2")
def _reverse(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    return b.flip(x, node.known(axes, "axes"))


@moves("BROADCAST_TO")
def _broadcast(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return b.broadcast_to(x, node.known(shape, "shape"))


@moves("TILE")
def _tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    return b.tile(x, node.known(repeats, "repeats"))


@moves("CONCATENATION")
def _concatenate(node: Node, *parts: Tensor) -> Tensor:
    def on_result_scale(position: int, part: Tensor) -> Tensor:
        own, result = node.quantisation(position), node.result
        if (own.scale, own.zero_point) == (result.scale, result.zero_point):
            return part
        return quantise(dequantise(part, own), node.outputs[0])

    if any(isinstance(part, OpenSlice) for part in parts):
        return update_list(parts, node.option("axis"))
    if node.option("fused_activation_function"):
        raise UnsupportedError("CONCATENATION with a fused activation is not supported")
    if node.outputs[0].quantisation:
        parts = tuple(on_result_scale(*numbered) for numbered in enumerate(parts))
    return b.concatenate(parts, node.option("axis"))


@moves("PACK")
def _pack(node: Node, *parts: Tensor) -> Tensor:
    return b.stack(parts, node.option("axis"))


@moves("UNPACK")
def _unpack(node: Node, x: Tensor) -> list[Tensor]:
    axis = node.option("axis")
    return [b.squeeze(part, axis) for part in b.split(x, len(node.outputs), axis)]


@moves("SPLIT")
def _split(node: Node, axis: Tensor, x: Tensor) -> list[Tensor]:
    return b.split(x, len(node.outputs), node.number(axis, "axis"))


@moves("SPLIT_V")
def _split_sizes(node: Node, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    lengths, chosen = node.known(sizes, "sizes"), node.number(axis, "axis")
    rest = x.shape[chosen] - sum(lengths) - 1
    return b.split(x, [rest if length == -1 else length for length in lengths], chosen)


@moves("PAD", "PADV2")
def _pad(node: Node, x: Tensor, widths: Tensor, fill: Tensor | None = None) -> Tensor:
    low, high = zip(*node.known(widths, "widths"), strict=True)
    if min(map(lowest, (*low, *high))) < 0:
        b.refuse("the padding is negative")
    return b.pad(x, low, high, _zero(node) if fill is None else fill)


@moves("MIRROR_PAD")
def _mirror_pad(node: Node, x: Tensor, widths: Tensor) -> Tensor:
    low, high = zip(*node.known(widths, "widths"), strict=True)
    repeats_edge = bool(node.option("mode"))
    widest = [max(size - (not repeats_edge), 0) for size in x.shape]
    if (np.maximum(low, high) > widest).any():
        b.refuse("the mirrored edge is wider than the tensor")
    return pad_with_mode(x, low, high, "symmetric" if repeats_edge else "reflect")


@moves("SPACE_TO_DEPTH")
def _space_to_depth(node: Node, x: Tensor) -> Tensor:
    (batch, height, width, depth), block = x.shape, node.option("block_size")
    coarse = (batch, height // block, width // block)
    tiles = x.reshape(batch, coarse[1], block, coarse[2], block, depth)
    return b.swapaxes(tiles, 2, 3).reshape(*coarse, depth * block * block)


@moves("DEPTH_TO_SPACE")
def _depth_to_space(node: Node, x: Tensor) -> Tensor:
    (batch, height, width, _), block = x.shape, node.option("block_size")
    tiles = x.reshape(batch, height, width, block, block, -1)
    return b.swapaxes(tiles, 2, 3).reshape(batch, height * block, width * block, -1)


@moves("SPACE_TO_BATCH_ND")
def _space_to_batch(node: Node, x: Tensor, block: Tensor, widths: Tensor) -> Tensor:
    steps, edges = node.known(block, "block shape"), node.known(widths, "widths")
    untouched = [(0, 0)] * (x.ndim - 1 - len(steps))
    low, high = zip((0, 0), *edges, *untouched, strict=True)
    x = b.pad(x, low, high, _zero(node))
    for axis, step in reversed(list(enumerate(steps, 1))):
        before, size, after = x.shape[:axis], x.shape[axis] // step, x.shape[axis + 1 :]
        phases = b.moveaxis(x.reshape(*before, size, step, *after), axis + 1, 0)
        x = phases.reshape(-1, *before[1:], size, *after)
    return x


@moves("BATCH_TO_SPACE_ND")
def _batch_to_space(node: Node, x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    steps, edges = node.known(block, "block shape"), node.known(crops, "crops")
    for axis, (step, (low, high)) in enumerate(zip(steps, edges, strict=True), 1):
        phases = b.moveaxis(x.reshape(step, -1, *x.shape[1:]), 0, axis + 1)
        size = x.shape[axis] * step
        x = phases.reshape(*phases.shape[:axis], size, *x.shape[axis + 1 :])
        x = b.slice_axis(x, axis, low, size - high)
    return x


def _new_sizes(node: Node, x: Tensor, size: Tensor) -> list[tuple[int, int]]:
    height, width = node.known(size, "size")
    check_shape([x.shape[0], height, width, x.shape[3]], "the resized image")
    check_table(max(height, width), "the resized image")
    return [(1, height), (2, width)]


def _coordinates(node: Node, old: int, new: int) -> Array:
    """Where each new sample lies among the old ones, in fp32 as LiteRT has it."""
    aligns = node.option("align_corners") and new > 1
    scale = (
        np.float32(old - 1) / np.float32(new - 1) if aligns else np.float32(old) / np.float32(new)
    )
    centre = np.float32(0.5 if node.option("half_pixel_centers") else 0)
    return np.asarray((np.arange(new, dtype=np.float32) + centre) * scale)


def _bounded(rule: Callable[..., Any]) -> Callable[..., Any]:
    def resized(node: Node, x: Tensor, size: Tensor) -> Any:
        if not any_bounded(x.shape) or (node.option("align_corners") and size.sizes is not None):
            return rule(node, x, size)
        shape = (x.shape[0], *node.known(size, "size"), x.shape[3])
        return resize.with_bounded_axes(
            x, shape, lambda x, room: rule(node, x, b.constant(room[1:3]))
        )

    return resized


@moves("RESIZE_NEAREST_NEIGHBOR")
@_bounded
def _resize_nearest(node: Node, x: Tensor, size: Tensor) -> Tensor:
    nudge = 0.5 if node.option("align_corners") else 0
    for axis, new in _new_sizes(node, x, size):
        x = resize.pick(x, axis, np.floor(_coordinates(node, x.shape[axis], new) + nudge))
    return x


@real("RESIZE_BILINEAR")
@_bounded
def _resize_bilinear(node: Node, x: Tensor, size: Tensor) -> Tensor:
    centre = 0.5 if node.option("half_pixel_centers") else 0
    if centre and node.option("align_corners"):
        b.refuse("align_corners and half_pixel_centers exclude each other")
    is_float = x.dtype.kind == "f"
    x = x if is_float else x.astype(F32)
    for axis, new in _new_sizes(node, x, size):
        x = resize.interpolate(x, axis, _coordinates(node, x.shape[axis], new) - centre)
    return x if is_float else nearest(x).astype(node.dtype)


@exact("RESIZE_BILINEAR")
@exact16("RESIZE_BILINEAR")
def _resize_in_integers(node: Node, x: Tensor, size: Tensor) -> Tensor | None:
    """Signed values have weights of 10 bits along each axis. Unsigned ones go through fp32."""
    if x.dtype.kind == "u" or (node.option("half_pixel_centers") and node.option("align_corners")):
        return None
    total, one = x.astype(I32), 1 << 10
    for axis, new in _new_sizes(node, x, size):
        old, ends = x.shape[axis], int(node.option("align_corners") and new > 1)
        step = (one * (old - ends) + (new - ends) // 2) // (new - ends)
        places = np.arange(new) * step + (step // 2 - one // 2) * node.option("half_pixel_centers")
        lower = np.maximum(places // one, 0)
        upper = np.clip((places + one - 1) // one, 0, old - 1)
        shares = (places - lower * one).reshape(-1, *[1] * (3 - axis))
        total = total.astype(I64) if axis == 2 and x.dtype.itemsize == 2 else total
        near, far = (resize.pick(total, axis, at) for at in (lower, upper))
        total = near * (one - shares).astype(total.dtype) + far * shares.astype(total.dtype)
    magnitude = (abs(total) + (1 << 19) >> 20).astype(I32)
    return b.where(total < 0, -magnitude, magnitude).astype(node.dtype)


@real("SHAPE", "RANK")
def _shape(node: Node, x: Any) -> Tensor:
    shape = x.shape if isinstance(x, Tensor) else x.real.shape
    return b.constant(shape if node.name == "SHAPE" else len(shape), node.dtype)


@moves("BROADCAST_ARGS")
def _broadcast_shapes(node: Node, first: Tensor, second: Tensor) -> Tensor:
    shape = b.broadcast_shapes(node.known(first, "shapes"), node.known(second, "shapes"))
    return b.constant(shape, node.dtype)


@moves("FILL")
def _fill(node: Node, shape: Tensor, value: Tensor) -> Tensor:
    return b.full(node.known(shape, "shape"), value.reshape(()))


@moves("ZEROS_LIKE")
def _zeros_like(node: Node, x: Tensor) -> Tensor:
    return b.full(x.shape, _zero(node), x.dtype)


@moves("RANGE")
def _range(node: Node, start: Tensor, stop: Tensor, step: Tensor) -> Tensor:
    first, last, stride = (node.number(bound, "bounds") for bound in (start, stop, step))
    if stride == 0 or highest((last - first) * stride) < 0:
        b.refuse(f"steps of {stride} do not lead from {first} to {last}")
    if start.dtype.kind != "f":
        count = larger(-((first - last) // stride), 0)
        return b.add(b.iota([count], 0, I32).astype(start.dtype) * stride, first)
    # LiteRT counts in fp32, and adds each step to the rounded value before it.
    count = int(np.ceil((np.float32(last) - np.float32(first)) / np.float32(stride)))
    check_table(count, "the range")
    terms = np.full(count, stride, start.dtype)
    terms[:1] = first
    return b.constant(np.add.accumulate(terms))


@moves("DENSIFY")
def _densify(_: Node, x: Tensor) -> Tensor:
    """A sparse tensor is expanded when it is read."""
    return x


@moves(*RANDOM)
def _random(node: Node, shape: Tensor) -> Tensor:
    node.operator.options.ignore("seed", "seed2")
    name = node.outputs[0].name or node.unique_name
    sizes = tuple(node.known(shape, "shape"))
    return node.interpreter.noise.add(name, sizes, node.dtype, RANDOM[node.name])
