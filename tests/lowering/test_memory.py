"""Tiles, transfers and shared addresses, on machines whose SRAM is far too small."""

import numpy as np
import pytest

from rowcast.dialects import build as b
from tests.lowering.support import check, conv, convolve, small_machine
from tests.support.onnx_models import normal


@pytest.fixture(params=[1, 2])
def cramped(request, tmp_path):
    return {"target": small_machine(tmp_path, 16384), "opt_level": request.param}


def test_a_product_cut_along_every_loop(cramped):
    x, w, bias = normal(24, 200), normal(200, 128, seed=1), normal(128, seed=2)
    check(lambda x: b.relu(x @ w + bias), np.maximum(x @ w + bias, 0), x, **cramped)


def test_a_convolution_with_halos_and_padding_in_dram(cramped):
    x, w = normal(1, 30, 34, 6), normal(3, 3, 6, 8, seed=1)
    check(lambda x: conv(x, w, 1, 1), convolve(x, w, 1, 1), x, **cramped)


def test_a_reduction_longer_than_the_sram(cramped):
    x = normal(3, 40_000)
    check(lambda x: x.max(1), x.max(1), x, **cramped)


def test_a_reversed_transpose_of_rank_four(cramped):
    x = normal(9, 10, 11, 12)
    expected = x[:, ::-1, 1::2].transpose(2, 0, 3, 1)
    check(lambda x: x[:, ::-1, 1::2].transpose((2, 0, 3, 1)), expected, x, **cramped)


def test_a_result_outlives_the_rolled_loop_that_fills_it(cramped):
    x, w = normal(5, 2, 68, 22), normal(5, 1, 22, 3, seed=1)
    rows = np.array([4, 0, 3, 1, 1, 2], np.int32)
    check(lambda x, rows: b.take(x @ w, rows, 0), (x @ w)[rows], x, rows, **cramped)


def test_rows_are_gathered_from_dram_and_clamped(cramped):
    table, rows = normal(500, 24), np.array([499, 0, 7, 7, -3, 900], np.int32)
    check(lambda rows: b.take(table, rows, 0), table.take(rows, 0, mode="clip"), rows, **cramped)


def test_a_scatter_into_dram_adds_in_order_and_drops_strays(cramped):
    base, rows, updates = normal(300, 20), np.array([5, 299, 5, -1, 300], np.int32), normal(5, 20)
    expected = base.copy()
    np.add.at(expected, rows[:3], updates[:3])
    check(lambda *x: b.scatter(*x, "add"), expected, base, rows, updates, **cramped)


def test_carried_values_swap_without_losing_one(cramped):
    x, y = normal(70), normal(70, seed=1)

    def fibonacci(x, y):
        return b.for_loop(5, lambda _, pair: [pair[1], pair[0] + pair[1][::-1]], [x, y])[1]

    first, second = x, y
    for _ in range(5):
        first, second = second, first + second[::-1]
    check(fibonacci, second, x, y, **cramped)


def test_more_transfers_than_the_queue_holds_are_all_waited_for():
    x = normal(44_000)
    check(
        lambda x: b.concatenate([x[128:0:-1], x, -x[:64]], 0) * 2,
        np.r_[x[128:0:-1], x, -x[:64]] * 2,
        x,
    )


def test_a_tile_is_shorter_than_a_vector_where_no_whole_one_fits(tmp_path):
    """128 lanes that each skip 7 elements span 4 KiB of an operand, and four such fill the SRAM."""
    arrays = np.random.default_rng(0).normal(size=(4, 2000, 8)).astype(np.float32)
    check(
        lambda *inputs: sum(x[:, 0] for x in inputs),
        arrays[:, :, 0].sum(0),
        *arrays,
        target=small_machine(tmp_path, 16384, vector_bits=4096),
    )


def test_a_table_of_indices_gets_sram_before_a_second_buffer_does():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in [(1, 5, 17, 19), (3, 3, 5, 22)])
    expected = convolve(x.transpose(0, 2, 3, 1).astype(np.int32), w, 1, 1).transpose(0, 2, 3, 1)

    def layer(x):
        return conv(x.transpose((0, 2, 3, 1)), w, 1, 1, np.int32).transpose((0, 2, 3, 1))

    roomy, tight = (check(layer, expected, x, memory=size << 10).cycles for size in (64, 40))
    assert tight < 2 * roomy
