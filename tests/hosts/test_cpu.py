"""The `cpu` target: tiling, threads, calls from Python, and what it refuses."""

import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

import rowcast
from rowcast.intrinsics.native_object import NativeFile
from rowcast.targets.cpu.lowering import core
from rowcast.targets.cpu.processor import host_processor
from tests.hosts.support import product, small_network
from tests.support.cli import run_rowcast
from tests.support.onnx_models import assert_close, check_model, oracle

on_x86 = pytest.mark.skipif(host_processor().architecture != "x86_64", reason="needs an x86 host")


@pytest.mark.parametrize("opt_level", [0, 1])
def test_lower_levels(tmp_path, opt_level):
    check_model(*small_network(tmp_path), target="cpu", opt_level=opt_level)


def test_a_large_run_time_operand_is_copied_into_panels(tmp_path):
    check_model(*product(tmp_path, 203, 420, 150, False), target="cpu", dump_ir=tmp_path / "ir")
    assert 'dspk.role = "staging"' in next(tmp_path.glob("ir/*-tile.mlir")).read_text()
    assert "vector.fma" in next(tmp_path.glob("ir/*-row-broadcast.mlir")).read_text()


@pytest.mark.parametrize("constant", [True, False])
def test_threads_change_no_bit(tmp_path, constant):
    path, inputs = product(tmp_path, 250, 300, 333, constant)
    alone, shared = (rowcast.compile(path, target="cpu", threads=count) for count in (1, 3))
    assert "pthread_create" in NativeFile(shared.to_bytes()).undefined_symbols()
    assert "pthread_create" not in NativeFile(alone.to_bytes()).undefined_symbols()
    got = shared.run(inputs).outputs
    assert_close(got, oracle(path, inputs))
    np.testing.assert_array_equal(got["y"], alone.run(inputs).outputs["y"])


@pytest.mark.parametrize("rows", [4, 300])
def test_inputs_in_any_layout_and_outputs_of_their_own(tmp_path, rows):
    path, inputs = product(tmp_path, rows, 64, 64)
    program, a, want = rowcast.compile(path, target="cpu"), inputs["a"], oracle(path, inputs)
    forms = [a, np.asfortranarray(a), a.astype(">f4"), a.astype(np.float64), a.tolist()]
    results = [program.run({"a": form}).outputs for form in forms]
    program.run({"a": -a})
    for outputs in results:
        assert_close(outputs, want)
    for wrong in ({}, {"b": a}, {"a": a[1:]}, {"a": a, "b": a}):
        with pytest.raises(rowcast.RowcastError, match="input"):
            program.run(wrong)


@on_x86
def test_a_processor_with_only_sse2(tmp_path):
    check_model(*small_network(tmp_path), target="cpu", cpu="x86-64")


@on_x86
def test_code_for_another_architecture_is_saved_but_never_run(tmp_path):
    path, inputs = product(tmp_path, 2, 8, 8)
    rowcast.compile(path, target="cpu", triple="aarch64-linux-gnu").save(tmp_path / "arm.o")
    with pytest.raises(rowcast.RowcastError, match="is for aarch64-linux-gnu, but this machine"):
        rowcast.load(tmp_path / "arm.o").run(inputs)
    status, _, errors = run_rowcast("run", tmp_path / "arm.o", "--random")
    assert (status, errors.startswith("error:")) == (2, True)


@on_x86
@pytest.mark.parametrize("options", [{"cpu": "bdver2"}, {"features": "+xop"}])
def test_code_that_needs_a_missing_feature_is_never_run(tmp_path, options):
    if binding.get_host_cpu_features()["xop"]:
        pytest.skip("this processor has XOP")
    path, inputs = product(tmp_path, 2, 8, 8)
    program = rowcast.compile(path, target="cpu", **options)
    with pytest.raises(rowcast.RowcastError, match=r"lacks: .*xop"):
        program.run(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"triple": "mips-linux-gnu"}, "x86_64, aarch64 and riscv64"),
        ({"triple": "x86_64-pc-windows-msvc"}, "ELF"),
        ({"triple": "x86_64-linux-gnu", "cpu": "skylak"}, "did you mean skylake"),
        ({"triple": "x86_64-linux-gnu", "cpu": "i486"}, "64-bit"),
        ({"triple": "aarch64-linux-gnu", "features": "+avx2"}, "no aarch64 feature 'avx2'"),
        ({"triple": "aarch64-linux-gnu", "features": "sve-bits=2048"}, r"\+sve"),
        ({"triple": "aarch64-linux-gnu", "features": "+sve,sve-bits=100"}, "one of"),
    ],
)
def test_unknown_processors_are_refused(tmp_path, options, message):
    with pytest.raises(rowcast.RowcastError, match=message):
        rowcast.compile(product(tmp_path, 2, 8, 8)[0], target="cpu", **options)


def test_a_damaged_object_is_refused(tmp_path):
    content = rowcast.compile(product(tmp_path, 2, 8, 8)[0], target="cpu").to_bytes()
    flipped = [
        content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]
        for at in range(0, len(content), 13)
    ]
    for damaged in [*flipped, *(content[:size] for size in range(0, len(content), 97))]:
        (tmp_path / "bad.o").write_bytes(damaged)
        with pytest.raises(rowcast.RowcastError, match=r"bad\.o"):
            rowcast.load(tmp_path / "bad.o")


def test_running_imports_no_compiler(tmp_path):
    rowcast.compile(product(tmp_path, 2, 8, 8)[0], target="cpu").save(tmp_path / "m.o")
    script = (
        "import sys, rowcast; rowcast.load('m.o').run({'a': [[1.0] * 8] * 2});"
        "assert not {'mlir', 'onnx'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)


@pytest.mark.parametrize("lanes", [16, 64])
def test_the_lowering_for_longer_vectors(tmp_path, monkeypatch, lanes):
    """LLVM splits the vectors of AVX-512 or SVE into those that this processor has."""
    monkeypatch.setattr(core, "vector_registers", lambda _: (lanes, 32))
    check_model(*small_network(tmp_path), target="cpu")
