"""Random operators. Each gives only the type of its result, whose values come from an input."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.reader import element_dtype
from rowcast.frontends.onnx.values import stand_in

_DISTRIBUTIONS = {
    "RandomNormal": "normal, with a mean of {mean:g} and a deviation of {scale:g}",
    "RandomUniform": "uniform, from {low:g} to {high:g}",
}
RANDOM = [name + ending for name in _DISTRIBUTIONS for ending in ("", "Like")]


@operator(" ".join(RANDOM), "with `--noise-inputs`")
def random(node: Node, like: Tensor | None = None) -> Tensor:
    like = b.zeros(node["shape"]) if like is None else like
    dtype = stand_in(element_dtype(node["dtype"])) if node.get("dtype") else like.dtype
    return b.zeros(like.shape, dtype)


def distribution_of(node: Node) -> str | None:
    if node.op_type not in RANDOM or node.proto.domain not in ("", "ai.onnx"):
        return None
    return _DISTRIBUTIONS[node.op_type.removesuffix("Like")].format(**node.attributes)
