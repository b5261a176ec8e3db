"""Recurrent layers built with --library, against onnxruntime."""

import pytest

from tests.library.test_build import build_and_check
from tests.support.onnx_models import node, normal, save_model


def recurrence(folder, op, batch, hidden, has_peepholes=False, **attributes):
    gates = {"LSTM": 4, "GRU": 3}[op] * hidden
    weights = {
        "w": normal(1, gates, 9),
        "r": normal(1, gates, hidden) / 8,
        "b": normal(1, 2 * gates),
    }
    layer = node(op, "x w r b", "y", hidden_size=hidden, **attributes)
    if has_peepholes:
        weights["p"] = normal(1, 3 * hidden, seed=1)
        layer.input.extend(["", "", "", "p"])
    inputs = {"x": normal(6, batch, 9)}
    return save_model(folder, [layer], inputs, weights), inputs


@pytest.mark.parametrize(("batch", "hidden"), [(1, 20), (1, 150), (3, 260), (7, 33)])
@pytest.mark.parametrize(
    ("op", "form", "routines"),
    [
        ("LSTM", {}, {"lstm_state_f32", "lstm_output_f32"}),
        ("LSTM", {"has_peepholes": True}, {"lstm_state_f32", "lstm_output_f32"}),
        ("GRU", {}, {"gru_reset_f32", "gru_update_f32"}),
        ("GRU", {"linear_before_reset": 1}, {"gru_reset_f32", "gru_update_f32"}),
    ],
)
def test_a_step_needs_no_function_of_its_own(op, form, routines, batch, hidden, tmp_path):
    linked, *_ = build_and_check(*recurrence(tmp_path, op, batch, hidden, **form))
    assert routines <= linked
    assert not linked & {"logistic_f32", "tanh_f32"}
