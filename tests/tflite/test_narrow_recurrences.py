"""Integer and dynamic-range layers, call after call, against LiteRT's kernels."""

import numpy as np
import pytest

from tests.tensorflow.running import assert_same, both_ways
from tests.tflite.flatbuffer import Operator, Tensor, ints, result, weight, write_model

FEATURES, UNITS = 10, 12


def codes(rng, shape, scale, dtype=np.int8, largest=127):
    values = rng.integers(-largest, largest + 1, shape)
    return weight(values, scale * rng.uniform(0.7, 1.3), dtype=dtype)


def state(shape, dtype, *quantisation):
    return Tensor(np.zeros(shape, dtype), *quantisation, is_variable=True)


def integer_lstm(rng, *features):
    out = 8 if "projection" in features else UNITS
    x = Tensor(rng.integers(-128, 128, (2, 5, FEATURES), np.int8), 0.03, 5)
    gates = ["coupled" not in features, True, True, True]
    peeks = [present and "peepholes" in features for present in gates[:3]]
    norms = [present and "normalised" in features for present in gates]

    def each(flags, *form, **keywords):
        return [codes(rng, *form, **keywords) if flag else None for flag in flags]

    operands = [
        x,
        *each(gates, (UNITS, FEATURES), 0.004),
        *each(gates, (UNITS, out), 0.004),
        *each(peeks, UNITS, 2e-5, np.int16, 30000),
        *each(gates, UNITS, 1e-4, np.int32, 3000),
        *each([out != UNITS], (out, UNITS), 0.006),
        *each([out != UNITS], out, 1e-4, np.int32, 3000),
        state((2, out), np.int8, 0.007, -3),
        state((2, UNITS), np.int16, 2.0 ** -rng.integers(10, 14)),
        *each(norms, UNITS, 3e-5, np.int16, 30000),
    ]
    inner = [result((0,), np.int16, 3e-4 * (1 + gate / 7)) for gate in range(4)]
    options = {"fused_activation_function": 4, "cell_clip": 1.5 * ("clipped" in features)}
    return Operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        [result((2, 5, out), np.int8, 0.007, -3)],
        "UnidirectionalSequenceLSTM",
        options,
        [*inner, result((0,), np.int8, 0.007, -3)],
    )


def integer_svdf(rng):
    x = Tensor(rng.integers(-128, 128, (2, FEATURES), np.int8), 0.03, 5)
    operands = [
        x,
        codes(rng, (UNITS, FEATURES), 0.004),
        codes(rng, (UNITS, 3), 2e-5, np.int16, 15000),
        codes(rng, UNITS // 2, 1e-8, np.int32, 3000),
        state((2, UNITS * 3), np.int16, 4e-4),
    ]
    options = {"rank": 2, "fused_activation_function": 1}
    return Operator("SVDF", operands, [result((2, UNITS // 2), np.int8, 0.03, -9)], "SVDF", options)


def compare(path, operator, load, litert, tolerance):
    inputs = write_model(path, operator)
    ours, theirs = load(path), litert(path)
    for call in range(3):
        fed = {name: np.roll(x, call) for name, x in inputs.items()}
        (got,), (want,) = ours(fed).values(), theirs(fed).values()
        assert len(np.unique(want)) > 5
        assert_same(got, want, tolerance=tolerance)


@both_ways
@pytest.mark.parametrize(
    "features",
    ["", "coupled clipped", "peepholes", "projection", "normalised", "normalised peepholes"],
)
def test_an_integer_lstm_is_exact(tmp_path, load, litert, features):
    """Not peepholes with a projection: LiteRT then steps through the cells by the output's size."""
    for seed in range(2):
        operator = integer_lstm(np.random.default_rng(seed), *features.split())
        compare(tmp_path / f"{seed}.tflite", operator, load, litert, 0)


@both_ways
def test_an_integer_svdf_is_exact(tmp_path, load, litert):
    compare(tmp_path / "m.tflite", integer_svdf(np.random.default_rng(0)), load, litert, 0)


def hybrids(rng, is_asymmetric):
    def floats(*shape):
        return Tensor(rng.normal(0.3, 1, shape).astype(np.float32))

    def bias(count):
        return weight(rng.normal(size=count), dtype=np.float32)

    def by_channel(shape, axis):
        scales = rng.uniform(0.002, 0.006, shape[axis])
        return weight(rng.integers(-127, 128, shape), scales, 0, axis, dtype=np.int8)

    how, strides = {"asymmetric_quantize_inputs": is_asymmetric}, {"stride_h": 1, "stride_w": 2}
    image, rows = floats(2, 5, 6, 4), floats(3, 64)
    blocks = weight(rng.uniform(0.01, 0.03, (16, 2)), dtype=np.float16)
    nibbles = weight(rng.integers(-8, 8, (16, 64)), dtype=np.int8, kind="INT4", blocks=blocks)
    filters = by_channel((7, 3, 3, 4), 0) if is_asymmetric else codes(rng, (7, 3, 3, 4), 0.004)
    lstm = [
        floats(2, 5, FEATURES),
        *(codes(rng, (UNITS, FEATURES), 0.004) for _ in range(4)),
        *(codes(rng, (UNITS, UNITS), 0.004) for _ in range(4)),
        *[None] * 3,
        *(bias(UNITS) for _ in range(4)),
        *[None] * 2,
        *(state((2, UNITS), np.float32) for _ in range(2)),
    ]

    def dense(w):
        return Operator(
            "FULLY_CONNECTED", [rows, w, bias(16)], [result((3, 16))], "FullyConnected", how
        )

    return {
        "dense": dense(codes(rng, (16, 64), 0.004)),
        "dense by channel": dense(by_channel((16, 64), 0)),
        "dense by block": dense(nibbles),
        "convolution": Operator(
            "CONV_2D", [image, filters, bias(7)], [result((2, 5, 3, 7))], "Conv2D", strides
        ),
        "depthwise": Operator(
            "DEPTHWISE_CONV_2D",
            [image, by_channel((1, 3, 3, 4), 3), bias(4)],
            [result((2, 5, 3, 4))],
            "DepthwiseConv2D",
            strides | {"depth_multiplier": 1},
        ),
        "transposed": Operator(
            "TRANSPOSE_CONV",
            [ints(2, 5, 12, 7), by_channel((7, 3, 3, 4), 0), image],
            [result((2, 5, 12, 7))],
            "TransposeConv",
            strides,
        ),
        "batched": Operator(
            "BATCH_MATMUL", [rows, codes(rng, (64, 9), 0.004)], [result((3, 9))], "BatchMatMul", how
        ),
        "lstm": Operator(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            lstm,
            [result((2, 5, UNITS))],
            "UnidirectionalSequenceLSTM",
            how | {"fused_activation_function": 4},
        ),
    }


@both_ways
@pytest.mark.parametrize("is_asymmetric", [False, True])
@pytest.mark.parametrize("name", hybrids(np.random.default_rng(0), False))
def test_dynamic_range_layers_round_as_litert_does(tmp_path, load, litert, name, is_asymmetric):
    """Without that rounding, they would differ by about 3e-3."""
    operator = hybrids(np.random.default_rng(0), is_asymmetric)[name]
    compare(tmp_path / "m.tflite", operator, load, litert, 2e-5)
