"""Chooses for a single-block loop between pipelining, unrolling and leaving it as it is."""

from typing import NamedTuple

from rowcast.intrinsics.opcode import Resource
from rowcast.targets.dsp.backend import convention, memory
from rowcast.targets.dsp.backend.cfg import Loop
from rowcast.targets.dsp.backend.immediates import put_in_registers
from rowcast.targets.dsp.backend.loops.body import Body, describe
from rowcast.targets.dsp.backend.loops.expand import Pipeline, expand
from rowcast.targets.dsp.backend.loops.invariants import Invariants, refetch
from rowcast.targets.dsp.backend.loops.search import Schedule, Search
from rowcast.targets.dsp.backend.loops.unroll import unroll
from rowcast.targets.dsp.backend.mir import FILES, Function, Input, Op, Value
from rowcast.targets.dsp.backend.pressure import peak_pressure
from rowcast.targets.dsp.backend.slots import Slots

_ALWAYS_UNROLL = 96
"""A loop of up to this many ops in all is unrolled without weighing the other choices."""
_NEVER_UNROLL = 1500
_NEVER_PIPELINE = 1500
"""The longest body that is worth overlapping with the next iteration."""
_LEAST_ROOM = {"r": 4, "v": 2, "m": 0}
_AMPLE_ROOM = {"r": 8, "v": 18, "m": 2}
"""Registers for overlapping iterations, beyond those that one needs in source order."""
_HARDLY_LARGER = 1.25
"""A loop is unrolled if that takes no more than this many times the code of its pipeline."""
_FULLEST_SLOT = 0.9
"""The share of the bound up to which fetching invariants may fill a slot."""


class _Choice(NamedTuple):
    search: Search
    pipeline: Pipeline | None = None
    unrolls: bool = False


