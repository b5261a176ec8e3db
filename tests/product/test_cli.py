"""The commands on ordinary input."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import rowcast
from rowcast.models.catalogue import save_example
from tests.support.cli import run_rowcast, succeed
from tests.support.onnx_models import assert_close, node, normal, oracle, save_model

X = normal(8, 32)


def outputs_of(*arguments):
    succeed("run", *arguments, "--outputs", "out.npz")
    return dict(np.load("out.npz"))


def test_compile_then_run(dense_model):
    Path("my models").mkdir()
    model = Path("my models/NET.ONNX")
    model.write_bytes(dense_model.read_bytes())
    printed = succeed("compile", model)
    program = rowcast.load("NET.o").object
    assert f"code {len(program.text):,} bytes" in printed
    assert f"DRAM {program.dram_bytes:,} bytes" in printed
    np.savez("in.npz", x=X)
    assert_close(outputs_of("NET.o", "--inputs", "in.npz"), oracle(dense_model, {"x": X}))


@pytest.mark.parametrize(
    "array",
    [X.astype(np.float64), X.astype(">f4"), np.asfortranarray(X)],
    ids=["float64", "big-endian", "fortran"],
)
def test_arrays_as_people_save_them(dense_model, dense_object, array):
    np.save("x.npy", array)
    assert_close(outputs_of(dense_object, "--input", "x=x.npy"), oracle(dense_model, {"x": X}))


@pytest.mark.parametrize("flag", ["--input", "--inputs"])
def test_an_onnx_tensor_for_the_only_input(dense_model, dense_object, flag):
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "input_0.pb")
    assert_close(outputs_of(dense_object, flag, "input_0.pb"), oracle(dense_model, {"x": X}))


def test_an_archive_of_one_unnamed_array(dense_model, dense_object):
    np.savez_compressed("in.npz", X)
    Path("in.npz").rename("my input.NPZ")
    got = outputs_of(dense_object, "--inputs", "my input.NPZ")
    assert_close(got, oracle(dense_model, {"x": X}))


def test_calibration_samples_as_people_save_them(tmp_path):
    x = np.array([[[-2, 1, 0.5]], [[3, 0, 1]]], np.float32)
    model = save_model(tmp_path, [node("MatMul", "x w", "y")], {"x": x[0]}, {"w": normal(3, 2)})
    np.savez("plain.npz", x=x)
    np.save("odd.npy", np.asfortranarray(x[:, 0].astype(">f8")))
    Path("odd.npy").rename("my samples.NPY")
    onnx.save_tensor(onnx.numpy_helper.from_array(x), "input_0.pb")
    files = ("plain.npz", "my samples.NPY", "input_0.pb")
    assert len({succeed("calibrate", model, "--calibration", file) for file in files}) == 1


def test_text_as_windows_saves_it(tiny_files):
    Path("machine.toml").write_text("vector_bits = 512\n[slots]\nmemory = 1\n")
    for command, file in (
        (["targets"], Path("machine.toml")),
        (["opt"], tiny_files / "tiny.mlir"),
        (["compile", "--emit", "dsp"], tiny_files / "tiny.mlir"),
    ):
        copy = Path("from windows", file.stem + file.suffix.upper())
        copy.parent.mkdir(exist_ok=True)
        copy.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
        assert succeed(*command, copy) == succeed(*command, file)


def test_a_dash_is_the_standard_stream(tiny_files):
    text = (tiny_files / "tiny.mlir").read_text()
    assert "dsp.dot_general" in run_rowcast("opt", "-", "-o", "-", stdin="\ufeff" + text).stdout
    assert run_rowcast("opt", "-", stdin="\udcff").stderr == "error: stdin is not text in UTF-8\n"
    assert not list(Path().iterdir())


def test_a_constant_from_a_file(tmp_path):
    inputs = {"x": normal(3), "k": normal(3, seed=1)}
    model = save_model(tmp_path, [node("Mul", "x k", "y")], inputs)
    np.save("k.npy", inputs["k"].astype(">f8"))
    np.save("x.npy", inputs["x"])
    succeed("compile", model, "--const", "k=k.npy")
    assert_close(outputs_of("model.o", "--input", "x.npy"), {"y": inputs["x"] * inputs["k"]})


def test_names_that_are_awkward_in_flags_and_archives(tmp_path):
    inputs = {"a=b": normal(1, 3), "allow_pickle": normal(1, 3, seed=1)}
    model = save_model(tmp_path, [node("Add", list(inputs), ["file"])], inputs)
    succeed("compile", model, "-o", "sum.o")
    np.save("a=1.npy", inputs["a=b"][0])
    np.save("b.npy", inputs["allow_pickle"])
    got = outputs_of("sum.o", "--input", "a=b=a=1.npy", "--input", "allow_pickle=b.npy")
    assert_close(got, oracle(model, inputs))


@pytest.mark.parametrize("frame_shape", [(1, 129), (129,)])
def test_frames_keep_their_state(tmp_path, frame_shape):
    model = save_example("denoiser", tmp_path)
    frames, memory, expected = normal(5, 1, 129), np.zeros((1, 1, 96), np.float32), []
    for frame in frames:
        clean, memory = oracle(model, {"spectrum": frame, "memory": memory}).values()
        expected.append(clean)
    np.save("frames.npy", frames.reshape(5, *frame_shape))
    succeed("compile", model, "--state", "memory=next_memory")
    assert_close(outputs_of("denoiser.o", "--input", "frames.npy"), {"clean": np.stack(expected)})


def test_run_reports_the_cycles_that_the_api_does(dense_object):
    cycles = rowcast.load(dense_object).run({"x": X}).cycles
    assert f"{cycles:,} cycles" in succeed("run", dense_object, "--random")
    assert json.loads(succeed("run", dense_object, "--random", "--json"))["cycles"] == cycles


def test_the_trace_lists_every_bundle_that_issues(dense_object):
    profile = rowcast.load(dense_object).run({"x": X}).profile
    lines = succeed("run", dense_object, "--random", "--trace").splitlines()[1:-2]
    cycles = [int(line.split()[0]) for line in lines]
    assert len(lines) == profile.total.bundles
    assert cycles == sorted(set(cycles))


def test_assembly_makes_the_same_program_again(dense_model, dense_object):
    succeed("compile", dense_model, "--emit", "asm", "-o", "emitted.s")
    succeed("objdump", dense_object, "--data", "-o", "dumped.s")
    want = rowcast.load(dense_object).run({"x": X})
    for name in ("emitted", "dumped"):
        succeed("as", f"{name}.s")
        got = rowcast.load(f"{name}.o").run({"x": X})
        assert got.cycles == want.cycles
        assert_close(got.outputs, want.outputs, tolerance=0)


def test_the_assembly_of_a_library_build_is_whole(dense_model):
    succeed("compile", dense_model, "--library", "--emit", "asm", "-o", "calls.s")
    succeed("as", "calls.s")
    assert_close(rowcast.load("calls.o").run({"x": X}).outputs, oracle(dense_model, {"x": X}))


def test_every_dump_is_read_again(dense_model):
    succeed("compile", dense_model, "--dump-ir", "dumps")
    dumps = sorted(Path("dumps").glob("[0-9]*"))
    assert list(dict.fromkeys(path.suffix for path in dumps)) == [".mlir", ".ll", ".mir", ".s"]
    for path in dumps:
        if path.suffix == ".mlir":
            assert "@main" in succeed("opt", path)
        if path.suffix == ".ll":
            assert "vfmac.40" in succeed("llc", path, "--emit", "asm")


@pytest.mark.parametrize(("form", "mark"), [("dsp", "dsp.dot_general"), ("llvm", "llvm.dsp.vfmac")])
def test_emit(dense_model, form, mark):
    assert mark in succeed("compile", dense_model, "--emit", form)
    assert not list(Path().iterdir())


def test_watching_the_passes(dense_model):
    flags = ["--print-ir-after=import", "--print-ir-after=nothing", "--time-passes"]
    _, _, stderr = run_rowcast("compile", dense_model, *flags)
    assert stderr.count("IR Dump After") == 1
    assert "no pass named 'nothing'" in stderr
    assert stderr.splitlines()[-1].endswith("total")


def test_a_printed_machine_is_a_machine_file():
    Path("mine.toml").write_text(succeed("targets", "dsp1024"))
    assert succeed("targets", "mine.toml", "--json") == succeed("targets", "dsp1024", "--json")


def test_running_imports_no_compiler_and_is_quiet(dense_object):
    script = (
        "import sys; from rowcast.cli import main; main(sys.argv[1:]); "
        "print({'mlir', 'onnx', 'tensorflow'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "run", dense_object, "--random"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.stdout.endswith(" cycles\nset()\n")
    assert done.stderr == ""


def test_ops():
    assert "LSTM" in succeed("ops", "onnx").split()
    listed = json.loads(succeed("ops", "--json"))
    assert "convolution" in listed["tensorflow"]
    assert "CONV_2D" in listed["tflite"]


def test_an_object_does_not_depend_on_the_hash_seed(tmp_path):
    model = save_example("denoiser", tmp_path)
    for seed in ("1", "2"):
        command = [sys.executable, "-m", "rowcast", "compile", model, "-o", seed]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True, timeout=200)
    assert Path("1").read_bytes() == Path("2").read_bytes()


def test_threads_compile_at_once(dense_model, dense_object):
    with ThreadPoolExecutor(3) as pool:
        programs = list(pool.map(rowcast.compile, [dense_model] * 3))
    assert {program.to_bytes() for program in programs} == {dense_object.read_bytes()}
