"""Float, integer and shape operators against LiteRT's reference kernels."""

import numpy as np
import pytest

from tests.tensorflow.running import assert_same, both_ways, normal
from tests.tflite.flatbuffer import Operator, Tensor, ints, result, weight, write_model

X, Y, ROW = Tensor(normal(4, 6) * 3), Tensor(normal(4, 6, seed=1)), Tensor(normal(6))
POSITIVE, IMAGE, CUBE = Tensor(abs(X.data)), Tensor(normal(2, 6, 4, 4)), Tensor(normal(3, 4, 5))
PICKS, PAIRS = Tensor(np.int32([[2, 0], [1, 2], [0, 0]])), Tensor(np.int32([[2, 1], [0, 3]]))
STRIDES = {"stride_h": 2, "stride_w": 1}
POOL = STRIDES | {"filter_height": 3, "filter_width": 2}


def w(*shape, seed=0):
    return weight(normal(*shape, seed=seed) * 0.5)


def state(*shape):
    return Tensor(np.zeros(shape, np.float32), is_variable=True)


def op(name, inputs, shape=(4, 6), table="", dtype=np.float32, count=1, **options):
    return Operator(name, inputs, [result(shape, dtype) for _ in range(count)], table, options)


def lstm(name, table, x, shape, *, full, **options):
    """A plain layer, or a `full` one: coupled gates, peepholes, a projection and clipping."""
    batch = shape[-2] if options.get("time_major", len(shape) == 2) else shape[0]
    cells, hidden = 3, shape[-1]

    def gates(*shape):
        return [None if full and gate == 0 else w(*shape, seed=gate) for gate in range(4)]

    peepholes = [None, w(cells, seed=5), w(cells, seed=6)] if full else [None] * 3
    projection = [w(hidden, cells, seed=7), w(hidden, seed=8)] if full else [None] * 2
    operands = [x, *gates(cells, x.data.shape[-1]), *gates(cells, hidden), *peepholes]
    operands += [*gates(cells), *projection, state(batch, hidden), state(batch, cells)]
    options |= {"cell_clip": 0.6, "proj_clip": 0.4} if full else {}
    return op(name, operands, shape, table, fused_activation_function=4, **options)


SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU6 ROUND SIGN SIN TANH"
BINARY = "FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE"
# fmt: off
CASES = [
    *(op(name, [X]) for name in UNARY.split()),
    *(op(name, [POSITIVE]) for name in ("LOG", "SQRT", "RSQRT", "SQUARE")),
    *(op(name, [X, ROW]) for name in BINARY.split()),
    *(op(name, [X, ROW], table=name.title(), fused_activation_function=2)
      for name in ("ADD", "SUB", "MUL", "DIV")),
    *(op(name, [X, ROW], dtype=np.bool_) for name in ("LESS", "GREATER_EQUAL", "NOT_EQUAL")),
    *(op(name, [CUBE, ints(0, -1)], (1, 4, 1), "Reducer", keep_dims=True)
      for name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MIN")),
    *(op(name, [IMAGE], (2, 3, 4, 4), "Pool2D", **POOL)
      for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")),
    *(op(name, [IMAGE, ints(9, 8)], (2, 9, 8, 4), name.title().replace("_", ""), **flags)
      for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
      for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True})),
    *(op("MIRROR_PAD", [X, ints([1, 2], [3, 0])], (7, 9), "MirrorPad", mode=n) for n in (0, 1)),
    op("POW", [POSITIVE, Y]),
    op("ATAN2", [X, Y]),
    op("ADD_N", [X, Y, POSITIVE]),
    op("GELU", [X], table="Gelu", approximate=True),
    op("SOFTMAX", [X], table="Softmax", beta=0.5),
    op("FAKE_QUANT", [X], table="FakeQuant", min=-1.1, max=3.0, num_bits=6),
    op("L2_NORMALIZATION", [X], table="L2Norm"),
    op("CAST", [X], dtype=np.int64),
    op("CAST", [Tensor(np.uint8(abs(X.data) * 9), 0.5, 3)]),
    op("SELECT", [Tensor(np.array([True, False, False, True])), X, Y]),
    op("ARG_MAX", [X, ints(1)], (4,), "ArgMax", np.int64, output_type=4),
    op("CUMSUM", [X, ints(1)], table="Cumsum", exclusive=True, reverse=True),
    Operator("TOPK_V2", [X, ints(2)], [result((4, 2)), result((4, 2), np.int32)]),
    op("CONV_2D", [IMAGE, w(6, 3, 2, 2), w(6)], (2, 2, 3, 6), "Conv2D", padding=1, **STRIDES),
    op("DEPTHWISE_CONV_2D", [IMAGE, w(1, 2, 3, 8), w(8)], (2, 3, 4, 8), "DepthwiseConv2D",
       dilation_h_factor=2, depth_multiplier=2, **STRIDES),
    op("CONV_3D", [Tensor(IMAGE.data[None]), w(2, 2, 3, 4, 3), w(3)], (1, 2, 3, 4, 3), "Conv3D",
       stride_d=1, **STRIDES),
    op("TRANSPOSE_CONV", [ints(2, 14, 5, 3), w(3, 3, 2, 4), IMAGE, w(3)], (2, 14, 5, 3),
       "TransposeConv", padding=1, **STRIDES),
    op("CONV_3D_TRANSPOSE", [ints(1, 2, 11, 4, 3), w(2, 3, 2, 3, 4), Tensor(IMAGE.data[None])],
       (1, 2, 11, 4, 3), "Conv3D", stride_d=1, **STRIDES),
    op("FULLY_CONNECTED", [CUBE, w(2, 5), None], (3, 4, 2), "FullyConnected", keep_num_dims=True),
    op("BATCH_MATMUL", [CUBE, w(4, 2)], (3, 5, 2), "BatchMatMul", adj_x=True),
    op("RESHAPE", [X], (8, 3), "Reshape", new_shape=np.int32([-1, 3])),
    op("SQUEEZE", [Tensor(X.data[None, :, None])], table="Squeeze"),
    op("EXPAND_DIMS", [X, ints(-1)], (4, 6, 1)),
    op("TRANSPOSE", [CUBE, ints(2, 0, 1)], (5, 3, 4)),
    op("REVERSE_V2", [X, ints([1])]),
    op("TILE", [X, ints(2, 1)], (8, 6)),
    op("BROADCAST_TO", [ROW, ints(4, 6)]),
    op("PADV2", [X, ints([1, 0], [0, 2]), weight(np.float32(7))], (5, 8)),
    op("CONCATENATION", [X, Y], (4, 12), "Concatenation", axis=-1),
    op("PACK", [X, Y], (4, 2, 6), "Pack", values_count=2, axis=1),
    op("UNPACK", [CUBE], (3, 5), "Unpack", count=4, num=4, axis=1),
    op("SPLIT", [ints(1), X], (4, 2), "Split", count=3, num_splits=3),
    op("SPLIT_V", [X, ints(-1, 3), ints(1)], (4, 3), "SplitV", count=2, num_splits=2),
    op("SLICE", [X, ints(1, 2), ints(-1, 3)], (3, 3)),
    op("SLICE", [X, Tensor(np.int32([1, 2])), ints(2, 3)], (2, 3)),
    op("STRIDED_SLICE", [CUBE, ints(-1, 0, 4), ints(0, 0, 0), ints(1, 2, -3)], (2, 2),
       "StridedSlice", shrink_axis_mask=1, end_mask=2),
    op("DYNAMIC_UPDATE_SLICE", [X, w(2, 3), Tensor(np.int32([1, 5]))]),
    op("SPACE_TO_DEPTH", [IMAGE], (2, 3, 2, 16), "SpaceToDepth", block_size=2),
    op("DEPTH_TO_SPACE", [IMAGE], (2, 12, 8, 1), "DepthToSpace", block_size=2),
    op("SPACE_TO_BATCH_ND", [IMAGE, ints(2, 3), ints([0, 0], [1, 1])], (12, 3, 2, 4)),
    op("BATCH_TO_SPACE_ND", [Tensor(normal(12, 3, 2, 4)), ints(2, 3), ints([1, 0], [0, 2])],
       (2, 5, 4, 4)),
    op("GATHER", [CUBE, PICKS], (3, 3, 2, 5), "Gather", axis=1),
    op("GATHER", [CUBE, PICKS], (3, 4, 2), "Gather", axis=2, batch_dims=1),
    op("GATHER_ND", [CUBE, PAIRS], (2, 5)),
    op("EMBEDDING_LOOKUP", [Tensor(np.int32([2, 0, 2])), w(3, 6)], (3, 6)),
    op("SCATTER_ND", [PAIRS, Tensor(normal(2, 5)), ints(3, 4, 5)], (3, 4, 5)),
    op("ONE_HOT", [PICKS, ints(3), w(1), w(1, seed=1)], (3, 3, 2), "OneHot", axis=1),
    op("FILL", [ints(4, 6), Tensor(np.array(2.5, np.float32))]),
    op("UNIDIRECTIONAL_SEQUENCE_RNN", [CUBE, w(2, 5), w(2, 2), w(2), state(3, 2)], (3, 4, 2),
       "SequenceRNN", fused_activation_function=4),
    op("SVDF", [X, w(4, 6), w(4, 3), w(2), state(4, 12)], (4, 2), "SVDF", rank=2),
    lstm(*SEQUENCE_LSTM, CUBE, (3, 4, 3), full=False),
    lstm(*SEQUENCE_LSTM, CUBE, (3, 4, 2), full=True, time_major=True),
    lstm("LSTM", "LSTM", X, (4, 2), full=True),
]
# fmt: on


