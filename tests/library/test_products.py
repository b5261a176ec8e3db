"""The product routines, called directly, against NumPy."""

import numpy as np
import pytest

from rowcast.targets.dsp.library.call import Clamp, LoopRole
from rowcast.targets.dsp.library.routines.gemv import Gemv
from rowcast.targets.dsp.library.routines.rows import ByRows
from rowcast.targets.dsp.library.routines.tiled import Tiled
from tests.library.bench import check, loop, normal

SPACES = ["", "b", "a b c out"]
CLAMPS = [Clamp(), Clamp(0), Clamp(-1, 2)]


def gemm_loops(m, k, n, out=4, cut=4):
    return [
        loop(m, a=4 * k, out=out * n, granule=8),
        loop(n, b=4, c=4, out=out, kind=LoopRole.LANE, granule=16),
        loop(k, a=4, b=4 * n, kind=LoopRole.DEPTH, granule=cut),
    ]


def in_pairs(b):
    return np.ascontiguousarray(b.reshape(len(b) // 2, 2, -1).transpose(0, 2, 1))


@pytest.mark.parametrize("dram", SPACES)
@pytest.mark.parametrize("m", [*range(1, 10), 37])
def test_gemm(m, dram):
    k, n, clamp = (2, 3, 35, 130)[m % 4], (1, 64, 151)[m % 3], CLAMPS[m // 2 % 3]
    a, b, c = normal(m, k), normal(k, n, seed=1), normal(n)
    want = np.clip(a @ b + c, clamp.low, clamp.high)
    check(Tiled("gemm_f32", clamp), gemm_loops(m, k, n), [a, b, c], want, dram=dram)


@pytest.mark.parametrize("machine", ["dsp1024", "ideal"])
def test_gemm_on_other_machines(machine):
    a, b, c = normal(13, 20), normal(20, 75, seed=1), normal(75)
    check(Tiled("gemm_f32"), gemm_loops(13, 20, 75), [a, b, c], a @ b + c, machine=machine)


def test_gemm_is_near_the_peak():
    a, b, c = normal(64, 256), normal(256, 128, seed=1), normal(128)
    cycles = check(Tiled("gemm_f32"), gemm_loops(64, 256, 128), [a, b, c], a @ b + c)
    assert cycles < 64 * 256 * 128 / 64 / 0.98


@pytest.mark.parametrize("dram", ["", "a b c out"])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 4, 5), (7, 6, 64), (19, 70, 131)])
@pytest.mark.parametrize(("symbol", "dtype"), [("gemm_f16", "f2"), ("gemm_f16_f32", "f4")])
def test_gemm_in_fp16(symbol, dtype, m, k, n, dram):
    a, b, c = normal(m, k).astype("f2"), normal(k, n, seed=1).astype("f2"), normal(n)
    clamp = CLAMPS[m % 3 * (m > 7) * 2]
    want = np.clip(a.astype("f4") @ b.astype("f4") + c, clamp.low, clamp.high).astype(dtype)
    loops = gemm_loops(m, k // 2, n, want.itemsize, cut=4 * (dtype == "f4"))
    inputs = [a.view("u4"), in_pairs(b).view("u4"), c]
    check(Tiled(symbol, clamp), loops, inputs, want, 1e-3, dram=dram)


@pytest.mark.parametrize("dram", ["", "a b c out"])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 4, 1), (3, 6, 32), (23, 400, 19)])
def test_gemm_in_pairs(m, k, n, dram):
    a, b, c = normal(m, k), normal(k, n, seed=1), normal(n)
    clamp = CLAMPS[m % 3]
    loops = [
        loop(m, a=4 * k, out=4 * n, granule=8),
        loop(n, b=8, c=8, out=4, kind=LoopRole.LANE, granule=32),
        loop(k // 2, a=8, b=8 * n, kind=LoopRole.DEPTH, granule=8),
    ]
    inputs = [a.view("u8"), in_pairs(b).view("u8"), np.stack([c, 0 * c], 1).view("u8")]
    want = np.clip(a @ b + c, clamp.low, clamp.high)
    check(Tiled("gemm_pairs_f32", clamp), loops, inputs, want, dram=dram)


@pytest.mark.parametrize("dram", SPACES)
def test_channels_last_convolution(dram):
    x, w, bias = normal(2, 11, 9, 5), normal(3, 2, 5, 70), normal(70)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 2), (1, 2))[:, ::2]
    want = np.einsum("nhwcij,ijcf->nhwf", windows, w) + bias
    want = np.ascontiguousarray(want)
    loops = [
        *(loop(want.shape[d], a=windows.strides[d], out=want.strides[d]) for d in range(3)),
        loop(70, b=4, c=4, out=4, kind=LoopRole.LANE, granule=64),
        *(
            loop(w.shape[d], a=x.strides[d + 1], b=w.strides[d], kind=LoopRole.DEPTH, granule=0)
            for d in range(3)
        ),
    ]
    check(Tiled("gemm_f32"), loops, [x, w, bias], want, dram=dram)


