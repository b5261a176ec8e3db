"""Which operators compile, and what to tell users about the rest."""

from collections.abc import Mapping

import onnx

from rowcast.frontends.onnx import operators  # noqa: F401 (fills OPERATORS)
from rowcast.frontends.onnx.node import OPERATORS
from rowcast.frontends.onnx.schemas import NEWEST_OPSET, find_schema, plain_domain

_WHY_NOT = {
    "draws random numbers; cut the graph there with --input-at and feed them in": (
        "Bernoulli Multinomial"
    ),
    "works on strings or files; do that on the host, and cut the graph with --input-at": (
        "ImageDecoder RegexFullMatch StringConcat StringNormalizer StringSplit "
        "ai.onnx.ml.CategoryMapper"
    ),
    "reads a map; do that on the host, and cut the graph behind it with --input-at": (
        "ai.onnx.ml.CastMap ai.onnx.ml.DictVectorizer"
    ),
    "is a tree ensemble, whose branches a vector unit cannot follow; use a compiler for trees": (
        "ai.onnx.ml.TreeEnsemble ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor"
    ),
}
REFUSED = {name: reason for reason, names in _WHY_NOT.items() for name in names.split()}


def qualified_name(node: onnx.NodeProto) -> str:
    return ".".join(str(part) for part in (plain_domain(node.domain), node.op_type) if part)


def reason_to_refuse(node: onnx.NodeProto, opsets: Mapping[str, int]) -> str | None:
    """Why no node of this operator can be compiled, or None if one can."""
    name, domain = qualified_name(node), plain_domain(node.domain)
    schema = find_schema(domain, node.op_type, opsets.get(domain, 1))
    if name in OPERATORS:
        return None
    if name in REFUSED:
        return f"{name} {REFUSED[name]}"
    if domain == "com.microsoft.nchwc":
        return (
            f"{name} has the layout of one processor; have onnxruntime save the model at the "
            "level ORT_ENABLE_EXTENDED"
        )
    if schema is None:
        return f"{name} is not a standard ONNX operator; export without it, or see --plugin"
    return None if schema.has_definition else f"the operator {name} is not supported"


def supported_operators() -> dict[str, str]:
    """Every operator that compiles, with what it needs of its operands."""
    by_definition = "through its definition in the standard"
    remarks = {name: by_definition for name, is_defined in _standard().items() if is_defined}
    remarks |= {name: operator.remark for name, operator in OPERATORS.items()}
    names = (name for name in remarks if name in OPERATORS or name not in REFUSED)
    return {name: remarks[name] for name in sorted(names, key=_order)}


def refused_operators() -> dict[str, str]:
    """The standard's operators that never compile, with the reason where there is one to give."""
    names = sorted(_standard().keys() - supported_operators().keys(), key=_order)
    return {name: REFUSED.get(name, "is not implemented") for name in names}


def _standard() -> dict[str, bool]:
    """For each operator of the standard, whether it is defined in terms of others."""
    schemas = {
        f"{source.domain}.{source.name}".lstrip("."): find_schema(
            source.domain, source.name, NEWEST_OPSET
        )
        for source in onnx.defs.get_all_schemas()
    }
    return {name: schema.has_definition for name, schema in schemas.items() if schema}


def _order(name: str) -> tuple[bool, str]:
    return "." in name, name.lower()
