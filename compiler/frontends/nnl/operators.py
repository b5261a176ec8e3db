"""NNL's operators and functions: the `dsp` op of each, and its meaning on constants."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rowcast.frontends.nnl.source import NnlError, unknown_name
from rowcast.frontends.nnl.syntax import Binary, Call, Expression, Unary


@dataclass(frozen=True)
class Operator:
    """An elementwise operation. `op` is a `dsp` op, or a direction of `dsp.compare`."""

    op: str
    fold: Callable[..., Any]
    arity: int = 1
    takes_truth: bool = False
    gives_truth: bool = False

    def on_constants(self, *values: float) -> float:
        with np.errstate(all="ignore"):
            return float(self.fold(*map(np.float64, values)))


UNARY = {
    "-": Operator("negate", np.negative),
    "!": Operator("not", np.logical_not, takes_truth=True, gives_truth=True),
}
BINARY = {
    "+": Operator("add", np.add, 2),
    "-": Operator("subtract", np.subtract, 2),
    "*": Operator("multiply", np.multiply, 2),
    "/": Operator("divide", np.divide, 2),
    "%": Operator("remainder", np.fmod, 2),
    "&&": Operator("and", np.logical_and, 2, takes_truth=True, gives_truth=True),
    "||": Operator("or", np.logical_or, 2, takes_truth=True, gives_truth=True),
    "<": Operator("LT", np.less, 2, gives_truth=True),
    "<=": Operator("LE", np.less_equal, 2, gives_truth=True),
    ">": Operator("GT", np.greater, 2, gives_truth=True),
    ">=": Operator("GE", np.greater_equal, 2, gives_truth=True),
    "==": Operator("EQ", np.equal, 2, gives_truth=True),
    "!=": Operator("NE", np.not_equal, 2, gives_truth=True),
}
FUNCTIONS = {
    "Exp": Operator("exponential", np.exp),
    "Log": Operator("log", np.log),
    "Abs": Operator("abs", np.abs),
    "Sin": Operator("sine", np.sin),
    "Cos": Operator("cosine", np.cos),
    "Sinh": Operator("sinh", np.sinh),
    "Cosh": Operator("cosh", np.cosh),
    "Tanh": Operator("tanh", np.tanh),
    "Logistic": Operator("logistic", lambda value: 1 / (1 + np.exp(-value))),
    "Erf": Operator("erf", math.erf),
    "Sqrt": Operator("sqrt", np.sqrt),
    "Floor": Operator("floor", np.floor),
    "Ceil": Operator("ceil", np.ceil),
    "Pow": Operator("power", np.power, 2),
    "Max": Operator("maximum", np.maximum, 2),
    "Min": Operator("minimum", np.minimum, 2),
}
REDUCTIONS = {"Sum": "add", "Mean": "mean", "Avg": "mean", "Max": "maximum", "Min": "minimum"}
"""Functions of one argument that make one value of many."""
DISTRIBUTIONS = ("Uniform", "Normal")
"""Functions of two constants that draw a weight's first values."""


def function_name(call: Call) -> str:
    """Functions may be spelled in any case: the paper has `Cos` beside `sin`."""
    return call.function.capitalize()


def is_reduction(call: Call) -> bool:
    return function_name(call) in REDUCTIONS and len(call.arguments) == 1


def elementwise(expression: Unary | Binary | Call) -> tuple[Operator, tuple[Expression, ...]]:
    """The operator that `expression` applies, and its operands."""
    if isinstance(expression, Unary):
        return UNARY[expression.operator], (expression.operand,)
    if isinstance(expression, Binary):
        return BINARY[expression.operator], (expression.left, expression.right)
    name, given = function_name(expression), len(expression.arguments)
    if name in FUNCTIONS and FUNCTIONS[name].arity == given:
        return FUNCTIONS[name], expression.arguments
    if name in DISTRIBUTIONS:
        raise NnlError(expression.at, f"{name}(a, b) only gives a weight its value under 'once:'")
    if is_reduction(expression):
        raise NnlError(expression.at, f"{name} reduces a port, and can stand only in a formula")
    if name in FUNCTIONS or name in REDUCTIONS:
        counts = [1] if name in REDUCTIONS else []
        if name in FUNCTIONS:
            counts.append(FUNCTIONS[name].arity)
        wanted = " or ".join(map(str, counts))
        raise NnlError(expression.at, f"{name} takes {wanted} argument(s), not {given}")
    raise unknown_name(expression.at, "function", expression.function, [*FUNCTIONS, *REDUCTIONS])
