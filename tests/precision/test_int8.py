import numpy as np
import pytest

import rowcast
from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.support.errors import ModelError
from tests.graph.random_graphs import RandomOps
from tests.graph.support import normal, op_counts
from tests.precision.support import Narrowed, dense

X, W = normal(64, 16), normal(16, 16) / 4


def int8(function, x=X, **options):
    return Narrowed(function, x, precision="int8", calibration=[{"x": x}], **options)


def three_layers(x):
    x = b.relu(dense("block/first/MatMul", x, W) + normal(16))
    return dense("head", b.tanh(dense("block/second/MatMul", x, W.T)), normal(16, 4))


@pytest.mark.parametrize("method", ["minmax", "percentile", "mse"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ W,
        lambda x: (x + 5) @ W,
        lambda x: -abs(x) @ W,
        lambda x: W @ x.T,
        lambda x: x @ x.T,
        lambda x: abs(x) @ b.tanh(x).T,
        lambda x: x.reshape(4, 16, 16) @ normal(4, 16, 3),
        lambda x: b.convolution(x.reshape(1, 8, 8, 16) + 2, normal(3, 3, 16, 5), low=1, high=2),
        lambda x: b.convolution(x[None], normal(3, 4, 8), low=1, groups=4),
        lambda x: b.convolution(normal(1, 70, 4), x.reshape(64, 4, 4)),
    ],
)
def test_every_kind_of_product(function, method):
    result = int8(function, calibration_method=method)
    assert set(result.precisions.values()) == {"int8"}
    assert result.error() < 0.03


def test_requantising_is_one_multiply_add():
    result = int8(lambda x: b.relu(x @ W + normal(16)) @ W.T)
    first, second = (op for op in read.walk(result.module) if op.name == "dsp.dot_general")
    tail, op = [], first
    while (op := read.users(op.result)[0]) != second:
        tail.append(op.name)
    assert tail == ["dsp.convert", "dsp.multiply", "dsp.add", "dsp.convert"]


def test_a_quiet_tensor_survives_concatenation_with_a_loud_one():
    def network(x):
        joined = b.concatenate([b.logistic(x) * 640, b.logistic(-x)], 1)
        return joined @ np.block([[W / 640, np.zeros_like(W)], [np.zeros_like(W), W]])

    assert int8(network).error(axis=0) < 0.03


def test_a_channel_that_was_quiet_in_few_samples_is_not_clipped():
    quiet = X[:4] * np.float32([0.001] * 8 + [1] * 8)
    result = Narrowed(lambda x: x @ W, X[:4] / 2, precision="int8", calibration=[{"x": quiet}])
    assert result.error() < 0.03


def test_concatenated_ranges_column_by_column(shared):
    folder = shared / "cases/precision/int8-concat-ranges"
    inputs = dict(np.load(folder / "inputs.npz"))
    program = rowcast.compile(folder / "model.onnx", precision="int8", calibration=[inputs])
    ((name, want),) = np.load(folder / "expected.npz").items()
    error = np.abs(program.run(inputs).outputs[name] - want).max(0)
    assert (error > 0).all() and (error < 0.02 * np.abs(want).max(0)).all()


def test_a_recurrence_is_calibrated_over_all_its_steps():
    def growing(x):
        return b.for_loop(6, lambda _, h: [h[0] + h[0] @ abs(W) / 4], [abs(x)])[0]

    result = int8(growing)
    assert set(result.precisions.values()) == {"int8"} and result.error() < 0.02


def test_a_tiny_step_stays_fp32():
    result = int8(lambda x: b.for_loop(6, lambda _, h: [b.tanh(h[0] @ W)], [x])[0], X[:1])
    assert set(result.precisions.values()) == {"fp32"} and "in a loop" in result.notes[0]


def test_products_share_one_quantised_operand():
    result = int8(lambda x: b.tanh(x @ W) * (x @ W.T))
    assert op_counts(result.module)["convert"] == 3


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_stay_close(seed, precision):
    def function(x):
        ops = RandomOps(seed)
        return ops.op_dot(ops.grow(x, 6)[None])

    x = normal(2, 4, 6)
    result = Narrowed(function, x, precision=precision, calibration=[{"x": x}])
    assert result.error() < {"fp16": 0.01, "int8": 0.1}[precision]


def test_later_patterns_win():
    patterns = {"block/*": "fp16", "second": "fp32"}
    assert list(int8(three_layers, layer_precision=patterns).precisions.values()) == [
        "fp16",
        "fp32",
        "int8",
    ]


def test_a_depthwise_convolution_is_in_int8_too():
    def separable(x):
        x = b.relu(b.convolution(x, normal(3, 1, 16), groups=16) + normal(16))
        return dense("pointwise", x, W)

    result = int8(separable, X[None])
    assert set(result.precisions.values()) == {"int8"} and result.error() < 0.05


def test_an_unknown_layer_is_an_error():
    with pytest.raises(ModelError, match=r"'haed'; did you mean 'head'"):
        int8(three_layers, layer_precision={"haed": "fp32"})
