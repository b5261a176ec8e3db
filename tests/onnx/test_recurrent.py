"""RNN, GRU and LSTM: their answers, and the shape of their loops."""

import numpy as np
import pytest

from rowcast.dialects import read
from rowcast.dialects.evaluate import evaluate
from tests.onnx.support import Fed, check_node, load, one_node, ops_named
from tests.support.onnx_models import assert_close, normal, oracle

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]


def check_cell(folder, op_type, steps=5, size=4, direction="forward", lengths=None, **attributes):
    count, width = 1 + (direction == "bidirectional"), GATES[op_type] * size
    weights = (
        normal(count, width, 6),
        normal(count, width, size, scale=0.3),
        normal(count, 2 * width),
    )
    states = [Fed(normal(count, 3, size))]
    if op_type == "LSTM":
        states += [Fed(normal(count, 3, size, seed=1)), normal(count, 3 * size)]
    attributes |= {"hidden_size": size, "direction": direction, "results": 2 + (op_type == "LSTM")}
    x = normal(steps, 3, 6)
    return check_node(folder, op_type, x, *weights, lengths, *states, tolerance=1e-4, **attributes)


@pytest.mark.parametrize(("op_type", "attributes"), CELLS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("steps", "size"), [(1, 4), (5, 4), (3, 20)])
def test_cells(tmp_path, op_type, attributes, direction, steps, size):
    module = check_cell(tmp_path, op_type, steps, size, direction, **attributes)
    separate = direction == "bidirectional" and size > 16
    assert len(ops_named(module, "scf.for")) == (0 if steps == 1 else 1 + separate)


@pytest.mark.parametrize(("op_type", "attributes"), CELLS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_sequence_lengths(tmp_path, op_type, attributes, direction):
    lengths = Fed(np.array([5, 2, 0], np.int32))
    check_cell(tmp_path, op_type, direction=direction, lengths=lengths, **attributes)


@pytest.mark.parametrize("op_type", GATES)
def test_clip(tmp_path, op_type):
    check_cell(tmp_path, op_type, clip=0.7)


def test_coupled_gates(tmp_path):
    check_cell(tmp_path, "LSTM", input_forget=1)


def test_each_activation_takes_only_the_parameters_it_uses(tmp_path):
    check_cell(
        tmp_path,
        "LSTM",
        direction="bidirectional",
        activations=["HardSigmoid", "Tanh", "LeakyRelu", "Sigmoid", "ScaledTanh", "Softsign"],
        activation_alpha=[0.3, 0.1, 0.8],
        activation_beta=[0.4, 0.6],
    )


@pytest.mark.parametrize(("op_type", "attributes"), CELLS[2:])
def test_a_step_has_one_product(tmp_path, op_type, attributes):
    module = check_cell(tmp_path, op_type, steps=200, **attributes)
    (loop,) = ops_named(module, "scf.for")
    assert read.trip_count(loop) == 200
    assert len(ops_named(loop, "dsp.dot_general")) == 1


def test_two_directions_that_differ_only_in_beta(tmp_path):
    activations = {"activations": ["HardSigmoid"] * 2, "activation_beta": [0.1, 0.9]}
    weights = normal(2, 4, 6), normal(2, 4, 4)
    attributes = {"hidden_size": 4, "direction": "bidirectional", **activations}
    model, inputs = one_node("RNN", normal(5, 3, 6), *weights, **attributes)
    # onnxruntime has no default for alpha, so it is told the standard's.
    stated, _ = one_node("RNN", inputs["in0"], *weights, activation_alpha=[0.2, 0.2], **attributes)
    assert_close(evaluate(load(tmp_path, model), inputs), oracle(stated, inputs))


@pytest.mark.parametrize("op_type", GATES)
def test_a_nan_does_not_cross_to_the_other_direction(tmp_path, op_type):
    x, width = normal(5, 3, 6), GATES[op_type] * 4
    attributes = {"hidden_size": 4, "direction": "bidirectional"}
    model, inputs = one_node(op_type, x, normal(2, width, 6), normal(2, width, 4), **attributes)
    want = oracle(model, inputs)["out0"]
    x[1] = np.nan
    got = evaluate(load(tmp_path, model), {"in0": x})["out0"]
    np.testing.assert_allclose(got[:1, 0], want[:1, 0], atol=1e-5)
    np.testing.assert_allclose(got[2:, 1], want[2:, 1], atol=1e-5)
