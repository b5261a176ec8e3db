"""The expanded functions against NumPy in fp64, on the simulator."""

import numpy as np
import pytest

from benchmarks.math_accuracy import BINARY, samples, ulp_errors
from rowcast.dialects import build as b
from rowcast.dialects import dsp, read
from rowcast.dialects.evaluate import evaluate
from rowcast.driver.pipeline import compile_module
from rowcast.options import Options
from rowcast.passes.math import expand_math
from rowcast.passes.math.expand import ON_FLOATS

ULP_BOUNDS = {
    **{"divide": 0.51, "remainder": 0, "sqrt": 2, "rsqrt": 1.1},
    **{"exponential": 2.5, "exponential_minus_one": 2, "logistic": 3.5, "tanh": 6, "erf": 7},
    **{"log": 1.5, "log_plus_one": 2, "power": 2.5, "sine": 2.5, "cosine": 2.5, "atan2": 2.5},
}
INTEGERS = [np.int32, np.uint32, np.int16, np.uint8]


def build(name, operands):
    """An operand that is a NumPy scalar becomes a constant."""
    inputs = {f"x{n}": x for n, x in enumerate(operands) if np.ndim(x)}
    with b.Graph() as graph:
        ports = {port: graph.input(port, x.shape, x.dtype) for port, x in inputs.items()}
        graph.output(
            "y", b.elementwise(name, *(ports.get(f"x{n}", x) for n, x in enumerate(operands)))
        )
    return graph.module, inputs


def simulated(name, *operands):
    module, inputs = build(name, operands)
    return compile_module(module, Options()).run(inputs).outputs["y"]


def expanded(name, *operands):
    module, inputs = build(name, operands)
    expand_math(module)
    assert not [op.name for op in read.walk(module) if op.name in ON_FLOATS]
    return evaluate(module, inputs)["y"]


def test_every_expanded_op_has_an_expansion():
    assert set(ON_FLOATS) == {
        name for name, op in dsp.OPS.items() if op.group is dsp.Group.EXPANDED
    }


@pytest.mark.parametrize("name", ULP_BOUNDS)
def test_error_in_fp32(name):
    operands = samples(name, 1 << 14)
    assert ulp_errors(name, operands, simulated(name, *operands)).max() <= ULP_BOUNDS[name]


@pytest.mark.parametrize("name", ULP_BOUNDS)
def test_every_fp16_number(name):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    operands = [x, np.random.default_rng(0).permutation(x)][: 1 + (name in BINARY)]
    assert ulp_errors(name, operands, expanded(name, *operands)).max() <= 0.501


@pytest.mark.parametrize(
    ("name", "constant"),
    [
        *(("divide", divisor) for divisor in (3, -0.25, 0.1, 1e38, 1e-40, 0, np.inf)),
        *(("power", exponent) for exponent in (-1, -0.5, 0, 0.5, 1, 2, 3, 8, 0.3)),
    ],
)
def test_a_constant_second_operand(name, constant):
    (x,), y = samples("log", 1 << 12), np.float32(constant)
    assert ulp_errors(name, [x, np.full_like(x, y)], expanded(name, x, y)).max() <= 6


def test_reciprocal():
    (x,) = samples("log", 1 << 14)
    assert (
        ulp_errors("divide", [np.ones_like(x), x], expanded("divide", np.float32(1), x)).max() < 2
    )


def test_results_that_fp32_holds_are_exact():
    x, y = np.float32(np.random.default_rng(0).integers(1, 4096, (2, 1 << 14)))
    np.testing.assert_array_equal(expanded("divide", x * y, y), x)
    np.testing.assert_array_equal(expanded("sqrt", x * x), x)
    powers = np.arange(-149, 128, dtype=np.float32)
    np.testing.assert_array_equal(expanded("power", np.full_like(powers, 2), powers), 2**powers)


