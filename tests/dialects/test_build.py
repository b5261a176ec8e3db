"""The builder and the evaluator, against NumPy."""

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.attributes import dense_array, dense_attribute
from rowcast.dialects.context import new_context
from rowcast.dialects.evaluate import Evaluator, evaluate
from rowcast.dialects.ports import read_ports
from rowcast.dialects.verify import verify
from rowcast.support.errors import LimitError, ModelError, TrapError

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


def built(function, x=X):
    with b.Graph() as graph, b.layer("here"):
        graph.output("y", function(graph.input("x", x.shape, x.dtype)))
    verify(graph.module)
    return graph.module


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 - x * np.float32([1, 2, 3, 4]) / 3,
        lambda x: x[1, ::-2, None, 1:],
        lambda x: x[..., -1],
        lambda x: x[:, 5:],
        lambda x: x.transpose(2, 0, 1).reshape(-1, 3).T,
        lambda x: x.sum((0, -1), keepdims=True) + x.max(1, keepdims=True) - x.mean(),
        lambda x: ((x > 0) & ~(x > 1)).any(0),
        lambda x: x @ X[0].T,
        lambda x: X[0, 0, :3] @ x,
        lambda x: x[:, None] @ X.transpose(0, 2, 1)[None],
        lambda x: x[0] @ X.transpose(0, 2, 1),
    ],
)
def test_operators_mean_what_numpy_means(function):
    got = evaluate(built(function), {"x": X})["y"]
    np.testing.assert_allclose(got, function(X), atol=1e-5, strict=True)


def test_arrays_keep_their_types_and_numbers_take_32_bits():
    big = b.constant(np.int64([2**40, 6])) * 2 + 1
    assert (big.array.tolist(), big.dtype) == ([2**41 + 1, 13], np.int64)
    assert [b.constant(number).dtype for number in (1, 1.0, True)] == [np.int32, np.float32, bool]


def test_an_index_beyond_32_bits_saturates():
    ids = np.int64([2**32, -(2**32) + 1, 1])
    picked = built(lambda x: b.take(np.float32([10, 20, 30]), x), ids)
    np.testing.assert_array_equal(evaluate(picked, {"x": ids})["y"], [30, 10, 20])


def test_folding_expands_no_broadcast():
    row = np.arange(4096, dtype=np.float32)
    module = built(lambda _: b.exp(b.broadcast_to(row, (4096, 4096))) + b.constant(row[:, None]))
    stored = [read.attribute(op, "value") for op in read.walk(module) if op.name == "dsp.constant"]
    assert [array.size for array in stored] == [4096, 4096]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + X[:, :2], "do not broadcast"),
        (lambda x: x + x.astype(np.int32), "operands differ"),
        (lambda x: x.astype(np.int32) * 0.5, "fraction"),
        (lambda x: x.reshape(5, -1), "do not fill"),
        (lambda x: x.transpose(0, 0, 1), "repeated"),
        (lambda x: x.sum(3), "no axis 3"),
        (lambda x: x[2], "outside an axis"),
        (lambda x: x @ x, "contracted axes differ"),
        (lambda x: b.convolution(x, X[:, :3]), "channels do not fit"),
        (lambda x: b.for_loop(2, lambda _, c: [c[0][0]], [x])[0], "must be kept"),
    ],
)
def test_misuse_names_the_layer(function, message):
    with pytest.raises(ModelError, match=f"layer 'here': .*{message}"):
        built(function)


def test_a_huge_tensor_is_refused_before_it_is_made():
    with pytest.raises(LimitError, match="1 GiB"):
        b.zeros((10**6, 10**6))


@pytest.mark.parametrize("size", [0, 1, 2, 8, 9, 70])
@pytest.mark.parametrize("fill", [lambda n: n % 3 == 1, lambda n: n >= 0, lambda n: n < 0])
def test_boolean_constants_survive(size, fill):
    array = fill(np.arange(size))
    np.testing.assert_array_equal(dense_array(dense_attribute(array, new_context())), array)


def test_control_flow():
    def collatz_steps(n):
        def step(carried):
            n, count = carried
            return [*b.cond((n & 1) == 0, lambda: [n >> 1], lambda: [3 * n + 1]), count + 1]

        _, count = b.while_loop(lambda carried: carried[0] > 1, step, [n, 0])
        return b.for_loop(4, lambda trip, carried: [carried[0] + trip], [count])[0]

    assert evaluate(built(collatz_steps, np.int32(0)), {"x": 27})["y"] == 111 + 6


def test_state_lasts_until_reset_and_checks_trap():
    with b.Graph() as graph:
        x, total = graph.input("x", (), np.int64), graph.state("total", np.array(10, np.int64))
        b.check(x >= 0, "x is negative")
        graph.update("total", total + x)
        graph.output("y", total + x, np.int64)
    assert [port.name for port in read_ports(graph.module).inputs] == ["x"]
    evaluator = Evaluator(graph.module)
    assert [evaluator.run({"x": 1})["y"] for _ in range(2)] == [11, 12]
    evaluator.reset()
    np.testing.assert_array_equal(evaluator.run({"x": 5})["y"], np.int64(15), strict=True)
    with pytest.raises(TrapError, match="x is negative"):
        evaluator.run({"x": -1})
