"""Quantised operators, with random scales, against LiteRT's reference kernels: bit for bit."""

import numpy as np
import pytest

from tests.tensorflow.running import assert_same, both_ways, evaluated
from tests.tflite.flatbuffer import Operator, Tensor, ints, result, weight, write_model

IMAGE = (2, 7, 6, 4)


class Draw:
    """Random tensors of one type. On even seeds, scales are powers of two, so ties occur."""

    def __init__(self, dtype, seed):
        self.dtype, self.seed, self.rng = dtype, seed, np.random.default_rng(seed)
        self.limits = np.iinfo(dtype)
        self.activation = {"fused_activation_function": [0, 0, 1, 3][seed % 4]}

    def scale(self, about, count=None):
        exponent = np.log2(about) + self.rng.uniform(-1, 1, count)
        return np.float32(2 ** (exponent if self.seed % 2 else np.round(exponent)))

    def tensor(self, shape, about=0.05):
        data = self.rng.integers(self.limits.min, self.limits.max + 1, shape).astype(self.dtype)
        if self.dtype == np.int16:
            return Tensor(data, self.scale(about / 256))
        return Tensor(data, self.scale(about), int(self.limits.min + self.rng.integers(20, 236)))

    def like(self, x, shape):
        return result(shape, self.dtype, x.scale, x.zero_point)

    def layer(self, x, shape, axis):
        """Weights and bias. Signed weights have a scale a channel, and no zero point."""
        w = self.tensor(shape, 0.004)
        if self.dtype != np.uint8:
            codes = self.rng.integers(-127, 128, shape, np.int8)
            w = Tensor(codes, self.scale(0.004, shape[axis]), 0, axis)
        bias = self.rng.integers(-3000, 3000, shape[axis])
        return weight(w.data, w.scale, w.zero_point, w.axis), weight(
            bias,
            w.scale * x.scale,
            dtype=np.int64 if self.dtype == np.int16 and (self.seed < 3 or axis) else np.int32,
        )


def convolution(d):
    x, options = d.tensor(IMAGE), {"stride_h": 2, "stride_w": 1, "dilation_w_factor": 2}
    inputs = [x, *d.layer(x, (5, 3, 2, 4), 0)]
    return Operator("CONV_2D", inputs, [d.tensor((2, 4, 6, 5))], "Conv2D", options | d.activation)


def depthwise(d):
    x, options = d.tensor(IMAGE), {"stride_h": 1, "stride_w": 2, "depth_multiplier": 2}
    inputs, outputs = [x, *d.layer(x, (1, 3, 3, 8), 3)], [d.tensor((2, 7, 3, 8))]
    return Operator("DEPTHWISE_CONV_2D", inputs, outputs, "DepthwiseConv2D", options | d.activation)


def transposed(d):
    x, shape = d.tensor(IMAGE), (2, 14, 12, 3)
    w, bias = d.layer(x, (3, 3, 4, 4), 0)
    inputs, options = [ints(shape), w, x, bias], {"stride_h": 2, "stride_w": 2}
    return Operator("TRANSPOSE_CONV", inputs, [d.tensor(shape)], "TransposeConv", options)


def dense(d):
    x = d.tensor((200, 12))
    w, bias = d.layer(x, (30, 12), 0)
    if d.seed % 3 and d.dtype == np.int8:
        w.scale, bias.scale = w.scale[0], bias.scale[0]
    outputs = [d.tensor((200, 30))]
    return Operator("FULLY_CONNECTED", [x, w, bias], outputs, "FullyConnected", d.activation)


def batched(d):
    inputs, outputs = [d.tensor((2, 30, 5)), d.tensor((2, 40, 5))], [d.tensor((2, 30, 40), 0.5)]
    return Operator("BATCH_MATMUL", inputs, outputs, "BatchMatMul", {"adj_y": True})


def binary(name, table="", about=0.1):
    def make(d):
        inputs, outputs = [d.tensor((60, 50)), d.tensor((50,))], [d.tensor((60, 50), about)]
        if d.dtype == np.int16 and d.seed % 2 == 0:  # LiteRT then only shifts one term.
            inputs[0].scale = outputs[0].scale = 4 * inputs[1].scale
        shifts = {"pot_scale_int16": False} if name == "ADD" else {}  # Its reference kernel aborts.
        return Operator(name, inputs, outputs, table, d.activation | shifts if table else {})

    return make


def unary(name, table="", **options):
    def make(d):
        return Operator(name, [d.tensor((40, 50))], [d.tensor((40, 50), 0.03)], table, options)

    return make


def saturating(name, scale, zero_point, table="", **options):
    def make(d):
        steps = (2**-15, 0) if d.dtype == np.int16 else (scale, zero_point + d.limits.min)
        output = result((100, 12), d.dtype, *steps)
        return Operator(name, [d.tensor((100, 12), 0.03 * (1 + d.seed))], [output], table, options)

    return make


def pool(name):
    def make(d):
        x, options = d.tensor(IMAGE), {"stride_h": 2, "stride_w": 1, "filter_height": 3}
        x.zero_point = 0 if d.dtype == np.int16 else d.limits.min + 110
        options |= {"filter_width": 4} | d.activation
        return Operator(name, [x], [d.like(x, (2, 4, 6, 4))], "Pool2D", options)

    return make


def reducer(name, about):
    def make(d):
        inputs = [d.tensor((9, 5, 3, 40)), ints(1, 2)]
        return Operator(name, inputs, [d.tensor((9, 40), about)], "Reducer", {"keep_dims": False})

    return make


