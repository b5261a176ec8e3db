"""Quantised models give onnxruntime's answer, and multiply bytes to get it."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from rowcast.dialects import read
from rowcast.dialects.evaluate import evaluate
from tests.onnx.support import Fed, check, check_node, floats, ints, load, one_node, ops_named
from tests.support.onnx_models import make_model, node, normal, oracle


def codes(*shape, dtype=np.uint8):
    """Signed weights keep to seven bits: on some processors onnxruntime saturates beyond that."""
    low, high = (0, 256) if dtype == np.uint8 else (-64, 64)
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def assert_integer_products(module):
    products = ops_named(module, "dsp.dot_general") + ops_named(module, "dsp.convolution")
    assert products
    for product in products:
        assert [read.dtype_of(operand).itemsize for operand in product.operands] == [1, 1]
        assert read.dtype_of(product.result) == np.int32


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("fed", [np.asarray, Fed])
def test_integer_products_with_zero_points(tmp_path, dtype, fed):
    zeros = fed(np.uint8(121)), fed(dtype(9))
    right, w = fed(codes(7, 5, dtype=dtype)), fed(codes(6, 2, 3, 2, dtype=dtype))
    assert_integer_products(check_node(tmp_path, "MatMulInteger", codes(2, 3, 7), right, *zeros))
    window = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
    assert_integer_products(
        check_node(tmp_path, "ConvInteger", codes(2, 4, 6, 5), w, *zeros, **window)
    )


def test_quantising_rounds_ties_to_even_and_saturates(tmp_path):
    x = floats(-1e9, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1e9, np.inf) * 4
    for zero in (np.int8(-3), np.uint8(200), np.int16(7)):
        check_node(tmp_path, "QuantizeLinear", x, np.float32(4), zero)


def test_scales_along_the_summed_axis_fall_back_to_floats(tmp_path):
    nodes = [
        node("DequantizeLinear", "x step", "real"),
        node("DequantizeLinear", "w steps", "weights", axis=0),
        node("MatMul", "real weights", "y"),
    ]
    weights = {"w": codes(3, 4, dtype=np.int8), "step": np.float32(0.1), "steps": floats(1, 2, 3)}
    inputs = {"x": codes(2, 3)}
    check(tmp_path, make_model(nodes, inputs, weights), inputs)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@pytest.fixture
def network(tmp_path):
    nodes = [
        node("Conv", "x w bias", "a", pads=[1, 1, 1, 1]),
        node("LeakyRelu", "a", "b"),
        node("Add", "b x", "c"),
        node("Sigmoid", "c", "gate"),
        node("Mul", "c gate", "d"),
        node("Concat", "d x", "e", axis=1),
        node("AveragePool", "e", "f", kernel_shape=[3, 1]),  # An odd count gives no rounding ties.
        node("GlobalAveragePool", "f", "g"),
        node("Reshape", "g flat", "h"),
        node("Gemm", "h first offset", "i", transB=1),
        node("MatMul", "i second", "logits"),
        node("Softmax", "logits", "y"),
    ]
    weights = {"w": normal(4, 4, 3, 3, scale=0.2), "bias": normal(4), "flat": ints(2, 8)}
    weights |= {"first": normal(6, 8), "offset": normal(6), "second": normal(6, 5, scale=0.3)}
    inputs = {"x": normal(2, 4, 7, 5)}
    onnx.save(make_model(nodes, inputs, weights, ["logits", "y"]), tmp_path / "float.onnx")
    return tmp_path / "float.onnx", inputs


def assert_within_a_step(folder, inputs):
    model = onnx.load(folder / "quantised.onnx")
    module = load(folder, model)
    assert_integer_products(module)
    got = evaluate(module, inputs)
    for name, want in oracle(model, inputs).items():
        np.testing.assert_allclose(got[name], want, atol=np.abs(want).max() / 100)


@pytest.mark.parametrize("form", quantization.QuantFormat)
@pytest.mark.parametrize("per_channel", [False, True])
def test_models_from_the_static_quantiser(tmp_path, network, form, per_channel):
    path, inputs = network
    options = {
        "per_channel": per_channel,
        "reduce_range": True,
        "activation_type": quantization.QuantType.QUInt8,
    }
    quantization.quantize_static(
        path, tmp_path / "quantised.onnx", Samples([inputs]), form, **options
    )
    assert_within_a_step(tmp_path, inputs)


def test_models_from_the_dynamic_quantiser(tmp_path, network):
    path, inputs = network
    weights = quantization.QuantType.QUInt8
    quantization.quantize_dynamic(path, tmp_path / "quantised.onnx", weight_type=weights)
    assert_within_a_step(tmp_path, inputs)


def test_a_half_precision_scale_does_not_round_a_single_precision_result(tmp_path):
    x, scale = codes(20), np.float16(0.1)
    to_single = {"output_dtype": onnx.TensorProto.FLOAT, "opset": 23}
    model, inputs = one_node("DequantizeLinear", x, scale, **to_single)
    got = evaluate(load(tmp_path, model), inputs)["out0"]
    np.testing.assert_array_equal(got, x * np.float32(scale), strict=True)
