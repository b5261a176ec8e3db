"""Formulas that a careless rewrite would change. Each must give NumPy's result, bit for bit."""

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects.evaluate import evaluate
from rowcast.driver.pipeline import compile_module
from rowcast.options import Options
from rowcast.passes.graph import graph_passes
from rowcast.passes.manager import PassRunner
from tests.graph.support import SETTINGS

F = np.float32
EYE, MAGIC = np.eye(4, dtype=F), F(1.5 * 2**23)
FRACTIONS, SPECIALS = [0.4, 1.7, -2.2, 3.6], [-0.0, 0.0, -np.inf, np.inf]

# Each formula takes `b` or `np`, and a row of four.
CASES = {
    "constant divisor": (lambda _, x: x / F(41), [41, 82, -123, np.inf]),
    "constant divisors": (lambda _, x: x / F([41, 47, 55, 61]), [41, 47, 55, 61]),
    "broadcast divisor": (lambda _, x: x / x.max(), [41, 0, -41, 20.5]),
    "subnormal divisor": (lambda _, x: x / x.sum(), np.ldexp([1, 2, 5, 8], -145)),
    "huge divisor": (lambda _, x: x / x.max(), [3e38, 1.5e38, 0, -3e38]),
    "root as divisor": (lambda m, x: x / m.sqrt(x * x), [41, 47, -55, 61]),
    "magic rounding": (lambda _, x: x @ EYE + MAGIC - MAGIC, FRACTIONS),
    "rounding after a bias": (lambda _, x: x @ EYE + F(0.3) + MAGIC - MAGIC, FRACTIONS),
    "scaled magic": (lambda _, x: (x @ EYE + MAGIC) * F(3) - MAGIC * 3, FRACTIONS),
    "floor of a product": (lambda m, x: m.floor(x @ EYE / F(41)), [41, 82, 164, 40]),
    "sign of a product": (lambda m, x: m.sign(x @ EYE / F(41) - F(1)), [40, 41, 42, 0]),
    "weights that underflow": (lambda _, x: x @ (EYE * F(2**-100)) * F(2**-60), [2**100] * 4),
    "weights that overflow": (lambda _, x: x @ (EYE * F(2**100)) * F(2**60), [2**-100] * 4),
    "negated zero": (lambda _, x: F(1) / -(x @ EYE), [0, 1, 2, 4]),
    "overflow in between": (lambda _, x: x * F(2**100) * F(2**-90), [1, 2**40, -(2**40), 0]),
    "underflow in between": (lambda _, x: x * F(2**-149) * F(2**100), FRACTIONS),
    "plus zero": (lambda _, x: x + F(0), SPECIALS),
    "minus negative zero": (lambda _, x: x - F(-0.0), SPECIALS),
    "power of a half": (lambda m, x: m.power(x, F([0.5] * 4)), SPECIALS),
    "power of minus a half": (lambda m, x: m.power(x, F([-0.5] * 4)), SPECIALS),
}


@pytest.fixture(scope="module")
def results():
    """All the cases as one program, on the simulator."""
    inputs = {f"x {name}": F([row]) for name, (_, row) in CASES.items()}
    with b.Graph() as graph:
        for name, (formula, _) in CASES.items():
            graph.output(name, formula(b, graph.input(f"x {name}", (1, 4))))
    return compile_module(graph.module, Options()).run(inputs).outputs


@pytest.mark.parametrize("name", CASES)
def test_a_formula_keeps_its_result(results, name):
    formula, row = CASES[name]
    with np.errstate(all="ignore"):
        assert str(results[name].tolist()) == str(formula(np, F([row])).tolist())


def test_a_large_bias_keeps_its_place_in_a_recurrence():
    x = F([FRACTIONS] * 3)
    with b.Graph() as graph:
        rows = graph.input("x", x.shape)

        def step(counter, carried):
            return [b.dynamic_slice(rows, counter, 1) @ EYE + carried[0] * 0.3 + MAGIC - MAGIC]

        graph.output("y", b.for_loop(3, step, [b.zeros((1, 4))])[0])
    PassRunner(SETTINGS).run(graph.module, graph_passes(SETTINGS))
    state = np.zeros(4, F)
    for row in x:
        state = np.rint(row + state * F(0.3))
    np.testing.assert_array_equal(evaluate(graph.module, {"x": x})["y"], [state])