def padding(d):
    x = d.tensor((3, 4))
    return Operator("PAD", [x, ints([1, 0], [2, 1])], [d.like(x, (4, 7))])


def bilinear(d):
    x, options = d.tensor(IMAGE), {"half_pixel_centers": True}
    outputs = [d.like(x, (2, 14, 9, 4))]
    return Operator("RESIZE_BILINEAR", [x, ints(14, 9)], outputs, "ResizeBilinear", options)


EXACT = {
    "conv": convolution,
    "depthwise": depthwise,
    "transposed": transposed,
    "dense": dense,
    "batched": batched,
    "add": binary("ADD", "Add"),
    "sub": binary("SUB", "Sub"),
    "mul": binary("MUL", "Mul", 0.3),
    "squared difference": binary("SQUARED_DIFFERENCE", about=0.5),
    "prelu": binary("PRELU"),
    "quantize": unary("QUANTIZE"),
    "relu": unary("RELU"),
    "relu6": unary("RELU6"),
    "leaky": unary("LEAKY_RELU", "LeakyRelu", alpha=0.3),
    "hard swish": unary("HARD_SWISH"),
    "softmax": saturating("SOFTMAX", 1 / 256, 0, "Softmax", beta=1.0),
    "max pool": pool("MAX_POOL_2D"),
    "average pool": pool("AVERAGE_POOL_2D"),
    "mean": reducer("MEAN", 0.03),
    "sum": reducer("SUM", 0.3),
    "pad": padding,
    "logistic": saturating("LOGISTIC", 1 / 256, 0),
    "tanh": saturating("TANH", 1 / 128, 128),
    "gelu": unary("GELU", "Gelu"),
    "bilinear": bilinear,
}
NOT_IN = {
    np.int8: set(),
    np.uint8: {"batched", "squared difference"},
    np.int16: {"squared difference", "prelu", "hard swish", "gelu"},
}


@both_ways
@pytest.mark.parametrize(
    ("case", "dtype"),
    [(case, dtype) for case in EXACT for dtype, missing in NOT_IN.items() if case not in missing],
)
def test_operator(tmp_path, litert, load, case, dtype):
    for seed in range(4):
        path = tmp_path / f"{seed}.tflite"
        inputs = write_model(path, EXACT[case](Draw(dtype, seed)))
        (got,), (want,) = load(path)(inputs).values(), litert(path)(inputs).values()
        assert len(np.unique(want)) > 2
        assert_same(got, want, tolerance=(case, dtype) == ("bilinear", np.uint8))


@both_ways
def test_floats_are_quantised_with_ties_away_from_zero(tmp_path, load):
    x = Tensor(np.float32([0.25, -0.25, 0.75, 0.24999999, -1e30, 1e30]))
    stored = result((6,), np.int8, 0.5, 3)
    operators = Operator("QUANTIZE", [x], [stored]), Operator("DEQUANTIZE", [stored], [result(6)])
    inputs = write_model(tmp_path / "m.tflite", *operators)
    assert load(tmp_path / "m.tflite")(inputs)["t2"].tolist() == [0.5, -0.5, 1, 0, -65.5, 62]


@both_ways
@pytest.mark.parametrize(
    ("name", "wanted"), [("CONV_2D", [1, 0, 2]), ("FULLY_CONNECTED", [0, 0, 1])]
)
def test_convolutions_round_twice_and_dense_layers_once(tmp_path, load, name, wanted):
    """The exact values are 15/32, -15/32 and 47/32. Rounded to sixteenths first, two are ties."""
    x = Tensor(np.int8([15, -15, 47]).reshape(3, 1, 1, 1), 1.0)
    is_dense = name == "FULLY_CONNECTED"
    w = weight(np.ones((1, 1) if is_dense else (1, 1, 1, 1)), 1.0, dtype=np.int8)
    y = result((3, 1) if is_dense else (3, 1, 1, 1), np.int8, 32.0)
    table = ("FullyConnected", {}) if is_dense else ("Conv2D", {"stride_h": 1, "stride_w": 1})
    inputs = write_model(tmp_path / "m.tflite", Operator(name, [x, w, None], [y], *table))
    assert load(tmp_path / "m.tflite")(inputs)["t2"].ravel().tolist() == wanted


@pytest.mark.parametrize("name", ["CONV_2D", "BATCH_MATMUL"])
def test_the_product_of_the_scales_is_rounded_as_in_litert(tmp_path, litert, name):
    """With these scales, a sum of 3,509 tells a product in fp32 from one in fp64."""
    first, second, last = np.float32([0.33529118, 0.00348904, 0.02352848])
    if name == "CONV_2D":
        x, w = np.uint8([[[[121]]]]), np.uint8([[[[29]]]])
        options = "Conv2D", {"stride_w": 1, "stride_h": 1}
        operands = [Tensor(x, first), weight(w, second), weight(np.int32([0]), first * second)]
    else:
        x, w, options = np.int8([[121]]), np.int8([[29]]), ("BatchMatMul", {})
        operands = [Tensor(x, first), weight(w, second)]
    zero_point = np.iinfo(x.dtype).min
    operator = Operator(name, operands, [result(x.shape, x.dtype, last, zero_point)], *options)
    inputs = write_model(path := tmp_path / "m.tflite", operator)
    np.testing.assert_equal(evaluated(path)(inputs), litert(path)(inputs))
