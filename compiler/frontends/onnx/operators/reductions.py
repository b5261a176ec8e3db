"""Reductions, rankings and running totals."""

import math
from collections.abc import Callable

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, Shape
from rowcast.frontends.composites import cumulative, ranking
from rowcast.frontends.composites.indexing import one_hot
from rowcast.frontends.onnx.node import Node, operator


def _as_floats(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else x.astype(F32)


def _log_sum_exp(x: Tensor, axes: Shape) -> Tensor:
    peak = x.max(axes, keepdims=True)
    peak = b.where(b.isfinite(peak), peak, 0)
    return b.log(b.exp(x - peak).sum(axes)) + b.squeeze(peak, axes)


def _sum_of_squares(x: Tensor, axes: Shape) -> Tensor:
    return (x * x).sum(axes)


_REDUCTIONS: dict[str, Callable[[Tensor, Shape], Tensor]] = {
    "ReduceL1": lambda x, axes: abs(x).sum(axes),
    "ReduceL2": lambda x, axes: b.sqrt(_sum_of_squares(_as_floats(x), axes)),
    "ReduceLogSum": lambda x, axes: b.log(_as_floats(x).sum(axes)),
    "ReduceLogSumExp": lambda x, axes: _log_sum_exp(_as_floats(x), axes),
    "ReduceMax": lambda x, axes: x.max(axes),
    "ReduceMean": lambda x, axes: x.mean(axes),
    "ReduceMin": lambda x, axes: x.min(axes),
    "ReduceProd": lambda x, axes: x.prod(axes),
    "ReduceSum": lambda x, axes: x.sum(axes),
    "ReduceSumSquare": _sum_of_squares,
}


@operator(" ".join(_REDUCTIONS), "constant axes", in_fp32=True)
def reduce(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    default = () if node.get("noop_with_empty_axes") else None
    chosen = b.axes_in(node.listed(axes, "axes") or default, x.ndim)
    result = _REDUCTIONS[node.op_type](x, chosen)
    return b.expand_dims(result, chosen) if node["keepdims"] else result


@operator("ArgMax ArgMin")
def arg_extreme(node: Node, x: Tensor) -> Tensor:
    is_min, is_last = node.op_type == "ArgMin", bool(node.get("select_last_index"))
    return ranking.argmax(x, node["axis"], bool(node["keepdims"]), is_min, is_last)


@operator("Hardmax")
def hardmax(node: Node, x: Tensor) -> Tensor:
    rows, axis = softmax_view(node, x)
    if x.size == 0:
        return x
    return one_hot(ranking.argmax(rows, axis), rows.shape[axis], axis, 1.0, 0.0).reshape(x.shape)


@operator("TopK", "constant k")
def top_k(node: Node, x: Tensor, k: Tensor | None = None) -> tuple[Tensor, Tensor]:
    count = node["k"] if k is None else node.integer(k, "k")
    return ranking.top_k(x, count, node["axis"], bool(node.get("largest", 1)))


@operator("CumSum CumProd", "constant axis", in_fp32=True)
def running_total(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    kind = "add" if node.op_type == "CumSum" else "multiply"
    flags = bool(node["exclusive"]), bool(node["reverse"])
    return cumulative.accumulate(x, node.integer(axis, "axis"), kind, *flags)


def softmax_view(node: Node, x: Tensor) -> tuple[Tensor, int]:
    """Before opset 13, Softmax and its kin work on all the axes from `axis` on, as one."""
    axis = b.axis_in(node["axis"], x.ndim)
    if node.version >= 13:
        return x, axis
    return x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), axis
