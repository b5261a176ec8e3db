"""The `ai.onnx.ml` domain, as far as scikit-learn's linear models and perceptrons use it."""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I64
from rowcast.frontends.composites import functions, indexing
from rowcast.frontends.composites.ranking import argmax
from rowcast.frontends.onnx.node import Node, Results, operator
from rowcast.frontends.onnx.values import Refused

_NEGLIGIBLE_SCORE = 1e-7
_WINITZKI = 0.147
"""The constant of the approximate inverse of erf that the standard's reference uses."""


def _floats(node: Node, attribute: str, default: float | None = None) -> Tensor:
    values = node[attribute] if default is None else node.get(attribute) or [default]
    return b.constant(np.array(values, F32))


@operator("ai.onnx.ml.Scaler")
def scaler(node: Node, x: Tensor) -> Tensor:
    wide = x if x.dtype.kind == "f" else x.astype(F32)
    offset, scale = _floats(node, "offset", 0), _floats(node, "scale", 1)
    return ((wide - offset.astype(wide.dtype)) * scale.astype(wide.dtype)).astype(F32)


@operator("ai.onnx.ml.Normalizer")
def normalizer(node: Node, x: Tensor) -> Tensor:
    x, norm = x.astype(F32), node.choice("norm", "MAX", "L1", "L2")
    if norm == "MAX":
        size = x.max(-1, keepdims=True)
    elif norm == "L1":
        size = abs(x).sum(-1, keepdims=True)
    else:
        size = b.sqrt((x * x).sum(-1, keepdims=True))
    return b.where(size == 0, x, x / size)


@operator("ai.onnx.ml.Binarizer")
def binarizer(node: Node, x: Tensor) -> Tensor:
    threshold: float = node["threshold"]
    return x > (threshold if x.dtype.kind == "f" else math.floor(threshold))


@operator("ai.onnx.ml.Imputer")
def imputer(node: Node, x: Tensor) -> Tensor:
    kind = "float" if x.dtype.kind == "f" else "int64"
    missing = node[f"replaced_value_{kind}"]
    values = np.array(node[f"imputed_value_{kind}s"], x.dtype)
    return b.where(b.isnan(x) if math.isnan(missing) else x == missing, values, x)


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return indexing.look_up(_as_rows(x), indices.reshape(indices.size), -1, node.label)


@operator("ai.onnx.ml.ZipMap", "gives a matrix, whose columns are in the order of the labels")
def zip_map(_node: Node, x: Tensor) -> Tensor:
    return _as_rows(x)


@operator("ai.onnx.ml.LinearRegressor")
def linear_regressor(node: Node, x: Tensor) -> Tensor:
    return _transformed(node, _linear(node, x))


@operator("ai.onnx.ml.LinearClassifier", "integer labels, or only the scores")
def linear_classifier(node: Node, x: Tensor) -> Results:
    scores = _linear(node, x)
    labels = node.get("classlabels_ints") or node["classlabels_strings"]
    if scores.shape[1] > 1:
        best, scores = argmax(scores, 1), _transformed(node, scores)
    elif len(labels) == 2:
        best, scores = (scores[:, 0] > 0).astype(I64), _for_both_classes(node, scores)
    else:
        best, labels, scores = (scores[:, 0] > 0).astype(I64), [0, 1], _transformed(node, scores)
    if isinstance(labels[0], str):
        advice = f"take only its scores, with --output-at {node.proto.output[1]}"
        return [Refused(node.name, f"LinearClassifier has strings for labels; {advice}"), scores]
    return [b.take(np.array(labels, I64), best), scores]


def _for_both_classes(node: Node, score: Tensor) -> Tensor:
    if node["post_transform"] == "LOGISTIC":
        return b.logistic(b.concatenate([-score, score], 1))
    both = b.concatenate([1 - score, score], 1)
    return _probit(both) if node["post_transform"] == "PROBIT" else both


def _as_rows(x: Tensor) -> Tensor:
    return x[None] if x.ndim == 1 else x


def _linear(node: Node, x: Tensor) -> Tensor:
    weights = _floats(node, "coefficients").reshape(-1, x.shape[-1])
    return _as_rows(x).astype(F32) @ weights.T + _floats(node, "intercepts", 0)


def _transformed(node: Node, scores: Tensor) -> Tensor:
    kind = node.choice("post_transform", "NONE", "LOGISTIC", "PROBIT", "SOFTMAX", "SOFTMAX_ZERO")
    if kind == "PROBIT":
        return _probit(scores)
    if kind == "NONE" or scores.shape[1] == 1:
        return scores
    if kind == "SOFTMAX_ZERO":
        is_zero = abs(scores) <= _NEGLIGIBLE_SCORE
        return b.where(is_zero, 0, functions.softmax(b.where(is_zero, -np.inf, scores)))
    return b.logistic(scores) if kind == "LOGISTIC" else functions.softmax(scores)


def _probit(probability: Tensor) -> Tensor:
    centred = probability * 2 - 1
    logarithm = b.log((1 - centred) * (1 + centred))
    middle = logarithm * 0.5 + 2 / (math.pi * _WINITZKI)
    square = b.sqrt(middle * middle - logarithm * (1 / _WINITZKI)) - middle
    return b.sign(centred) * b.sqrt(square * 2)
