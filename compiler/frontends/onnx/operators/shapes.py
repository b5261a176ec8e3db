"""Operators that rearrange a tensor in a way that is known at compile time."""

import math
from typing import cast

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import highest, larger, smaller
from rowcast.frontends.composites import indexing, padding
from rowcast.frontends.composites.offsets import constant_difference
from rowcast.frontends.onnx.dequantised import transpose_keeping_codes
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.values import Value
from rowcast.support.integers import ceil_div


@operator("Identity", takes_sequences=True)
def identity(_node: Node, x: Value) -> list[Value]:
    return [x]


@operator("Reshape", "constant shape")
def reshape(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    sizes = node.integers(shape, "shape")
    if not node.get("allowzero"):
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return b.reshape(x, sizes)


@operator("Flatten")
def flatten(node: Node, x: Tensor) -> Tensor:
    axis = x.ndim if node["axis"] == x.ndim else b.axis_in(node["axis"], x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", "constant axes")
def squeeze(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return b.squeeze(x, node.listed(axes, "axes") or None)


@operator("Unsqueeze", "constant axes")
def unsqueeze(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return b.expand_dims(x, node.listed(axes, "axes") or [])


@operator("Transpose")
def transpose(node: Node, x: Tensor) -> Tensor:
    return transpose_keeping_codes(x, node.get("perm"))


@operator("Expand", "constant shape")
def expand(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return b.broadcast_to(x, b.broadcast_shapes(x.shape, node.integers(shape, "shape")))


@operator("Tile", "constant repeats")
def tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    return b.tile(x, node.integers(repeats, "repeats"))


@operator("Concat")
def concat(node: Node, *parts: Tensor) -> Tensor:
    return b.concatenate(parts, node["axis"])


@operator("Split", "constant sizes")
def split(node: Node, x: Tensor, sizes: Tensor | None = None) -> list[Tensor]:
    count, extent = len(node.proto.output), x.shape[b.axis_in(node["axis"], x.ndim)]
    if node.get("num_outputs", count) != count:
        b.refuse(f"num_outputs is {node['num_outputs']}, but the node has {count} outputs")
    each = ceil_div(extent, count)
    evenly = [smaller(each, larger(extent - each * part, 0)) for part in range(count)]
    return b.split(x, node.listed(sizes, "split") or evenly, node["axis"])


@operator("Slice", "constant bounds, or `i : i + n` on one axis")
def slice_(
    node: Node,
    x: Tensor,
    starts: Tensor | None = None,
    ends: Tensor | None = None,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    count = len(node["starts"]) if starts is None else starts.size
    chosen = b.axes_in(node.listed(axes, "axes") or range(count), x.ndim)
    strides = node.listed(steps, "steps") or [1] * count
    if starts is not None and ends is not None and strides == [1] and starts.array is None:
        length = constant_difference(ends, starts)
        if length is not None and 0 < length <= highest(x.shape[chosen[0]]):
            return indexing.checked_window(x, starts, length, chosen[0], node.label)

    index = [slice(None)] * x.ndim
    bounds = (node.listed(starts, "starts") or [], node.listed(ends, "ends") or [])
    for axis, start, end, step in zip(chosen, *bounds, strides, strict=True):
        # Unlike Python, ONNX moves a start before the first element onto it when going backwards.
        index[axis] = slice(larger(start, -x.shape[axis]) if step < 0 else start, end, step)
    return x[tuple(index)]


@operator("Pad", "constant pads")
def pad(
    node: Node,
    x: Tensor,
    pads: Tensor | None = None,
    fill: Tensor | None = None,
    axes: Tensor | None = None,
) -> Tensor:
    chosen = b.axes_in(node.listed(axes, "axes"), x.ndim)
    widths = node.listed(pads, "pads") or []
    low, high = [0] * x.ndim, [0] * x.ndim
    for axis, *edges in zip(chosen, widths[: len(chosen)], widths[len(chosen) :], strict=True):
        low[axis], high[axis] = edges
    mode = node.choice("mode", "constant", "edge", "reflect", "wrap")
    if mode != "constant":
        return padding.pad_with_mode(x, low, high, cast(padding.Mode, mode))
    return b.pad(x, low, high, node.get("value", 0) if fill is None or not fill.size else fill)


@operator("DepthToSpace")
def depth_to_space(node: Node, x: Tensor) -> Tensor:
    (batch, channels, height, width), block = x.shape, node["blocksize"]
    depth = channels // block**2
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks = x.reshape(batch, block, block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, depth, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, depth, height * block, width * block)


@operator("SpaceToDepth")
def space_to_depth(node: Node, x: Tensor) -> Tensor:
    (batch, channels, height, width), block = x.shape, node["blocksize"]
    blocks = x.reshape(batch, channels, height // block, block, width // block, block)
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(order).reshape(
        batch, channels * block**2, height // block, width // block
    )
