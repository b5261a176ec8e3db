"""Runs two small, independent loops of the same form as one.

A step of a narrow recurrence is a chain of short kernels, each waiting for the one before. Two
such chains side by side, as in a grouped or bidirectional layer, take little longer than one.
"""

from collections.abc import Hashable

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op, Value
from rowcast.passes.graph import simplify
from rowcast.passes.graph.batching import BATCHABLE, WINDOWS, batched
from rowcast.passes.graph.loops import hoist_invariants
from rowcast.passes.graph.match import rebuilt
from rowcast.passes.graph.regions import values_read
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import replace, rewrite_and_clean
from rowcast.passes.settings import Settings

_SUPPORTED = BATCHABLE | WINDOWS | {"dsp.dot_general", "dsp.reduce", "dsp.from_scalar"}
_WIDEST_VECTORS = 2
"""A loop whose tensors fill more vectors than this keeps the machine busy by itself."""


def _counter_values(loop: Op) -> set[Value]:
    """The counter, and the scalars that come from it and from constants."""
    body = read.body_of(loop)
    found = {body.arguments[0]}
    for op in read.ops_in(body)[:-1]:
        variables = [x for x in op.operands if read.producer(x, "dsp.constant") is None]
        if read.shape_of(op.result) == () and found.issuperset(variables):
            found.add(op.result)
    return found


def _form(loop: Op, lanes: int) -> Hashable | None:
    """Equal for loops that differ only in the tensors that they take from outside."""
    body = read.body_of(loop)
    *ops, terminator = read.ops_in(body)
    if not all(op.name in _SUPPORTED for op in ops):
        return None
    sizes = [read.type_of(op.result).size for op in ops if op.name != "dsp.dynamic_update_slice"]
    counters = _counter_values(loop)
    starts = [op.operands[len(op.operands) - 1] for op in ops if op.name in WINDOWS]
    if max(sizes, default=0) > _WIDEST_VECTORS * lanes or not counters.issuperset(starts):
        return None
    numbers = {value: n for n, value in enumerate([*body.arguments, *(op.result for op in ops)])}

    def operands(op: Op) -> Hashable:
        is_shared = any(result in counters for result in op.results)
        return tuple(numbers.get(x, x if is_shared else x.type) for x in op.operands)

    def attributes(op: Op) -> Hashable:
        return tuple(named.attr for named in read.items_of(op.attributes))

    steps = [(op.name, operands(op), attributes(op), *op.results.types) for op in ops]
    return loop.block, read.trip_count(loop), *loop.results.types, *steps, operands(terminator)


def _make_adjacent(first: Op, second: Op) -> bool:
    """Move what needs the first loop's results behind the second, unless the second needs them."""
    ops = read.ops_in(first.block)
    needing, moved = set(first.results), []
    for op in ops[ops.index(first) + 1 : ops.index(second) + 1]:
        if not needing.isdisjoint(values_read(op)):
            needing.update(op.results)
            moved.append(op)
    if second in moved:
        return False
    for op in reversed(moved):
        op.move_after(second)
    return True


def _merged(first: Op, second: Op) -> list[Tensor]:
    bodies, counters = [read.body_of(loop) for loop in (first, second)], _counter_values(first)

    def body(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
        known = dict(zip(bodies[0].arguments, [counter, *carried], strict=True))

        def both(ours: Value, theirs: Value) -> Tensor:
            if ours in known and ours not in counters:
                return known[ours]
            if ours == theirs or ours in counters:
                return build.broadcast_to(known.get(ours, ours), (2, *read.shape_of(ours)))
            return build.stack([ours, theirs])

        *pairs, endings = zip(*map(read.ops_in, bodies), strict=True)
        for op, twin in pairs:
            with build.layer(read.layer_of(op)):
                if op.name == "dsp.from_scalar":
                    known[op.result] = counter
                elif op.result in counters:
                    known[op.result] = rebuilt(op, *(known.get(x, x) for x in op.operands))
                else:
                    data = list(zip(op.operands, twin.operands, strict=True))
                    start = [known[data.pop()[0]]] if op.name in WINDOWS else []
                    known[op.result] = batched(op, [*(both(*pair) for pair in data), *start])
        return list(map(both, endings[0].operands, endings[1].operands))

    pairs = zip(list(first.operands)[3:], list(second.operands)[3:], strict=True)
    return build.for_loop(read.trip_count(first), body, [build.stack(pair) for pair in pairs])


def _merge_twins(module: ir.Module, settings: Settings) -> None:
    waiting: dict[Hashable, Op] = {}
    has_merged = False
    for loop in [op for op in read.walk(module) if op.name == "scf.for"]:
        if (form := _form(loop, settings.hardware.isa.lanes)) is None:
            continue
        twin = waiting.pop(form, None)
        if twin is None or not _make_adjacent(twin, loop):
            waiting[form] = loop
            continue
        with build.before(loop):
            results = _merged(twin, loop)
            halves = [[result[side] for result in results] for side in (0, 1)]
        replace(twin, halves[0])
        replace(loop, halves[1])
        has_merged = True
    if has_merged:
        hoist_invariants(module)
        rewrite_and_clean(module, simplify.PATTERNS)


MERGE_LOOPS = Pass("merge-loops", "Run two small loops of the same form as one.", _merge_twins)
