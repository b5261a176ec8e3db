"""Terms inside a `kernel` statement, where a name means its value at one link.

A value stays on the side of its port for as long as it can. Only when sides meet is it spread over
all the links, so that pooling and weighted sums never pay for that copy.
"""

import math
from collections.abc import Sequence

from rowcast.frontends.nnl import terms
from rowcast.frontends.nnl.affine import check_size, spell
from rowcast.frontends.nnl.links import Links, Side
from rowcast.frontends.nnl.operators import FUNCTIONS
from rowcast.frontends.nnl.source import NnlError, Position
from rowcast.frontends.nnl.terms import Term

_TOTALS = ("weigh", "pool", "collect", "delta")


def place(term: Term, links: Links, at: Position) -> Term:
    """Gives a side to a value that has none: that of Out if it fits there, or else that of In."""
    if term.side or not term.shape:
        return term
    if math.prod(term.shape) == 1:
        return Term("reshape", (terms.as_number(term),))
    for side in (Side.OUT, Side.IN):
        if terms.broadcasts_to(term.shape, links.shape(side)):
            return Term("broadcast", (terms.as_number(term),), links.shape(side), side)
    raise NnlError(at, f"this is {spell(term.shape)}, which fits neither end of a link")


def align(operands: Sequence[Term], links: Links, at: Position) -> tuple[Term, ...]:
    """Brings the operands of an elementwise operation to one side."""
    placed = tuple(place(operand, links, at) for operand in operands)
    if len({term.side for term in placed if term.side}) <= 1:
        return placed
    return tuple(_spread(term, links, at) if term.side else term for term in placed)


def collect(term: Term, kind: str, side: Side, links: Links, at: Position) -> Term:
    """Reduces `term` over the links of each element of `side`. An element with none gets 0."""
    term = terms.as_number(place(term, links, at))
    shape = links.shape(side)
    if kind == "mean":
        return terms.divide(collect(term, "add", side, links, at), _link_count(links, at), at)
    if side is Side.OUT and term.side is Side.IN:
        return Term("pool", (term,), shape, side, kind)
    if side is Side.OUT and kind == "add" and (factors := _factors(term)):
        return weigh(*factors, links)
    return Term("collect", (_spread(term, links, at),), shape, side, kind)


def assigned(term: Term, side: Side, links: Links, at: Position) -> Term:
    """What a port holds once a kernel has assigned `term` to it.

    The value adds into the port from every link, unless it is already one for each output: what is
    computed there from a reduction over the links, or from the gradient at an out-port.
    """
    term = place(term, links, at)
    is_at_out = side is Side.OUT and term.side is Side.OUT
    if is_at_out and any(part.op in _TOTALS for part in terms.in_order([term])):
        return term
    return collect(term, "add", side, links, at)


def weigh(inputs: Term, weights: Term, links: Links) -> Term:
    return Term("weigh", (inputs, weights), links.shape(Side.OUT), Side.OUT)


def _factors(term: Term) -> tuple[Term, Term] | None:
    """The two factors of a product of inputs and weights."""
    if term.op != "multiply" or any(operand.op != "spread" for operand in term.operands):
        return None
    by_side = {operand.operands[0].side: operand.operands[0] for operand in term.operands}
    if set(by_side) != {Side.IN, Side.WEIGHT}:
        return None
    return by_side[Side.IN], by_side[Side.WEIGHT]


def _spread(term: Term, links: Links, at: Position) -> Term:
    if term.side is Side.LINK:
        return term
    check_size(links.counts, at, "this value at every link")
    counters = links.accesses[term.side].counters if term.side else ()
    return Term("spread", (terms.as_number(term),), links.spread_shape(counters), Side.LINK)


def _link_count(links: Links, at: Position) -> Term:
    """How many links each element of Out has, or 1 if it has none."""
    if links.is_regular:
        return terms.constant(links.fan(Side.OUT))
    count = collect(terms.constant(1), "add", Side.OUT, links, at)
    return terms.apply(FUNCTIONS["Max"], (count, terms.constant(1)), at)