def assert_matches(run, reference, inputs, tolerance=2e-5):
    """Several calls, so that state is compared too."""
    for _ in range(3):
        got, wanted = run(inputs), reference(inputs)
        assert list(got) == list(wanted)
        for name, want in wanted.items():
            assert_same(got[name], want, tolerance)


@both_ways
@pytest.mark.parametrize("operator", CASES, ids=lambda operator: operator.name)
def test_operator(tmp_path, litert, load, operator):
    path = tmp_path / "m.tflite"
    inputs = write_model(path, operator)
    assert_matches(load(path), litert(path), inputs)


@both_ways
@pytest.mark.parametrize("part", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_spectrum(tmp_path, litert, load, part):
    spectrum = op("RFFT2D", [CUBE, ints(2, 8)], (3, 2, 5), dtype=np.complex64)
    flat = op("RESHAPE", [*spectrum.outputs, ints(6, 5)], (6, 5), dtype=np.complex64)
    path = tmp_path / "m.tflite"
    inputs = write_model(path, spectrum, flat, op(part, flat.outputs, (6, 5)))
    assert_matches(load(path), litert(path), inputs)


@both_ways
def test_local_response_normalisation(tmp_path, load):
    """Against NumPy: the reference kernel's window is one short, unlike LiteRT's default one."""
    options = {"radius": 1, "bias": 2.0, "alpha": 0.3, "beta": 0.75}
    operator = op(
        "LOCAL_RESPONSE_NORMALIZATION", [X], table="LocalResponseNormalization", **options
    )
    inputs = write_model(tmp_path / "m.tflite", operator)
    squares = np.pad(X.data**2, [(0, 0), (1, 1)])
    sums = squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]
    assert_same(load(tmp_path / "m.tflite")(inputs)["t1"], X.data / (2 + 0.3 * sums) ** 0.75)
