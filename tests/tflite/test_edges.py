"""NaN, large integers, scales that kernels overrule, and LiteRT's errors, against LiteRT."""

import numpy as np
import pytest

import rowcast
from rowcast.support.errors import ModelError, TrapError
from tests.tensorflow.running import assert_same, both_ways, evaluated, normal
from tests.tflite.flatbuffer import Operator, Tensor, ints, result, weight, write_model
from tests.tflite.test_float import CUBE, SEQUENCE_LSTM, assert_matches, lstm, op, state, w

NAN, INF = np.nan, np.inf
UNIT_STRIDES = {"stride_h": 1, "stride_w": 1}


def given(values, dtype=np.float32, *quantisation):
    return Tensor(np.array(values, dtype), *quantisation)


def giving(name, inputs, dtype, *quantisation, shape=(4,), table="", **options):
    return Operator(name, inputs, [result(shape, dtype, *quantisation)], table, options)


def offset_slice(start, extent, step=1, **masks):
    bounds = [ints([bound]) for bound in (start, extent, step)]
    return op(
        "STRIDED_SLICE", [given(range(6)), *bounds], (2,), "StridedSlice", offset=True, **masks
    )


def counting(*bounds, dtype=np.float32):
    return op("RANGE", [weight(bound, dtype=dtype) for bound in bounds], (1,), dtype=dtype)


def diagonal_lstm():
    operator = lstm(*SEQUENCE_LSTM, CUBE, (3, 4, 3), full=False, diagonal_recurrent_tensors=True)
    operator.inputs[5:9] = [w(3, seed=gate) for gate in range(4)]
    return operator


