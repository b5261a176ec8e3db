"""Brings loops to their plainest form: counted, carrying only what changes, computing only that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.build.control import MAX_TRIPS
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import I32, I64
from rowcast.passes.cleanup import is_pure
from rowcast.passes.graph import simplify
from rowcast.passes.graph.match import splat_of, split_constant
from rowcast.passes.graph.regions import inline, is_outside, values_read
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import MAX_SWEEPS, Replacement, pattern, rewrite_and_clean
from rowcast.passes.settings import Settings

_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE", "EQ": "EQ"}


@dataclass(frozen=True)
class Carried:
    """One value that a loop hands from trip to trip."""

    initial: Value
    arguments: tuple[Value, ...]
    """Its name in each of the loop's regions; the body's comes last."""
    following: Value
    result: Value


def carried_by(loop: Op) -> list[Carried]:
    blocks = read.blocks_of(loop)
    arguments, initial = [list(block.arguments) for block in blocks], list(loop.operands)
    if loop.name == "scf.for":  # Its counter and its three bounds come first.
        arguments, initial = [arguments[0][1:]], initial[3:]
    following = read.terminator_of(blocks[-1]).operands
    return list(map(Carried, initial, zip(*arguments, strict=True), following, loop.results))


def _without(loop: Op, dropped: Mapping[int, Value]) -> list[Tensor]:
    """The loop without some carried values, each of which stands for a value from outside."""
    carried, blocks = carried_by(loop), read.blocks_of(loop)
    kept = [index for index in range(len(carried)) if index not in dropped]

    def merged(values: Sequence[Tensor]) -> list[Tensor]:
        found = dict(zip(kept, values, strict=True))
        return [found[i] if i in found else Tensor.of(dropped[i]) for i in range(len(carried))]

    def body(*arguments: Tensor) -> list[Tensor]:
        following = inline(blocks[-1], arguments)
        return [following[index] for index in kept]

    def condition(values: list[Tensor]) -> Value:
        inline(blocks[0], merged(values))
        return _condition_of(loop)

    initial = [carried[index].initial for index in kept]
    if loop.name == "scf.for":
        trips = read.trip_count(loop)
        return merged(build.for_loop(trips, lambda i, values: body(i, *merged(values)), initial))
    return merged(build.while_loop(condition, lambda values: body(*merged(values)), initial))


def _condition_of(loop: Op) -> Value:
    """The tensor<i1> that an `scf.while` tests."""
    return read.terminator_of(read.body_of(loop)).operands[0].owner.operands[0]


def _never_changes(value: Carried) -> bool:
    if value.following in (value.initial, value.arguments[-1]):
        return True
    start = splat_of(value.initial)
    is_empty = read.type_of(value.initial).size == 0
    # As text, 0.0 differs from -0.0.
    return is_empty or (start is not None and repr(start) == repr(splat_of(value.following)))


def _needed(loop: Op, carried: Sequence[Carried]) -> set[int]:
    """The carried values that reach a used result, a check or the loop's condition."""
    blocks = read.blocks_of(loop)
    index_of = {name: index for index, value in enumerate(carried) for name in value.arguments}
    needed = {index for index, value in enumerate(carried) if read.is_used(value.result)}
    pending = [carried[index].following for index in needed]
    for block in blocks:
        for effect in read.ops_in(block)[:-1]:
            if not is_pure(effect):
                pending += values_read(effect)
    if loop.name == "scf.while":
        pending.append(_condition_of(loop))
    seen = set()
    while pending:
        value = pending.pop()
        if value in seen or is_outside(value, loop):
            continue
        seen.add(value)
        if value in index_of:
            needed.add(index_of[value])
            pending.append(carried[index_of[value]].following)
        elif (op := read.producer(value)) is not None:
            pending += values_read(op)
    return needed


@pattern("scf.for", "scf.while")
def drop_carried(op: Op) -> Replacement | None:
    """A loop need not carry what never changes, nor what nothing reads."""
    carried = carried_by(op)
    needed = _needed(op, carried)
    dropped = {
        index: value.initial
        for index, value in enumerate(carried)
        if index not in needed or _never_changes(value)
    }
    return _without(op, dropped) if dropped else None


class Progression(NamedTuple):
    start: int
    step: int


def _counters(carried: Sequence[Carried]) -> dict[int, Progression]:
    """The carried integers that grow by a constant, by position."""
    counters = {}
    for index, value in enumerate(carried):
        start = splat_of(value.initial)
        total = split_constant(read.producer(value.following, "dsp.add"))
        if start is None or total is None or total.variable != value.arguments[-1]:
            continue
        if total.constant.dtype in (I32, I64) and total.constant.size == 1:
            counters[index] = Progression(int(start), total.array.item())
    return counters


