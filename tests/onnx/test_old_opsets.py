"""Nodes from before opset 7, which onnxruntime no longer runs, against NumPy."""

import numpy as np
import pytest

from rowcast.dialects.evaluate import evaluate
from rowcast.support.errors import ModelError
from tests.onnx.support import load, one_node
from tests.support.onnx_models import normal

X, W = normal(2, 3, 3, 3), abs(normal(3))
CHANNELS = W[:, None, None]
CASES = [
    ("Add", 6, [W], {"broadcast": 1, "axis": 1}, X + CHANNELS),
    ("Mul", 1, [W], {"broadcast": 1}, X * W),
    ("Greater", 1, [W], {"broadcast": 1, "axis": 2}, W[:, None] < X),
    ("PRelu", 6, [W], {}, np.where(X < 0, X * CHANNELS, X)),
    ("Relu", 1, [], {"consumed_inputs": [1]}, X.clip(0)),
    ("Clip", 1, [], {"max": 0.5}, X.clip(None, 0.5)),
    ("Cast", 1, [], {"to": "INT32"}, X.astype(np.int32)),
    ("Reshape", 1, [], {"shape": [0, -1]}, X.reshape(2, -1)),
    ("Concat", 1, [X], {}, np.concatenate([X, X], 1)),
    ("Tile", 1, [np.float32(2), np.float32(1)], {}, np.tile(X, (1, 2, 1, 1))),
    (
        "Pad",
        1,
        [],
        {"paddings": [0, 0, 1, 0, 0, 0, 0, 2]},
        np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)]),
    ),
    ("Upsample", 1, [], {"height_scale": 2.0, "width_scale": 3.0}, X.repeat(2, 2).repeat(3, 3)),
    ("Dropout", 6, [], {"is_test": 1}, X),
    ("AveragePool", 1, [], {"kernel_shape": [3, 3]}, X.mean((2, 3), keepdims=True)),
    (
        "BatchNormalization",
        6,
        [W] * 4,
        {"is_test": 1, "epsilon": 0.0},
        (X - CHANNELS) * CHANNELS**0.5 + CHANNELS,
    ),
]


@pytest.mark.parametrize(("name", "opset", "operands", "attributes", "want"), CASES)
def test_node(tmp_path, name, opset, operands, attributes, want):
    model, inputs = one_node(name, X, *operands, opset=opset, **attributes)
    got = evaluate(load(tmp_path, model), inputs)["out0"]
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [("Cast", [], {"to": "NO_TYPE"}), ("Tile", [np.float32(2), np.float32(9)], {})],
)
def test_a_damaged_node_is_named(tmp_path, name, operands, attributes):
    with pytest.raises(ModelError, match=f"{name}.* is malformed"):
        load(tmp_path, one_node(name, X, *operands, opset=1, **attributes)[0])
