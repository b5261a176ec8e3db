"""`group-kernels` for an SRAM: forms the groups that save the most time on transfers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

from rowcast.passes.groups.emit import Streams, emitted, window_sizes
from rowcast.passes.groups.footprints import Sample, samples_of
from rowcast.passes.groups.group import Dataflow, Group, is_plain, nest_of
from rowcast.passes.groups.schedule import Box, SlideError
from rowcast.passes.kernels.packing import packable
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.memory.footprint import footprint
from rowcast.passes.memory.place import spilled
from rowcast.passes.plan.steps import Buffer, Call, Plan, Role, Space, buffers_of
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.choose import Mapper

# These were tuned on the workloads of `make bench BENCH=fused`.
# Shares of the SRAM: the most that windows may take, and what weights can count on beside those.
_WINDOW_SHARE, _WEIGHT_SHARE = 0.7, 0.15
# What a call costs beyond its kernel, in a loop and with its transfers.
_CALL_CYCLES = 50
# Where computing and transferring take equally long, the share of one that the other fails to hide.
_UNHIDDEN = 0.15
# A group must save this share of its time, as estimates are rough.
_LEAST_SAVING = 0.03
_CUTS_TRIED = 4
# A stream may fetch this many times the bytes that are read, to fetch them in one run.
_MOST_SPARSE = 2


@dataclass(frozen=True)
class _Choice:
    group: Group
    sample: Sample
    streams: Streams
    cycles: float


def group_kernels(plan: Plan, settings: Settings) -> None:
    if settings.opt_level < 2 or not settings.fusion or settings.hardware.memory.is_flat:
        return
    flow, prices = Dataflow(plan), _Prices(plan, settings)
    roots = [call for call in plan.calls() if is_plain(call) and prices.waits_for_dram(call)]
    savings = []
    for root in roots:
        for group in flow.growing(root, lambda group: prices.best(group) is not None):
            choice, apart = prices.best(group), sum(map(prices.alone, group.calls))
            if choice and choice.cycles < apart * (1 - _LEAST_SAVING):
                savings.append((apart - choice.cycles, choice))
    taken: set[Call] = set()
    for _, choice in sorted(savings, key=lambda each: -each[0]):
        if taken.isdisjoint(choice.group.calls):
            try:
                steps = emitted(choice.group, choice.sample.cut, choice.streams, Space.SRAM)
            except SlideError:
                continue
            taken.update(choice.group.calls)
            flow.put(choice.group, steps)
    if taken:
        Mapper(settings).map_new(plan)


GROUP_KERNELS = plan_pass(
    "group-kernels",
    "Let kernels share tiles, so that what they pass on stays in SRAM.",
    group_kernels,
)


class _Prices:
    def __init__(self, plan: Plan, settings: Settings) -> None:
        self.hardware, self.memory = settings.hardware, settings.hardware.memory
        self.in_dram = spilled(plan, settings)
        self.best, self.alone = cache(self._best), cache(self._alone)
        self._model, self._compute = cache(self.hardware.cost_model), cache(self._kernel_cycles)

    def waits_for_dram(self, call: Call) -> bool:
        moved = sum(each.nbytes for each in buffers_of([call]) if each in self.in_dram)
        return moved > self.memory.sram_bytes // 16

    def _kernel_cycles(self, call: Call, extents: Sequence[int]) -> float:
        nest = nest_of(call)
        return self._model(nest, packable(nest, call)).cycles(nest.mapped, extents) + _CALL_CYCLES

    def _transfer(self, call: Call, operand: int, extents: Sequence[int]) -> int:
        return footprint(nest_of(call), operand, extents, self.memory).cycles(self.memory)

    def _alone(self, call: Call) -> float:
        extents = nest_of(call).extents
        in_dram = [at for at, view in enumerate(call.views) if view.buffer in self.in_dram]
        transfers = sum(self._transfer(call, at, extents) for at in in_dram)
        is_transfer = nest_of(call).is_copy and len(in_dram) == 1
        return _overlapped(0 if is_transfer else self._compute(call, extents), transfers)

    def _best(self, group: Group) -> _Choice | None:
        choices: list[_Choice] = []
        for sample in samples_of(group):
            if sample.nbytes <= self.memory.sram_bytes * _WINDOW_SHARE:
                choices += filter(None, [self._priced(group, sample)])
            if len(choices) == _CUTS_TRIED:
                break
        return min(choices, key=lambda choice: choice.cycles, default=None)

    def _priced(self, group: Group, sample: Sample) -> _Choice | None:
        sram, rate, result = (
            self.memory.sram_bytes,
            self.memory.engine.bytes_per_cycle,
            group.root.views[-1].buffer,
        )
        # A temporary that had room in SRAM may lose it to the windows.
        in_dram, room = set[Buffer](), sram * _WINDOW_SHARE - sample.nbytes
        for buffer in sorted([*group.outer_inputs, result], key=lambda each: each.nbytes):
            if buffer in self.in_dram or (buffer.in_arena and buffer.nbytes > room):
                in_dram.add(buffer)
            elif buffer.in_arena:
                room -= buffer.nbytes
        inputs = [
            each for each in group.outer_inputs if each in in_dram and self._streams(each, sample)
        ]
        streams, nest = Streams(frozenset(inputs), result in in_dram), nest_of(group.root)
        results = (
            prod(sample.tiles[0].boxes[-1].extents[: nest.parallel]) * nest.output.dtype.itemsize
        )
        streamed = sum(window_sizes(sample.tiles, inputs).values()) + results * streams.has_output
        if (room := room - 2 * streamed) < 0:
            return None
        weights = {each for each in group.outer_inputs if each.role is Role.CONSTANT}
        if sum(each.nbytes for each in weights) > room + sram * _WEIGHT_SHARE:
            in_dram |= weights
        in_dram -= streams.inputs
        compute = _extrapolated(sample, lambda box: self._compute(box.call, box.extents))
        compute += sample.count * sum(
            2 * halo / self.memory.alignment + _CALL_CYCLES for halo in sample.halos(group)
        )
        transfers = _extrapolated(
            sample,
            lambda box: self._fetches(box, in_dram) + streamed / rate * (box.call is group.root),
        )
        return _Choice(group, sample, streams, _overlapped(compute, transfers) + streamed / rate)

    def _fetches(self, box: Box, buffers: set[Buffer]) -> int:
        operands = (at for at, view in enumerate(box.call.views[:-1]) if view.buffer in buffers)
        return sum(self._transfer(box.call, at, box.extents) for at in operands)

    def _streams(self, buffer: Buffer, sample: Sample) -> bool:
        """Whether an input in DRAM is read a short and dense stretch at a time."""
        first, second = (tile.windows.get(buffer) for tile in sample.tiles[:2])
        if not first or not second or first.start == second.start:
            return False
        read = 0
        for box in sample.tiles[1].boxes:
            for at, view in enumerate(box.call.views):
                if view.buffer is buffer:
                    if view.terms or nest_of(box.call).operands[at].lookup:
                        return False
                    read += (
                        self._transfer(box.call, at, box.extents)
                        * self.memory.engine.bytes_per_cycle
                    )
        return len(second) <= _MOST_SPARSE * read


def _extrapolated(sample: Sample, cost: Callable[[Box], float]) -> float:
    """Each call's cost in the sample, over the share of its work that is done there."""
    costs, work = Counter[Call](), Counter[Call]()
    for box in (box for tile in sample.tiles for box in tile.boxes):
        costs[box.call] += round(cost(box))
        work[box.call] += prod(box.extents)
    return sum(costs[call] * prod(nest_of(call).extents) / work[call] for call in costs)


def _overlapped(compute: float, transfers: float) -> float:
    shorter, longer = sorted((compute, transfers))
    return longer + _UNHIDDEN * shorter * shorter / max(longer, 1)
