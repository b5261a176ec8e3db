"""Reads a tree of concatenations as one list of parts, and joins the parts that are neighbours."""

from rowcast.dialects import build, read
from rowcast.dialects.read import Op, Value
from rowcast.passes.graph.match import sole_producer
from rowcast.passes.graph.slices import cut, is_only_sliced, ranges_of, whole
from rowcast.passes.rewrite import Replacement, pattern


def leaves_of(op: Op) -> list[Value]:
    """The parts of a tree of concatenations along one axis, down to those with other uses."""
    axis, leaves, pending = read.attribute(op, "dimension"), [], list(op.operands)[::-1]
    while pending:
        value = pending.pop()
        inner = sole_producer(value, "dsp.concatenate")
        if inner is not None and read.attribute(inner, "dimension") == axis:
            pending += list(inner.operands)[::-1]
        else:
            leaves.append(value)
    return leaves


def is_root(op: Op) -> bool:
    """Whether a concatenation is not a branch of a larger one."""
    readers = read.users(op.result)
    if len(readers) != 1 or readers[0].name != "dsp.concatenate":
        return True
    return bool(read.attribute(readers[0], "dimension") != read.attribute(op, "dimension"))


@pattern("dsp.concatenate")
def rejoin_slices(op: Op) -> Replacement | None:
    """concatenate(x[i:j], x[j:k]) = x[i:k]. What slices will take apart anyway is left."""
    if not is_root(op) or is_only_sliced(op.result):
        return None
    axis, leaves = read.attribute(op, "dimension"), leaves_of(op)
    pieces: list[tuple[Value, list[range]]] = []
    for leaf in leaves:
        inner = read.producer(leaf, "dsp.slice")
        source = leaf if inner is None else inner.operands[0]
        box = whole(leaf) if inner is None else ranges_of(inner)
        if pieces and pieces[-1][0] == source:
            joined = _joined(pieces[-1][1], box, axis)
            if joined is not None:
                pieces[-1] = source, joined
                continue
        pieces.append((source, box))
    if len(pieces) == len(leaves):
        return None
    return build.concatenate([cut(source, box) for source, box in pieces], axis)


def _joined(first: list[range], second: list[range], axis: int) -> list[range] | None:
    if first[:axis] + first[axis + 1 :] != second[:axis] + second[axis + 1 :]:
        return None
    both = range(first[axis][0], second[axis][-1] + 1)
    count = len(first[axis])
    if both[:count] != first[axis] or both[count:] != second[axis]:
        return None
    return [*first[:axis], both, *first[axis + 1 :]]


PATTERNS = (rejoin_slices,)
