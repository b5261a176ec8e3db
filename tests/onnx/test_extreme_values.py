"""Composite operators on infinities, NaN, subnormals and large integers, after the graph passes."""

import numpy as np
import pytest

from rowcast.dialects.evaluate import evaluate
from rowcast.passes.graph import graph_passes
from rowcast.passes.manager import PassRunner
from tests.graph.support import SETTINGS, normal
from tests.onnx.support import Fed, floats, ints, load, one_node
from tests.support.onnx_models import oracle


def computed(folder, model, inputs):
    module = load(folder, model)
    PassRunner(SETTINGS).run(module, graph_passes(SETTINGS))
    return evaluate(module, inputs)


def agrees(folder, *arguments, rtol=1e-5, atol=0, **keywords):
    model, inputs = one_node(*arguments, **keywords)
    got = computed(folder, model, inputs)
    for name, want in oracle(model, inputs).items():
        np.testing.assert_allclose(got[name], want, rtol, atol, strict=True)


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3]},
        {"strides": [5, 1], "output_padding": [3, 0]},
        {"strides": [2, 3], "dilations": [2, 2], "pads": [1, 0, 2, 3]},
        {"strides": [2, 4], "dilations": [5, 6], "pads": [13, 0, 0, 30]},
    ],
)
@pytest.mark.parametrize("infinite", ["input", "weight", "run-time weight"])
def test_an_infinity_in_a_transposed_convolution_stays_in_its_taps(tmp_path, attributes, infinite):
    x, w = normal(1, 4, 4, 5), normal(4, 3, 3, 4)
    (x if infinite == "input" else w)[0, 1, 2, 0] = np.inf
    w = Fed(w) if infinite == "run-time weight" else w
    agrees(tmp_path, "ConvTranspose", x, w, group=2, atol=1e-5, **attributes)


@pytest.mark.parametrize(
    ("size", "attributes"),
    [
        (48, {"mode": "linear"}),
        (72, {"mode": "cubic"}),
        (47, {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
        (8, {"mode": "linear"}),
        (5, {"mode": "linear", "antialias": 1}),
        (12, {"mode": "cubic", "antialias": 1}),
    ],
)
def test_an_infinity_in_a_resize_reaches_only_what_gives_it_weight(tmp_path, size, attributes):
    """onnxruntime gives the weights, as the resized rows of an identity matrix."""
    eye = np.eye(24, dtype=np.float32)
    model, _ = one_node("Resize", eye, None, None, ints(24, size), **attributes)
    weights = oracle(model, {"in0": eye})["out0"]
    got = computed(tmp_path, model, {"in0": np.where(eye == 1, np.inf, eye)})["out0"]
    want = np.where(abs(weights) < 1e-5, 0, np.copysign(np.inf, weights))
    np.testing.assert_array_equal(got[2:-2], want[2:-2])


def test_a_resize_of_integers_keeps_whole_results_whole(tmp_path):
    x = np.arange(256, dtype=np.uint8).reshape(1, 256, 1, 1).repeat(3, 2).repeat(3, 3)
    model, inputs = one_node("Resize", x, None, None, ints(1, 256, 7, 11), mode="linear")
    assert (computed(tmp_path, model, inputs)["out0"] == x[:, :, :1, :1]).all()
    large = np.int32([[860764980, 16777217]])
    agrees(tmp_path, "Resize", large, None, floats(1, 2), rtol=0)


def test_columns_of_large_integers(tmp_path):
    x = np.int32([[[16777217, 1], [1, 860764981]]])
    model, inputs = one_node("Col2Im", x, ints(1, 3), ints(1, 2))
    assert computed(tmp_path, model, inputs)["out0"].ravel().tolist() == [16777217, 2, 860764981]


@pytest.mark.parametrize("p", [1, 2])
def test_a_norm_of_one_element_is_one(tmp_path, p):
    tiny = 1e-40 if p == 1 else 2.0**-70
    agrees(tmp_path, "LpNormalization", floats([41, 0], [0, -tiny], [0, 0]), p=p, rtol=0)


def test_the_average_of_equal_numbers_is_that_number(tmp_path):
    agrees(tmp_path, "AveragePool", np.ones((1, 1, 45), np.float32), kernel_shape=[41], rtol=0)


def test_the_index_of_a_nan_maximum_is_in_its_window(tmp_path):
    x = floats([[1, np.nan, 3, 2]])
    model, inputs = one_node("MaxPool", x, kernel_shape=[2], strides=[2], results=2)
    assert computed(tmp_path, model, inputs)["out1"].ravel().tolist() == [1, 2]


@pytest.mark.parametrize("reverse", [0, 1])
def test_a_running_product_overflows_only_if_it_must(tmp_path, reverse):
    x, order = floats([1e-30, 1e30, 1e30, 1e-30], [0, 1e30, 1e30, 1e30]), -1 if reverse else 1
    model, inputs = one_node("CumProd", x[:, ::order], np.int64(1), opset=26, reverse=reverse)
    np.testing.assert_array_equal(
        computed(tmp_path, model, inputs)["out0"], x.cumprod(1)[:, ::order]
    )


@pytest.mark.parametrize("op_type", ["Sinh", "Asinh", "Atanh"])
def test_odd_functions_keep_the_sign_of_zero(tmp_path, op_type):
    got = computed(tmp_path, *one_node(op_type, floats(-0.0, 0.0)))["out0"]
    assert np.signbit(got).tolist() == [True, False]


def test_an_inverse_real_transform_ignores_the_parts_that_numpy_does(tmp_path):
    x = floats([[1, np.inf], [2, 3], [4, np.nan]])
    model, inputs = one_node("DFT", x, inverse=1, onesided=1)
    got = computed(tmp_path, model, inputs)["out0"]
    np.testing.assert_allclose(got.ravel(), np.fft.irfft([1, 2 + 3j, 4]), atol=1e-6)


def test_a_closed_update_gate_keeps_a_small_state(tmp_path):
    w, r = floats([[200], [0], [1]]), np.zeros((1, 3, 1), np.float32)
    x, hidden = floats([[1]]), Fed(floats([[1e-10]]))
    agrees(tmp_path, "GRU", x, w, r, None, None, hidden, hidden_size=1)
