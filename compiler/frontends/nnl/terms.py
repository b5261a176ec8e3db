"""Terms: the checked form of a block's formulas, a graph of values with known shapes.

A term describes one sample at one step. Its `op` is an operator of `operators.py`, or one of:

| op | operands | detail | meaning |
|---|---|---|---|
| `constant` | | the number | |
| `port`, `delta` | | a port's name | an input, or the gradient at an output |
| `step` | | | `t` |
| `random` | | distribution, two numbers | drawn when the network is compiled |
| `reshape`, `broadcast`, `convert`, `select` | | | as in `dsp` |
| `row` | value | index | one element of the first axis |
| `reduce` | value | kind | over all elements |
| `guard` | condition, value | | the value, broadcast; no gradient where the condition fails |
| `weigh` | In side, Weight side | | the connection's weighted sum |
| `pool` | In side | kind | over the inputs linked to each output |
| `spread` | any side | | the value at each link |
| `collect` | link side | kind | over the links of each element of the term's side |
"""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rowcast.dialects.types import Shape
from rowcast.frontends.nnl.affine import check_size, spell
from rowcast.frontends.nnl.links import Side
from rowcast.frontends.nnl.operators import BINARY, Operator
from rowcast.frontends.nnl.source import NnlError, Position


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    op: str
    operands: tuple["Term", ...] = ()
    shape: Shape = ()
    side: Side | None = None
    detail: Any = None
    is_truth: bool = False

    @property
    def constant(self) -> float | None:
        """The number, if it is known at compile time."""
        return float(self.detail) if self.op == "constant" else None


def constant(value: float) -> Term:
    return Term("constant", detail=value)


def in_order(roots: Iterable[Term], known: Container[Term] = ()) -> list[Term]:
    """The terms that `roots` need beyond those `known`, each after its operands."""
    ordered: dict[Term, None] = {}
    stack = [root for root in roots if root not in known][::-1]
    while stack:
        missing = [term for term in stack[-1].operands if term not in ordered and term not in known]
        if missing:
            stack += missing[::-1]
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def ports_read(roots: Iterable[Term]) -> set[str]:
    return {term.detail for term in in_order(roots) if term.op == "port"}


def as_number(term: Term) -> Term:
    """True is 1 and false is 0."""
    return Term("convert", (term,), term.shape, term.side) if term.is_truth else term


def as_truth(term: Term) -> Term:
    """Every number but 0 is true."""
    if term.is_truth:
        return term
    return Term("NE", (term, constant(0)), term.shape, term.side, is_truth=True)


def apply(operator: Operator, operands: Sequence[Term], at: Position) -> Term:
    """An elementwise operation, folded if its operands are constants."""
    constants = [operand.constant for operand in operands if operand.constant is not None]
    if len(constants) == len(operands):
        return constant(operator.on_constants(*constants))
    converted = tuple(map(as_truth if operator.takes_truth else as_number, operands))
    return combine(operator.op, converted, at, is_truth=operator.gives_truth)


def divide(dividend: Term, divisor: Term, at: Position) -> Term:
    return apply(BINARY["/"], (dividend, divisor), at)


def combine(op: str, operands: tuple[Term, ...], at: Position, is_truth: bool = False) -> Term:
    """A term whose operands are broadcast against one another, by NumPy's rule."""
    try:
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    except ValueError:
        sizes = " and ".join(dict.fromkeys(spell(term.shape) for term in operands if term.shape))
        raise NnlError(at, f"the sizes of these operands disagree: {sizes}") from None
    check_size(shape, at)
    sided = [operand for operand in operands if operand.side]
    sides = {operand.side for operand in sided}
    keeps_side = sides == {Side.LINK} or (len(sides) == 1 and sided[0].shape == shape)
    return Term(op, operands, shape, sided[0].side if keeps_side else None, is_truth=is_truth)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def fit(term: Term, shape: Shape, side: Side | None) -> Term | None:
    """`term` in another shape of its size, or repeated to fill one. None if it does not fit."""
    term = as_number(term)
    if (term.shape, term.side) == (shape, side):
        return term
    if math.prod(term.shape) == math.prod(shape):
        return Term("reshape", (term,), shape, side)
    return Term("broadcast", (term,), shape, side) if broadcasts_to(term.shape, shape) else None