def test_quotients_are_exact_at_the_ends_of_the_range():
    rng = np.random.default_rng(0)
    mantissas, exponents = (
        rng.integers(1, 4096, (2, 1 << 15)),
        rng.integers(-149, 117, (2, 1 << 15)),
    )
    quotient, y = np.ldexp(mantissas.astype(float), exponents)
    with np.errstate(over="ignore"):
        held = np.float32(quotient * y) == quotient * y
    x, y, quotient = np.float32([(quotient * y)[held], y[held], quotient[held]])
    np.testing.assert_array_equal(simulated("divide", x, y), quotient)
    largest = np.finfo(np.float32).max
    divisors = np.float32([1, 0.5, 2.0**-140])
    assert (expanded("divide", largest * divisors, divisors) == largest).all()


@pytest.mark.parametrize("divisor", [41, -7, 0.625, 3 * 2.0**-30, 5 * 2.0**70])
def test_quotients_by_a_constant_are_exact(divisor):
    quotient = np.ldexp(np.arange(-4096.0, 4096), np.arange(8192) % 190 - 149)
    quotient = np.append(quotient, [-0.0, np.inf, -np.inf])
    quotient = quotient[np.float32(quotient * divisor) == quotient * divisor]
    got = expanded("divide", np.float32(quotient * divisor), np.float32(divisor))
    assert got.tobytes() == np.float32(quotient).tobytes()


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("logistic", [0, 0, 0.5, 1, 1]), ("tanh", [-1, -1, 0, 1, 1]), ("erf", [-1, -1, 0, 1, 1])],
)
def test_activations_reach_their_limits_and_stay_inside(name, wanted):
    assert simulated(name, np.float32([-np.inf, -200, 0, 200, np.inf])).tolist() == wanted
    assert abs(expanded(name, np.linspace(-20, 20, 1 << 16, dtype=np.float32))).max() == 1


def test_sine_and_cosine_beside_their_zeros():
    turns = np.random.default_rng(0).integers(1, 1 << 40, 1 << 14) >> (np.arange(1 << 14) % 40)
    x = np.float32(turns * (np.pi / 2))
    for name in ("sine", "cosine"):
        assert ulp_errors(name, [x], expanded(name, x)).max() <= ULP_BOUNDS[name]


def integer_pairs(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    spread = rng.integers(limits.min, limits.max + 1, (2, 4000)) >> rng.integers(
        0, limits.bits, (2, 4000)
    )
    corners = np.meshgrid(
        *[[limits.min, limits.min + 1, -1, 0, 1, 2, 3, limits.max - 1, limits.max]] * 2
    )
    return np.hstack([spread, np.reshape(corners, (2, -1))]).astype(dtype)


def truncated_division(x, y):
    quotient = (
        np.sign(np.int64(x))
        * np.sign(np.int64(y))
        * (abs(np.int64(x)) // abs(np.int64(y + (y == 0))))
    )
    return np.where(y == 0, -1, quotient).astype(x.dtype), (x - quotient * y).astype(x.dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_is_exact(dtype):
    x, y = integer_pairs(dtype)
    for run, divisor in [
        (simulated if dtype == np.int32 else expanded, y),
        *((expanded, n) for n in np.array([0, 1, 7, 64, -3]).astype(dtype)),
    ]:
        quotient, remainder = truncated_division(x, divisor)
        np.testing.assert_array_equal(run("divide", x, divisor), quotient)
        np.testing.assert_array_equal(run("remainder", x, divisor), remainder)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_power_and_sign(dtype):
    x, y = integer_pairs(dtype)
    wrapped = [
        pow(base, abs(exponent), 1 << 32) if exponent >= 0 or abs(base) == 1 else 0
        for base, exponent in zip(x.tolist(), y.tolist(), strict=True)
    ]
    np.testing.assert_array_equal(expanded("power", x, y), np.array(wrapped).astype(dtype))
    np.testing.assert_array_equal(expanded("power", x, dtype(5)), x**5)
    np.testing.assert_array_equal(expanded("sign", x), np.sign(x))


def test_sign_keeps_zeros_and_nan():
    got = simulated("sign", np.float32([-2, -0.0, 0, 1e-45, np.nan]))
    assert str(got.tolist()) == "[-1.0, -0.0, 0.0, 1.0, nan]"
