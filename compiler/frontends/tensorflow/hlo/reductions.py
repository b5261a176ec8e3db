"""HLO's reductions, windows and sorts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.reductions import KINDS, identity
from rowcast.dialects.types import BOOL, I32
from rowcast.frontends.composites import cumulative, indexing, ranking
from rowcast.frontends.composites.fourier import Complex
from rowcast.frontends.tensorflow.hlo.translator import (
    Instruction,
    complex_rule,
    live_instructions,
    rule,
)
from rowcast.frontends.tensorflow.hlo.values import Value, leaves

_ON_BOOLS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}


def combiner(computation: Any) -> str | None:
    """The one operation that a computation applies to its two arguments, or "replace"."""
    *operands, root = live_instructions(computation)
    if root.opcode == "parameter":
        return "replace" if root.parameter_number == 1 else None
    numbers = {
        proto.id: proto.parameter_number for proto in operands if proto.opcode == "parameter"
    }
    order = [numbers.get(number) for number in root.operand_ids]
    if root.opcode in (*KINDS, "subtract") and order == [0, 1]:
        return str(root.opcode)
    return str(root.opcode) if root.opcode in KINDS and order == [1, 0] else None


def _kind(op: Instruction, x: Tensor) -> str | None:
    kind = combiner(op.computation())
    if kind not in KINDS:
        return None
    return _ON_BOOLS.get(kind, kind) if x.dtype == BOOL else kind


def _with_start(result: Tensor, kind: str, start: Tensor) -> Tensor:
    if start.array is not None and start.array == identity(kind, start.array.dtype):
        return result
    return b.elementwise(kind, result, start)


@rule("reduce")
def _reduce(op: Instruction, *operands: Tensor) -> Value:
    x, start = operands[0], operands[-1]
    if len(operands) == 2 and (kind := _kind(op, x)):
        return _reduce_axes(kind, op.dimensions, x, start)
    if len(operands) == 4 and op.source_op in ("ArgMax", "ArgMin"):
        (axis,), smallest = op.dimensions, op.source_op == "ArgMin"
        if x.dtype.kind == "f":  # TensorFlow passes over NaN.
            x = b.where(b.isnan(x), np.inf if smallest else -np.inf, x)
        best = b.reduce(x, "minimum" if smallest else "maximum", axis)
        return best, ranking.argmax(x, axis, smallest=smallest).astype(operands[1].dtype)
    half = len(operands) // 2
    results = _reduce_by_halves(op, list(operands[:half]), operands[half:])
    return tuple(results) if half > 1 else results[0]


def _reduce_axes(kind: str, axes: list[int], x: Tensor, start: Tensor) -> Tensor:
    return _with_start(b.reduce(x, kind, axes), kind, start)


@complex_rule("reduce")
def _reduce_complex(op: Instruction, z: Complex, start: Complex) -> Complex:
    if combiner(op.computation()) != "add":
        raise op.unsupported(" of complex numbers, other than their sum")
    return Complex(*map(partial(_reduce_axes, "add", op.dimensions), z, start))


def _reduce_by_halves(
    op: Instruction, parts: list[Tensor], starts: Sequence[Tensor]
) -> list[Tensor]:
    """Any associative computation: neighbours are combined until one element is left."""
    for axis in op.dimensions:
        along = [int(other == axis) for other in range(parts[0].ndim)]
        is_started = False
        while (size := parts[0].shape[axis]) > 1 or not is_started:
            missing = size % 2 if is_started else 2 - size % 2
            is_started = True
            edges = [0] * len(along), [missing * n for n in along]
            parts = [b.pad(x, *edges, start) for x, start in zip(parts, starts, strict=True)]
            halves = [b.slice_axis(x, axis, first, None, 2) for first in (0, 1) for x in parts]
            parts = [b.broadcast_to(x, halves[0].shape) for x in leaves(op.map(*halves))]
    return [b.squeeze(x, op.dimensions) for x in parts]


@rule("reduce-window")
def _reduce_window(op: Instruction, x: Tensor, *starts: Tensor) -> Tensor:
    kind = _kind(op, x)
    if len(starts) != 1 or kind is None:
        raise op.unsupported(" with this way of combining")
    axes, (start,) = list(op.proto.window.dimensions), starts
    result = _running_total(x, kind, axes)
    if result is None:
        low, high = [axis.padding_low for axis in axes], [axis.padding_high for axis in axes]
        gaps = [axis.base_dilation - 1 for axis in axes]
        x = b.pad(x, low, high, identity(kind, x.dtype), gaps)
        result = _pool(x, kind, axes)
    return _with_start(result, kind, start)


def _pool(x: Tensor, kind: str, axes: list[Any]) -> Tensor:
    """A window that covers whole axes, as in global pooling, is a plain reduction."""
    moving = [i for i, axis in enumerate(axes) if (axis.size, axis.stride) != (1, 1)]
    if all((axes[i].size, axes[i].window_dilation) == (x.shape[i], 1) for i in moving):
        return b.reduce(x, kind, moving, keepdims=True)
    sizes, strides = [axis.size for axis in axes], [axis.stride for axis in axes]
    return b.reduce_window(x, kind, sizes, strides, [axis.window_dilation for axis in axes])


def _running_total(x: Tensor, kind: str, axes: list[Any]) -> Tensor | None:
    """XLA writes a cumulative sum as a window as long as its axis, which is quadratic work."""
    is_plain = all(axis.stride == axis.window_dilation == axis.base_dilation == 1 for axis in axes)
    active = [
        position
        for position, axis in enumerate(axes)
        if (axis.size, axis.padding_low, axis.padding_high) != (1, 0, 0)
    ]
    if not is_plain or len(active) != 1:
        return None
    axis, size = axes[active[0]], x.shape[active[0]]
    edges = axis.padding_low, axis.padding_high
    if axis.size != size or min(edges) != 0 or max(edges) < size - 1:
        return None
    total = cumulative.accumulate(x, active[0], kind, reverse=edges[0] == 0)
    low = [max(other.padding_low - (size - 1), 0) for other in axes]
    high = [max(other.padding_high - (size - 1), 0) for other in axes]
    return b.pad(total, low, high, identity(kind, x.dtype))


@rule("topk")
def _top_k(op: Instruction, x: Tensor) -> Value:
    return ranking.top_k(x, op.proto.k, largest=op.proto.largest)


@rule("sort")
def _sort(op: Instruction, *operands: Tensor) -> Value:
    """By the first operand. The comparator is tried on constants to find its direction."""

    def precedes(first: tuple[int, int], second: tuple[int, int]) -> bool:
        """Each side is its first key, and the value of all its other keys."""
        arguments = [
            b.constant(np.asarray(side[min(number, 1)], x.dtype))
            for number, x in enumerate(operands)
            for side in (first, second)
        ]
        return bool(op.map(*arguments))

    ascending, descending = precedes((0, 1), (1, 0)), precedes((1, 1), (0, 0))
    if ascending == descending or precedes((0, 1), (0, 0)):
        raise op.unsupported(" in this order")
    (axis,) = op.dimensions
    if precedes((0, 0), (0, 1)) and not _counts_up(operands[1], axis):
        raise op.unsupported(" by several keys")
    keys, order = ranking.sort(operands[0], axis, descending)
    others = [
        order.astype(x.dtype) if _counts_up(x, axis) else indexing.take_along_axis(x, order, axis)
        for x in operands[1:]
    ]
    return (keys, *others) if others else keys


def _counts_up(x: Tensor, axis: int) -> bool:
    """Whether x holds each element's position along the axis."""
    positions = b.iota(x.shape, axis, I32).array
    return x.array is not None and positions is not None and np.array_equal(x.array, positions)
