"""Whether two memory accesses can touch the same byte."""

from typing import NamedTuple

from rowcast.intrinsics.assembly import Symbol
from rowcast.targets.dsp.backend.mir import Access, Op, Value


class Footprint(NamedTuple):
    """The bytes `start <= byte < end` from `base`, and what is known of where that is."""

    base: Value | str | None
    start: int
    end: int
    access: Access


def footprint(op: Op) -> Footprint:
    access, base, start = op.access, op.base, op.offset
    assert access
    if isinstance(base, Value):
        return Footprint(base, start, start + access.size, access)
    if not isinstance(base, Symbol):
        return Footprint(None, base + start, base + start + access.size, access)
    start += base.offset
    end = start + access.size
    facts = access.scopes, access.noalias, access.volatile
    exact = Access(access.size, base.name, access.distinct, start, end, *facts)
    return Footprint(base.name, start, end, exact)


def may_overlap(first: Footprint, second: Footprint) -> bool:
    """Whether two accesses in one execution of a block must keep their order."""
    if first.access.volatile and second.access.volatile:
        return True
    if first.base == second.base:
        return first.start < second.end and second.start < first.end
    return may_alias(first.access, second.access)


def may_alias(first: Access, second: Access) -> bool:
    """Whether any execution of one access can meet any execution of the other."""
    if first.target is not None and second.target is not None:
        if first.target == second.target:
            if first.high <= second.low or second.high <= first.low:
                return False
        elif first.distinct or second.distinct:
            return False
        elif not first.target.startswith("%") and not second.target.startswith("%"):
            return False  # Only an argument can point into something of another name.
    if first.scopes and first.scopes <= second.noalias:
        return False
    return not (second.scopes and second.scopes <= first.noalias)


def forget_scopes(ops: list[Op], scopes: frozenset[str]) -> None:
    """For ops about to mix with other iterations of the loop in which these scopes begin."""
    for op in ops:
        if op.access and not scopes.isdisjoint(op.access.noalias):
            op.access = op.access._replace(noalias=op.access.noalias - scopes)
