"""Fit the coefficients that `expand-math` uses, and print them with their relative error.

Each function is written as `lead + factor * P(t)`, or that over `1 + t * Q(t)`, so that the leading
terms stay exact. Lawson's reweighted least squares brings the largest relative error near its
minimum. Coefficients are rounded to fp32 one at a time, and the rest are fitted again each time.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
ITERATIONS = 400


@dataclass(frozen=True)
class Form:
    """`target ~ (lead + factor * P(t)) / (1 + t * Q(t))`, at sample points."""

    target: Array
    lead: Array | float
    factor: Array
    t: Array
    numerator_terms: int
    denominator_terms: int = 0


def fit(form: Form) -> tuple[list[float], float]:
    """The coefficients of P and then of Q, lowest first, and the largest relative error."""
    above = [form.factor * form.t**power for power in range(form.numerator_terms)]
    below = [form.t ** (power + 1) for power in range(form.denominator_terms)]
    columns = np.stack(above + [-form.target * column for column in below], axis=1)
    values = np.zeros(columns.shape[1])
    error = denominator = np.ones_like(form.t)
    for fixed in range(len(values)):
        weights = np.ones_like(form.t)
        wanted = form.target - form.lead - columns[:, :fixed] @ values[:fixed]
        for _ in range(ITERATIONS):
            rows = np.sqrt(weights) / np.abs(form.target * denominator)
            system = columns[:, fixed:] * rows[:, None]
            norms = np.linalg.norm(system, axis=0)
            values[fixed:] = np.linalg.lstsq(system / norms, wanted * rows)[0] / norms
            denominator = 1 + form.t * np.polyval(values[len(above) :][::-1], form.t)
            error = np.abs((columns @ values + form.lead - form.target) / form.target / denominator)
            weights = weights * error / (weights * error).mean() + 1e-12
        values[fixed] = np.float32(values[fixed])
    return [float(str(np.float32(value))) for value in values], float(error.max())


def points(low: float, high: float) -> Array:
    """Chebyshev nodes, which crowd at the ends as the error's extremes do."""
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)


def forms() -> dict[str, Form]:
    r = points(-0.3468, 0.3468)
    f = points(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    s, angle, slope = points(1e-3, 0.1716), points(1e-3, math.pi / 4), points(1e-3, 1)
    h, e = points(1e-3, 9.1), points(1e-3, 4.0)
    erf = np.array([math.erf(value) for value in e])
    return {
        "exp": Form(np.exp(r), 1.0, r, r, 5),
        "expm1": Form(np.expm1(r), r, r * r, r, 5),
        "log1p": Form(np.log1p(f), f, f * f, f, 8),
        "atanh": Form(2 * np.arctanh(s), 2 * s, s**3, s * s, 4),
        "sine": Form(np.sin(angle), angle, angle**3, angle**2, 3),
        "cosine": Form(np.cos(angle), 1.0, angle**2, angle**2, 4),
        "atan": Form(np.arctan(slope), slope, slope**3, slope**2, 8),
        "tanh": Form(np.tanh(h), h, h**3, h * h, 4, 4),
        "erf": Form(erf, 0.0, e, e * e, 6, 5),
    }


if __name__ == "__main__":
    for name, form in forms().items():
        coefficients, worst = fit(form)
        print(f"{name}: error {worst:.2g}\n    {coefficients}")
