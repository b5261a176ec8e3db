"""`rowcast profile` and `rowcast compare`."""

import csv
import json
import re
from itertools import pairwise
from pathlib import Path

import pytest

import rowcast
from rowcast.models.catalogue import save_example
from rowcast.reports.layers import make_report
from rowcast.reports.table import csv_table
from rowcast.reports.timeline import sram_map
from rowcast.targets.dsp.program import DspProgram
from tests.support.cli import run_rowcast, succeed
from tests.support.onnx_models import node, normal, save_model


@pytest.fixture(scope="module")
def awkward_object(awkward_model):
    path = awkward_model.with_suffix(".o")
    rowcast.compile(awkward_model).save(path)
    return path


def test_the_layers_sum_to_the_run(awkward_object, awkward_names):
    report = json.loads(succeed("profile", awkward_object, "--json"))
    assert report["cycles"] == rowcast.load(awkward_object).run({"x0": normal(4, 32)}).cycles
    for key in ("cycles", "macs", "dma_bytes"):
        assert sum(layer[key] for layer in report["layers"]) == report["total"][key]
    macs = {layer["name"]: layer["macs"] for layer in report["layers"]}
    assert [macs[name] for name in awkward_names] == [4 * 32 * 128, 4 * 128 * 64, 4 * 64 * 16]
    assert report["roofline_cycles"] == sum(macs.values()) / 64


def test_macs_of_convolutions(tmp_path):
    report = json.loads(succeed("profile", save_example("speech", tmp_path), "--json"))
    macs = {layer["name"]: layer["macs"] for layer in report["layers"]}
    values = 25 * 8 * 64
    assert [macs[name] for name in ("stem", "depthwise1", "pointwise1")] == [
        values * 5 * 3,
        values * 3 * 3,
        values * 64,
    ]


def test_names_stay_text(awkward_object, awkward_names):
    table = succeed("profile", awkward_object)
    assert "bell\\x07\\x1b[2J" in table
    assert "\x1b" not in table
    rows = list(csv.DictReader(succeed("profile", awkward_object, "--csv").splitlines()))
    assert {awkward_names[0], "'=1+1"} <= {row["layer"] for row in rows}


def test_a_line_break_in_a_name_starts_no_row():
    rows = csv.reader(csv_table(["layer"], [["a\r=1+1"], ["b\n\x1b"], [-1.5]]).splitlines())
    assert list(rows) == [["layer"], [r"a\r=1+1"], [r"b\n\x1b"], ["-1.5"]]


def test_listings_keep_names_on_their_lines(tmp_path):
    layer, tensor = 'a\r\nhalt "\x1b*/', "y\n#error \x1b"
    model = save_model(tmp_path, [node("Neg", "x", [tensor], name=layer)], {"x": normal(4)})
    succeed("compile", model, "--dump-ir", "out")
    succeed("objdump", "model.o", "--data", "-o", "out/again.s")
    succeed("as", "out/again.s")
    signature = rowcast.load("again.o").signature
    assert (signature.layers[-1], signature.outputs[0].name) == (layer, tensor)
    succeed("compile", model, "--target", "cpu", "--header", "out/model.h")
    succeed("compile", model, "--target", "opencl", "--emit", "opencl", "-o", "out/model.cl")
    for path in Path("out").glob("*.*"):
        assert not re.search(rb'[\r\x1b]|^(halt "|#error)', path.read_bytes(), re.MULTILINE), path


def test_the_page_takes_only_dumps_from_their_folder(tiny_files):
    Path("01-notes.pdf").write_bytes(b"\xff")
    Path("<b>net.onnx").write_bytes((tiny_files / "model.onnx").read_bytes())
    succeed("profile", "<b>net.onnx", "--dump-ir", ".", "--html", "page.html")
    page = Path("page.html").read_text()
    assert "00-import" in page
    assert "01-notes" not in page
    assert "<b>" not in page


def test_the_trace_covers_the_run(awkward_object):
    report = json.loads(succeed("profile", awkward_object, "--json", "--trace", "trace.json"))
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    core, dma = ([e for e in events if e["ph"] == "X" and e["tid"] == tid] for tid in (1, 2))
    assert sum(event["dur"] for event in core) == report["cycles"]
    assert sum(event["args"]["bytes"] for event in dma) == report["total"]["dma_bytes"]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(dma))


def test_the_sram_map_holds_every_transfer(awkward_object):
    program = rowcast.load(awkward_object)
    report = make_report(program.object, program.run({"x0": normal(4, 32)}).profile)
    pieces = sram_map(report)
    assert any(piece.layer is not None for piece in pieces)
    for transfer in report.profile.transfers:
        offset = min(transfer.source, transfer.destination) - 0x1000_0000
        assert any(piece.offset <= offset < piece.offset + piece.size for piece in pieces)


def test_compare_shows_the_cycles_of_both_builds(awkward_model):
    comparison = json.loads(succeed("compare", awkward_model, "--json"))
    assert comparison["outputs_agree"]
    for key, library in (("library_cycles", True), ("compiled_cycles", False)):
        cycles = rowcast.compile(awkward_model, library=library).run({"x0": normal(4, 32)}).cycles
        assert sum(row[key] for row in comparison["layers"]) == comparison["total"][key] == cycles


def test_compare_fails_when_the_outputs_disagree(dense_model, monkeypatch):
    scales = iter([1.0, 1.001])

    measure = DspProgram.measure

    def skewed(program, inputs):
        outputs, report = measure(program, inputs)
        return {"y": outputs["y"] * next(scales)}, report

    monkeypatch.setattr(DspProgram, "measure", skewed)
    status, stdout, stderr = run_rowcast("compare", dense_model, "--csv")
    assert status == 1
    assert stdout.splitlines()[-1].startswith("total,")
    assert "disagree on y" in stderr


def test_compare_marks_what_the_library_lacks(tmp_path):
    nodes = [node("MatMul", "x w", "p", name="product"), node("Sin", "p", "y", name="sine")]
    model = save_model(tmp_path, nodes, {"x": normal(4, 32)}, {"w": normal(32, 64)})
    table = succeed("compare", model)
    assert "\nsine *" in table
    assert "product *" not in table
    assert "% of the library's cycles" in table
