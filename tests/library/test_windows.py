"""Depthwise convolution, pooling and the routines along rows, called directly, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from rowcast.targets.dsp.library.call import Clamp, LoopRole, float_word
from rowcast.targets.dsp.library.routines.depthwise import Depthwise3x3
from rowcast.targets.dsp.library.routines.rows import ByRows
from rowcast.targets.dsp.library.routines.tiled import Tiled
from tests.library.bench import check, loop, normal

spaces = pytest.mark.parametrize("dram", ["", "a b c out"])
images = pytest.mark.parametrize("shape", [(3, 3, 1), (9, 14, 70), (23, 7, 64)])
rows = pytest.mark.parametrize("shape", [(1, 1), (1, 12), (5, 64), (6, 65), (11, 200)])


def window_loops(x, windows, want, weights=None):
    taps = weights.strides if weights is not None else (0, 0, 0)
    return [
        *(loop(want.shape[d], a=windows.strides[d], out=want.strides[d]) for d in range(2)),
        loop(x.shape[2], a=4, b=taps[2], c=taps[2], out=4, kind=LoopRole.LANE, granule=64),
        *(loop(3, a=x.strides[d], b=taps[d], kind=LoopRole.DEPTH, granule=0) for d in range(2)),
    ]


@spaces
@images
@pytest.mark.parametrize(
    "routine", [Tiled("depthwise_f32", Clamp(0, 6)), Depthwise3x3("depthwise3x3_f32", Clamp(0, 6))]
)
def test_depthwise(routine, shape, dram):
    x, w, bias = normal(*shape), normal(3, 3, shape[2], seed=1), normal(shape[2])
    windows = sliding_window_view(x, (3, 3), (0, 1))[::2]
    want = np.ascontiguousarray(np.clip(np.einsum("hwcij,ijc->hwc", windows, w) + bias, 0, 6))
    loops = window_loops(x, windows, want, w)
    check(routine, loops, [x, w, bias], want, dram=dram)


@spaces
def test_planar_depthwise(dram):
    x, w, bias = normal(3, 700), normal(3, 5, seed=1), normal(3)
    want = np.einsum("cpt,ct->cp", sliding_window_view(x, 5, 1), w) + bias[:, None]
    loops = [
        loop(3, a=2800, b=20, c=4, out=4 * 696),
        loop(696, a=4, out=4, kind=LoopRole.LANE, granule=64),
        loop(5, a=4, b=4, kind=LoopRole.DEPTH, granule=0),
    ]
    check(Tiled("depthwise_planar_f32"), loops, [x, w, bias], want.copy("C"), dram=dram)


@spaces
@images
@pytest.mark.parametrize("kind", ["max", "min", "sum"])
def test_pooling(kind, shape, dram):
    x = normal(*shape)
    windows = sliding_window_view(x, (3, 3), (0, 1))[:, ::2]
    want = {"max": np.max, "min": np.min, "sum": np.mean}[kind](windows, (3, 4)).copy("C")
    inputs = [x, np.float32([1 / 9])]
    check(Tiled(f"pool_{kind}_f32"), window_loops(x, windows, want), inputs, want, dram=dram)


@spaces
@rows
@pytest.mark.parametrize("kind", ["max", "min", "sum"])
def test_reducing_rows(kind, shape, dram):
    x = normal(*shape) + {"max": -9, "min": 9, "sum": 1}[kind]
    want = {"max": np.max, "min": np.min, "sum": np.mean}[kind](x, 1)
    loops = [
        loop(shape[0], a=x.strides[0], out=4),
        loop(shape[1], a=4, kind=LoopRole.LANE, granule=0),
    ]
    check(ByRows(f"row_{kind}_f32", (float_word(1 / shape[1]), 0)), loops, [x], want, dram=dram)


def row_loops(x, scales=0):
    return [
        loop(len(x), a=x.strides[0], out=x.strides[0]),
        loop(x.shape[1], a=4, b=scales, c=scales, out=4, kind=LoopRole.LANE, granule=0),
    ]


@spaces
@rows
def test_softmax(shape, dram):
    x = normal(*shape) * 5 - 200
    x[:, 1::7] = -np.inf
    powers = np.exp(x - x.max(1, keepdims=True))
    want = powers / powers.sum(1, keepdims=True)
    check(ByRows("softmax_f32"), row_loops(x), [x], want, 1e-6, dram=dram, room=9000)


@spaces
@rows
def test_layer_norm(shape, dram):
    x, scale, shift = normal(*shape) + 3, normal(shape[1]), normal(shape[1], seed=1)
    want = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.01) * scale + shift
    routine = ByRows("layer_norm_f32", (float_word(0.01), float_word(1 / shape[1])))
    check(routine, row_loops(x, 4), [x, scale, shift], want, 2e-6, dram=dram)


@spaces
@pytest.mark.parametrize(("length", "gap"), [(70, 1), (300, 7), (900, 3)])
def test_planar_depthwise_3x3(length, gap, dram):
    x, w, bias = normal(3, length), normal(3, 3, 3, seed=1), normal(3)
    windows = sliding_window_view(sliding_window_view(x, 2 * gap + 1, 1)[..., ::gap], 3, 1)
    want = (np.einsum("cpij,cij->cp", windows, w) + bias[:, None]).copy("C")
    loops = [
        loop(3, a=4 * length, b=36, c=4, out=want.strides[0]),
        loop(want.shape[1], a=4, out=4, kind=LoopRole.LANE, granule=64),
        loop(3, a=4 * gap, b=12, kind=LoopRole.DEPTH, granule=0),
        loop(3, a=4, b=4, kind=LoopRole.DEPTH, granule=0),
    ]
    check(Depthwise3x3("depthwise3x3_planar_f32"), loops, [x, w, bias], want, dram=dram)
