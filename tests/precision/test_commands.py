"""`rowcast calibrate` and `rowcast verify`, as users run them."""

import json
import shlex

import numpy as np
import pytest

from tests.support.cli import run_rowcast
from tests.support.onnx_models import node, normal, save_model

SAMPLES = normal(20, 16, seed=3)


@pytest.fixture
def model(tmp_path):
    nodes = [
        node("MatMul", "x w", "first"),
        node("Relu", "first", "rectified"),
        node("MatMul", "rectified v", "second"),
        node("Tanh", "second", "y"),
    ]
    for each in nodes:
        each.name = each.output[0]
    weights = {"w": normal(16, 16, seed=1) / 4, "v": normal(16, 16, seed=2) / 8}
    return save_model(tmp_path, nodes, {"x": SAMPLES[:1]}, weights, ["y"])


@pytest.fixture
def samples(tmp_path):
    np.savez(tmp_path / "samples.npz", x=SAMPLES)
    return tmp_path / "samples.npz"


@pytest.fixture
def table(model, samples, tmp_path):
    path = tmp_path / "ranges.json"
    assert run_rowcast("calibrate", model, "--calibration", samples, "-o", path)[0] == 0
    return path


def graph_of(model, *flags):
    status, out, err = run_rowcast("compile", model, "--emit", "dsp", *flags)
    assert status == 0, err
    return out, err


def edit(table, change):
    document = json.loads(table.read_text())
    change(document)
    table.write_text(json.dumps(document))


def test_a_table_or_a_folder_stands_for_the_samples(model, samples, table, tmp_path):
    (tmp_path / "clips").mkdir()
    np.savez(tmp_path / "clips/a.npz", x=SAMPLES[:7, None].astype(np.float64))
    np.save(tmp_path / "clips/b.npy", SAMPLES[7:])
    table.write_bytes(b"\xef\xbb\xbf" + table.read_bytes().replace(b"\n", b"\r\n"))
    graphs = {
        graph_of(model, "--precision", "int8", "--calibration", source)[0]
        for source in (samples, table, tmp_path / "clips")
    }
    assert len(graphs) == 1 and "xui8>" in graphs.pop()


def test_state_runs_through_a_file_and_is_reset_between_files(tmp_path):
    nodes = [node("Add", "x total", "next"), node("MatMul", "next w", "y")]
    ones = np.ones((1, 2), np.float32)
    path = save_model(
        tmp_path, nodes, {"x": ones, "total": ones}, {"w": normal(2, 2)}, ["y", "next"]
    )
    (tmp_path / "clips").mkdir()
    for length in (3, 5):
        np.savez(tmp_path / f"clips/{length}.npz", x=np.ones((length, 1, 2)))
    flags = "--state", "total=next", "--calibration-method", "minmax"
    _, out, _ = run_rowcast("calibrate", path, "--calibration", tmp_path / "clips", *flags)
    assert [entry["lhs"]["high"] for entry in json.loads(out)["products"].values()] == [5]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": SAMPLES[:0]}, "holds no samples"),
        ({"x": SAMPLES[:, :5]}, "has shape [20, 5], where [samples, 1, 16] is needed"),
        ({"x": np.where(np.arange(20)[:, None] == 7, np.nan, SAMPLES)}, "sample 7 holds a NaN"),
        ({"a": SAMPLES, "b": SAMPLES}, "input 'x' is missing"),
        ({"x": SAMPLES.astype(str)}, "has type"),
    ],
)
def test_bad_samples(model, tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    status, _, err = run_rowcast("calibrate", model, "--calibration", tmp_path / "bad.npz")
    assert status == 2 and "bad.npz" in err and message in err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.update(version=2), "has version 2"),
        (lambda t: t.update(products=[]), "must be a JSON object"),
        (lambda t: t["products"].update(third=t["products"]["first"]), "'third'"),
        (lambda t: t["products"]["first"]["lhs"].update(low=99), "low is above high"),
        (lambda t: t["products"]["first"]["lhs"].update(high=float("nan")), "finite numbers"),
        (lambda t: t["products"]["first"]["lhs"].update(channel_high=[1]), "gives 1 channels"),
        (lambda t: t["products"]["first"]["lhs"].update(hihg=1), "unknown field 'hihg'"),
    ],
)
def test_bad_tables(model, table, change, message):
    edit(table, change)
    status, _, err = run_rowcast("verify", model, "--precision", "int8", "--calibration", table)
    assert status == 2 and message in err


def test_the_mix_that_max_error_prints_gives_the_same_graph(model, samples):
    graph, note = graph_of(model, "--max-error", "0.02", "--calibration", samples)
    flags = shlex.split(note.partition("pass\n")[2].replace("\\\n", ""))
    assert "--layer-precision" in flags
    assert graph_of(model, "--calibration", samples, *flags)[0] == graph


def test_a_sound_model_verifies(model):
    status, out, _ = run_rowcast("verify", model, "--layers", "--passes", "--json")
    report = json.loads(out)
    assert status == 0 and report["outputs"]["reference"] == "onnxruntime"
    assert [row["name"] for row in report["layers"]["rows"]] == [
        "first",
        "rectified",
        "second",
        "y",
    ]
    assert report["outputs"]["rows"][0]["snr"] > 100


@pytest.mark.parametrize("is_dump", [False, True])
def test_the_layer_and_the_pass_that_break_are_named(model, samples, table, tmp_path, is_dump):
    edit(table, lambda t: t["products"]["second"]["lhs"].update(high=0.05))
    if is_dump:
        graph_of(model, "--dump-ir", tmp_path / "dumps")
        model = tmp_path / "dumps/00-import.mlir"
    flags = "--precision", "int8", "--calibration", table, "--inputs", samples
    status, out, _ = run_rowcast("verify", model, *flags, "--layers", "--passes")
    verdicts = [line for line in out.splitlines() if line.startswith("the first")]
    assert status == 1
    assert [line.rpartition(": ")[2] for line in verdicts] == ["precision", "second", "y"]


def test_verify_follows_cuts_and_constants(model):
    assert run_rowcast("verify", model, "--input-at", "rectified", "--output-at", "second")[0] == 0
    assert run_rowcast("verify", model, "--const", "x=0.5", "--layers")[0] == 0
