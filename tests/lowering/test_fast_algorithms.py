"""Winograd's tiles, the FFT, bands, lookups and top-k: right, faster, and left out where unsafe."""

from functools import partial

import numpy as np
import pytest

import rowcast
from rowcast.dialects.quantised import NarrowWeights, matmul
from tests.fuzz.reach import reached
from tests.hosts.support import need_opencl
from tests.lowering.support import check
from tests.support.onnx_models import check_model, node, normal, save_model


def faster(path, inputs, mechanism=None, **options):
    """The cycles without the fast algorithms, over those with them."""
    with reached() as names:
        fast = check_model(path, inputs, **options)
    assert mechanism is None or mechanism in names
    return check_model(path, inputs, fast_algorithms=False, **options).cycles / fast.cycles


def convolution(folder, x, taps, before=(), **attributes):
    w = normal(x.shape[1], x.shape[1], *taps) / 16
    nodes = [*before, node("Conv", ["t" if before else "x", "w"], "y", **attributes)]
    return save_model(folder, nodes, {"x": x}, {"w": w})


@pytest.mark.parametrize(
    ("sizes", "taps", "attributes"),
    [
        ((15, 18), (3, 3), {"pads": [1, 0, 2, 1]}),
        ((301,), (5,), {}),
        ((403,), (3,), {"dilations": [4], "pads": [8, 0]}),
    ],
)
def test_winograd(sizes, taps, attributes, tmp_path):
    x = normal(1, 64, *sizes)
    assert faster(convolution(tmp_path, x, taps, **attributes), {"x": x}, "Winograd") > 1.25


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_winograd_on_a_host(target, tmp_path):
    if target == "opencl":
        need_opencl()
    x = normal(1, 160, 26, 26)
    with reached() as names:
        check_model(convolution(tmp_path, x, (3, 3)), {"x": x}, target=target)
    assert "Winograd" in names


def test_an_infinity_from_a_logarithm_reaches_only_its_own_window(tmp_path):
    x = abs(normal(1, 64, 18, 18)) + 1
    x[0, 0, 9, 9] = 0
    path = convolution(tmp_path, x, (3, 3), [node("Log", "x", "t")])
    y = rowcast.compile(path).run({"x": x}).outputs["y"]
    assert (~np.isfinite(y)).sum() == 64 * 9


@pytest.mark.parametrize("length", [400, 512])
def test_a_convolution_with_windowed_sines_is_an_fft(length, tmp_path):
    waves = np.fft.rfft(np.diag(np.hanning(length))).T
    sines = np.concatenate([waves.real, waves.imag])[:, None].astype(np.float32)
    x = {"x": normal(1, 1, 8000)}
    path = save_model(tmp_path, [node("Conv", "x w", "y", strides=[160])], x, {"w": sines})
    assert faster(path, x, "FFT") > 3


def test_sines_with_one_changed_weight_are_not_an_fft(tmp_path):
    sines = np.fft.rfft(np.eye(256)).real.astype(np.float32)
    sines[100, 7] += 0.01
    x = {"x": normal(64, 256)}
    with reached() as names:
        check_model(save_model(tmp_path, [node("MatMul", "x w", "y")], x, {"w": sines}), x)
    assert "FFT" not in names


def test_the_zeros_of_a_filter_bank_are_skipped(tmp_path):
    bank = (1 - abs(np.arange(257)[:, None] - np.linspace(0, 256, 128)) / 4).clip(0)
    x = {"x": normal(100, 257)}
    path = save_model(tmp_path, [node("MatMul", "x w", "y")], x, {"w": bank.astype(np.float32)})
    assert faster(path, x, "bands") > 1.5


def test_a_one_hot_product_is_a_lookup(tmp_path):
    nodes = [node("OneHot", "i depth values", "hot"), node("MatMul", "hot w", "y")]
    weights = {"depth": np.int64(900), "values": np.float32([0, 1]), "w": normal(900, 64)}
    inputs = {"i": np.int64([0, 899, -1, 900, 17, -901])}
    assert faster(save_model(tmp_path, nodes, inputs, weights), inputs) > 3


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_reads_a_long_row_about_once(largest, tmp_path):
    x = {"x": normal(2, 9001).round(1)}  # with ties, which the lowest index wins
    nodes = [node("TopK", "x k", "values places", largest=largest)]
    result = check_model(save_model(tmp_path, nodes, x, {"k": np.int64([20])}), x)
    assert result.cycles < 20 * x["x"].size / 64 * 3


@pytest.mark.parametrize("place", [(3, 7), (3, slice(None)), (slice(None), 7)], ids=str)
def test_a_matrix_with_huge_weights_is_no_dft(tmp_path, place):
    x, w = normal(64, 256), normal(256, 256) / 20
    x[:, 3], w[place] = 0, w[place] * 1e8
    path = save_model(tmp_path, [node("MatMul", "x w", "y")], {"x": x}, {"w": w})
    got, want = rowcast.compile(path).run({"x": x}).outputs["y"], x @ w
    np.testing.assert_allclose(got[:, 8:], want[:, 8:], atol=1e-4)


@pytest.mark.parametrize(
    ("depth", "columns", "block", "size"),
    [(256, 130, 32, 1), (1040, 2200, 16, 1e30), (512, 96, 512, 1e-25)],
)
def test_one_row_times_nibbles(depth, columns, block, size):
    rng, x = np.random.default_rng(0), normal(1, depth) * np.float32(size)
    x[0, :16] = 0
    codes = rng.integers(-8, 8, (depth, columns))
    scales = rng.uniform(1, 3, (depth // block, columns)).astype(np.float32)
    weights = NarrowWeights.of(codes, scales.repeat(block, 0))
    want, product = x @ (codes * scales.repeat(block, 0)), partial(matmul, weights=weights)
    fast, plain = (check(product, want, x, fast_algorithms=on).cycles for on in (True, False))
    assert fast < 0.95 * plain
