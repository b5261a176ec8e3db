"""Turns a modulo schedule into code: a prologue, a kernel and an epilogue.

Time is cut into passes of one interval. In pass `p` an op of stage `s` works on iteration
`p - s`. The prologue and the epilogue are plain ops that join the blocks before and after the
loop, and are scheduled afresh with them.
"""

from dataclasses import dataclass

from rowcast.support.integers import wrap
from rowcast.targets.dsp.backend.cfg import Loop
from rowcast.targets.dsp.backend.loops.search import Schedule
from rowcast.targets.dsp.backend.mir import MOVES, Input, Op, SteadyState, Value


@dataclass
class Pipeline:
    schedule: Schedule
    lead: int
    """The passes before the kernel."""
    trips: int
    """How often the kernel runs."""


def expand(loop: Loop, pipeline: Pipeline, escaping: set[Input]) -> None:
    _Expansion(loop, pipeline).run(escaping)


class _Expansion:
    """Iterations are numbered as if the kernel ran once; only addresses count the other trips."""

    def __init__(self, loop: Loop, pipeline: Pipeline) -> None:
        assert loop.trips
        schedule = pipeline.schedule
        self._loop, self._pipeline, self._body = loop, pipeline, schedule.body
        self._copies = schedule.colouring.copies
        self._skipped = (pipeline.trips - 1) * self._copies
        self._iterations = loop.trips - self._skipped
        self._stages = [time // schedule.interval for time in schedule.times]
        self._names: dict[tuple[Value, int], Input] = {}
        self._carried: dict[tuple[Value, int], Value] = {}
        self._colours: dict[Value, int] = {}
        # Within a cycle, ops that free registers go before those that only take them.
        ops = self._body.ops
        self._order = sorted(
            range(len(ops)),
            key=lambda place: (
                schedule.times[place] % schedule.interval,
                bool(ops[place].results),
                bool(ops[place].access),
            ),
        )

    def run(self, escaping: set[Input]) -> None:
        loop, body, lead = self._loop, self._body, self._pipeline.lead
        for parameter, start in body.starts.items():
            value, distance = body.sources[parameter]
            self._names[value, -distance] = start
        starts = {pointer: each.start for pointer, each in body.pointers.items()}
        loop.preheader.ops += self._passes(0, lead, starts, 0)
        self._kernel()
        end = self._iterations + max(self._stages)
        epilogue = self._passes(lead + self._copies, end, starts, self._skipped)
        for name, (source, distance) in body.sources.items():
            if name in escaping and isinstance(name, Value):
                final = self._names[source, self._iterations - 1 - distance]
                epilogue.append(Op(MOVES[name.file], [name], [final]))
        loop.header.edges[1].target.ops[:0] = epilogue

    def _kernel(self) -> None:
        loop, pipeline, block = self._loop, self._pipeline, self._loop.header
        bases: dict[Input, Input] = {pointer: pointer for pointer in self._body.pointers}
        block.ops = self._passes(pipeline.lead, pipeline.lead + self._copies, bases, 0, kernel=True)
        block.parameters = list(self._carried.values())
        loop.entry_edge.arguments = [self._names[key] for key in self._carried]
        loop.back_edge.arguments = []
        for (value, iteration), parameter in self._carried.items():
            following = self._names[value, iteration + self._copies]
            assert isinstance(following, Value)
            loop.back_edge.arguments.append(following)
            self._colours[parameter] = self._colours[following]
        registers = dict(pipeline.schedule.colouring.registers)
        for pointer, (start, step) in self._body.pointers.items():
            assert isinstance(pointer, Value)
            last = next(op for op in reversed(block.ops) if op.access and op.base is pointer)
            last.step = wrap(step * self._copies)
            last.results.append(Value("r"))
            block.parameters.append(pointer)
            loop.entry_edge.arguments.append(start)
            loop.back_edge.arguments.append(last.results[-1])
            self._colours[pointer] = self._colours[last.results[-1]] = registers["r"]
            registers["r"] += 1
        block.trips = wrap(pipeline.trips)
        block.kernel = SteadyState(
            pipeline.schedule.interval, self._copies, self._colours, registers
        )

    def _passes(
        self, first: int, end: int, bases: dict[Input, Input], skipped: int, kernel: bool = False
    ) -> list[Op]:
        body, schedule, ops = self._body, self._pipeline.schedule, []
        for number in range(first, end):
            for place in self._order:
                iteration, op = number - self._stages[place], body.ops[place]
                if not 0 <= iteration < self._iterations:
                    continue
                copy = op.copy([self._operand(each, iteration, kernel) for each in op.inputs])
                if op.access and op.base in bases:
                    travelled = body.pointers[op.base].step * (iteration + skipped)
                    copy.base, copy.offset = bases[op.base], wrap(op.offset + travelled)
                for result, new in zip(op.results, copy.results, strict=True):
                    self._names[result, iteration] = new
                    if kernel:
                        self._colours[new] = schedule.colouring.colours[result, number - first]
                offset = schedule.times[place] % schedule.interval
                copy.cycle = (number - first) * schedule.interval + offset
                ops.append(copy)
        return ops

    def _operand(self, operand: Input, iteration: int, kernel: bool) -> Input:
        source = self._body.sources.get(operand)
        if source is None:
            return operand
        key = source.value, iteration - source.distance
        if kernel and key[1] + self._stages[self._body.maker[source.value]] < self._pipeline.lead:
            if key not in self._carried:
                self._carried[key] = Value(source.value.file)
            return self._carried[key]
        return self._names[key]
