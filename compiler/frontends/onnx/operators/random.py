"""Random operators. Each gives only the type of its result, whose values come from an input."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.noise import normal, uniform
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.reader import element_dtype
from rowcast.frontends.onnx.values import stand_in

RANDOM = ["RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"]


@operator(" ".join(RANDOM), "with `--noise-inputs`")
def random(node: Node, like: Tensor | None = None) -> Tensor:
    like = b.zeros(node["shape"]) if like is None else like
    dtype = stand_in(element_dtype(node["dtype"])) if node.get("dtype") else like.dtype
    return b.zeros(like.shape, dtype)


def distribution_of(node: Node) -> str | None:
    if node.op_type not in RANDOM or node.proto.domain not in ("", "ai.onnx"):
        return None
    if node.op_type.startswith("RandomNormal"):
        return normal(node["mean"], node["scale"])
    return uniform(node["low"], node["high"])
