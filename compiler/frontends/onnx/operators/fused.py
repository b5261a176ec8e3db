"""What onnxruntime's optimisers make of products, activations and norms."""

from onnx import helper

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32
from rowcast.frontends.composites import functions, indexing
from rowcast.frontends.onnx.apply import apply_operator
from rowcast.frontends.onnx.node import OPERATORS, Node, operator
from rowcast.frontends.onnx.operators import normalisation, products, windows
from rowcast.frontends.onnx.schemas import find_schema
from rowcast.support.errors import UnsupportedError

_ACTIVATIONS = {
    **dict.fromkeys(["HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"], ()),
    **dict.fromkeys(["Elu", "LeakyRelu", "ThresholdedRelu"], ("alpha",)),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}
"""The standard operators that can be fused, with their attributes in a `FusedConv`'s order."""
_ACTIVATION_OPSET = 10
"""The last in which the bounds of `Clip` are attributes."""
_BERT_EPSILON = 1e-12


def _activated(node: Node, x: Tensor) -> Tensor:
    if not (name := node.get("activation")):
        return x
    schema = find_schema("", name, _ACTIVATION_OPSET)
    if name not in _ACTIVATIONS or schema is None:
        raise UnsupportedError(f"{node.op_type} has no activation {name!r}")
    listed = dict(zip(_ACTIVATIONS[name], node.get("activation_params", ()), strict=False))
    attributes = {
        key: node.get(f"activation_{key}", listed.get(key, schema.defaults[key].f))
        for key in _ACTIVATIONS[name]
    }
    alone = Node(helper.make_node(name, ["x"], ["y"]), node.name, schema.version, attributes, [x])
    (result,) = apply_operator(OPERATORS[name], alone, schema)
    assert isinstance(result, Tensor)
    return result


def _plus(x: Tensor, *terms: Tensor | None) -> Tensor:
    return sum((term.astype(x.dtype) for term in terms if term is not None), start=x)


@operator("com.microsoft.FusedConv", keeps_type=True)
def fused_conv(
    node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None, addend: Tensor | None = None
) -> Tensor:
    return _activated(node, _plus(windows.conv(node.with_defaults(group=1), x, w, bias), addend))


@operator("com.microsoft.FusedGemm", keeps_type=True)
def fused_gemm(node: Node, left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
    plain = node.with_defaults(alpha=1.0, beta=1.0, transA=0, transB=0)
    return _activated(node, products.gemm(plain, left, right, addend))


@operator(
    "com.microsoft.FusedMatMul com.microsoft.FusedMatMulActivation com.microsoft.TransposeMatMul",
    keeps_type=True,
)
def fused_matmul(node: Node, left: Tensor, right: Tensor) -> Tensor:
    def arranged(x: Tensor, side: str) -> Tensor:
        x = b.moveaxis(x, 0, -2) if node.get(f"transBatch{side}") else x
        return products.transposed(x) if node.get(f"trans{side}") and x.ndim > 1 else x

    result = products.product(arranged(left, "A"), arranged(right, "B"))
    return _activated(node, products.scaled(result, node.get("alpha", 1.0)))


@operator(
    "com.microsoft.BiasGelu com.microsoft.FastGelu com.microsoft.Gelu",
    in_fp32=True,
    keeps_type=True,
)
def gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return functions.gelu(_plus(x, bias), approximate=node.op_type == "FastGelu")


@operator("com.microsoft.QuickGelu", in_fp32=True, keeps_type=True)
def quick_gelu(node: Node, x: Tensor) -> Tensor:
    return x * b.logistic(products.scaled(x, node.get("alpha", 1.702)))


@operator("SimplifiedLayerNormalization", in_fp32=True)
def simplified_norm(node: Node, x: Tensor, scale: Tensor) -> list[Tensor]:
    axes = normalisation.trailing_axes(node.with_defaults(axis=-1), x)
    factor = normalisation.inverse_rms(x, axes, node.get("epsilon", 1e-5))
    return [(x * factor * scale).astype(node.tensor(1).dtype), factor]


@operator("com.microsoft.SkipLayerNormalization", in_fp32=True)
def skip_norm(
    node: Node,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
) -> list[Tensor]:
    total, stored = _plus(x, skip, bias), node.tensor(0).dtype
    result, mean, factor = _normalised(node, total, scale, shift)
    return [result.astype(stored), mean, factor, total.astype(stored)]


@operator("com.microsoft.SkipSimplifiedLayerNormalization", in_fp32=True)
def skip_simplified_norm(
    node: Node, x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None
) -> list[Tensor]:
    total, stored = _plus(x, skip, bias), node.tensor(0).dtype
    factor = normalisation.inverse_rms(total, (x.ndim - 1,), node.get("epsilon", _BERT_EPSILON))
    result = total * factor * scale
    return [result.astype(stored), b.zeros(factor.shape), factor, total.astype(stored)]


def _normalised(
    node: Node, x: Tensor, scale: Tensor, shift: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    epsilon = node.get("epsilon", _BERT_EPSILON)
    normal, mean, factor = normalisation.standardised(x, (x.ndim - 1,), epsilon)
    return _plus(normal * scale.astype(F32), shift), mean, factor


@operator("com.microsoft.EmbedLayerNormalization")
def embed_norm(
    node: Node,
    words: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
) -> list[Tensor]:
    positions = b.iota((1, words.shape[1]), 1) if positions is None else positions
    tables = (words, word_table), (positions, position_table), (segments, segment_table)
    total = _plus(*(_rows(node, *pair).astype(F32) for pair in _present(tables)))
    result, _, _ = _normalised(node, total, scale, shift)
    return [result.astype(scale.dtype), _lengths(words, mask), total.astype(scale.dtype)]


@operator("com.microsoft.QEmbedLayerNormalization")
def quantised_embed_norm(
    node: Node, words: Tensor, segments: Tensor | None, *operands: Tensor
) -> list[Tensor]:
    codes, mask, scales, zeros = operands[:5], operands[5], operands[6:11], operands[11:]

    def real(position: int, part: Tensor) -> Tensor:
        return (part.astype(F32) - zeros[position].astype(F32)) * scales[position]

    ids = [words, b.iota((1, words.shape[1]), 1), segments]
    pairs = enumerate(_present(tuple(zip(ids, codes, strict=False))))
    total = _plus(*(real(position, _rows(node, *pair)) for position, pair in pairs))
    result, _, _ = _normalised(node, total, real(3, codes[3]), real(4, codes[4]))
    return [result, _lengths(words, mask)]


def _present(
    pairs: tuple[tuple[Tensor | None, Tensor | None], ...],
) -> list[tuple[Tensor, Tensor]]:
    return [(ids, table) for ids, table in pairs if ids is not None and table is not None]


def _rows(node: Node, ids: Tensor, table: Tensor) -> Tensor:
    return indexing.look_up(table, ids, 0, node.label)


def _lengths(words: Tensor, mask: Tensor | None) -> Tensor:
    return b.zeros(words.shape[:1], I32) if mask is None else (mask == 1).astype(I32).sum(1)
