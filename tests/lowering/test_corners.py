"""Corners of the lowering that random graphs seldom reach."""

from functools import reduce

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.driver.stages import settings_of
from rowcast.intrinsics import linker
from rowcast.options import Options
from rowcast.passes.kernels.builder import KernelBuilder
from rowcast.targets.base import target_of
from tests.hosts.support import compile_graph
from tests.lowering.support import check, run, small_machine
from tests.support.onnx_models import normal


@pytest.fixture
def cramped(tmp_path):
    return small_machine(tmp_path, 16384)


@pytest.mark.parametrize("rows", range(50, 53))
def test_weights_that_only_just_fit_leave_room_for_tiles(cramped, rows):
    x, w = normal(1, rows), normal(rows, 64, seed=1)
    check(lambda x: x @ w, x @ w, x, target=cramped)


def test_a_kernel_whose_tiles_fit_only_once(cramped):
    def choose(where, *x):
        return where(sum(x[1:8], x[0]) > 0, sum(x[9:16], x[8]), sum(x[17:], x[16]))

    arrays = [normal(200, seed=seed) for seed in range(24)]
    check(lambda *x: choose(b.where, *x), choose(np.where, *arrays), *arrays, target=cramped)


def test_a_loop_reads_more_tiny_inputs_than_the_sram_holds(cramped):
    def loop(*x):
        return b.for_loop(20, lambda _, last: [sum(x, last[0]) * 0.5], [x[0]])[0]

    arrays = [normal(2, seed=seed) for seed in range(40)]
    expected = arrays[0]
    for _ in range(20):
        expected = sum(arrays, expected) * 0.5
    check(loop, expected, *arrays, target=cramped)


def test_a_chain_of_concatenations_deeper_than_the_stack():
    with b.Graph() as graph:
        joined = part = graph.input("x", (3,), np.float32)
        for _ in range(1050):
            part = -part
            joined = b.concatenate([joined, part], 0)
        graph.output("y", joined)
    plan = KernelBuilder(graph.module, settings_of(target_of(Options()))).plan()
    written = [run.views[-1] for run in plan.calls()]
    offsets = [view.offset for view in written if view.buffer.name == "output.0"]
    assert offsets == list(range(0, 12 * 1051, 12))


def test_a_position_computed_by_a_chain_deeper_than_the_stack():
    def add_row(x, position, total):
        for _ in range(550):
            position = (3 - position) * -1
        return [total + b.dynamic_slice(x, position + 1650, 1, 0)]

    def loop(x):
        return b.for_loop(30, lambda at, last: add_row(x, at, last[0]), [x[:1]])[0]

    x = normal(50)
    check(loop, x[:1] + x[:30].sum(), x)


def test_constant_indices_repeat_the_only_row(monkeypatch):
    # The graph passes would make this a broadcast; `rowcast opt` need not run them.
    monkeypatch.setattr("rowcast.driver.pipeline.tensor_passes", lambda *_: [])
    x, rows = normal(1, 5), np.array([0, -1, 4, 0] * 10, np.int32)
    check(lambda x: b.take(x, rows, 0), x.take(rows, 0, mode="clip"), x)


@pytest.mark.parametrize(
    ("shape", "axes"), [((100_003,), (0,)), ((2, 224, 224), (1, 2)), ((30_000, 2), (0,))]
)
def test_a_long_scalar_sum_does_not_drift(shape, axes):
    x = np.full(shape, 0.1, np.float32)
    check(lambda x: x.sum(axes), x.sum(axes, np.float64), x, opt_level=0)


def test_tile_loops_are_rolled_when_the_code_is_too_long(cramped, monkeypatch):
    def compiled():
        with b.Graph() as graph:
            graph.output("y", b.relu(graph.input("x", x.shape)))
        return compile_graph(graph, target=cramped)

    x = normal(30_000)
    monkeypatch.setattr(linker, "PROGRAM_BUNDLES", compiled().object.bundles - 1)
    np.testing.assert_array_equal(compiled().run({"x": x}).outputs["y"], x.clip(0))


@pytest.mark.parametrize("options", [{}, {"library": True}, {"target": "cpu"}], ids=str)
def test_a_product_is_rounded_by_adding_a_huge_number(options):
    x, w, huge = normal(8, 256), normal(256, 64, seed=1), np.float32(3 << 22)
    rounded, _ = run(lambda x: x @ w + huge - huge, x, **options)
    assert (rounded % 1 == 0).all()
    assert abs(rounded - x @ w).max() < 0.501


def test_each_trip_has_its_own_small_weights():
    rng = np.random.default_rng(0)
    x, stack = rng.integers(-99, 99, (1, 32), np.int8), rng.integers(-8, 8, (40, 32, 32), np.int8)

    def step(trip, carried):
        weights = b.dynamic_slice(b.constant(stack), trip, 1).reshape(32, 32).transpose((1, 0))
        return [b.matmul(carried[0], weights, np.int32).astype(np.int8)]

    expected = reduce(lambda row, weights: row @ weights.T, stack, x)
    assert expected.any()
    check(lambda x: b.for_loop(len(stack), step, [x])[0], expected, x)


def test_a_long_sum_of_small_weights_does_not_overflow():
    x, w = np.full((1, 66_000), 255, np.uint8), np.full((66_000, 2), [-8, 7], np.int8)
    check(lambda x: b.matmul(x, w, np.int32), x.astype(np.int32) @ w, x)


def test_small_constants_that_are_no_weights_keep_their_type(tmp_path):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-99, 99, (16, 64), np.int8), rng.integers(-8, 8, (16, 64), np.int8)
    z = normal(16, 64)

    def weighted(x, z):
        return ((x + w).astype(np.float32) * z).sum(1)

    check(weighted, weighted(x, z), x, z, dump_ir=tmp_path)
