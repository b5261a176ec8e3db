"""Softmax and the norms. Variances are taken about the mean, so that they do not cancel."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import Shape
from rowcast.frontends.composites import functions
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.operators.reductions import softmax_view
from rowcast.frontends.onnx.values import model_dtype, typed
from rowcast.support.errors import UnsupportedError


@operator("Softmax LogSoftmax", in_fp32=True)
def softmax(node: Node, x: Tensor) -> Tensor:
    function = functions.log_softmax if node.op_type == "LogSoftmax" else functions.softmax
    return function(*softmax_view(node, x)).reshape(x.shape)


@operator("BatchNormalization", in_fp32=True)
def batch_norm(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
) -> list[Tensor]:
    running = []
    if node.get("training_mode"):
        axes = (0, *range(2, x.ndim))
        old, kept = (mean, variance), node["momentum"]
        mean, variance = (b.squeeze(moment, axes) for moment in _moments(x, axes))
        pairs = zip(old, (mean, variance), strict=True)
        running = [before * kept + now * (1 - kept) for before, now in pairs]
    elif node.wants(1):
        raise UnsupportedError("BatchNormalization is in training mode; export it for inference")
    factor = scale / b.sqrt(variance + node["epsilon"])
    return [x * _per_channel(factor, x) + _per_channel(bias - mean * factor, x), *running]


@operator("InstanceNormalization", in_fp32=True)
def instance_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    normal, _, _ = standardised(x, tuple(range(2, x.ndim)), node["epsilon"])
    return normal * _per_channel(scale, x) + _per_channel(bias, x)


@operator("GroupNormalization", in_fp32=True)
def group_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    groups = node["num_groups"]
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    normal, _, _ = standardised(grouped, tuple(range(2, grouped.ndim)), node["epsilon"])
    # Opset 18 has one scale and bias for each group; later ones, for each channel.
    scale, bias = (_per_channel(term.reshape(groups, -1), grouped) for term in (scale, bias))
    return (normal * scale + bias).reshape(x.shape)


@operator("LayerNormalization", in_fp32=True)
def layer_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> list[Tensor]:
    normal, mean, inverse_deviation = standardised(x, trailing_axes(node, x), node["epsilon"])
    return [normal * scale if bias is None else normal * scale + bias, mean, inverse_deviation]


@operator("RMSNormalization", in_fp32=True)
def rms_norm(node: Node, x: Tensor, scale: Tensor) -> Tensor:
    result = x * inverse_rms(x, trailing_axes(node, x), node["epsilon"]) * scale
    return typed(result, model_dtype(node.tensor(1)))


@operator("MeanVarianceNormalization", in_fp32=True)
def mean_variance_norm(node: Node, x: Tensor) -> Tensor:
    mean, variance = _moments(x, b.axes_in(node["axes"] or None, x.ndim))
    return (x - mean) / (b.sqrt(variance) + float(node.get("epsilon", 1e-9)))


@operator("LpNormalization", in_fp32=True)
def lp_norm(node: Node, x: Tensor) -> Tensor:
    if node["p"] not in (1, 2):
        b.refuse(f"LpNormalization takes a p of 1 or 2, not {node['p']}")
    total = (abs(x) if node["p"] == 1 else x * x).sum(node["axis"], keepdims=True)
    return b.where(total == 0, 0, x / (total if node["p"] == 1 else b.sqrt(total)))


@operator("LRN", in_fp32=True)
def local_response_norm(node: Node, x: Tensor) -> Tensor:
    size, others = node["size"], [0] * (x.ndim - 2)
    squares = b.pad(x * x, [0, (size - 1) // 2, *others], [0, size // 2, *others])
    sums = b.reduce_window(squares, "add", [1, size, *[1] * len(others)])
    return x * b.power(sums * (node["alpha"] / size) + node["bias"], -node["beta"])


def _moments(x: Tensor, axes: Shape) -> tuple[Tensor, Tensor]:
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return mean, (centred * centred).mean(axes, keepdims=True)


def standardised(x: Tensor, axes: Shape, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """x with a mean of 0 and a variance of 1, the mean, and the factor that scaled it."""
    mean, variance = _moments(x, axes)
    factor = b.rsqrt(variance + epsilon)
    return (x - mean) * factor, mean, factor


def inverse_rms(x: Tensor, axes: Shape, epsilon: float) -> Tensor:
    return b.rsqrt((x * x).mean(axes, keepdims=True) + float(epsilon))


def trailing_axes(node: Node, x: Tensor) -> Shape:
    return tuple(range(b.axis_in(node["axis"], x.ndim), x.ndim))


def _per_channel(term: Tensor, x: Tensor) -> Tensor:
    """Lines the first axis of `term` up with the second axis of x."""
    return term.reshape(*term.shape, *[1] * (x.ndim - 1 - term.ndim))
