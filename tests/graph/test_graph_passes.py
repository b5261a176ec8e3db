"""The graph passes together: they keep results, and leave the shape of graph that is wanted."""

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.evaluate import evaluate
from rowcast.passes.graph import graph_passes
from rowcast.passes.manager import PassRunner
from rowcast.support.errors import TrapError
from tests.graph.random_graphs import random_graph
from tests.graph.support import SETTINGS, normal, op_counts, optimise


def optimised(function, *shapes):
    inputs = {f"x{n}": normal(*shape, seed=n) for n, shape in enumerate(shapes)}
    with b.Graph() as graph:
        graph.output("y", function(*(graph.input(n, x.shape) for n, x in inputs.items())))
    return optimise(graph.module, inputs)


def channels_first(x, w, **options):
    return b.moveaxis(b.convolution(b.moveaxis(x, 1, -1), w, **options), -1, 1)


@pytest.mark.parametrize("seed", range(100))
def test_random_graphs_keep_their_results(seed):
    optimise(*random_graph(seed))


@pytest.mark.parametrize("seed", range(100, 130))
def test_a_nan_or_an_infinity_reaches_the_same_outputs(seed):
    module, inputs = random_graph(seed)
    inputs["x"].flat[seed % inputs["x"].size] = (np.nan, np.inf, -np.inf)[seed % 3]
    optimise(module, inputs)


@pytest.mark.sweep
@pytest.mark.parametrize("first", range(100, 5000, 100))
def test_many_random_graphs_keep_their_results(first):
    for seed in range(first, first + 100):
        test_random_graphs_keep_their_results(seed)
        test_a_nan_or_an_infinity_reaches_the_same_outputs(seed)


IDENTITIES = {
    "neutral": lambda x: b.maximum((x + 0) * 1, x) / 1 - 0,
    "times zero": lambda x: x * 0,
    "constants": lambda x: (x * 3 * 100 - 7) + 120,
    "signs": lambda x: b.negate(-x) + b.where(~(x < 0), x, x * 1),
    "rectifier": lambda x: b.where(x < 0, x * x.dtype.type(0), x),
    "powers": lambda x: x**0 + x**2 + x**3,
    "quotients": lambda x: x / 4 + x / b.broadcast_to(x.max(), x.shape),
    "through floats": lambda x: x.astype(np.float32).astype(np.uint8),
    "through bytes": lambda x: x.astype(np.int8).astype(np.int32).astype(x.dtype),
    "reductions": lambda x: x[None, None].sum(0).max(0).sum() + b.maximum(x, 1).min(),
    "outer product": lambda x: b.dot_general(x[None], x[None], ([0], [0])),
    "shared views": lambda x: b.flip(b.flip(x.T + x.T)).T * x,
    "padding": lambda x: b.pad(b.pad(x.reshape(x.size), [1], [2], 5), [-2], [1], 5)[1:],
    "joins": lambda x: b.concatenate([x[None], x[None]])[1:],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.int8, np.uint8])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_identities_hold_for_every_type_and_for_extreme_values(shape, dtype):
    if np.dtype(dtype).kind == "f":
        values = [-np.inf, np.nan, np.inf, -0.0, 0.75, -3]
    else:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 3, 100]
    with b.Graph() as graph:
        x = graph.input("x", shape, dtype)
        for name, function in IDENTITIES.items():
            graph.output(name, function(x))
    optimise(graph.module, {"x": np.resize(np.array(values, dtype), shape)}, tolerance=1e-3)


def test_a_channels_first_network_keeps_one_transpose():
    def network(x):
        x = channels_first(b.pad(x, [0, 0, 1, 1], [0, 0, 1, 1]), normal(3, 3, 3, 4))
        x = b.relu((x - normal(4, 1, 1)) / (2 + normal(4, 1, 1) ** 2) + normal(4, 1, 1, seed=1))
        x = b.concatenate([x, x + channels_first(x, normal(1, 1, 4, 4))], 1)
        x = x * b.logistic(x.mean((2, 3), keepdims=True))
        x = b.reduce_window(x, "maximum", (1, 1, 2, 2), (1, 1, 2, 2))
        return x.reshape(1, -1) @ normal(72, 5)

    counts = op_counts(optimised(network, (1, 3, 6, 6)))
    assert (counts["transpose"], counts["pad"], counts["divide"], counts["add"]) == (1, 0, 1, 2)


def test_a_causal_convolution_computes_nothing_that_is_cut():
    module = optimised(
        lambda x: b.convolution(x, normal(3, 2, 2), low=2, high=2)[:, :-2], (1, 8, 2)
    )
    assert op_counts(module)["slice"] == 0


