"""The rules of nests and plans. They are checked whenever a pass reads them from IR.

So a hand-edited dump gets a message, and a pass that sends a kernel or a transfer outside its
buffer is caught by the next. Run-time terms of an address are checked at their first value only.
"""

from collections.abc import Sequence
from math import prod

from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.nest import Mapping, Nest
from rowcast.passes.kernels.plan import Call, Plan, Role, Transfer, View, walk
from rowcast.support.errors import FormatError
from rowcast.support.integers import ceil_div

_ACCUMULATIONS = ("add", "multiply", "maximum", "minimum", "and", "or")


def check_nest(nest: Nest) -> None:
    loops = len(nest.extents)
    _require(all(extent > 0 for extent in nest.extents), "a loop must have 1 trip or more")
    for access in nest.operands:
        _require(len(access.strides) == loops, f"an operand needs a stride for its {loops} loops")
    kinds = [node.detail for node in nest.body if node.op == "accumulate"]
    needed = 1 if nest.reduced_loops else 0
    _require(len(kinds) == needed, "reduced loops go with one dspk.accumulate")
    _require(all(kind in _ACCUMULATIONS for kind in kinds), f"{kinds} is no kind of accumulation")
    _require(all(node.op != "narrow" for node in nest.body[:-1]), "dsp.narrow must end its kernel")
    if nest.mapping:
        _check_mapping(nest.mapping, nest)


def check_plan(plan: Plan) -> None:
    for buffer in plan.buffers():
        _require(buffer.role is not Role.CONSTANT or buffer.data is not None, "a constant is empty")
    for step in walk(plan.steps):
        if isinstance(step, Call) and isinstance(step.kernel, Nest):
            _check_call(step.kernel, step.views, step.layer)
        elif isinstance(step, Transfer) and step.run:
            for view, side in ((step.target, "target"), (step.source, "source")):
                moves = [(each.count - 1) * getattr(each, side) for each in step.strides]
                _check_reach(view, moves, step.run, step.layer)


def check_lanes(nest: Nest, machine: Machine) -> None:
    lanes = prod(nest.mapped.lanes)
    _require(lanes <= machine.lanes, f"a kernel fills {lanes} lanes of only {machine.lanes}")


def _check_mapping(mapping: Mapping, nest: Nest) -> None:
    for sizes in (mapping.lanes, mapping.block):
        is_whole = len(sizes) == len(nest.extents) and all(size > 0 for size in sizes)
        _require(is_whole, "dspk.lanes and dspk.block need a size of 1 or more for each loop")
    in_lanes = [loop for loop, width in enumerate(mapping.lanes) if width > 1]
    _require(sorted(mapping.lane_order) == in_lanes, "dspk.lane_order must list the loops in lanes")
    terms = prod(mapping.lanes[nest.parallel :])
    _require(terms.bit_count() == 1, "reduced loops take a power of two of the lanes")
    foldings = [(), *((loop,) for loop in nest.parallel_loops if terms > 1)]
    _require(mapping.fold_along in foldings, "dspk.fold_along needs terms in lanes and one loop")


def _check_call(nest: Nest, views: Sequence[View], layer: str) -> None:
    for access, view in zip(nest.operands, views, strict=True):
        counts, size = list(nest.extents), access.dtype.itemsize
        if access.packed and nest.mapping:
            counts = list(map(ceil_div, counts, nest.mapping.lanes))
        walked = zip(counts, access.strides, strict=True)
        moves = [(count - 1) * stride * size for count, stride in walked]
        # An operand that nothing reads any more has no type of its own.
        _check_reach(view, moves, size if any(moves) else 1, layer)


def _check_reach(view: View, moves: Sequence[int], size: int, layer: str) -> None:
    """`moves` holds the bytes by which each loop moves the start of an access of `size` bytes."""
    low = view.offset + sum(move for move in moves if move < 0)
    high = view.offset + sum(move for move in moves if move > 0) + size
    if low < 0 or high > view.buffer.nbytes:
        raise FormatError(
            f"layer {layer!r} reaches bytes {low:,} to {high:,} of a buffer "
            f"of {view.buffer.nbytes:,}"
        )


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise FormatError(rule)
