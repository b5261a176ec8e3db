"""Chooses for a single-block loop between pipelining, unrolling and leaving it as it is."""

from collections import Counter
from dataclasses import dataclass

from rowcast.backend import convention, memory
from rowcast.backend.cfg import Loop
from rowcast.backend.immediates import put_in_registers
from rowcast.backend.loops.body import Body, describe, recurrence_bound
from rowcast.backend.loops.colouring import colour
from rowcast.backend.loops.expand import Pipeline, expand
from rowcast.backend.loops.modulo import ModuloScheduler
from rowcast.backend.loops.unroll import unroll
from rowcast.backend.mir import FILES, Function, Input, Op, Value
from rowcast.backend.slots import Slots
from rowcast.intrinsics.opcode import Effect

_ALWAYS_UNROLL = 96
"""A loop of up to this many ops in all is unrolled without weighing the other choices."""
_NEVER_UNROLL = 1500
_NEVER_PIPELINE = 1500
"""The longest body that is worth overlapping with the next iteration."""
_WORKING_ROOM = {"r": 6, "v": 4, "m": 1}
"""Registers that constants leave free, beyond those that the body needs in source order."""
_SCALARS_FOR_EDGES = 2


@dataclass
class Planner:
    function: Function
    slots: Slots
    escaping: set[Input]
    """The values that are used outside the block that defines them."""
    price: float
    """The cycles that an op of code must save to be worth compiling and storing."""

    def transform(self, loop: Loop) -> bool:
        """Says whether the loop was unrolled."""
        block, trips = loop.header, loop.trips
        assert trips
        if any(op.opcode.effect is Effect.CALL for op in block.ops) and trips > 1:
            return False
        if trips == 1 or trips * len(block.ops) <= _ALWAYS_UNROLL:
            return self._unroll(loop)
        if len(block.ops) > _NEVER_PIPELINE:
            return False
        body = describe(loop, self._with_constants(loop), self.escaping, self.slots)
        if body is None:
            return False
        resources = self.slots.bound(op.opcode for op in body.ops)
        recurrences = recurrence_bound(body)
        bounds = f"resource bound {resources}, recurrence bound {recurrences}"
        search = _Search(body, self.slots, max(resources, recurrences))
        entries, size = loop.executions // trips, len(body.ops)

        def cost(interval: int, ops: int) -> float:
            return entries * (search.length + (trips - 1) * interval) + self.price * ops

        plain = cost(search.plain_interval, size)
        pipeline = None
        if cost(search.bound, 2 * size) < plain:
            pipeline = search.pipeline(trips, self._iterations_to_drain(body))
        piped = cost(pipeline.interval, _size(pipeline, trips)) if pipeline else plain
        if trips * size <= _NEVER_UNROLL:
            # Unrolled code must earn its size by an interval that pipelining has shown possible.
            interval = pipeline.interval if pipeline else search.best_interval
            no_larger = pipeline is not None and trips * size <= 1.25 * _size(pipeline, trips)
            if no_larger or cost(interval, trips * size) <= min(piped, plain):
                return self._unroll(loop)
        if not pipeline or plain <= piped:
            block.note = f"not pipelined: {bounds}"
            return False
        memory.forget_scopes(body.ops, block.scopes)
        expand(loop, pipeline, self.escaping)
        stages = max(pipeline.times) // pipeline.interval + 1
        block.note = (
            f"pipelined: {bounds}, interval {pipeline.interval}; {stages} stages, "
            f"{pipeline.trips} trips of {pipeline.colouring.copies} of the {trips} iterations"
        )
        return False

    def _unroll(self, loop: Loop) -> bool:
        if loop.trips != 1:
            memory.forget_scopes(loop.header.ops, loop.header.scopes)
        unroll(loop, self.escaping)
        return True

    def _iterations_to_drain(self, body: Body) -> int:
        """What is used after the loop must come from iterations that start in the epilogue."""
        escaping = [source for value, source in body.sources.items() if value in self.escaping]
        return max((source.distance + 1 for source in escaping), default=0)

    def _with_constants(self, loop: Loop) -> list[Op]:
        """The body, where constants that have no room to stay in registers are made at each use."""
        block = loop.header
        put_in_registers(self.function, block)
        uses = Counter(
            operand
            for op in block.ops
            for operand in op.inputs
            if isinstance(operand, Value) and operand.recipe
        )
        room = {
            file: len(convention.ALLOCATABLE[file]) - count - _WORKING_ROOM[file]
            for file, count in _pressure(loop).items()
        }
        remade = set()
        for constant, _ in uses.most_common():
            room[constant.file] -= 1
            if room[constant.file] < 0:
                remade.add(constant)
        return _remake(block.ops, remade) if remade else block.ops


