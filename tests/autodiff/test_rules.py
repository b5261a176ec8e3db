"""Each derivative against central differences of the evaluator's forward pass."""

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects.dsp import OPS
from rowcast.dialects.evaluate import evaluate
from rowcast.dialects.verify import verify
from rowcast.passes.autodiff import differentiate, elementwise, value_and_gradient
from rowcast.support.errors import UnsupportedError
from tests.nnl.support import normal


def gradients_of(function, arrays):
    """The gradients of a weighted sum of the function's result, and a way to evaluate that sum."""

    def total(values):
        result = function(*values)
        return [(result * normal(*result.shape, seed=9)).sum()]

    with b.Graph() as graph:
        inputs = [graph.input(str(n), array.shape) for n, array in enumerate(arrays)]
        (value,), found = value_and_gradient("f", total, inputs, range(len(inputs)))
        for n, tensor in enumerate([value, *found]):
            graph.output(f"result{n}", tensor)
    differentiate(graph.module)
    verify(graph.module)

    def results(values):
        return list(evaluate(graph.module, {str(n): v for n, v in enumerate(values)}).values())

    return results(arrays)[1:], lambda values: float(results(values)[0])


def recurrence(x, u):
    def body(counter, carried):
        h, rows, count = carried
        h = b.tanh(h @ u + b.dynamic_slice(x, 3 - counter, 1)) * count.astype(np.float32)
        return [h, b.dynamic_update_slice(rows, h, counter), count + 1]

    h, rows, _ = b.for_loop(4, body, [x[:1], b.zeros(x.shape), np.int32(1)])
    return rows + h


def nested_loops(x):
    def inner(_, carried):
        return b.for_loop(2, lambda _, c: [b.sin(c[0]) * x], carried)

    return b.for_loop(3, inner, [x])[0]


def branches(x, w):
    def body(counter, carried):
        return b.cond(counter == 1, lambda: [carried[0] * w], lambda: [b.sin(carried[0]) + x])

    return b.for_loop(3, body, [x])[0]


