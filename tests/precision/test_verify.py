"""`rowcast verify` passes only on evidence."""

import json

import numpy as np
import pytest

from rowcast.passes.precision.error import masks_in
from tests.support.cli import run_rowcast
from tests.support.onnx_models import node, normal, save_model

X, W = normal(1, 16), normal(16, 8)


def verify(folder, nodes, weights, *flags, outputs=None, inputs=None):
    path = save_model(folder, nodes, inputs or {"x": X}, {"w": W, **weights}, outputs)
    status, out, err = run_rowcast("verify", path, "--json", *flags)
    assert out, err
    report = json.loads(out)
    assert report["ok"] == (status == 0)
    return report


def saved(folder, name, x):
    np.savez(folder / name, x=x)
    return folder / name


def test_nothing_but_nan_is_no_pass(tmp_path):
    nodes = [node("Log", "x", "l"), node("MatMul", "l w", "y")]
    flags = "--layers", "--passes", "--inputs", saved(tmp_path, "x.npz", -abs(X))
    report = verify(tmp_path, nodes, {}, *flags)
    assert not report["ok"]
    rows = [row for table in ("passes", "layers", "outputs") for row in report[table]["rows"]]
    assert all(row["shows_nothing"] and not row["ok"] for row in rows)
    _, out, _ = run_rowcast("verify", tmp_path / "model.onnx", *flags)
    assert "every" not in out and "the first output that shows nothing: y" in out


@pytest.mark.parametrize("last", ["Relu", "Sigmoid", "Sqrt", "Exp"])
def test_made_up_inputs_that_change_nothing_are_no_pass(tmp_path, last):
    nodes = [node("MatMul", "x w", "p"), node("Add", "p c", "q"), node(last, "q", "y")]
    report = verify(tmp_path, nodes, {"c": np.float32(-1e6)}, outputs=["p", "y"])
    assert [row["ok"] for row in report["outputs"]["rows"]] == [True, False]
    assert not report["ok"]


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Log", "x", "l"), node("MatMul", "l w", "y")],
        [node("Acosh", "x", "l"), node("MatMul", "l w", "y")],
        [node("MatMul", "x w", "p"), node("Sign", "p", "y")],
        [node("MatMul", "x w", "p"), node("ArgMax", "p", "y", axis=1)],
        [node("ReduceSum", "x", "y")],
        [node("Shape", "x", "y")],
    ],
    ids=lambda nodes: " ".join(each.op_type for each in nodes),
)
def test_inputs_are_made_up_until_a_right_model_shows_it(tmp_path, nodes):
    assert verify(tmp_path, nodes, {})["ok"]


def test_an_output_that_only_given_inputs_reach_need_not_change(tmp_path):
    nodes = [node("Neg", "x", "y"), node("Neg", "other", "z")]
    flags = "--random", "--inputs", saved(tmp_path, "x.npz", X)
    assert verify(tmp_path, nodes, {}, *flags, outputs=["y", "z"], inputs={"x": X, "other": X})[
        "ok"
    ]


def test_saturated_outputs_do_not_hide_a_wrong_scale(tmp_path):
    nodes = [node("MatMul", "x loud", "p"), node("Tanh", "p", "y")]
    flags = "--precision", "int8", "--calibration", saved(tmp_path, "x.npz", normal(50, 16))
    assert not verify(tmp_path, nodes, {"loud": W * 1e4}, *flags)["ok"]


@pytest.mark.parametrize("mask", [-1e4, 1e9])
def test_a_mask_does_not_set_the_scale(tmp_path, mask):
    nodes = [node("MatMul", "x w", "p"), node("Add", "p m", "y")]
    weights, loud = {"m": np.float32([0] * 7 + [mask])}, normal(40, 16)
    flags = "--layers", "--passes", "--inputs", saved(tmp_path, "x.npz", loud)
    flags += "--precision", "int8", "--calibration"
    assert verify(tmp_path, nodes, weights, *flags, tmp_path / "x.npz")["ok"]
    report = verify(tmp_path, nodes, weights, *flags, saved(tmp_path, "quiet.npz", loud / 1000))
    assert not report["ok"] and report["passes"]["first_wrong"] == "precision"
    assert not any(row["ok"] for row in report["layers"]["rows"])


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ([2, -3, -101.5, -98], 2),
        ([0, 0, -1e9], 1),
        ([2, -3, -1e4, -2e4, -3.4e38], 3),
        ([2, 500, -1.44e8], 1),
        ([2, -3, 65504, np.inf, np.nan], 1),
        ([2, -3, 3.4e38], 1),
        ([0.01, 0.02, 1.028e6], 0),
        ([12, -30, -540], 0),
        ([1, 1e-9, 1e-12], 0),
        ([-1e4, -1e4], 0),
    ],
)
def test_masks_are_told_from_peaks(values, count):
    assert masks_in(np.float32(values)).sum() == count
