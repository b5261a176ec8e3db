"""Restates a node from before opset 7 in the terms that the operators' importers know."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32
from rowcast.frontends.onnx.node import Node
from rowcast.support.errors import UnsupportedError

_FIRST_MODERN_OPSET = 7


def modernised(node: Node) -> Node:
    upgrade, since = _UPGRADES.get(node.op_type, (None, 0))
    is_old = node.version < since and node.proto.domain in ("", "ai.onnx")
    return upgrade(node) if upgrade and is_old else node


def _aligned(node: Node, axis: int) -> Node:
    """The second operand's axes start at `axis` of the first, where they now end with it."""
    x, y = node.tensor(0), node.tensor(1)
    spare = x.ndim - b.axis_in(axis, x.ndim) - y.ndim
    return replace(node, inputs=[x, y.reshape(*y.shape, *[1] * spare)])


def _binary(node: Node) -> Node:
    return (
        _aligned(node, node["axis"])
        if node.get("broadcast") and "axis" in node.attributes
        else node
    )


def _prelu(node: Node) -> Node:
    return _aligned(node, 1) if node.tensor(1).ndim == 1 < node.tensor(0).ndim else node


def _cast(node: Node) -> Node:
    return replace(node, attributes={"to": TensorProto.DataType.Value(node["to"])})


def _with_operand(node: Node, operand: Tensor) -> Node:
    return replace(node, inputs=[node.tensor(0), operand])


def _tile(node: Node) -> Node:
    repeats = [1] * node.tensor(0).ndim
    repeats[node.integer(node.tensor(2), "axis")] = node.integer(node.tensor(1), "count")
    return _with_operand(node, b.constant(repeats))


def _upsample(node: Node) -> Node:
    scales = [1.0, 1.0, node["height_scale"], node["width_scale"]]
    mode = {"bilinear": "linear"}.get(node["mode"], node["mode"])
    return replace(node, version=_FIRST_MODERN_OPSET, attributes={"scales": scales, "mode": mode})


def _for_inference(node: Node) -> Node:
    if not node["is_test"]:
        raise UnsupportedError(f"{node.op_type} is in training mode; export it for inference")
    return node


_BROADCASTING = "Add And Div Equal Greater Less Mul Or Pow Sub Xor"
_WIDEST = float(np.finfo(F32).max)
_UPGRADES: dict[str, tuple[Callable[[Node], Node], int]] = {
    **dict.fromkeys(_BROADCASTING.split(), (_binary, 7)),
    "BatchNormalization": (_for_inference, 7),
    "Cast": (_cast, 6),
    "Clip": (lambda node: node.with_defaults(min=-_WIDEST, max=_WIDEST), 6),
    "Concat": (lambda node: node.with_defaults(axis=1), 4),
    "Dropout": (_for_inference, 7),
    "Pad": (lambda node: node.with_defaults(pads=node["paddings"]), 2),
    "PRelu": (_prelu, 7),
    "Reshape": (lambda node: _with_operand(node, b.constant(node["shape"])), 5),
    "Split": (lambda node: node.with_defaults(axis=0), 2),
    "Tile": (_tile, 6),
    "Upsample": (_upsample, 7),
}
"""Each with the version from which the operator needs none."""
