"""`sweep`, `diff`, and what `profile` says of memory and of groups of layers."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import rowcast
from rowcast.reports.grouping import prefixes
from tests.chips.support import need_emulator
from tests.onnx.test_bounded import saved
from tests.support.cli import run_rowcast, succeed
from tests.support.onnx_models import node


@pytest.fixture
def model():
    succeed("example", "wake-word")
    return "wake-word.onnx"


def as_json(*command):
    return json.loads(succeed(*command, "--json"))


def cycles_of(model, *flags, name="m.o"):
    succeed("compile", model, "-o", name, *flags)
    return as_json("run", name, "--random")["cycles"]


def test_a_sweep_agrees_with_run(model):
    flags = "--set=sram_bytes=16K,512K", "--set=dma.latency=7", "--set=precision=fp32,fp16"
    rows = as_json("sweep", model, *flags, "--clock=100MHz")
    assert [(row["sram_bytes"], row["precision"]) for row in rows] == [
        (size, precision) for size in (16384, 524288) for precision in ("fp32", "fp16")
    ]
    for row in rows:
        Path("m.toml").write_text(f"sram_bytes = {row['sram_bytes']}\n[dma]\nlatency = 7")
        assert row["cycles"] == cycles_of(model, "--target=m.toml", "--precision", row["precision"])
        assert row["milliseconds"] == pytest.approx(row["cycles"] / 1e5)
        assert row["snr"] is None if row["precision"] == "fp32" else 40 < row["snr"] < 100
        costs = [(x["cycles"], x["sram"]) for x in rows if x is not row]
        is_beaten = any(cycles <= row["cycles"] and sram <= row["sram"] for cycles, sram in costs)
        assert row["pareto"] != is_beaten


def test_a_point_that_does_not_fit_is_a_row(model):
    shutil.copy(model, name := "<b>&.onnx")
    flags = "--set=vector_bits=512,4096", "--memory=2K", "--html=page.html", "--csv"
    fits, fails = csv.DictReader(succeed("sweep", name, *flags).splitlines())
    assert (fails["cycles"], fits["error"]) == ("", "") and "does not fit" in fails["error"]
    page = Path("page.html").read_text()
    assert page.count("<circle") == 1 and "<b>" not in page and "&lt;b&gt;&amp;.onnx" in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set=sram=1K"], "sram_bytes"),
        (["--set=clock=1MHz,2MHz", "--clock=1GHz"], "leave one of them out"),
        (["--set=sram_bytes=64K", "--target=cortex-m55"], "cortex-m55 has no 'sram_bytes'"),
        (["--set=vector_bits=1000"], "vector_bits must be"),
        (["--set=precision=int8"], "needs sample inputs"),
        (["--set=precision=fp32", "--target=cpu"], "counts no cycles"),
        (["--set=precision=fp32", "--shape=nothing=1"], "nothing"),
        (["--set=precision=fp32", "--html=wake-word.onnx"], "wake-word.onnx"),
        (
            [f"--set={key}.latency={','.join(map(str, range(99)))}" for key in ("dma", "dram")],
            "limit",
        ),
    ],
)
def test_a_mistaken_sweep_is_an_error(model, flags, message):
    status, _, stderr = run_rowcast("sweep", model, *flags)
    assert (status, message in stderr) == (2, True), stderr


def test_a_diff_agrees_with_run(model):
    before, after = cycles_of(model, name="a.o"), cycles_of(model, "--precision=fp16", name="b.o")
    report = as_json("diff", "a.o", "b.o")
    assert report["total"] == {
        "name": "total",
        "before": before,
        "after": after,
        "change": after - before,
    }
    changes = [row["change"] for row in report["layers"]]
    assert changes == sorted(changes, key=abs, reverse=True) and sum(changes) == after - before
    assert {row["name"]: row["after"] for row in report["sizes"]} == as_json("profile", "b.o")[
        "sizes"
    ]
    assert f"{after - before:+,}" in succeed("diff", "a.o", "b.o", "--top=1")


def test_on_a_chip_the_figures_say_that_they_are_instructions(model):
    need_emulator("cortex-m55")
    cycles_of(model, name="a.o")
    succeed("compile", model, "--target=cortex-m55", "-o", "b.o")
    assert "cannot be compared" in run_rowcast("diff", "a.o", "b.o").stderr
    assert "emulated instructions" in succeed("diff", "b.o", "b.o")
    assert "from emulated instructions" in succeed("profile", "b.o", "--clock=100MHz")
    report = as_json("profile", model, "--target=cortex-m55", "--frame=1s", "--least-memory")
    assert (report["timed_from"], report["mcps"]) == ("instructions", report["instructions"] / 1e6)
    assert report["least_memory"] <= sum(report["memory"]["ram"].values()) == report["sizes"]["ram"]


def test_memory_by_kind():
    succeed("example", "denoiser")
    flags = "denoiser.onnx", "--state=memory=next_memory"
    roomy, tight = (as_json("profile", *flags, *more) for more in ([], ["--memory=64K"]))
    for report in (roomy, tight):
        assert all(
            sum(report["memory"][x].values()) == report["sizes"][x] for x in ("sram", "dram")
        )
        assert 0 <= report["memory"]["sram"]["other"] < 2048
    (state,) = rowcast.compile(flags[0], state={"memory": "next_memory"}).signature.state
    assert state.size_bytes <= roomy["memory"]["sram"]["state"] <= state.size_bytes + 512
    weights = Path("denoiser.onnx").stat().st_size
    assert roomy["memory"]["sram"]["weights"] > 0.95 * weights
    assert tight["memory"]["dram"]["weights"] > 0.8 * weights
    assert tight["memory"]["sram"]["tiles"] > 8192


def test_a_model_compiles_in_the_least_memory_and_no_less(model):
    least = as_json("profile", model, "--least-memory")["least_memory"]
    assert cycles_of(model, "--memory", least) > 0
    assert run_rowcast("compile", model, "--memory", least - 1024).status == 2


def test_activations_give_way_to_a_tile_that_needs_their_room():
    succeed("example", "speech")
    assert "within" in succeed("verify", "speech.onnx", "--memory=5K")


def test_rows_say_what_a_layer_is_and_can_be_grouped():
    succeed("example", "speech")
    succeed(
        "compile", "speech.onnx", "--layer-precision=pointwise2=fp16", "--layer-precision=logits=w8"
    )
    layers = {row["name"]: row for row in as_json("profile", "speech.o")["layers"]}
    described = {
        name: [row[key] for key in ("operator", "shape", "precision")]
        for name, row in layers.items()
    }
    assert described["depthwise1"] == ["depthwise", "1x25x8x64", "fp32"]
    assert described["pointwise2"] == ["convolution", "1x25x8x64", "fp16"]
    assert described["logits"] == ["matmul", "1x12", "w8"]
    report = as_json("profile", "speech.o", "--group-by=operator", "--top=2")
    first, second, rest = report["layers"]
    assert (first["name"], second["name"], rest["name"]) == ("convolution", "depthwise", "(3 more)")
    for key in ("cycles", "macs"):
        assert second[key] == layers["depthwise1"][key] + layers["depthwise2"][key]
        assert first[key] + second[key] + rest[key] == report["total"][key]


def test_prefixes():
    names = ["/head/MatMul", *(f"/model/layers.{n}/{part}/Add" for n in (0, 1) for part in "ab")]
    assert prefixes(names) == ["/head/MatMul", *["/model/layers.0"] * 2, *["/model/layers.1"] * 2]
    assert prefixes(names, 1) == ["/head", *["/model"] * 4]
    assert prefixes(["GRU_7", "GRU_12", "conv2d3", "15"]) == ["GRU", "GRU", "conv2d", "15"]
    assert prefixes(["a.x", "a.y", "b.x", "c"]) == ["a", "a", "b", "c"]


def test_a_diff_runs_bounded_objects_at_one_size(tmp_path):
    path = saved(tmp_path, [node("Tanh", "x", "y")], {"x": ("n", 8)})
    for name, most in (("small.o", 64), ("large.o", 4096)):
        succeed("compile", path, "-o", name, f"--dim=n=1..{most}", "--versions=2")
    np.save("x.npy", np.ones((64, 8), np.float32))
    given = as_json("diff", "small.o", "large.o", "--input=x.npy")
    assert as_json("diff", "small.o", "large.o") == given


def test_a_profile_says_that_it_measures_one_frame(dense_object):
    np.save("x.npy", np.ones((3, 8, 32), np.float32))
    assert "the first of 3 frames" in run_rowcast("profile", dense_object, "--input=x.npy").stderr


def test_a_page_is_named_after_a_file_of_any_name(model):
    shutil.copy(model, name := os.fsdecode(b"caf\xe9.onnx"))
    succeed("sweep", name, "--set=precision=fp32", "--html=page.html")
    assert "caf" in Path("page.html").read_text()
