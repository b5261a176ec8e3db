"""Both host targets against onnxruntime and NumPy."""

import numpy as np
import pytest

import rowcast
from rowcast.dialects import build as b
from rowcast.support.errors import TrapError
from tests.hosts.support import compile_graph, need_opencl, product, running_sum, small_network
from tests.support.onnx_models import check_model, normal


@pytest.fixture(params=["cpu", "opencl"])
def target(request):
    if request.param == "opencl":
        need_opencl()
    return request.param


@pytest.mark.parametrize(
    ("m", "k", "n", "constant"),
    [(1, 259, 131, True), (37, 101, 3, True), (70, 50, 76, False), (301, 300, 75, True)],
)
def test_products_with_ragged_edges(tmp_path, target, m, k, n, constant):
    result = check_model(*product(tmp_path, m, k, n, constant), target=target)
    assert result.cycles is None


def test_a_network(tmp_path, target):
    check_model(*small_network(tmp_path), target=target)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_narrow_precisions(tmp_path, target, precision):
    path, inputs = product(tmp_path, 19, 70, 40)
    samples = [inputs] if precision == "int8" else None
    check_model(path, inputs, 3e-2, target=target, precision=precision, calibration=samples)


def test_special_values(target):
    x = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, 5e9, -1.9, 2.5, 300, 0, 65520], np.float32)
    counts = np.array([0, 1, 31, 32, 33, -1, 5, 6, 7, 8, 100], np.int32)
    with b.Graph() as graph:
        value, count = graph.input("x", x.shape, x.dtype), graph.input("n", x.shape, counts.dtype)
        graph.output("signed", value.astype(np.int32))
        graph.output("byte", value.astype(np.uint8))
        graph.output("relu", b.maximum(value, 0.0))
        graph.output("half", value.astype(np.float16).astype(np.float32) + 1.0)
        graph.output("left", b.shift_left(3, count))
        graph.output("right", b.shift_right_arithmetic(-64, count))
        graph.output("positive", value > 0.0)
    got = compile_graph(graph, target=target).run({"x": x, "n": counts}).outputs

    top, bottom = 2**31 - 1, -(2**31)
    assert got["signed"].tolist() == [0, top, bottom, top, bottom, top, -1, 2, 300, 0, 65520]
    assert got["byte"].tolist() == [0, 255, 0, 255, 0, 255, 0, 2, 255, 0, 255]
    assert got["left"].tolist() == [3, 6, bottom, 0, 0, 0, 96, 192, 384, 768, 0]
    assert got["right"].tolist() == [-64, -32, -1, -1, -1, -1, -2, -1, -1, -1, -1]
    np.testing.assert_array_equal(got["relu"], np.maximum(x, 0))
    np.testing.assert_array_equal(got["positive"], x > 0)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(got["half"], x.astype(np.float16).astype(np.float32) + 1)


def test_reductions_of_many_terms(target):
    x = normal(3, 9001)
    with b.Graph() as graph:
        value = graph.input("x", x.shape, x.dtype)
        graph.output("sum", value.sum(1))
        graph.output("max", value.max(1))
    got = compile_graph(graph, target=target).run({"x": x}).outputs
    np.testing.assert_allclose(got["sum"], x.sum(1, np.float64), atol=2e-3)
    np.testing.assert_array_equal(got["max"], x.max(1))


def test_a_scatter_takes_repeated_rows_in_order(target):
    rows, updates = np.array([2, 0, 2, 9, 2], np.int32), normal(5, 11)
    with b.Graph() as graph:
        indices = graph.input("rows", rows.shape, np.int64)
        given = graph.input("updates", updates.shape, updates.dtype)
        graph.output("y", b.scatter(b.zeros((3, 11), np.float32), indices, given, "add"))
    program = compile_graph(graph, target=target)
    want = [updates[1], np.zeros(11), updates[0] + updates[2] + updates[4]]
    got = program.run({"rows": rows.astype(np.int64), "updates": updates}).outputs["y"]
    np.testing.assert_allclose(got, want, atol=1e-6)
    beyond = program.run({"rows": np.full(5, 2**32 + 2), "updates": updates})
    assert not beyond.outputs["y"].any()


def test_loops_and_branches(target):
    with b.Graph() as graph:
        x = graph.input("x", (4, 3), np.float32)

        def add_row(counter, carried):
            row = b.dynamic_slice(x, counter, 1, 0)
            return [carried[0] + row * counter.astype(np.float32)]

        (total,) = b.for_loop(4, add_row, [b.zeros((1, 3), np.float32)])
        (grown,) = b.while_loop(lambda it: it[0].max() < 1000.0, lambda it: [it[0] * 2.0], [total])
        graph.output("y", b.cond(x.min() > 0.0, lambda: [grown], lambda: [-grown])[0])
    program = compile_graph(graph, target=target)
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    assert program.run({"x": x}).outputs["y"].tolist() == [[-42 * 32, -48 * 32, -54 * 32]]
    assert program.run({"x": x + 2}).outputs["y"].tolist() == [[54 * 16, 60 * 16, 66 * 16]]


def test_state_outlives_a_failed_check_but_not_a_reset_or_a_save(tmp_path, target):
    program, ones = compile_graph(running_sum(), target=target), {"x": np.ones(5, np.float32)}
    first = program.run(ones).outputs["y"]
    with pytest.raises(TrapError, match=r"negative.*guard"):
        program.run({"x": -ones["x"]})
    assert program.run(ones).outputs["y"].tolist() == [2, 3, 4, 5, 6]
    assert first.tolist() == [1, 2, 3, 4, 5]
    assert program.state()["total"].tolist() == [2, 3, 4, 5, 6]

    program.save(tmp_path / "sum.o")
    program.reset()
    for fresh in (program, rowcast.load(tmp_path / "sum.o")):
        assert fresh.run(ones).outputs["y"].tolist() == [1, 2, 3, 4, 5]
