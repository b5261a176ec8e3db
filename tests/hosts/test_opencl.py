"""What is the `opencl` target's alone: its dump, and its errors without a device."""

import os
import subprocess
import sys

import pytest

import rowcast
from tests.hosts.support import need_opencl, product, small_network


def test_convolutions_are_tiled_in_local_memory_with_their_tails(tmp_path):
    rowcast.compile(small_network(tmp_path)[0], target="opencl", dump_ir=tmp_path / "ir")
    kernels = next(tmp_path.glob("ir/*.cl")).read_text().split("kernel void ")
    (tiled,) = [kernel for kernel in kernels if "local float left" in kernel]
    assert "1.0f / " in tiled.rpartition("barrier")[2], "the tanh is not fused"


def test_with_no_device_the_error_says_what_to_install(tmp_path):
    pytest.importorskip("pyopencl")
    rowcast.compile(product(tmp_path, 2, 8, 8)[0], target="opencl").save(tmp_path / "m.o")
    (tmp_path / "drivers").mkdir()
    outcome = subprocess.run(
        [sys.executable, "-m", "rowcast", "run", tmp_path / "m.o", "--random"],
        env=os.environ | {"OCL_ICD_VENDORS": str(tmp_path / "drivers")},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert outcome.returncode == 2
    assert "pocl-opencl-icd" in outcome.stderr


def test_without_pyopencl_the_error_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    path, inputs = product(tmp_path, 2, 8, 8)
    program = rowcast.compile(path, target="opencl")
    with pytest.raises(rowcast.RowcastError, match="pip install pyopencl"):
        program.run(inputs)


def test_an_unknown_device_is_refused_with_a_list(tmp_path, monkeypatch):
    need_opencl()
    monkeypatch.setenv("ROWCAST_OPENCL_DEVICE", "abacus")
    path, inputs = product(tmp_path, 2, 8, 8)
    with pytest.raises(rowcast.RowcastError, match="abacus names no OpenCL device; there are '"):
        rowcast.compile(path, target="opencl").run(inputs)