class Planner:
    def __init__(self, function: Function, slots: Slots, price: float) -> None:
        """`price` is the cycles that an op of code must save to be worth compiling and storing."""
        self._function, self._slots, self._price = function, slots, price
        self._invariants = Invariants(function)
        self._escaping: set[Input] = set()
        """The values that are used outside the block that defines them."""
        for block in function.blocks:
            used = set(block.uses()).difference(block.parameters)
            self._escaping |= used.difference(*(op.results for op in block.ops))

    def transform(self, loop: Loop) -> bool:
        """Says whether the loop was unrolled."""
        block, trips = loop.header, loop.trips
        assert trips
        if block.callees() and trips > 1:
            return False
        if trips == 1 or trips * len(block.ops) <= _ALWAYS_UNROLL:
            return self._unroll(loop)
        put_in_registers(self._function, block)
        search = self._search(loop, self._with_room(loop, _LEAST_ROOM))
        if search is None:
            return False
        search, pipeline, unrolls = self._choose(loop, search, trips)
        if unrolls:
            return self._unroll(loop)
        bounds = (
            f"resource bound {search.resource_bound}, recurrence bound {search.recurrence_bound}"
        )
        if pipeline:
            self._expand(loop, pipeline)
            block.note = f"pipelined: {bounds}, {_summary(pipeline, trips)}"
        else:
            block.note = f"not pipelined: {bounds}"
        return False

    def _choose(self, loop: Loop, search: Search, trips: int) -> _Choice:
        """Weighs the cycles of each form of the loop together with the price of its code."""
        entries, size, length = loop.executions // trips, len(search.body.ops), search.length

        def cost(interval: int, iterations_of_code: int) -> float:
            cycles = entries * (length + (trips - 1) * interval)
            return cycles + self._price * size * iterations_of_code

        plain = cost(length, 1)
        if cost(search.bound, 2) >= plain:
            return _Choice(search)
        search, schedule = self._schedule(loop, search)
        if schedule is None:
            return _Choice(search)
        pipeline = self._pipeline(schedule, trips)
        written = _iterations_written(pipeline, trips) if pipeline else 1
        piped = cost(schedule.interval, written) if pipeline else plain
        if trips * size <= _NEVER_UNROLL:
            is_no_larger = trips <= _HARDLY_LARGER * written
            if is_no_larger or cost(schedule.interval, trips) <= min(piped, plain):
                return _Choice(search, unrolls=True)
        return _Choice(search, pipeline if piped < plain else None)

    def _expand(self, loop: Loop, pipeline: Pipeline) -> None:
        ops = pipeline.schedule.body.ops
        self._invariants.prepare(loop, ops)
        memory.forget_scopes(ops, loop.header.scopes)
        expand(loop, pipeline, self._escaping)

    def _unroll(self, loop: Loop) -> bool:
        if loop.trips != 1:
            memory.forget_scopes(loop.header.ops, loop.header.scopes)
        unroll(loop, self._escaping)
        return True

    def _search(self, loop: Loop, ops: list[Op]) -> Search | None:
        if len(ops) > _NEVER_PIPELINE:
            return None
        body = describe(loop, ops, self._escaping, self._slots)
        return Search(body, self._slots) if body else None

    def _schedule(self, loop: Loop, search: Search) -> tuple[Search, Schedule | None]:
        """A loop that misses its bound gets the registers of its invariants, if slots are spare."""
        if schedule := search.at(search.bound):
            return search, schedule
        ops = self._with_room(loop, _AMPLE_ROOM, search.bound)
        if len(ops) > len(search.body.ops) + len(search.body.pointers):
            search = self._search(loop, ops) or search
            if schedule := search.at(search.bound):
                return search, schedule
        return search, search.above_bound()

    def _pipeline(self, schedule: Schedule, trips: int) -> Pipeline | None:
        """Iterations that fill no whole trip go to the prologue, where they save the copies of a
        shared start value, and to the epilogue."""
        lead = schedule.stages - 1
        kernel = trips - lead - self._iterations_to_drain(schedule.body)
        repeats, spare = divmod(kernel, schedule.colouring.copies)
        return Pipeline(schedule, lead + (spare > 0), repeats) if repeats > 1 else None

    def _iterations_to_drain(self, body: Body) -> int:
        """What is used after the loop must come from iterations that start in the epilogue."""
        escaping = [source for value, source in body.sources.items() if value in self._escaping]
        return max((source.distance + 1 for source in escaping), default=0)

    def _with_room(self, loop: Loop, room: dict[str, int], bound: int | None = None) -> list[Op]:
        """The body, fetching invariants afresh until it has this room or would exceed `bound`."""
        ops, slots = loop.header.ops, self._slots
        need = _pressure(loop)
        short = {
            file: need[file] + room[file] - len(convention.ALLOCATABLE[file]) for file in FILES
        }
        if max(short.values()) <= 0:
            return ops
        load = slots.load(op.opcode for op in ops)
        from_memory = max(load[Resource.ALU], load[Resource.VECTOR]) > load[Resource.MEMORY]
        chosen: dict[Value, Op] = {}
        for value, recipe in self._invariants.recipes(loop, from_memory).items():
            if short[value.file] > 0:
                short[value.file] -= 1
                chosen[value] = recipe
        while chosen:
            longer = refetch(ops, chosen)
            if bound is None or not self._crowds(longer, load, bound):
                return longer
            chosen = dict(list(chosen.items())[: len(chosen) * 2 // 3])
        return ops

    def _crowds(self, ops: list[Op], before: dict[Resource, float], bound: int) -> bool:
        """Whether the added ops leave some slot too full to be scheduled at the bound."""
        after = self._slots.load(op.opcode for op in ops)
        return any(after[kind] > max(before[kind], _FULLEST_SLOT * bound) for kind in after)


def _summary(pipeline: Pipeline, trips: int) -> str:
    schedule = pipeline.schedule
    return (
        f"interval {schedule.interval}; {schedule.stages} stages, "
        f"{pipeline.trips} trips of {schedule.colouring.copies} of the {trips} iterations"
    )


def _iterations_written(pipeline: Pipeline, trips: int) -> int:
    return trips - (pipeline.trips - 1) * pipeline.schedule.colouring.copies


def _pressure(loop: Loop) -> dict[str, int]:
    """The most registers that the body needs in source order."""
    block = loop.header
    own = {*block.parameters, *(result for op in block.ops for result in op.results)}
    used = {each for each in block.uses() if isinstance(each, Value)}
    return peak_pressure(block.ops, (used - own) | used.intersection(loop.back_edge.arguments))
