"""Bounds on cycles, from the machine's limits: 64 MACs and 32 bytes of DMA a cycle."""

import numpy as np
import pytest

from rowcast.dialects import build as b
from tests.lowering.support import check, conv, convolve
from tests.support.onnx_models import normal


def test_the_papers_algorithm_takes_three_cycles_a_step_on_its_machine():
    x, w, bias = normal(256, 256), normal(256, 256, seed=1), normal(256, seed=2)
    result = check(lambda x: x @ w + bias, x @ w + bias, x, target="ideal", opt_level=1)
    assert result.cycles == pytest.approx(3 * 256**3 / 64, rel=0.03)


def test_a_product_too_large_for_sram_hides_its_transfers():
    x, w = normal(200, 500), normal(500, 448, seed=1)
    result = check(lambda x: x @ w, x @ w, x)
    assert result.cycles < 200 * 500 * 448 / 64 / 0.94


@pytest.mark.parametrize("channels", [8, 16, 24])
def test_few_channels_still_fill_the_lanes(channels):
    x, w = normal(1, 24, 24, channels), normal(3, 3, channels, channels, seed=1)
    result = check(lambda x: conv(x, w, 1, 1), convolve(x, w, 1, 1), x)
    assert result.cycles < 24 * 24 * 9 * channels**2 / 64 / 0.75


def dense_layers(batch, width, depth):
    """A function for `check`, its expected output, and its input."""
    weights = [normal(width, width, seed=seed, scale=width**-0.5) for seed in range(depth)]

    def layers(x):
        for number, each in enumerate(weights):
            with b.layer(f"dense{number}"):
                x = b.relu(x @ each + 1)
        return x

    x = expected = normal(batch, width)
    for each in weights:
        expected = np.maximum(expected @ each + 1, 0)
    return layers, expected, x


def test_streamed_weights_keep_the_dma_busy_and_the_sram_full():
    result = check(*dense_layers(1, 256, 5))
    assert result.cycles < (5 * 256 * 256 * 4 - 512 * 1024) / 32 / 0.85


@pytest.mark.parametrize(
    ("switch", "width", "depth"),
    [("fusion", 64, 3), ("cross_scheduling", 64, 3), ("prefetch", 128, 24)],
)
def test_each_switch_is_worth_cycles(switch, width, depth):
    case = dense_layers(16, width, depth)
    assert check(*case).cycles < check(*case, **{switch: False}).cycles