GAPS = given([[NAN, 1, 2], [1, NAN, 2], [2, 1, NAN]])
ONLY_GAPS = given([*GAPS.data, [NAN] * 3, [NAN, -INF, NAN], [NAN, INF, NAN]])
BYTES = given([10, -20, 30, 4], np.int8, 0.1, 3)
OTHER_BYTES = given([12, -25, 3, 5], np.int8, 0.3, -7)
SCALED_WORDS = given([2**24 + 1, 9, -7, 0], np.int32, 0.5)
# LiteRT quantises these activations without loss.
SIGNS = given([[1, -1, 1, 1]])
WRAPPED = np.uint8([[200, 3, 100, 129], [1, 255, 30, 40]])
# fmt: off
CASES = [
    *(op(name, [given([NAN, 1, 2]), given([1, NAN, 3])], (3,)) for name in ("MAXIMUM", "MINIMUM")),
    *(op(name, [GAPS, ints(1)], (3,), "Reducer") for name in ("REDUCE_MAX", "REDUCE_MIN")),
    *(op(f"ARG_{end.upper()}", [ONLY_GAPS, ints(1)], (6,), f"Arg{end}", np.int32, output_type=2)
      for end in ("Max", "Min")),
    Operator("TOPK_V2", [GAPS, ints(2)], [result((3, 2)), result((3, 2), np.int32)]),
    op("MAX_POOL_2D", [Tensor(GAPS.data[None, ..., None])], (1, 3, 1, 1), "Pool2D", padding=1,
       filter_height=1, filter_width=3, **UNIT_STRIDES),
    op("SOFTMAX", [given([[3e38, -3e38]])], (1, 2), "Softmax", beta=2.0),
    op("DIV", [given([0, 3]), given([0, 2])], (2,), "Div"),
    op("FLOOR_MOD", [given([7, 3]), given([0, 2])], (2,)),
    *(giving("CAST", [given([NAN, -INF, 300.7, -1.5])], dtype) for dtype in (np.int8, np.int32)),
    giving("RIGHT_SHIFT", [given([-100, 100, 100, -100], np.int32), ints(-1, 2, 40, 40)], np.int32),
    giving("LOG", [BYTES], np.int8, 0.05, 0),
    counting(0, 0.3, 0.1),
    counting(2**24 + 1, 2**24 - 6, -2, dtype=np.int32),
    offset_slice(-2, 2),
    offset_slice(9, -2, -1),
    offset_slice(2, 2, begin_mask=1),
    offset_slice(1, 2, end_mask=1),
    op("RESHAPE", [given(range(6)), weight(np.int64([2, 3]))], (3, 2), "Reshape",
       new_shape=np.int32([3, 2])),
    diagonal_lstm(),
    giving("MEAN", [given([[2**31 - 1] * 3, [-7, 0, 0]], np.int32), ints(1)], np.int32,
           shape=(2,), table="Reducer"),
    giving("CAST", [given([NAN, -INF, 3e9, -1.5])], np.int64),
    # Scales that do not count
    *(giving(name, [BYTES, OTHER_BYTES], np.int8, 0.2, 1)
      for name in ("MAXIMUM", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR")),
    giving("NEG", [BYTES], np.int8, 0.2, 1),
    giving("SELECT", [given([1, 0, 1, 0], bool), BYTES, OTHER_BYTES], np.int8, 0.2, 1),
    giving("SCATTER_ND", [ints([0], [0], [2], [3]), BYTES, ints([4])], np.int8, 0.1, 3),
    giving("ADD", [SCALED_WORDS, SCALED_WORDS], np.int32, 2.0),
    giving("QUANTIZE", [given([30001, -7, 0, 1], np.int16, 1.0)], np.int32, 1 / 1001, 5),
    giving("BATCH_MATMUL", [given([[100, -90]], np.int8, 0.5, 3), given([[100], [7]], np.int8)],
           np.int32, shape=(1, 1), table="BatchMatMul"),
    giving("RESIZE_BILINEAR", [given([[[[10], [53]]]], np.uint8), ints(1, 4)], np.uint8,
           shape=(1, 1, 4, 1), table="ResizeBilinear"),
    giving("FULLY_CONNECTED", [given([[5, 9]], np.int16, 0.1), weight(np.int8([[3, 4]]), 0.1),
           ints([1000])], np.int16, 1.0, shape=(1, 1), table="FullyConnected"),
    *(giving(name, [given([1, 3, 50, 7], dtype, 0.001), given([2, 4, 50, 3], dtype, 0.002)], bool)
      for name in ("LESS", "NOT_EQUAL") for dtype in (np.int8, np.int16)),
    giving("MEAN", [given([[100, 300, 500]], np.int16, 0.001), ints(1)], np.int16, 0.0005,
           shape=(1,), table="Reducer"),
    # Weights beside float activations
    op("FULLY_CONNECTED", [SIGNS, weight(WRAPPED, 0.01), None], (1, 2), "FullyConnected"),
    op("CONV_2D", [Tensor(SIGNS.data[None, None]), weight(WRAPPED[:, None, None], 0.01, 128), w(2)],
       (1, 1, 1, 2), "Conv2D", **UNIT_STRIDES),
    op("RNN", [SIGNS, weight(WRAPPED, 0.01), weight(np.zeros((2, 2), np.uint8), 0.1), w(2),
       state(1, 2)], (1, 2), "RNN"),
    op("EMBEDDING_LOOKUP", [given([1, 0], np.int32), weight(WRAPPED, 0.01)], (2, 4)),
]
STOPS = [
    *(giving(name, [given([7] * 4, np.int32), given([2, 0, 1, 1], np.int32)], np.int32)
      for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD")),
    op("FLOOR_DIV", [given([7]), given([0])], (1,)),
    giving("DIV", [BYTES, given([1, 2, 3, 4], np.int8, 0.1, 3)], np.int8, 0.1, table="Div"),
    giving("POW", [given([2] * 4, np.int32), given([2, -1, 0, 1], np.int32)], np.int32),
    *(giving(name, [BYTES], np.int8, 0.05) for name in ("SQRT", "RSQRT")),
    op("GATHER", [w(3, 4), given([-1], np.int32)], (1, 4), "Gather"),
    op("GATHER_ND", [w(3, 4), given([[0, 5]], np.int32)], (1,)),
    op("SCATTER_ND", [given([[1, -1]], np.int32), w(1), ints(3, 4)], (3, 4)),
]
REFUSALS = [
    counting(5, 0, 1),
    counting(0, 5, 0, dtype=np.int32),
    op("PAD", [given([1, 2]), ints([[-1, 1]])], (2,)),
    op("MIRROR_PAD", [given([1, 2, 3]), ints([[3, 0]])], (6,), "MirrorPad"),
    op("RESIZE_BILINEAR", [Tensor(normal(1, 1, 2, 1)), ints(1, 4)], (1, 1, 4, 1), "ResizeBilinear",
       align_corners=True, half_pixel_centers=True),
    op("FULLY_CONNECTED", [SIGNS, weight(WRAPPED, 0.01, 128), None], (1, 2), "FullyConnected"),
]
# fmt: on


def each(operators):
    return pytest.mark.parametrize("operator", operators, ids=lambda operator: operator.name)


@both_ways
@each(CASES)
def test_operator(tmp_path, litert, load, operator):
    path = tmp_path / "m.tflite"
    inputs = write_model(path, operator)
    assert_matches(load(path), litert(path), inputs)


@both_ways
@each(STOPS)
def test_the_program_stops_where_litert_raises(tmp_path, litert, load, operator):
    path = tmp_path / "m.tflite"
    inputs = write_model(path, operator)
    with pytest.raises(ModelError, match="LiteRT cannot run"):
        litert(path)(inputs)
    run = load(path)
    with pytest.raises(TrapError, match=operator.name):
        run(inputs)


@each(REFUSALS)
def test_constants_that_litert_rejects_are_refused(tmp_path, litert, operator):
    path = tmp_path / "m.tflite"
    inputs = write_model(path, operator)
    with pytest.raises(ModelError, match="LiteRT cannot"):
        litert(path)(inputs)
    with pytest.raises(rowcast.RowcastError, match="layer 't"):
        evaluated(path)


def test_an_offset_past_the_end_is_refused(tmp_path):
    """LiteRT gives whatever the memory holds."""
    write_model(tmp_path / "m.tflite", offset_slice(-2, 3))
    with pytest.raises(rowcast.RowcastError, match="out of range"):
        evaluated(tmp_path / "m.tflite")


def test_a_range_of_floats_accumulates_its_rounding(tmp_path, litert):
    path = tmp_path / "m.tflite"
    write_model(path, counting(1000, 1010, 0.001))
    assert_same(evaluated(path)({})["t3"], litert(path)({})["t3"], tolerance=0)


@both_ways
@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
def test_the_size_of_an_extreme_complex_number(tmp_path, litert, load, size):
    spectrum = op("RFFT2D", [given([[size, -2 * size, 0, 0]]), ints(1, 4)], (1, 3), dtype="c8")
    path = tmp_path / "m.tflite"
    inputs = write_model(path, spectrum, op("COMPLEX_ABS", spectrum.outputs, (1, 3)))
    np.testing.assert_allclose(load(path)(inputs)["t3"], litert(path)(inputs)["t3"], rtol=1e-5)


def test_skipping_nan_in_a_pool_keeps_no_layer_out_of_fp16(tmp_path, caplog):
    window = {"filter_height": 2, "filter_width": 2, "padding": 1} | UNIT_STRIDES
    pool = op("MAX_POOL_2D", [Tensor(normal(1, 3, 3, 4))], (1, 2, 2, 4), "Pool2D", **window)
    dense = op("FULLY_CONNECTED", [*pool.outputs, w(8, 16), None], (1, 8), "FullyConnected")
    write_model(tmp_path / "m.tflite", pool, dense)
    rowcast.compile(tmp_path / "m.tflite", precision="fp16")
    assert "stays in fp32" not in caplog.text