def test_taps_that_see_only_padding_are_dropped():
    module = optimised(lambda x: b.convolution(x, normal(5, 2, 2), low=2, high=2), (1, 1, 2))
    product = next(op for op in read.walk(module) if op.name == "dsp.convolution")
    assert read.shape_of(product.operands[1]) == (1, 2, 2)


def test_a_cache_updated_element_by_element_needs_no_scatter():
    def update(cache, row):
        places = np.arange(cache.size).reshape(cache.shape)[:, 1:3].reshape(-1)
        return b.scatter(cache.reshape(-1), places, row.reshape(-1)).reshape(cache.shape)

    assert op_counts(optimised(update, (16, 5, 3), (16, 2, 3)))["scatter"] == 0


@pytest.mark.parametrize("stride", [1, 37])
def test_a_chain_of_scatters_takes_work_in_proportion(monkeypatch, stride):
    def concatenations_built(count):
        def chain(cache, rows):
            for step in range(count):
                cache = b.scatter(cache, np.int32([step * stride % count]), rows[step, None] * 3)
            return cache

        built, emit = [], b.movement.emit
        with monkeypatch.context() as patch:
            patch.setattr(b.movement, "emit", lambda *a, **k: built.append(a[0]) or emit(*a, **k))
            optimised(chain, (count, 2), (count, 2))
        return built.count("concatenate")

    assert concatenations_built(128) < 7 * concatenations_built(32)


def test_a_streaming_cache_keeps_its_layout():
    inputs = {"x": normal(1, 4, 1, 5), "cache": normal(1, 4, 8, 5)}
    with b.Graph() as graph:
        x, cache = (graph.input(name, array.shape) for name, array in inputs.items())
        history = b.concatenate([cache, b.relu(channels_first(x, normal(1, 1, 4, 4)))], 2)
        graph.output("y", channels_first(history, normal(3, 1, 4, 4), dilations=(4, 1)))
        graph.output("next", history[:, :, 1:])
    module = optimise(graph.module, inputs)
    moved = [read.type_of(op.result).size for op in read.walk(module) if op.name == "dsp.transpose"]
    assert max(moved) == 2 * 4 * 5


def test_softmax_divides_once_a_row():
    def softmax(x):
        powers = b.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    module = optimised(softmax, (4, 9))
    division = next(op for op in read.walk(module) if op.name == "dsp.divide")
    assert read.type_of(division.result).size == 4


def test_a_loop_that_depends_on_data_stays_a_while():
    def halve(x):
        condition, body = (
            lambda c: (abs(c[1]).max() > 0.01) & (c[0] < 99),
            lambda c: [c[0] + 1, c[1] / 2],
        )
        return b.while_loop(condition, body, [0, x])[1]

    assert op_counts(optimised(halve, (3,)))["scf.while"] == 1


def test_a_check_of_the_counter_stays_only_if_some_trip_fails_it():
    def summed(trips):
        def body(counter, carried):
            b.check((4 - counter >= 0) & (4 - counter < 5), "past the end")
            return [b.tanh(carried[0])]

        return lambda x: b.for_loop(trips, body, [x])[0]

    assert op_counts(optimised(summed(5), (2,)))["check"] == 0
    with b.Graph() as graph:
        graph.output("y", summed(6)(graph.input("x", (2,))))
    PassRunner(SETTINGS).run(graph.module, graph_passes(SETTINGS))
    with pytest.raises(TrapError, match="past the end"):
        evaluate(graph.module, {"x": normal(2)})


def test_a_check_keeps_alive_what_a_loop_carries_for_it():
    def doubled(x):
        def body(_, carried):
            b.check(abs(carried[0]) < 100, "too large")
            return [carried[0] * 2]

        b.for_loop(3, body, [x])
        return x

    with pytest.raises(TrapError, match="too large"):
        evaluate(optimised(doubled, (2,)), {"x0": np.float32([1, 30])})


def test_a_small_loop_may_hold_a_lookup():
    with b.Graph() as graph:
        x = graph.input("x", (8,), np.int32)
        graph.output("y", b.for_loop(3, lambda _, c: [b.lookup(np.arange(16)[::-1], c[0])], [x])[0])
    PassRunner(SETTINGS).run(graph.module, graph_passes(SETTINGS))
    x = np.arange(8, dtype=np.int32)
    np.testing.assert_array_equal(evaluate(graph.module, {"x": x})["y"], 15 - x)
