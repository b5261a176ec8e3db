"""int64 is computed in 32 bits. What does not fit is refused, or stops the program."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from rowcast.dialects.evaluate import evaluate
from rowcast.intrinsics.errors import TrapError, UnsupportedError
from tests.onnx.support import Fed, check, check_node, floats, ints, load, one_node
from tests.support.onnx_models import assert_close, make_model, node, normal

X = {"x": normal(2, 3)}


def test_shape_arithmetic_keeps_64_bits(tmp_path):
    nodes = [
        node("Shape", "x", "shape"),
        node("Mul", "shape large", "scaled"),
        node("Div", "scaled large", "again"),
        node("Reshape", "x again", "y"),
    ]
    check(tmp_path, make_model(nodes, X, {"large": ints(2**40)}), X)


@pytest.mark.parametrize("op_type", ["Add", "Equal", "Max", "Div"])
@pytest.mark.parametrize("number", [2**31, 2**63 - 1])
def test_constants_beyond_32_bits_are_refused(tmp_path, op_type, number):
    with pytest.raises(UnsupportedError, match=f"{number} does not fit in 32 bits"):
        load(tmp_path, one_node(op_type, ints(1, 2), ints(number))[0])


def test_a_constant_output_beyond_32_bits_is_refused(tmp_path):
    model = make_model([node("Identity", "large", "y")], X, {"large": ints(2**63 - 1)})
    with pytest.raises(UnsupportedError, match="32 bits"):
        load(tmp_path, model)


def test_bounds_beyond_32_bits_do_no_harm(tmp_path):
    check_node(tmp_path, "Clip", ints(-5, 7), np.int64(0), np.int64(2**63 - 1))
    check_node(tmp_path, "Max", ints(-5, 7), ints(-(2**40)))


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("Add", [ints(2**30), Fed(ints(2**30))], {}),
        ("Add", [ints(2**30 + 64), Fed(ints(2**30 - 64))], {}),
        ("Mul", [ints(-50_000), ints(50_000)], {}),
        ("Pow", [ints(10), Fed(ints(10))], {}),
        ("ReduceSum", [ints(2**30, 2**30, 2**30)], {}),
        ("ReduceMean", [ints(2**30, 2**30, 2**30)], {}),
        ("ReduceL2", [ints(2 * 10**9, 2 * 10**9)], {}),
        ("PRelu", [ints(-50_000), ints(50_000)], {}),
        ("Div", [ints(-(2**31)), Fed(ints(-1))], {}),
        ("ScatterND", [ints(2**30), ints([0]), ints(2**30)], {"reduction": "add"}),
        ("ScatterElements", [ints(2**16), Fed(ints(0)), ints(2**16)], {"reduction": "mul"}),
        # Rounded to fp32, these two results seem to fit.
        ("ReduceSum", [ints(2**30 + 63, 2**30 - 97, 34)], {}),
        ("Sub", [np.uint64([2**24]), Fed(np.uint64([2**24 + 1]))], {}),
        ("CumSum", [ints(2**30, 2**30), np.int64(0)], {}),
        ("Cast", [floats(3e9)], {"to": TensorProto.INT64}),
        ("BitShift", [np.uint64([3]), np.uint64([31])], {"direction": "LEFT"}),
    ],
)
def test_int64_results_beyond_32_bits_stop_the_program(tmp_path, op_type, operands, attributes):
    model, inputs = one_node(op_type, *operands, **attributes)
    small = {name: np.sign(x) for name, x in inputs.items()}
    module = load(tmp_path, model)
    assert_close(evaluate(module, small), {"out0": ReferenceEvaluator(model).run(None, small)[0]})
    with pytest.raises(TrapError, match="does not fit in the 32 bits"):
        evaluate(module, inputs)


def test_a_scattered_mean_whose_sum_leaves_32_bits_stops_the_program(tmp_path):
    operands = ints(2**30), ints(0), ints(2**30)
    model, inputs = one_node("ScatterElements", *operands, reduction="mean", opset=29)
    module = load(tmp_path, model)
    assert evaluate(module, {"in0": ints(2)})["out0"] == 2**29 + 1
    with pytest.raises(TrapError, match="does not fit in the 32 bits"):
        evaluate(module, inputs)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_squares_and_sums_on_the_way_to_a_small_result_do_not_wrap(tmp_path, dtype):
    for op_type, x, want in [
        ("ReduceL2", [3 * 2**16, 4 * 2**16], 5 * 2**16),
        ("ReduceLogSum", [2**30, 2**30, 2**30], 21),
    ]:
        model, inputs = one_node(op_type, np.array(x, dtype))
        assert evaluate(load(tmp_path, model), inputs)["out0"] == want
