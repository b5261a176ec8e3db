"""Several models in one object."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import rowcast
from rowcast.targets.dsp.backend.header import CLANG_FLAGS
from tests.chips.support import need_emulator
from tests.hosts.support import need_tools
from tests.onnx.test_bounded import saved
from tests.support.cli import run_rowcast, succeed
from tests.support.onnx_models import make_model, node, normal

EXAMPLE = Path(__file__).parents[2] / "examples" / "from_c"
W = normal(96, 96) / 10
SYSTEM = """
version = 1

[models.front]
path = "front.onnx"

[models.back]
path = "model.onnx"
dims = { n = [1, 5] }
versions = 1
calls = 10
links = { "*_in" = "front/*_out" }
"""


@pytest.fixture
def system(tmp_path):
    nodes = [node("MatMul", "x w", "p"), node("Tanh", "p", "hidden_out")]
    onnx.save(make_model(nodes, {"x": normal(1, 96)}, {"w": W}), tmp_path / "front.onnx")
    nodes = [node("MatMul", "hidden_in w", "p"), node("Add", "p z", "y")]
    saved(tmp_path, nodes, {"hidden_in": (1, 96), "z": ("n", 96)}, {"w": W})
    (tmp_path / "system.toml").write_text(SYSTEM)
    return tmp_path / "system.toml"


@pytest.mark.parametrize("target", ["dsp2048", "cpu", "cortex-m55"])
def test_a_tensor_passes_on_the_chip(system, target):
    if target == "cortex-m55":
        need_emulator(target)
    rowcast.compile(system, target=target).save("system.o")
    program, x = rowcast.load("system.o"), normal(1, 96)
    assert program.run({"x": x}, entry="front").outputs == {}
    for z in (normal(5, 96), normal(2, 96)):
        y = program.run({"z": z}, entry="back").outputs["y"]
        np.testing.assert_allclose(y, np.tanh(x @ W) @ W + z, atol=1e-5, strict=True)
    assert Path("system.o").stat().st_size < 1.9 * W.nbytes, "equal weights are stored once"
    for entry in (None, "middle"):
        with pytest.raises(rowcast.RowcastError, match="has the models front, back"):
            program.run({}, entry=entry)


def test_the_model_that_is_called_most_keeps_its_weights(tmp_path):
    x = {"x": normal(1, 300)}
    for seed, name in enumerate("ab"):
        weights = {"w": normal(300, 320, seed=seed)}
        onnx.save(make_model([node("MatMul", "x w", "y")], x, weights), f"{name}.onnx")
    for calls in ((1, 50), (50, 1)):
        tables = [
            f"[models.{n}]\npath = '{n}.onnx'\ncalls = {c}"
            for n, c in zip("ab", calls, strict=True)
        ]
        Path("s.toml").write_text("\n".join(["version = 1", *tables]))
        program = rowcast.compile("s.toml")
        often, seldom = (program.run(x, entry=n).cycles for n in ("ab" if calls[0] > 1 else "ba"))
        assert often < 300 * 320 / 64 * 1.5 < seldom / 2


def test_the_commands_know_the_entries(system):
    printed = run_rowcast("compile", system, "-o", "s.o")[1]
    cold = int(printed.partition("a cold start takes ")[2].split()[0].replace(",", ""))
    assert W.nbytes / 32 < cold < W.nbytes / 32 * 1.2 + 200
    ran = json.loads(run_rowcast("run", "s.o", "--entry", "back", "--random", "--json")[1])
    profile = json.loads(run_rowcast("profile", "s.o", "--entry", "back", "--json")[1])
    assert (profile["cycles"], profile["total"]["macs"]) == (ran["cycles"], W.size)
    status, printed, _ = run_rowcast("verify", system)
    assert status == 0 and "hidden_out" in printed and "back:" in printed
    assert "name one with --entry" in run_rowcast("run", "s.o", "--random")[2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("calls", "cals", r"no key 'cals' in \[models.back\]; did you mean 'calls'"),
        ('"front.onnx"', '"front.onnx"\nhistory = { hidden = 3 }', "no output named 'hidden'"),
        ('"front.onnx"', '"front.onnx"\nhistory = { hidden_out = 0 }', "calls, from 2 on"),
        ("front.onnx", "gone.onnx", "gone.onnx, which does not exist"),
        ("version = 1\n\n", "version = 2\n", "has version 2"),
        ('"front/*_out"', '"frnt/*_out"', "no output named 'frnt/hidden_out'"),
        ('"*_in" = "front/*_out"', 'z = "front/hidden_out"', "cannot be linked"),
        ('"front.onnx"', '"front.onnx"\noutputs = ["hidden_out"]\nprecision = "int9"', "precision"),
        ("[1, 5] }", "3 }\nshapes = [", "system.toml: "),
        (
            '[1, 5] }\nversions = 1\ncalls = 10\nlinks = { "*_in"',
            '3 }\nlinks = { "z*"',
            "no output",
        ),
    ],
)
def test_a_mistake_in_the_file_gives_one_error(system, old, new, message):
    system.write_text(SYSTEM.replace(old, new))
    with pytest.raises(rowcast.RowcastError, match=message):
        rowcast.compile(system)


def test_unlike_tensors_cannot_be_linked(system):
    text = SYSTEM.replace("[1, 5]", "3").replace('"*_in" = "front/*_out"', 'z = "front/hidden_out"')
    system.write_text(text)
    with pytest.raises(
        rowcast.ModelError, match=r"float32\[3, 96\] cannot take .*float32\[1, 96\]"
    ):
        rowcast.compile(system)


def test_opencl_refuses_a_system(system):
    with pytest.raises(rowcast.RowcastError, match="cannot build a system"):
        rowcast.compile(system, target="opencl")


def test_c_calls_each_entry_with_its_sizes(system):
    need_tools("cc")
    run_rowcast("compile", system, "--target=cpu", "-omodel.o", "--header=model.h")
    Path("main.c").write_text("""
        #include "model.h"
        static float x[96], z[5][96] = {{1}, {2}}, y[5][96];
        static char state[MODEL_STATE_BYTES], workspace[MODEL_WORKSPACE_BYTES];
        int main(void) {
            int32_t rows = 0;
            if (model_reset(state) || model_front_run(x, state, workspace)) return 1;
            if (!model_back_run(6, z[0], y[0], &rows, state, workspace)) return 2;
            if (model_back_run(2, z[0], y[0], &rows, state, workspace)) return 3;
            return 10 * rows + y[1][0];
        }""")
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "model.o", "-lm"], check=True)
    assert subprocess.run("./a.out").returncode == 22


def test_the_example_calls_a_model_from_c_on_the_dsp():
    need_tools("clang")
    run_rowcast("example", "speech", "-o", "speech.onnx")
    run_rowcast("compile", "speech.onnx", "--memory=480K", "-omodel.o", "--header=model.h")
    subprocess.run(["clang", *CLANG_FLAGS, "-I.", EXAMPLE / "main.c"], check=True)
    assert run_rowcast("llc", "-c", "main.ll")[0] == 0
    assert run_rowcast("as", "model.o", "main.o", "-o", "program.o")[0] == 0
    model, program = rowcast.load("model.o"), rowcast.load("program.o")
    (port,) = model.signature.inputs
    x = normal(*port.shape)
    (scores,) = model.run({port.name: x - x.mean()}).outputs.values()
    (marks,) = program.run({port.name: x}).outputs.values()
    np.testing.assert_array_equal(marks, scores == scores.max())


def test_a_profile_shows_only_the_model_that_ran(tmp_path):
    x = {"x": normal(1, 96)}
    onnx.save(make_model([node("Neg", "x", "y")], x), "a.onnx")
    onnx.save(make_model([node("MatMul", "x w", "y")], x, {"w": W}), "b.onnx")
    tables = "[models.a]\npath = 'a.onnx'\nhistory = { y = 3 }\n[models.b]\npath = 'b.onnx'"
    Path("s.toml").write_text(f"version = 1\n{tables}")
    report = json.loads(succeed("profile", "s.toml", "--entry", "b", "--json"))
    assert [layer["name"] for layer in report["layers"]] == ["(choice)", "b/y"]
    assert report["total"]["macs"] == W.size


def test_verify_fills_a_link_before_it_reads_it(tmp_path):
    onnx.save(make_model([node("MatMul", "x w", "y")], {"x": normal(1, 96)}, {"w": W}), "m.onnx")
    reader = "[models.b]\npath = 'm.onnx'\nlinks = { x = 'a/y' }\n[models.a]\npath = 'm.onnx'\n"
    Path("s.toml").write_text(f"version = 1\n{reader}")
    assert json.loads(succeed("verify", "s.toml", "--entry", "b", "--json"))["ok"]
    Path("s.toml").write_text(f"version = 1\n{reader}links = {{ x = 'b/y' }}")
    outcome = run_rowcast("verify", "s.toml")
    assert outcome.status == 1 and "SHOWS NOTHING" in outcome.stdout


def test_a_constant_comes_from_a_file_beside_the_system(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    inputs = {"x": normal(4), "k": normal(4, seed=1)}
    onnx.save(make_model([node("Add", "x k", "y")], inputs), folder / "m.onnx")
    np.save(folder / "k.npy", inputs["k"])
    table = "[models.a]\npath = 'm.onnx'\nconstants = { k = 'k.npy' }"
    (folder / "s.toml").write_text(f"version = 1\n{table}")
    y = rowcast.compile(folder / "s.toml").run({"x": inputs["x"]}, entry="a").outputs["y"]
    np.testing.assert_array_equal(y, inputs["x"] + inputs["k"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calls = " + "9" * 5000, "system.toml"),
        ('calibration = "a\\u0000b"', "must be a path"),
        ("fp16_accumulate = true", "the whole system"),
    ],
    ids=["digits", "nul", "shared"],
)
def test_a_bad_key_is_refused(system, line, message):
    system.write_text(SYSTEM.replace('"front.onnx"', f'"front.onnx"\n{line}'))
    with pytest.raises(rowcast.RowcastError, match=message):
        rowcast.compile(system)


def test_a_sweep_cannot_change_a_models_own_precision(system):
    system.write_text(f"{SYSTEM}precision = 'fp32'")
    outcome = run_rowcast("sweep", system, "--entry=back", "--set=precision=fp32,fp16")
    assert outcome.status == 2 and "its own precision" in outcome.stderr


def test_a_dump_of_one_model_says_so(system):
    rowcast.compile(system, dump_ir="dumps")
    for stage, is_part in (("import", True), ("form-kernels", True), ("join", False)):
        notes = []
        rowcast.compile(min(Path("dumps").glob(f"*-{stage}.mlir")), note=notes.append)
        assert any("only the model front" in note for note in notes) == is_part
