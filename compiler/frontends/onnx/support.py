"""Which operators compile, and what to tell users about the rest."""

from collections.abc import Mapping

import onnx

from rowcast.frontends.onnx import operators  # noqa: F401 (fills OPERATORS)
from rowcast.frontends.onnx.node import DATA_DEPENDENT, OPERATORS
from rowcast.frontends.onnx.schemas import OLDEST_OPSET, find_schema, plain_domain

_WHY_NOT = {
    DATA_DEPENDENT: "NonMaxSuppression",
    "draws random numbers; cut the graph there with --input-at and feed them in": (
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
    ),
    "works on strings or files; do that on the host, and cut the graph with --input-at": (
        "ImageDecoder RegexFullMatch StringConcat StringNormalizer StringSplit "
        "ai.onnx.ml.CategoryMapper"
    ),
    "works on maps; export the model without it (zipmap=False), or cut the graph around it": (
        "ai.onnx.ml.CastMap ai.onnx.ml.DictVectorizer ai.onnx.ml.ZipMap"
    ),
}
REFUSED = {name: reason for reason, names in _WHY_NOT.items() for name in names.split()}


def qualified_name(node: onnx.NodeProto) -> str:
    return ".".join(str(part) for part in (plain_domain(node.domain), node.op_type) if part)


def reason_to_refuse(node: onnx.NodeProto, opsets: Mapping[str, int]) -> str | None:
    """Why no node of this operator can be compiled, or None if one can."""
    name, domain = qualified_name(node), plain_domain(node.domain)
    schema = find_schema(domain, node.op_type, opsets.get(domain, 1))
    oldest = find_schema(domain, node.op_type, OLDEST_OPSET)
    if not domain and schema and oldest and schema.version < oldest.version:
        return (
            f"{name} has a meaning from before opset {OLDEST_OPSET}; "
            "convert the model with onnx.version_converter"
        )
    if name in OPERATORS:
        return None
    if name in REFUSED:
        return f"{name} {REFUSED[name]}"
    if schema is None:
        return f"{name} is not a standard ONNX operator; export the model without it"
    return None if schema.has_definition else f"the operator {name} is not supported"
