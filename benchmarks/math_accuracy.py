"""Measure the error of each expanded function in ULP, and its cycles, on the simulator.

The reference is NumPy in fp64. Samples are random bit patterns, which cover every exponent, and
numbers of the sizes that networks see. The table goes into docs/results.md.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from benchmarks.record import record
from rowcast.dialects import build as b
from rowcast.driver.pipeline import compile_module
from rowcast.options import Options
from rowcast.reports.table import markdown_table

Floats = NDArray[np.floating]
BLOCK = 1 << 16
SAMPLES = 1 << 22

REFERENCES: dict[str, Callable[..., Floats]] = {
    "divide": np.divide,
    "remainder": np.fmod,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf),
    "log": np.log,
    "log_plus_one": np.log1p,
    "power": np.power,
    "sine": np.sin,
    "cosine": np.cos,
    "atan2": np.arctan2,
}
BINARY = {"divide", "remainder", "power", "atan2"}


def samples(name: str, count: int, seed: int = 0) -> list[Floats]:
    """Operands for a function. The first few hundred pair up every special value."""
    rng = np.random.default_rng(seed)
    limits = np.finfo(np.float32)
    extremes = np.array([limits.smallest_subnormal, limits.tiny, limits.max])
    special = np.append(extremes, np.array([0, 0.5, 1, 2, 3, np.inf, np.nan], np.float32))
    grid = np.meshgrid(*[np.append(special, -special)] * 2)
    operands = []
    for corners in grid[: 1 + (name in BINARY)]:
        patterns = rng.integers(0, 1 << 32, count, dtype=np.uint32).view(np.float32)
        ordinary = rng.uniform(-1, 1, count) * rng.choice([0.01, 1, 4, 12, 110], count)
        operand = np.where(rng.random(count) < 0.3, patterns, ordinary.astype(np.float32))
        operand[: corners.size] = corners.ravel()
        operands.append(operand)
    if name == "power":
        # Exponents that bring the result to the ends of the range, where errors are largest.
        base = np.abs(operands[0][count // 2 :])
        with np.errstate(all="ignore"):
            operands[1][count // 2 :] = rng.uniform(-150, 128, base.size) / np.log2(base)
        operands[0][count // 2 :] = base
    return operands


def ulp_errors(name: str, operands: list[Floats], got: Floats) -> Floats:
    """Infinite where a NaN, an infinity or the sign of a zero is wrong."""
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](*(operand.astype(np.float64) for operand in operands))
        rounded = exact.astype(got.dtype)
        limits = np.finfo(got.dtype)
        exponent = np.maximum(np.frexp(exact)[1] - 1, limits.minexp)
        ulp = np.ldexp(1.0, np.where(exact == 0, limits.minexp, exponent) - limits.nmant)
        # Beside the largest number, an infinity counts as the next one.
        past_largest = np.copysign(2.0**limits.maxexp, got, dtype=np.float64)
        errors = np.abs(np.where(np.isinf(got), past_largest, got) - exact) / ulp
    is_same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    errors = np.where(np.isfinite(exact) & ~np.isinf(rounded), errors, np.where(is_same, 0, errors))
    has_wrong_sign = (exact == 0) & (np.signbit(got) != np.signbit(exact))
    return np.where(has_wrong_sign | np.isnan(errors), np.inf, errors)


def measure(name: str, count: int) -> tuple[float, float, float]:
    """The largest and mean error, and the cycles for each 64 elements of a long tensor."""
    ports = ["x", "y"][: 1 + (name in BINARY)]
    with b.Graph() as graph:
        arguments = [graph.input(port, (BLOCK,)) for port in ports]
        graph.output("result", b.elementwise(name, *arguments))
    program = compile_module(graph.module, Options())
    errors = []
    for seed in range(math.ceil(count / BLOCK)):
        operands = samples(name, BLOCK, seed)
        result = program.run(dict(zip(ports, operands, strict=True)))
        errors.append(ulp_errors(name, operands, result.outputs["result"]))
    assert result.cycles is not None
    return float(np.max(errors)), float(np.mean(errors)), result.cycles / BLOCK * 64


def main() -> None:
    rows = []
    for name in REFERENCES:
        largest, mean, cycles = measure(name, SAMPLES)
        rows.append((f"`{name}`", f"{largest:.1f}", f"{mean:.2f}", f"{cycles:.0f}"))
    header = ("function", "largest error", "mean error", "cycles a vector")
    record("docs/results.md", "math-accuracy", markdown_table(header, rows))
