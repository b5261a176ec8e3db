"""Releases install cleanly, and keep opening the files of earlier ones."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rowcast
from tests.chips.support import need_emulator
from tests.support.onnx_models import assert_close, normal, oracle

RELEASES = Path(__file__).with_name("release")
PYTHONS = ("3.11", "3.12", "3.13")


def test_the_files_of_release_0_1_still_open():
    folder = RELEASES / "0.1"
    model, inputs = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    expected = oracle(model, inputs)
    result = rowcast.load(folder / "model.o").run(inputs)
    assert_close(result.outputs, expected)
    assert result.cycles == int((folder / "cycles.txt").read_text())

    assert_close(rowcast.compile(folder / "dumps/00-import.mlir").run(inputs).outputs, expected)

    program = rowcast.compile(
        model, target=folder / "machine.toml", precision="int8", calibration=folder / "ranges.json"
    )
    assert_close(program.run(inputs).outputs, expected, tolerance=5e-2)


@pytest.mark.parametrize(
    "name", ["system.toml", "system-dsp.o", "system-cortex-m55.o", "system-hexagon.o"]
)
def test_the_systems_of_release_0_2_still_open(name):
    folder, calls, z = RELEASES / "0.2", normal(3, 1, 8), normal(2, 3)
    if name not in ("system.toml", "system-dsp.o"):
        need_emulator(name.removeprefix("system-").removesuffix(".o"))
    program = (rowcast.load if name.endswith(".o") else rowcast.compile)(folder / name)
    for x in calls:
        program.run({"x": x}, entry="front")
    frames = np.vstack([oracle(folder / "front.onnx", {"x": x})["frame"] for x in calls])
    assert_close(program.run({"z": z}, entry="back").outputs, {"y": z @ frames})


def test_the_lowered_dumps_and_the_clock_of_release_0_2_still_open():
    folder, inputs = RELEASES / "0.2", {"x": normal(1, 8)}
    programs = list(map(rowcast.compile, folder.glob("dumps/*-*")))
    programs.append(rowcast.compile(folder / "front.onnx", target=folder / "machine.toml"))
    assert [program.clock for program in programs] == [400_000_000] * 3
    for program in programs:
        assert_close(program.run(inputs).outputs, oracle(folder / "front.onnx", inputs))


def succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def use_installed(python, requirement):
    """Install into an empty environment outside the checkout, and use each kind of data file."""
    succeed(python, "-m", "venv", "env")
    succeed("env/bin/pip", "install", "--quiet", "--no-compile", requirement)
    tool = "env/bin/rowcast"
    succeed(tool, "example", "speech")
    succeed(tool, "compile", "speech.onnx", "--target", "dsp1024")
    assert "cycles" in succeed(tool, "run", "speech.o", "--random")
    assert "saving" in succeed(tool, "compare", "speech.onnx")
    assert "roofline" in succeed(tool, "profile", "speech.onnx", "--html", "page.html")
    sweep = "sweep", "speech.onnx", "--set", "vector_bits=1024,2048", "--html", "sweep.html"
    assert "Pareto" in succeed(tool, *sweep)
    succeed(tool, "example", "mlp")
    succeed(tool, "compile", "mlp.nnl", "--target", "cpu")
    assert "float32" in succeed(tool, "run", "mlp.o", "--random")


@pytest.mark.sweep
@pytest.mark.parametrize("version", PYTHONS)
def test_the_wheel(root, version):
    python = shutil.which(f"python{version}")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"python{version} is not on the path")
    succeed("git", "clone", "--quiet", root, "source")
    succeed(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./source")
    shutil.rmtree("source")
    use_installed(python, next(Path().glob("rowcast-*.whl")))


@pytest.mark.sweep
def test_installing_from_git(root):
    use_installed(sys.executable, f"git+{root.as_uri()}")
