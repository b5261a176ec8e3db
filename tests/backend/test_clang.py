"""C through clang and the back end, against the same C run on this computer."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rowcast.support.errors import UnsupportedError
from rowcast.targets.dsp.backend import compile_llvm, header
from tests.backend.support import DSP, run

PROGRAMS = Path(__file__).with_name("programs.c")
needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")


def to_ir(source, *flags):
    command = ["clang", *header.CLANG_FLAGS, f"-I{header.INCLUDE}", *flags, "-xc", "-", "-o", "-"]
    return subprocess.check_output(command, input=source, text=True)


def test_header_is_current(assert_current):
    assert_current("compiler/targets/dsp/backend/include/rowcast_dsp.h", header.render())


@pytest.fixture(scope="module")
def host_results(tmp_path_factory):
    library = tmp_path_factory.mktemp("c") / "programs.so"
    flags = ["-O1", "-fwrapv", "-ffp-contract=off", "-shared", "-fPIC"]
    subprocess.run(["clang", *flags, PROGRAMS, "-o", library], check=True)
    host = ctypes.CDLL(str(library))
    host.compute()
    return list((ctypes.c_uint32 * 64).in_dll(host, "results"))


@needs_clang
@pytest.mark.parametrize(
    "flags", ["-O0", "-O1", "-O2", "-O2 -g", "-Os", "-O3 --target=riscv32", "-O2 --target=armv7"]
)
def test_ordinary_c(host_results, flags):
    ir = to_ir(PROGRAMS.read_text(), "-fwrapv", "-ffp-contract=off", *flags.split())
    assert run(ir, entry="compute").read("results", np.uint32, 64).tolist() == host_results


@needs_clang
def test_example_kernel_multiplies_every_cycle():
    source = """
    #include "dense_example.h"
    float x[202], weights[202 * 128] DSP_ALIGNED, bias[128] DSP_ALIGNED, y[128] DSP_ALIGNED;
    void layer(void) { dense_by_rows(y, x, weights, bias, 202, 128, 1); }
    """
    rng = np.random.default_rng(0)
    shapes = {"x": 202, "weights": (202, 128), "bias": 128}
    inputs = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    result = run(to_ir(source), inputs=inputs, entry="layer")
    expected = np.maximum(inputs["x"] @ inputs["weights"] + inputs["bias"], 0)
    np.testing.assert_allclose(result.read("y", np.float32, 128), expected, atol=1e-4)
    assert result.cycles < 1.2 * 202 * 2


@needs_clang
def test_a_signalling_nan_keeps_its_bits():
    source = 'float odd = -__builtin_nansf("5"); int main(void) { return 0; }'
    assert run(to_ir(source)).read("odd", np.uint32, (1,)) == 0xFF80_0005


@needs_clang
def test_masks_pairs_and_transfers():
    source = """
    #include "rowcast_dsp.h"
    DSP_DRAM short halves[128];
    short staged[128] DSP_ALIGNED;
    float squares[128] DSP_ALIGNED;
    void entry(void) {
      dsp_dma_wait(dsp_dma_1d(staged, halves, sizeof halves));
      dsp_vector x = dsp_vload_32(staged), zero = {0};
      dsp_pair pair = dsp_vfmacw_20(zero, zero, x, x);
      dsp_vstorem_32(pair.even, squares, dsp_mfirst(40));
      *(dsp_vector *)(squares + 64) = dsp_vsel(dsp_vcmp_lt_40(pair.odd, pair.even), zero, pair.odd);
    }
    """
    halves = np.random.default_rng(0).normal(size=128).astype(np.float16)
    inputs = {"halves": halves, "squares": np.zeros(128, np.float32)}
    result = run(to_ir(source), inputs=inputs, entry="entry")
    even, odd = (halves[start::2].astype(np.float32) ** 2 for start in (0, 1))
    expected = [np.where(np.arange(64) < 10, even, 0), np.where(odd < even, 0, odd)]
    np.testing.assert_array_equal(result.read("squares", np.float32, (2, 64)), expected)
    assert "vtomask" not in result.listing


@needs_clang
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("double f(double x) { return x * 2; }", "in @f: .* no registers for the type double"),
        ("long long f(long long a, long long b) { return a / b; }", "no arithmetic on i64"),
        ("int f(int (*g)(void)) { return g() + 1; }", "calls through pointers"),
        ("int f(int n, ...) { return n; }", "variable arguments"),
        ("void g(int *); void f(int n) { int a[n]; g(a); }", "variable length"),
        ("int g(void *); void f(void) { while (g(__builtin_alloca(4))); }", "grow in a loop"),
        ('void f(void) { __asm__("nop"); }', "inline assembly"),
        ("_Atomic int n; void f(void) { n++; }", "`atomicrmw` is not supported"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(UnsupportedError, match=message):
        compile_llvm(to_ir(source, "-march=i686"), DSP)


@needs_clang
def test_a_64_bit_target_is_refused():
    with pytest.raises(UnsupportedError, match="32-bit little-endian"):
        compile_llvm(to_ir("int f(void) { return 1; }", "--target=x86_64"), DSP)
