"""Bad input gives one error and exit status 2, and leaves the output as it was."""

import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from rowcast import InputError, LimitError
from rowcast.runtime.tensor_files import npz_bytes, read_tensors
from tests.support.cli import run_rowcast
from tests.support.onnx_models import make_model, node, normal

KEPT = b"an earlier result"


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder, dense_model, dense_object):
    x = normal(8, 32)
    model, program = dense_model.read_bytes(), dense_object.read_bytes()
    strange = [node("Frobnicate", "x", "p", name="first"), node("Det", "p", "y", name="second")]
    strange[0].domain = "com.example"
    unsupported = make_model(strange[1:], {"p": x}).graph
    unsupported.node.insert(0, strange[0])
    unsupported.input[0].name = "x"
    for name, content in {
        "out": KEPT,
        "good.onnx": model,
        "good.o": program,
        "empty": b"",
        "half.onnx": model[: len(model) // 2],
        "half.o": program[: len(program) // 2],
        "picture.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
        "pointer.onnx": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
        "unsupported.onnx": onnx.helper.make_model(unsupported).SerializeToString(),
        "bad.s": b"main:\n  frobnicate r1\n",
        "bad.ll": b"define void @main( {\n",
        "bad.mlir": b"func.func @main( {\n",
        "mainless.mlir": b"module {}\n",
        "bodiless.mlir": b"func.func private @main()\n",
        "scalar.mlir": b"func.func @main(%x: i32) { return }\n",
        "old.pt": b"\x80\x02}q\x00.",
        "bad.toml": b"vector_bits = 1000\n",
    }.items():
        Path(name).write_bytes(content)
    with zipfile.ZipFile("net.pt", "w") as archive:
        archive.writestr("net/data.pkl", b"\x80\x02}.")
    np.savez("name.npz", z=x)
    np.save("x.npy", x)
    np.save("shape.npy", x[:, :5])
    np.save("text.npy", x.astype(str))
    np.save("pickle.npy", np.array([{}]))
    np.save("frameless.npy", x[None][:0])
    Path("half.npy").write_bytes(Path("x.npy").read_bytes()[:200])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("compile absent.onnx -o out", "absent.onnx"),
        ("compile empty -o out", "empty"),
        ("compile half.onnx -o out", "half.onnx"),
        ("compile picture.png -o out", "picture.png"),
        ("compile pointer.onnx -o out", "LFS"),
        ("compile good.onnx -o out --target ./pointer.onnx", "LFS"),
        ("compile good.onnx -o out --precision int8 --calibration pointer.onnx", "LFS"),
        ("run good.o --inputs pointer.onnx --outputs out", "LFS"),
        ("as pointer.onnx -o out", "LFS"),
        ("compile net.pt -o out", "PyTorch checkpoint"),
        ("compile old.pt -o out", "PyTorch checkpoint"),
        ("compile good.onnx -o out --weights net.pt", "PyTorch checkpoint"),
        ("compile 'no\x1b[2J' -o out", r"no\x1b[2J"),
        ("compile good.o -o out", "good.o"),
        ("compile unsupported.onnx -o out", "Frobnicate"),
        ("compile good.onnx -o out --shape z=1x2", "'z'"),
        ("compile good.onnx -o out --shape x=1xtwo", "NAME=1x49x10"),
        ("compile good.onnx -o out --dim n=1 --dim n=2", "twice"),
        ("compile good.onnx -o out --const x", "NAME=VALUE"),
        ("compile good.onnx -o out --output-at nowhere", "nowhere"),
        ("compile good.onnx -o out --target bad.toml", "vector_bits"),
        ("compile good.onnx -o out --precision int8", "--calibration"),
        ("compile good.onnx -o out --target opencl --header model.h", "--target cpu"),
        ("compile good.onnx -o out --dump-ir out", "out"),
        ("compile good.onnx -o out --fast", "--fast"),
        ("compile good.onnx -o good.onnx", "an input as well"),
        ("compile good.onnx --target bad.toml -o bad.toml", "an input as well"),
        ("compile good.onnx --const x=x.npy -o x.npy", "an input as well"),
        ("compile good.onnx --weights name.npz -o name.npz", "an input as well"),
        ("compile good.onnx --library --routine bad.s --emit asm -o bad.s", "an input as well"),
        ("compile good.onnx --precision int8 --calibration x.npy -o x.npy", "an input as well"),
        ("compile good.onnx --target cpu --header good.o", "two outputs"),
        ("compile good.onnx -o -", "cannot be printed"),
        ("compile good.onnx -o absent/out", "no folder absent"),
        ("compile good.onnx -o .", "is a folder"),
        ("run absent.o --random --outputs out", "absent.o"),
        ("run empty --random --outputs out", "empty"),
        ("run half.o --random --outputs out", "half.o"),
        ("run good.onnx --random --outputs out", "rowcast compile"),
        ("run good.o --outputs out", "x: float32[8, 32]"),
        ("run good.o --inputs name.npz --outputs out", "'z'"),
        ("run good.o --input z=x.npy --outputs out", "'x'"),
        ("run good.o --input shape.npy --outputs out", "8, 5"),
        ("run good.o --input text.npy --outputs out", "'x'"),
        ("run good.o --input pickle.npy --outputs out", "pickle.npy"),
        ("run good.o --input half.npy --outputs out", "half.npy"),
        ("run good.o --input picture.png --outputs out", "not a tensor file"),
        ("run good.o --input empty --outputs out", "not a tensor file"),
        ("run good.o --input frameless.npy --outputs out", "at least one frame"),
        ("run good.o --input old.pt --outputs out", "PyTorch"),
        ("run good.o --input x=x.npy --outputs x.npy", "an input as well"),
        ("run good.o --random --seed -1 --outputs out", "--seed"),
        ("run good.o --random --max-cycles 10 --outputs out", "10 cycles"),
        ("profile good.onnx --target cpu --html out", "counts no cycles"),
        ("profile good.o -O1 --html out", "compiled already"),
        ("compare good.onnx --library", "leave it out"),
        ("profile good.o --input x.npy --trace x.npy", "an input as well"),
        ("profile good.o --html out --trace out", "two outputs"),
        ("compare good.onnx --tolerance nan", "from 0 up"),
        ("verify good.onnx --tolerance -1", "from 0 up"),
        ("opt mainless.mlir -o mainless.mlir", "an input as well"),
        ("opt bad.mlir -o out", "bad.mlir"),
        ("opt bad.mlir -p nothing -o out", "no pass 'nothing'"),
        ("opt empty -o out", "empty"),
        ("opt mainless.mlir -p form-kernels -o out", "@main"),
        ("opt bodiless.mlir -p form-kernels -o out", "@main has no body"),
        ("opt scalar.mlir -p loops -o out", "loops cannot run"),
        ("llc bad.ll -o out", "bad.ll"),
        ("as bad.s -o out", "frobnicate"),
        ("objdump half.o -o out", "half.o"),
        ("example nothing -o out", "speech"),
        ("decompile", "compile"),
    ],
)
def test_one_clear_error(command, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, stdout, stderr = run_rowcast(*shlex.split(command))
    assert (status, stdout) == (2, "")
    assert stderr.startswith("error: ")
    assert "\nerror:" not in stderr
    assert cause in stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_damaged_archive_gives_its_array_or_an_error(method):
    np.save("x.npy", np.int8([1, 2]))
    with zipfile.ZipFile("x.npz", "w", method) as archive:
        archive.write("x.npy")
    whole, refusals = Path("x.npz").read_bytes(), 0
    for at, byte in enumerate(whole):
        for bit in (0x01, 0x40):  # The lowest bit of a member's flags says that it is encrypted.
            Path("x.npz").write_bytes(whole[:at] + bytes([byte ^ bit]) + whole[at + 1 :])
            try:
                assert all(x.tolist() == [1, 2] for x in read_tensors(Path("x.npz")).values())
            except InputError:
                refusals += 1
    assert refusals > len(whole)


def test_the_limit_on_tensors_counts_unpacked_bytes(monkeypatch):
    monkeypatch.setattr("rowcast.runtime.tensor_files.MAX_TENSOR_FILE_BYTES", 1000)
    np.savez_compressed("zeros.npz", x=np.zeros(1000))
    for name, message in (("x.npy", "larger than"), ("zeros.npz", "unpacks to")):
        with pytest.raises(LimitError, match=message):
            read_tensors(Path(name))


def test_a_name_that_an_archive_would_cut_short():
    with pytest.raises(InputError, match="cannot hold the name"):
        npz_bytes({"a\0b": normal(1)})


def test_running_out_of_memory(monkeypatch):
    monkeypatch.setattr("rowcast.commands.input_flags.random_inputs", lambda *_: np.ones(1 << 58))
    status, _, stderr = run_rowcast("run", "good.o", "--random")
    assert status == 2
    assert stderr.startswith("error: this computer ran out of memory")


def test_a_terabyte_tensor_is_refused_within_two_gigabytes():
    fill = node("ConstantOfShape", "shape", "huge")
    nodes, weights = [fill, node("Add", "huge x", "y")], {"shape": [1 << 19, 1 << 19]}
    onnx.save(make_model(nodes, {"x": normal(1)}, weights), "huge.onnx")
    script = f"ulimit -d {2 << 20}; exec {shlex.quote(sys.executable)} -m rowcast compile huge.onnx"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "limit" in done.stderr