def _trips_allowed(condition: Value, counters: Mapping[Value, Progression]) -> int | None:
    """For how many trips a condition holds, if it only compares counters with constants."""
    if splat_of(condition) == 0:
        return 0
    op = read.producer(condition, "dsp.and", "dsp.reshape", "dsp.compare")
    if op is None:
        return None
    if op.name != "dsp.compare":
        counts = [_trips_allowed(operand, counters) for operand in op.operands]
        return None if None in counts else min(count or 0 for count in counts)
    (counter, bound), direction = op.operands, read.attribute(op, "direction")
    if counter not in counters:
        counter, bound, direction = bound, counter, _MIRRORED[direction]
    limit = splat_of(bound)
    if counter not in counters or limit is None:
        return None
    start, step = counters[counter]
    is_rising = direction in ("LT", "LE")
    if direction in ("EQ", "NE") or step == 0 or is_rising != (step > 0):
        return None
    stop = int(limit) + {"LE": 1, "GE": -1}.get(direction, 0)
    trips = len(range(start, stop, step))
    return trips if abs(start + trips * step) <= MAX_TRIPS else None


@pattern("scf.while")
def count_while(op: Op) -> Replacement | None:
    """A while loop whose trips are known is a for loop."""
    carried = carried_by(op)
    if not all(map(is_pure, read.ops_in(read.body_of(op))[:-1])):
        return None
    counters = {carried[index].arguments[0]: found for index, found in _counters(carried).items()}
    trips = _trips_allowed(_condition_of(op), counters)
    if trips is None or trips > MAX_TRIPS:
        return None
    initial = [value.initial for value in carried]
    return build.for_loop(trips, lambda _, values: inline(read.body_of(op, 1), values), initial)


@pattern("scf.for")
def counters_from_index(op: Op) -> Replacement | None:
    """A carried integer that grows by a constant is start + step * counter."""
    carried = carried_by(op)
    counters = _counters(carried)
    if not counters:
        return None
    kept = [index for index in range(len(carried)) if index not in counters]

    def merged(trip: Tensor, values: Sequence[Tensor]) -> list[Tensor]:
        found = dict(zip(kept, values, strict=True))
        for index, (start, step) in counters.items():
            count = trip.astype(read.dtype_of(carried[index].initial))
            count = start - count if step == -1 else count * step + start
            found[index] = count.reshape(read.shape_of(carried[index].initial))
        return [found[index] for index in range(len(carried))]

    def body(trip: Tensor, values: list[Tensor]) -> list[Tensor]:
        following = inline(read.body_of(op), [trip, *merged(trip, values)])
        return [following[index] for index in kept]

    trips = read.trip_count(op)
    results = build.for_loop(trips, body, [carried[index].initial for index in kept])
    return merged(build.constant(np.int32(trips)), results)


@pattern("scf.for")
def unroll_single_trip(op: Op) -> Replacement | None:
    """A loop of one trip is its body, and a loop of none gives what it is given."""
    trips, initial = read.trip_count(op), list(op.operands)[3:]
    if trips > 1:
        return None
    return inline(read.body_of(op), [np.int32(0), *initial]) if trips == 1 else initial


def hoist_invariants(module: ir.Module) -> bool:
    """Move what is the same in every trip in front of its loop, inner loops first."""
    moved = False
    for loop in reversed([op for op in read.walk(module) if op.name in ("scf.for", "scf.while")]):
        for op in [op for block in read.blocks_of(loop) for op in read.ops_in(block)[:-1]]:
            # A to_scalar stays beside the branch or the condition that reads it.
            is_plain = not len(op.regions) and op.name != "dsp.to_scalar" and is_pure(op)
            if is_plain and all(is_outside(operand, loop) for operand in op.operands):
                op.move_before(loop)
                moved = True
    return moved


PATTERNS = (unroll_single_trip, drop_carried, count_while, counters_from_index)


def _simplify_loops(module: ir.Module, _settings: Settings) -> None:
    if not any(op.name in ("scf.for", "scf.while") for op in read.walk(module)):
        return
    for _ in range(MAX_SWEEPS):
        rewrite_and_clean(module, (*simplify.PATTERNS, *PATTERNS))
        if not hoist_invariants(module):
            return


LOOPS = Pass(
    "loops", "Count loops, drop idle carried values and hoist invariants.", _simplify_loops
)
