"""No output replaces an input, and a dump replaces only what an earlier dump wrote."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import rowcast
from tests.support.cli import run_rowcast, succeed
from tests.support.onnx_models import assert_close, make_model, node, normal, oracle

X = {"x": normal(1, 64)}


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder, tiny_files):
    shutil.copytree(tiny_files, ".", dirs_exist_ok=True)
    weights = {"w": normal(64, 8), "unused": normal(64, 9)}
    model = make_model([node("MatMul", "x w", "y")], X, weights)
    onnx.save(model, "apart.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    Path("samples").mkdir()
    np.savez("samples/a.npz", **X)
    Path("link").symlink_to("w")
    Path("here").symlink_to(".")
    os.link("w", "twin")
    Path("machine.toml").write_text("vector_bits = 512\n")
    Path("outer.s").write_text('.include "tiny.s"\n')


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(command, cause):
    before = contents()
    status, _, stderr = run_rowcast(*command.split())
    assert status == 2
    assert cause in stderr
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "compile apart.onnx -o w",
        "compile apart.onnx -o unused",
        "compile apart.onnx -o link",
        "compile apart.onnx -o twin",
        "compile apart.onnx -o here/w",
        "compile apart.onnx --target cpu --header w",
        "compile apart.onnx --calibration samples -o samples/a.npz",
        "calibrate apart.onnx --calibration samples -o samples/a.npz",
        "profile apart.onnx --html w",
        "llc tiny.ll --target machine.toml -o machine.toml",
        "as outer.s -o tiny.s",
        "train tiny.nnl --data data.npz --restart --checkpoint data.npz -o out",
    ],
)
def test_an_input_is_not_overwritten(command):
    assert_refused(command, "is an input as well")


@pytest.mark.parametrize(
    "command",
    [
        "profile tiny.o --html out --trace here/out",
        "train tiny.nnl --data data.npz --checkpoint out -o out",
        "compile model.onnx --dump-ir . -o 00-import.mlir",
    ],
)
def test_two_outputs_do_not_share_a_file(command):
    assert_refused(command, "two outputs")


@pytest.mark.parametrize("part", ["saved_model.pb", "variables/variables.index", "assets/words"])
def test_a_part_of_a_saved_model_is_not_overwritten(part):
    for name in ("saved_model.pb", part):
        Path("saved", name).parent.mkdir(parents=True, exist_ok=True)
        Path("saved", name).write_bytes(b"\x08\x01\x12")
    assert_refused(f"compile saved -o saved/{part}", "is an input as well")


def test_python_overwrites_no_input():
    before = contents()
    program = rowcast.compile("apart.onnx", calibration="samples", precision="int8")
    for path in ("apart.onnx", "link", "samples/a.npz"):
        with pytest.raises(rowcast.RowcastError, match="is an input as well"):
            program.save(path)
    with pytest.raises(rowcast.RowcastError, match="is an input as well"):
        rowcast.train("tiny.nnl", "data.npz", checkpoint="tiny.nnl", restart=True)
    assert contents() == before
    program.save("tiny.o")
    assert Path("tiny.o").read_bytes() == program.to_bytes()


def test_an_object_is_named_after_a_link_and_not_its_target():
    Path("named.onnx").symlink_to("model.onnx")
    assert succeed("compile", "named.onnx").startswith("named.o:")


def dump(model):
    succeed("compile", model, "--emit", "dsp", "--dump-ir", "dumps")


def test_a_dump_removes_the_earlier_one_and_nothing_else():
    succeed("compile", "apart.onnx", "--dump-ir", "dumps")
    earlier = [*Path("dumps/weights").iterdir(), *Path("dumps").glob("*.s")]
    mine = ["01-notes.txt", "02-fir.s", "77-mine.mlir", "weights/w0123456789abcdef.bin"]
    for name in mine:
        Path("dumps", name).write_text("mine")
    dump("model.onnx")
    assert len(earlier) > 1
    assert [path for path in earlier if path.exists()] == []
    assert [Path("dumps", name).read_text() for name in mine] == ["mine"] * len(mine)


def test_a_dump_does_not_replace_a_file_of_the_same_name():
    Path("00-import.mlir").write_text("mine")
    status, _, stderr = run_rowcast("compile", "model.onnx", "--dump-ir", ".")
    assert (status, Path("00-import.mlir").read_text()) == (2, "mine")
    assert "00-import.mlir" in stderr


def test_an_edited_dump_is_kept():
    dump("apart.onnx")
    with Path("dumps/00-import.mlir").open("a") as file:
        file.write("// mine\n")
    assert_refused("compile model.onnx --dump-ir dumps", "has been edited")


@pytest.mark.parametrize("command", ["compile", "opt -p cse"])
def test_a_dump_that_is_read_is_kept(command):
    dump("apart.onnx")
    assert_refused(f"{command} dumps/00-import.mlir --dump-ir here/dumps", "is an input")


def test_a_renamed_dump_keeps_its_weights():
    dump("apart.onnx")
    Path("dumps/00-import.mlir").rename("dumps/mine.mlir")
    dump("model.onnx")
    assert_close(rowcast.compile("dumps/mine.mlir").run(X).outputs, oracle("apart.onnx", X))


def test_a_file_of_ir_has_its_weights_or_is_refused():
    succeed("compile", "apart.onnx", "--emit", "dsp", "-o", "first.mlir")
    succeed("opt", "first.mlir", "-p", "cse", "-o", "second.mlir")
    assert_close(rowcast.compile("second.mlir").run(X).outputs, oracle("apart.onnx", X))
    Path("printed.mlir").write_text(succeed("opt", "first.mlir"))
    assert_refused("compile printed.mlir", "1 large constant(s)")
    assert_refused("opt printed.mlir -o out", "1 large constant(s)")