def _remake(ops: list[Op], constants: set[Value], reach: int = 32) -> list[Op]:
    """Makes each of these constants before its uses. Uses within `reach` ops share one."""
    rewritten, made = [], dict[Input, tuple[Value, int]]()
    for place, op in enumerate(ops):
        inputs = list(op.inputs)
        for position, operand in enumerate(inputs):
            if isinstance(operand, Value) and operand.recipe and operand in constants:
                if operand not in made or place - made[operand][1] > reach:
                    rewritten.append(operand.recipe.copy(list(operand.recipe.inputs)))
                    made[operand] = rewritten[-1].results[0], place
                inputs[position] = made[operand][0]
                made[operand] = made[operand][0], place
        rewritten.append(Op(op.opcode, op.results, inputs, op.layer, op.access, op.offset))
    return rewritten


def _pressure(loop: Loop) -> dict[str, int]:
    """The most registers that the body needs in source order, constants aside."""
    block = loop.header
    own = {*block.parameters, *(result for op in block.ops for result in op.results)}
    used = {each for each in block.uses() if isinstance(each, Value) and not each.recipe}
    live = (used - own) | used.intersection(loop.back_edge.arguments)
    count = Counter(value.file for value in live)
    most = {file: count[file] for file in FILES}
    for op in reversed(block.ops):
        for result in op.results:
            count[result.file] -= result in live
        for operand in op.inputs:
            if isinstance(operand, Value) and operand in own and operand not in live:
                live.add(operand)
                count[operand.file] += 1
                most[operand.file] = max(most[operand.file], count[operand.file])
    return most


def _size(pipeline: Pipeline, trips: int) -> int:
    return len(pipeline.body.ops) * (trips - (pipeline.trips - 1) * pipeline.colouring.copies)


class _Search:
    """Looks for the shortest interval whose schedule fits the registers."""

    def __init__(self, body: Body, slots: Slots, bound: int) -> None:
        self._body, self._scheduler, self.bound = body, ModuloScheduler(body, slots), bound
        self._budget = {file: len(convention.ALLOCATABLE[file]) for file in FILES}
        self._budget["r"] -= len(body.pointers) + _SCALARS_FOR_EDGES
        for value in body.invariants():
            self._budget[value.file] -= 1
        longest = sum(slots.latency[op.opcode] + 1 for op in body.ops)
        times = self._scheduler.schedule(longest, self._budget) or [longest]
        self.length = max(times) + 1
        """The cycles of one iteration alone."""
        self.plain_interval = self.best_interval = max(self.length, bound)

    def pipeline(self, trips: int, drain: int) -> Pipeline | None:
        if min(self._budget.values()) < 0:
            return None
        interval, misses = self.bound, 0
        while interval < self.plain_interval:
            for share in (1, 0.7, 0.45):
                carried = Counter(parameter.file for parameter in self._body.starts)
                throttle = {
                    file: carried[file] + max(2, int((count - carried[file]) * share))
                    for file, count in self._budget.items()
                }
                times = self._scheduler.schedule(interval, throttle)
                if times is None:
                    break
                if colouring := colour(self._body, times, interval, self._budget):
                    self.best_interval = interval
                    lead = max(times) // interval
                    repeats, spare = divmod(trips - lead - drain, colouring.copies)
                    if repeats < 2:
                        return None
                    lead += spare > 0
                    return Pipeline(self._body, times, interval, colouring, lead, repeats)
            misses += 1
            interval += max(1, interval * misses // 32)
        return None