ROWS = np.int32([2, 0, 2, 7, -1])
CASES = {
    **{
        name: (getattr(b, name), (2, 3))
        for name in ("negate", "absolute", "exp", "expm1", "tanh", "logistic", "erf", "sin", "cos")
    },
    **{
        name: (lambda x, name=name: getattr(b, name)(x * x + 1), (2, 3))
        for name in ("sqrt", "rsqrt", "log", "log1p")
    },
    **{
        name: (getattr(b, name), (2, 3), (3,))
        for name in ("add", "subtract", "multiply", "maximum", "minimum", "atan2")
    },
    "divide": (lambda x, y: x / (y * y + 1), (4,), (4,)),
    "remainder": (lambda x, y: b.remainder(5 * x, y + 3), (4,), (4,)),
    "power": (lambda x, y: b.power(x * x + 1, y) + b.power(x, 3), (4,), (4,)),
    "fma": (b.fma, (3,), (3,), (3,)),
    "select": (lambda x, y: b.where(x > y, x * y, b.floor(y) + y), (5,), (5,)),
    "broadcast": (lambda x: b.broadcast_in_dim(x, (3, 4, 5, 2), (1, 2, 3)), (4, 1, 2)),
    "rearrange": (lambda x: x.transpose(2, 0, 1).reshape(4, 6)[::-1, 1::2], (2, 3, 4)),
    "pad": (lambda x, v: b.pad(x, (1, -1), (-2, 2), v, (2, 1)), (3, 4), ()),
    "concatenate": (lambda x, y: b.concatenate([x, y, x], 1), (2, 3), (2, 1)),
    "gather": (lambda x: b.take(x, ROWS[:4].reshape(2, 2), 1), (2, 4, 3)),
    "scatter add": (lambda x, u: b.scatter(x, ROWS, u, "add"), (4, 2), (5, 2)),
    "scatter": (lambda x, u: b.scatter(x, ROWS, u), (4, 2), (5, 2)),
    "dot": (
        lambda x, y: b.dot_general(x, y, ((3, 0), (1, 2)), ((2,), (3,))),
        (2, 3, 4, 5),
        (6, 5, 2, 4),
    ),
    "convolution": (b.convolution, (2, 5, 4, 3), (3, 2, 3, 4)),
    "strided convolution": (
        lambda x, w: b.convolution(x, w, (2, 3), (2, 1), (1, 3), (2, 0), groups=2),
        (2, 8, 7, 6),
        (3, 2, 3, 4),
    ),
    "depthwise convolution": (lambda x, w: b.convolution(x, w, 2, groups=3), (2, 8, 3), (3, 1, 3)),
    **{
        f"reduce {kind}": (lambda x, kind=kind: b.reduce(x, kind, (0, 2)), (2, 3, 2))
        for kind in ("add", "multiply", "maximum", "minimum")
    },
    **{
        f"{kind} over {window}": (lambda x, k=kind, w=window: b.reduce_window(x, k, *w), (2, 7, 6))
        for kind in ("add", "maximum")
        for window in (((1, 2, 3), (1, 2, 3)), ((2, 3, 2), (1, 2, 1), (1, 1, 2)), ((1, 1, 1), 2))
    },
    "recurrence": (recurrence, (4, 3), (3, 3)),
    "nested loops": (nested_loops, (3,)),
    "branches": (branches, (3,), (3,)),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient(name):
    function, *shapes = CASES[name]
    arrays = [normal(*shape, seed=n) * np.float32(0.7) for n, shape in enumerate(shapes)]
    found, total = gradients_of(function, arrays)
    step = np.float32(1e-3)
    for n, gradient in enumerate(found):
        for seed in range(2):
            direction = normal(*gradient.shape, seed=20 + seed)
            ends = [
                total([*arrays[:n], arrays[n] + sign * step * direction, *arrays[n + 1 :]])
                for sign in (1, -1)
            ]
            slope = (ends[0] - ends[1]) / (2 * step)
            assert (gradient * direction).sum() == pytest.approx(slope, rel=5e-3, abs=5e-3)


def test_every_elementwise_op_on_floats_has_a_rule():
    on_bits = {"and", "or", "xor", "not", "compare", "bitcast_convert", "multiply_high", "lookup"}
    names = {op.name for op in OPS.values() if op.is_elementwise and "shift" not in op.name}
    assert names - on_bits == set(elementwise.RULES)


@pytest.mark.parametrize(("stride", "want"), [(2, [1, 0, 1, 0]), (1, [1, 1, 1, 0])])
def test_the_first_of_equal_maxima_gets_the_gradient(stride, want):
    def pooled(x):
        y = b.reduce_window(x, "maximum", (2,), stride)
        return y / normal(*y.shape, seed=9)

    assert gradients_of(pooled, [np.ones(4, np.float32)])[0][0] == pytest.approx(want)


def test_a_product_with_a_zero():
    (gradient,), _ = gradients_of(lambda x: x.prod() / normal(seed=9), [np.float32([2, 0, 3])])
    assert gradient == pytest.approx([0, 6, 0])


def test_a_while_loop_is_refused():
    def doubled(x):
        return b.while_loop(lambda c: c[0].sum() < 9, lambda c: [c[0] * 2], [x])[0]

    with pytest.raises(UnsupportedError, match=r"scf\.while"):
        gradients_of(doubled, [np.ones(2, np.float32)])


def test_small_gradients_are_not_lost_beside_large_ones():
    x, scales = np.float32([-20]), np.float32([1, 1e12])
    weights = normal(2, seed=9) * scales
    (_, for_fill), _ = gradients_of(lambda x, fill: b.pad(x, [1], [0], fill) * scales, [x, x[0]])
    np.testing.assert_allclose(for_fill, weights[0], 1e-6)
    (slope,), _ = gradients_of(b.expm1, [x])
    np.testing.assert_allclose(slope, normal(1, seed=9) * np.exp(x), 1e-6)
