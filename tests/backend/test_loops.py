"""Loops give the right answers, in as few cycles as the machine allows."""

import re

import numpy as np
import pytest

from rowcast.intrinsics.machine import load_machine
from tests.backend import kernels
from tests.backend.kernels import VECTOR, Kernel
from tests.backend.support import DSP, run


def run_product(blocks, rows, columns, depth, machine=DSP, **options):
    rng = np.random.default_rng(0)
    shapes = {"a": (blocks * rows, depth), "b": (depth, 64 * columns), "bias": 64 * columns}
    inputs = {name: rng.integers(-9, 9, shape).astype(np.float32) for name, shape in shapes.items()}
    result = run(kernels.product(blocks, rows, columns, depth), machine, inputs, **options)
    expected = np.maximum(inputs["a"] @ inputs["b"] + inputs["bias"], 0)
    np.testing.assert_array_equal(result.read("c", np.float32, expected.shape), expected)
    return result


@pytest.mark.parametrize(("rows", "columns"), [(6, 4), (16, 1), (25, 1), (1, 8), (2, 2)])
def test_a_block_multiplies_every_cycle(rows, columns):
    short, long = (run_product(1, rows, columns, depth) for depth in (60, 120))
    assert long.cycles - short.cycles == 60 * rows * columns
    count = rows * columns
    assert f"resource bound {count}, recurrence bound 4, interval {count};" in long.listing
    assert "sp" not in long.listing.replace("vsplat", "")


@pytest.mark.parametrize("depth", [1, 2, 3, 5, 8, 16, 33, 64])
def test_stores_and_set_up_hide_behind_the_multiplies(depth):
    multiplies = 20 * 4 * 4 * depth
    assert run_product(20, 4, 4, depth).cycles <= 1.06 * multiplies + 130


def test_the_papers_loop_takes_three_cycles_on_its_machine():
    short, long = (run_product(4, 1, 1, depth, load_machine("ideal")) for depth in (50, 100))
    assert long.cycles - short.cycles == 3 * 4 * 50


def test_pipelining_can_be_turned_off():
    plain, pipelined = (run_product(2, 4, 1, 50, pipeline=choice) for choice in (False, True))
    assert "pipelined" not in plain.listing
    assert plain.cycles > 1.5 * pipelined.cycles


def horner(x, degree):
    total = x
    for coefficient in range(degree):
        total = total * x + np.uint32(coefficient + 1)
    return total


@pytest.mark.parametrize("trips", [1, 2, 7, 23, 24, 25, 26, 27, 200])
def test_a_long_chain_is_spread_over_many_stages(trips):
    x = np.random.default_rng(0).integers(0, 2**32, (trips, 64), np.uint32)
    result = run(kernels.polynomial(trips, 10), inputs={"x": x})
    np.testing.assert_array_equal(result.read("y", np.uint32, x.shape), horner(x, 10))
    assert result.cycles <= 11 * trips + 90


@pytest.mark.parametrize("distance", [0, 1, 2, 3, 8])
def test_an_iteration_sees_what_an_earlier_one_stored(distance):
    x = np.random.default_rng(0).integers(0, 2**32, (108, 64), np.uint32)
    target = f"getelementptr (i8, ptr @x, i32 {distance * VECTOR})"
    result = run(kernels.polynomial(100, 2, target=target), inputs={"x": x})
    for row in range(100):
        x[row + distance] = horner(x[row], 2)
    np.testing.assert_array_equal(result.read("x", np.uint32, x.shape), x)
    # A load, two multiplies, two additions and a store take 15 cycles.
    recurrence = int(re.search(r"recurrence bound (\d+)", result.listing)[1])
    assert recurrence == (-(-15 // distance) if distance else 1)


def test_two_levels_of_loop_go_to_the_hardware():
    kernel = Kernel()

    def nest(depth):
        def body(_, sums):
            if depth:
                return kernel.loop(7, [], sums, nest(depth - 1))
            return [kernel.op("vadd.32", sums[0], kernel.splat(1))]

        return body

    kernel.store(kernel.loop(7, [], [kernel.splat(0)], nest(3))[0], "@y")
    result = run(kernel.text(y=VECTOR), pipeline=False)
    assert result.read("y", np.uint32, 1) == 7**4
    assert sorted(re.findall(r"\b(loop0|loop1|bne) ", result.listing)) == [
        "bne",
        "bne",
        "loop0",
        "loop1",
    ]


@pytest.mark.parametrize(("count", "spills"), [(32, False), (33, True), (70, True)])
def test_nothing_spills_that_fits_in_source_order(count, spills):
    """Each vector is overwritten while it is held, so that all must be held at once."""
    kernel = Kernel()
    vectors = [kernel.load("@x", n * VECTOR) for n in range(count)]
    for n, vector in enumerate(vectors):
        kernel.store(vector, "@x", (count - 1 - n) * VECTOR)
    x = np.arange(count * 64, dtype=np.uint32).reshape(count, 64)
    result = run(kernel.text(x=count * VECTOR), inputs={"x": x})
    np.testing.assert_array_equal(result.read("x", np.uint32, x.shape), x[::-1])
    assert ("[sp" in result.listing) == spills


def test_constants_are_made_again_and_never_spilled():
    x = np.random.default_rng(0).integers(0, 2**32, (50, 64), np.uint32)
    result = run(kernels.polynomial(50, 45), inputs={"x": x})
    np.testing.assert_array_equal(result.read("y", np.uint32, x.shape), horner(x, 45))
    assert not re.search(r"vstore.32 v\d+, \[sp", result.listing)


def test_chains_that_share_constants_are_interleaved():
    """One after another, the 16 chains of 20 dependent pairs would take 1,600 cycles."""
    kernel = Kernel()
    vectors = [kernel.load("@x", n * VECTOR) for n in range(16)]
    for n, vector in enumerate(vectors):
        total = vector
        for coefficient in range(20):
            product = kernel.op("vmul.32", total, vector)
            total = kernel.op("vadd.32", product, kernel.splat(coefficient + 1))
        kernel.store(total, "@x", (15 - n) * VECTOR)
    x = np.random.default_rng(0).integers(0, 2**32, (16, 64), np.uint32)
    result = run(kernel.text(x=16 * VECTOR), inputs={"x": x})
    np.testing.assert_array_equal(result.read("x", np.uint32, x.shape), horner(x, 20)[::-1])
    assert result.cycles < 640


def test_loops_stay_plain_if_program_memory_is_short(monkeypatch):
    assert "pipelined" in run_product(2, 4, 4, 50).listing
    monkeypatch.setattr("rowcast.targets.dsp.backend.driver.PROGRAM_BUNDLES", 60)
    assert "pipelined" not in run_product(2, 4, 4, 50).listing