@pytest.mark.parametrize("dram", SPACES)
@pytest.mark.parametrize("filters", [1, 7, 18])
def test_channels_first_convolution(filters, dram):
    x, w, bias = normal(6, 333), normal(filters, 6, 5), normal(filters)
    windows = np.lib.stride_tricks.sliding_window_view(x, 5, 1)
    want = np.ascontiguousarray(np.einsum("cpt,fct->fp", windows, w) + bias[:, None])
    loops = [
        loop(filters, a=120, c=4, out=4 * 329, granule=8),
        loop(329, b=4, out=4, kind=LoopRole.LANE, granule=64),
        loop(6, a=20, b=4 * 333, kind=LoopRole.DEPTH, granule=2),
        loop(5, a=4, b=4, kind=LoopRole.DEPTH, granule=0),
    ]
    check(Tiled("gemm_rows_f32"), loops, [w, x, bias], want, dram=dram, room=12_000)


@pytest.mark.parametrize("dram", SPACES)
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (1, 7, 64), (2, 5, 100), (1, 66, 190), (3, 41, 300), (1, 4, 448)]
)
@pytest.mark.parametrize("symbol", ["gemv_f32", "gemv_f16", "gemv_f16_f32"])
def test_gemv(symbol, m, k, n, dram):
    halves, padded = "f16" in symbol, -(-n // 64) * 64
    dtype, depth = ("f2", 2 * k) if halves else ("f4", k)
    a, b = normal(m, depth).astype(dtype), normal(depth, padded, seed=1).astype(dtype)
    c = normal(n)
    want = np.clip(a.astype("f4") @ b[:, :n].astype("f4") + c, -3, 4)
    want = want.astype("f2" if symbol == "gemv_f16" else "f4")
    loops = [
        loop(m, a=4 * k, out=want.itemsize * n),
        loop(n, b=4, c=4, out=want.itemsize, kind=LoopRole.LANE, granule=64),
        loop(k, a=4, b=4 * padded, kind=LoopRole.DEPTH, granule=4 * (want.itemsize == 4)),
    ]
    inputs = [a.view("u4"), (in_pairs(b) if halves else b).view("u4"), c]
    check(Gemv(symbol, Clamp(-3, 4)), loops, inputs, want, 1e-3, dram=dram, room=40_000)


@pytest.mark.parametrize("dram", ["", "a b c out"])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (1, 64, 6), (3, 65, 4), (2, 700, 13)])
def test_dot(m, k, n, dram):
    x, w, c = normal(m, k), normal(n, k, seed=1), normal(n)
    loops = [
        loop(m, b=4 * k, out=4 * n),
        loop(n, a=4 * k, c=4, out=4),
        loop(k, a=4, b=4, kind=LoopRole.LANE, granule=0),
    ]
    want = np.maximum(x @ w.T + c, -1)
    check(ByRows("dot_f32", tuple(Clamp(-1).words())), loops, [w, x, c], want, dram=dram)
