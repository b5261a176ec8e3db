"""Arithmetic, shapes, indexing, reductions, norms and signals, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto

from rowcast.dialects.evaluate import evaluate
from rowcast.support.errors import ModelError, TrapError
from tests.onnx.support import Fed, check, check_node, floats, ints, load, one_node, ops_named
from tests.support.onnx_models import make_model, node, normal, oracle

INT64_MAX = np.iinfo(np.int64).max
EXTREMES = floats(0, 1e-20, 1e-4, 0.3, 0.999, 1, 1.5, 20, 89, 5e3, 1e25, np.inf, np.nan)


@pytest.mark.parametrize(
    "op_type", ["Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Softplus"]
)
def test_composite_functions_keep_relative_accuracy_at_the_extremes(tmp_path, op_type):
    x = np.concatenate([EXTREMES, -EXTREMES])
    model, inputs = one_node(op_type, x)
    name = op_type.lower().replace("a", "arc", op_type[0] == "A")
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        want = (np.logaddexp(0, wide) if name == "softplus" else getattr(np, name)(wide)).astype(
            "f4"
        )
    np.testing.assert_allclose(evaluate(load(tmp_path, model), inputs)["out0"], want, 3e-6, 1e-37)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize(
    ("op_type", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})]
)
def test_integer_division_signs(tmp_path, dtype, op_type, attributes):
    x, y = np.array([[7], [-7], [6], [0]], dtype), np.array([3, -3], dtype)
    check_node(tmp_path, op_type, x, Fed(y), **attributes)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 7, 11, 0.5, -2])
def test_power(tmp_path, exponent):
    check_node(tmp_path, "Pow", floats(-2.5, -1, 0.5, 3), floats([exponent], [exponent]))


def test_casts(tmp_path):
    x = floats(-300.7, -1.5, -0.2, 0, 0.9, 130.5, 300)
    for to in ["INT8", "INT32", "INT64", "BOOL", "FLOAT16", "DOUBLE"]:
        check_node(tmp_path, "Cast", x, to=getattr(TensorProto, to))
    nodes = [
        node("Cast", "x", "short", to=TensorProto.BFLOAT16),
        node("Cast", "short", "y", to=TensorProto.FLOAT),
    ]
    check(tmp_path, make_model(nodes, {"x": x}), {"x": x}, tolerance=0)


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        (1, INT64_MAX, 2),
        (-1, -INT64_MAX, -1),
        (100, 0, -3),
        (-100, -101, -1),
        (4, 2, 1),
        (-3, -1, 1),
    ],
)
def test_slice(tmp_path, start, end, step):
    check_node(tmp_path, "Slice", normal(3, 7), ints(start), ints(end), ints(-1), ints(step))


def test_slice_at_a_run_time_position(tmp_path):
    nodes = [node("Add", "start three", "end"), node("Slice", "x start end axes", "y")]
    inputs = {"x": normal(2, 9), "start": ints(6)}
    model = make_model(nodes, inputs, {"three": ints(3), "axes": ints(1)})
    module = check(tmp_path, model, inputs)
    check(tmp_path, model, inputs | {"start": ints(-5)})
    with pytest.raises(TrapError, match="past an end"):
        evaluate(module, inputs | {"start": ints(7)})


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(tmp_path, mode):
    check_node(tmp_path, "Pad", normal(3, 5), ints(2, 0, 1, 4), mode=mode)
    check_node(tmp_path, "Pad", normal(4, 5), ints(-1, 2), floats(3)[0], ints(-2), mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_padding_wider_than_the_axis(tmp_path, mode):
    model, inputs = one_node("Pad", normal(3), ints(7, 5), mode=mode)
    got = evaluate(load(tmp_path, model), inputs)["out0"]
    np.testing.assert_array_equal(got, np.pad(normal(3), (7, 5), mode))


def test_attributes_that_later_became_inputs(tmp_path):
    x = normal(2, 1, 6)
    check_node(tmp_path, "Slice", x, opset=9, starts=[1], ends=[-1], axes=[2])
    check_node(tmp_path, "Pad", x, opset=10, pads=[0, 0, 1, 0, 1, 2], value=2.0)
    check_node(tmp_path, "Clip", x, opset=10, min=-0.5)
    check_node(tmp_path, "Split", x, opset=11, axis=-1, split=[4, 2], results=2)
    check_node(tmp_path, "Squeeze", x, opset=11, axes=[-2])
    check_node(tmp_path, "Unsqueeze", x, opset=11, axes=[4, 0])
    check_node(tmp_path, "TopK", x, opset=9, k=2, results=2)
    check_node(tmp_path, "ReduceMean", x, opset=17, axes=[0, -1], keepdims=0)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [9, 13])
def test_softmax_has_the_meaning_of_its_opset(tmp_path, op_type, opset):
    check_node(tmp_path, op_type, normal(2, 3, 4, scale=30), opset=opset, axis=1)


@pytest.mark.parametrize("indices", [2, [-1], [4, 2, 0], [1, 1, 2, 2], [[0, 1], [2, 3]], []])
def test_regular_constant_indices_need_no_gather(tmp_path, indices):
    module = check_node(tmp_path, "Gather", normal(2, 5, 3), np.array(indices, np.int64), axis=1)
    assert not ops_named(module, "dsp.gather") + ops_named(module, "dsp.check")


@pytest.mark.parametrize("index", [5, -6, 2**31 - 1, -(2**31)])
def test_an_index_out_of_range_stops_the_program(tmp_path, index):
    module = check_node(tmp_path, "Gather", normal(5, 3), Fed(ints(0, -5, 4)), name="table")
    assert len(ops_named(module, "dsp.check")) == 1
    with pytest.raises(TrapError, match=r"'table'.*out of range"):
        evaluate(module, {"in0": normal(5, 3), "in1": ints(0, index, 1)})


def test_a_constant_index_out_of_range_is_refused(tmp_path):
    with pytest.raises(ModelError, match="index 5 is out of range"):
        load(tmp_path, one_node("Gather", normal(5, 3), ints(1, 5))[0])


def test_gathers_of_higher_rank(tmp_path):
    x, indices = normal(2, 3, 4, 5), Fed(ints([[2, -1], [0, 1]], [[-3, 3], [1, 0]]))
    check_node(tmp_path, "GatherND", x, indices, batch_dims=1)
    check_node(tmp_path, "GatherElements", x[0], indices, axis=2)


@pytest.mark.parametrize("box", [np.s_[1:3, 2:5], np.s_[:, 1::2], np.s_[0:4:3, 4:5], np.s_[:, :]])
def test_assigning_to_a_slice_needs_no_scatter(tmp_path, box):
    indices = np.stack(np.indices((4, 6)), axis=-1)[box]
    updates = Fed(normal(*indices.shape[:-1], 2, seed=1))
    module = check_node(tmp_path, "ScatterND", normal(4, 6, 2), indices, updates)
    assert not ops_named(module, "dsp.scatter")


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_combine_repeated_indices(tmp_path, reduction):
    x, indices = normal(3, 4), Fed(ints([1, 1], [-1, 3]))
    check_node(tmp_path, "ScatterElements", x, indices, normal(2, 2), axis=1, reduction=reduction)
    check_node(tmp_path, "ScatterND", x, Fed(ints([2], [0], [-1])), x * 2, reduction=reduction)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_top_k_gives_ties_to_the_lower_index(tmp_path, largest, dtype):
    x = normal(3, 9, 2, scale=2).round().astype(dtype)
    for k in (1, 4, 9):
        check_node(tmp_path, "TopK", x, ints(k), axis=1, largest=largest, results=2)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iij->ji", [(3, 3, 2)]),
        ("i,j", [(3,), (4,)]),
        ("bi,bi->b", [(2, 3), (2, 3)]),
        ("ab,cb->a", [(2, 3), (4, 3)]),
        ("ij,ij->ij", [(1, 3), (2, 3)]),
        ("ba", [(2, 3)]),
    ],
)
def test_einsum(tmp_path, equation, shapes):
    first, *others = (normal(*shape, seed=seed) for seed, shape in enumerate(shapes))
    check_node(tmp_path, "Einsum", first, *others, equation=equation)


def test_determinant_pivots(tmp_path):
    x = normal(3, 5, 5)
    x[0, 0, 0], x[1, :, 2] = 0, 0
    check_node(tmp_path, "Det", x)


def test_norms_do_not_cancel_on_a_large_mean(tmp_path):
    x = normal(2, 4, 64) + 1000
    model, inputs = one_node("LayerNormalization", x, np.ones(64, np.float32))
    wide = x.astype(np.float64)
    want = (wide - wide.mean(-1, keepdims=True)) / wide.std(-1, keepdims=True)
    np.testing.assert_allclose(evaluate(load(tmp_path, model), inputs)["out0"], want, atol=1e-3)


def test_norms(tmp_path):
    x, scale, bias = normal(2, 6, 3, 4), normal(6), normal(6, seed=1)
    check_node(tmp_path, "InstanceNormalization", x, scale, bias)
    check_node(tmp_path, "GroupNormalization", x, scale, bias, num_groups=3)
    check_node(tmp_path, "RMSNormalization", x, normal(3, 4), opset=23, axis=2)
    check_node(tmp_path, "BatchNormalization", x, scale, bias, bias, scale**2, opset=7)
    check_node(tmp_path, "LRN", x, size=3, alpha=0.5)
    check_node(tmp_path, "LpNormalization", x * (x > 0.5), axis=2)


def test_half_precision_sums_do_not_overflow(tmp_path):
    x = np.full((2, 300), 400, np.float16)
    model, inputs = one_node("ReduceMean", x, ints(1))
    np.testing.assert_array_equal(evaluate(load(tmp_path, model), inputs)["out0"], x[:, :1])


@pytest.mark.parametrize("length", [7, 64, 131, 400, 512])
def test_fourier_transforms(tmp_path, length):
    def transformed(x, *operands, **attributes):
        model, inputs = one_node("DFT", x, *operands, **attributes)
        result = evaluate(load(tmp_path, model), inputs)["out0"]
        return result[..., 0] + 1j * result[..., 1] if result.shape[-1] == 2 else result[..., 0]

    x, size = normal(2, length - 2, 2), np.int64(length)
    signal = x[..., 0] + 1j * x[..., 1]
    for got, want in [
        (transformed(x, size), np.fft.fft(signal, length)),
        (transformed(x, size, inverse=1), np.fft.ifft(signal, length)),
        (transformed(x[..., :1], size, onesided=1), np.fft.rfft(signal.real, length)),
        (transformed(x, size, onesided=1, inverse=1), np.fft.irfft(signal, length)),
    ]:
        np.testing.assert_allclose(got, want, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize(("length", "step"), [(400, 160), (64, 64), (32, 50), (256, 6), (1000, 1)])
def test_short_time_fourier_transform(tmp_path, length, step):
    window = np.hanning(length).astype(np.float32)
    check_node(tmp_path, "STFT", normal(2, 1000, 1), np.int64(step), window, tolerance=2e-4)


def test_mel_filters(tmp_path):
    operands = {
        "bands": 40,
        "length": 512,
        "rate": 16000,
        "low": floats(20)[0],
        "high": floats(7600)[0],
    }
    nodes = [node("MelWeightMatrix", list(operands), "filters"), node("MatMul", "x filters", "y")]
    inputs = {"x": normal(3, 257)}
    check(tmp_path, make_model(nodes, inputs, operands), inputs)


def test_attention_comes_from_its_definition(tmp_path):
    keys, values = Fed(normal(2, 2, 5, 8)), Fed(normal(2, 2, 5, 6))
    model, inputs = one_node("Attention", normal(2, 4, 5, 8), keys, values, opset=23, is_causal=1)
    got = evaluate(load(tmp_path, model), inputs)["out0"]
    np.testing.assert_allclose(got, oracle(model, inputs)["out0"], atol=1e-5)


@pytest.mark.parametrize(
    ("opset", "index", "want"),
    [
        (9, np.int64(-1), [0, 0, 0]),
        (11, np.int64(-1), [0, 0, 1]),
        (11, np.uint32(2**32 - 1), [0, 0, 0]),
    ],
)
def test_one_hot_counts_signed_indices_from_the_end_since_opset_11(tmp_path, opset, index, want):
    model, inputs = one_node("OneHot", [index], np.int64(3), floats(0, 1), opset=opset)
    np.testing.assert_array_equal(evaluate(load(tmp_path, model), inputs)["out0"], [want])


IMAGE, SIGNAL = normal(1, 1, 4, 4), normal(1, 16, 1)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "message"),
    [
        ("Split", [normal(6)], {"num_outputs": 3, "results": 2}, "num_outputs"),
        ("ReverseSequence", [IMAGE, ints(1)], {"time_axis": 2, "batch_axis": 0}, "time_axis"),
        ("RNN", [SIGNAL, normal(1, 2, 1), normal(1, 2, 2)], {"hidden_size": 3}, "hidden_size"),
        ("DFT", [normal(1, 2, 2), None, np.int64(-1)], {}, "last axis"),
        ("STFT", [SIGNAL, np.int64(2), normal(4), np.int64(8)], {}, "frame length"),
        (
            "RoiAlign",
            [IMAGE, floats([0, 0, 2, 2]), ints(0)],
            {"sampling_ratio": 1, "coordinate_transformation_mode": "centred"},
            "'centred'",
        ),
    ],
)
def test_what_contradicts_the_standard_is_not_ignored(
    tmp_path, op_type, operands, attributes, message
):
    with pytest.raises(ModelError, match=message):
        load(tmp_path, one_node(op_type, *operands, **attributes)[0])


@pytest.mark.parametrize(
    ("mode", "want"), [("up", [2, 2, 4]), ("down", [1, 1, 4]), ("nearest", [1, 2, 4])]
)
def test_a_cast_to_powers_of_two_has_a_rounding_mode(tmp_path, mode, want):
    nodes = [
        node("Cast", "w", "powers", to=TensorProto.FLOAT8E8M0, round_mode=mode),
        node("Cast", "powers", "y", to=TensorProto.FLOAT),
    ]
    model = make_model(nodes, {}, {"w": floats(1.25, 1.5, 4)}, opset=24)
    np.testing.assert_array_equal(evaluate(load(tmp_path, model), {})["y"], want)


def test_empty_tensors_pass_through(tmp_path):
    check_node(tmp_path, "Hardmax", normal(2, 0))
    check_node(tmp_path, "Resize", normal(0, 2, 4, 4), None, None, ints(0, 2, 8, 8), mode="linear")


def test_a_constant_slice_past_the_end_is_cut_short(tmp_path):
    check_node(tmp_path, "Slice", normal(5), ints(3), ints(7))
