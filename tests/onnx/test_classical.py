"""The `ai.onnx.ml` domain, against onnxruntime."""

import numpy as np
import pytest

from rowcast.dialects.evaluate import evaluate
from rowcast.support.errors import UnsupportedError
from tests.onnx.support import Fed, check_node, floats, ints, load, one_node
from tests.support.cli import succeed
from tests.support.onnx_models import assert_close, node, normal, oracle, save_model

ML = {"domain": "ai.onnx.ml"}
X = normal(5, 4)
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]


def linear(rows):
    weights = normal(rows, 4, scale=0.05).ravel()
    return {"coefficients": weights.tolist(), "intercepts": np.linspace(0.4, 0.6, rows).tolist()}


@pytest.mark.parametrize("x", [X, X.astype(np.float64), (X * 9).astype(np.int64), X[0]])
def test_scaler(tmp_path, x):
    check_node(
        tmp_path, "Scaler", x, offset=[1.0, 2.0, 3.0, 4.0], scale=[0.5, 2.0, 1.0, -1.0], **ML
    )
    check_node(tmp_path, "Scaler", x, offset=[1.5], scale=[0.5], **ML)


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(tmp_path, norm):
    check_node(tmp_path, "Normalizer", np.vstack([X, -abs(X), X * 0]), norm=norm, **ML)


def test_binarizer_and_imputer(tmp_path):
    check_node(tmp_path, "Binarizer", floats(0, 0.5, 0.6, -1), threshold=0.5, **ML)
    gaps = {"imputed_value_floats": [7.0, 8.0], "replaced_value_float": np.nan}
    check_node(tmp_path, "Imputer", floats(1, np.nan, np.nan, 2).reshape(2, 2), **gaps, **ML)


@pytest.mark.parametrize("x", [X, ints(7, 8, 9, 10)])
def test_array_feature_extractor(tmp_path, x):
    check_node(tmp_path, "ArrayFeatureExtractor", x, Fed([[3], [0], [3]]), **ML)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("rows", [1, 3])
def test_linear_regressor(tmp_path, rows, transform):
    attributes = linear(rows) | {"targets": rows, "post_transform": transform}
    check_node(tmp_path, "LinearRegressor", X, **attributes, **ML, tolerance=1e-3)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("rows", "labels"), [(1, [4, 9]), (2, [4, 9]), (3, [7, -2, 1 << 40])])
def test_linear_classifier(tmp_path, rows, labels, transform):
    attributes = linear(rows) | {"classlabels_ints": labels, "post_transform": transform}
    if (rows, transform) == (1, "PROBIT"):
        pytest.skip("onnxruntime leaves half of this result unwritten")
    x = X if transform == "PROBIT" else X * 20
    check_node(tmp_path, "LinearClassifier", x, results=2, **attributes, **ML, tolerance=1e-3)


def test_the_advice_for_labels_of_text_works(tmp_path):
    attributes = linear(2) | {"classlabels_strings": ["no", "yes"]}
    model, inputs = one_node("LinearClassifier", X, results=2, **attributes, **ML)
    with pytest.raises(UnsupportedError, match=r"strings for labels.*--output-at out1"):
        load(tmp_path, model)
    got = evaluate(load(tmp_path, model, outputs=["out1"]), inputs)
    assert_close(got, {"out1": oracle(model, inputs)["out1"]})


def test_the_default_export_with_a_map_verifies(tmp_path):
    labels = [3, 5, 8]
    nodes = [
        node("LinearClassifier", "x", "label scores", classlabels_ints=labels, **linear(3), **ML),
        node("ZipMap", "scores", "map", classlabels_int64s=labels, **ML),
    ]
    succeed("verify", save_model(tmp_path, nodes, {"x": X}, outputs=["label", "map"]))
