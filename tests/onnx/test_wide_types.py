"""64-bit types from ONNX, compiled and held to onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import rowcast
from tests.onnx.support import Fed, check, check_node, floats, ints
from tests.support.onnx_models import assert_close, make_model, node, normal, oracle, save_model

X = {"x": normal(2, 3)}


def test_shape_arithmetic_keeps_64_bits(tmp_path):
    nodes = [
        node("Shape", "x", "shape"),
        node("Mul", "shape large", "scaled"),
        node("Div", "scaled large", "again"),
        node("Reshape", "x again", "y"),
    ]
    check(tmp_path, make_model(nodes, X, {"large": ints(2**40)}), X)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("Equal", [ints(1, 2**32 + 1), ints(1)], {}),
        ("Clip", [ints(-5, 2**40), np.int64(0), np.int64(2**63 - 1)], {}),
        ("Pow", [ints(10), Fed(ints(10))], {}),
        ("ReduceSum", [ints(2**30, 2**30, 2**30)], {}),
        ("ReduceMean", [np.int32([2**30, 2**30, 2**30])], {}),
        ("ScatterND", [ints(2**30), ints([0]), ints(2**30)], {"reduction": "add"}),
        ("CumSum", [ints(2**30, 2**30), np.int64(0)], {}),
        ("Cast", [floats(3e9)], {"to": TensorProto.INT64}),
        ("BitShift", [np.uint64([3]), np.uint64([31])], {"direction": "LEFT"}),
        ("OneHot", [ints(2**32 + 1, 1), np.int64(3), floats(0, 1)], {}),
        ("Trilu", [normal(3, 3), Fed(np.int64(2**32))], {}),
        ("ArgMax", [1.7e9 + np.array([1, 3, 2]) * 1e-3], {}),
        ("TopK", [ints(2**40 + 1, 2**40 + 2, 5), ints(2)], {"results": 2}),
        ("TopK", [1.7e9 + np.array([1, 3, 2]) * 1e-3, ints(2)], {"results": 2}),
    ],
)
def test_values_beyond_32_bits(tmp_path, op_type, operands, attributes):
    check_node(tmp_path, op_type, *operands, **attributes, tolerance=0)


def compiled(folder, text, weights, **options):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {text}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, folder / "model.onnx")
    return model, rowcast.compile(folder / "model.onnx", **options)


def storages(program):
    return [port.storage for port in program.signature.ports]


@pytest.mark.parametrize("options", [{}, {"opt_level": 0}, {"library": True}, {"target": "cpu"}])
def test_hashed_ids_and_timestamps(tmp_path, options):
    text = """(int64[70] id, double[70] t) => (float[70,4] y, int64[70] hash, double[70] days) {
        scaled = Mul(id, factor) hash = BitwiseXor(scaled, id) row = Mod(hash, rows)
        y = Gather(table, row) days = Div(t, day) }"""
    weights = {"factor": 0x5851F42D4C957F2D, "rows": 101, "table": normal(101, 4), "day": 86400.0}
    model, program = compiled(tmp_path, text, weights, **options)
    rng = np.random.default_rng(0)
    inputs = {"id": rng.integers(-(2**63), 2**63, 70), "t": 1.7e9 + rng.random(70) * 1e6}
    assert_close(program.run(inputs).outputs, oracle(model, inputs), tolerance=0)
    assert storages(program) == ["int64", "float64", "float32", "int64", "float64"]


def test_ports_stay_narrow_where_that_loses_nothing(tmp_path):
    text = """(int64[2,3] id, double[2,4] x) => (int64[2,1,4] best, double[2,4] y) {
        row = Add(id, offsets) e = Gather(table, row) best = ArgMax<axis=1>(e)
        p = MatMul(x, w) y = Relu(p) }"""
    weights = {"offsets": ints(0, 5, 10), "table": normal(15, 4), "w": np.eye(4) / 3}
    model, program = compiled(tmp_path, text, weights)
    inputs = {"id": ints([0, 4, -12], [3, 2, 1]), "x": normal(2, 4).astype(np.float64)}
    assert_close(program.run(inputs).outputs, oracle(model, inputs), tolerance=1e-6)
    assert storages(program) == ["int32", "float32", "int32", "float32"]
    with pytest.raises(rowcast.TrapError, match="out of range"):
        program.run(inputs | {"id": ints([0, 0, 2**31 - 1], [0, 0, 0])})


def test_ids_that_are_only_partly_checked_stay_wide(tmp_path):
    text = """(int64[2] id) => (float[4] y, float[2] z) {
        first = Gather(id, zero) y = Gather(table, first) z = Cast<to=1>(id) }"""
    model, program = compiled(tmp_path, text, {"zero": 0, "table": normal(15, 4)})
    inputs = {"id": ints(3, 2**40)}
    assert_close(program.run(inputs).outputs, oracle(model, inputs), tolerance=0)
    with pytest.raises(rowcast.TrapError, match="out of range"):
        program.run({"id": ints(2**32 + 3, 0)})


def test_a_64_bit_state_lasts_through_saving(tmp_path):
    text = "(int64 total, int64 x) => (int64 next, int64 y) { next = Add(total, x) y = Neg(next) }"
    options = {"state": {"total": "next"}, "constants": {"total": 2**40}}
    compiled(tmp_path, text, {}, **options)[1].save(tmp_path / "model.o")
    program = rowcast.load(tmp_path / "model.o")
    results = [program.run({"x": np.int64(2**32 - 1)}).outputs["y"] for _ in range(2)]
    assert results == [-(2**40) - 2**32 + 1, -(2**40) - 2**33 + 2]
    assert program.state() == {"total": -results[1]}


@pytest.mark.parametrize("op_type", ["MatMul", "Conv"])
def test_a_long_sum_between_dequantisations_does_not_wrap(tmp_path, op_type):
    terms = 70_000
    shapes = [(1, terms), (terms, 1)] if op_type == "MatMul" else [(1, terms, 1)] * 2
    nodes = [
        node("DequantizeLinear", "x scale", "a"),
        node("DequantizeLinear", "w scale", "b"),
        node(op_type, "a b", "y"),
    ]
    inputs = {"x": np.full(shapes[0], 255, np.uint8)}
    weights = {"w": np.full(shapes[1], 127, np.int8), "scale": np.float32(0.01)}
    program = rowcast.compile(save_model(tmp_path, nodes, inputs, weights), target="cpu")
    assert program.run(inputs).outputs["y"].item() == pytest.approx(terms * 2.55 * 1.27, rel=1e-3)
