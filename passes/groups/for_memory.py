"""`group-kernels` for a small RAM: forms groups only where the activations would not fit."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial

from rowcast.passes.groups.emit import Streams, emitted
from rowcast.passes.groups.footprints import Sample, samples_of
from rowcast.passes.groups.group import Dataflow, Group, is_plain
from rowcast.passes.groups.schedule import SlideError
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.manager import Pass
from rowcast.passes.memory.arena import Timeline
from rowcast.passes.memory.overlap import least_workspace, needs_of
from rowcast.passes.plan.steps import Plan, Step, buffers_of
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.choose import Mapper

# The stack is known only once LLVM has run. That of the benchmarks stays under half of this.
_STACK_BYTES = 2048
# Addresses do not pack perfectly, so each further attempt aims this much lower.
_LOWER = 0.93
# Smaller tiles than these save little, and spend more on calls than on work.
_CUTS_TRIED = 12


@dataclass(frozen=True)
class _Choice:
    group: Group
    sample: Sample
    nbytes: int
    """Of all that is live while it runs."""


def grouping_within(ram_bytes: int | None) -> Pass:
    return plan_pass(
        "group-kernels",
        "Under `--memory`, let kernels share tiles where their results would not fit.",
        partial(_group_kernels, ram_bytes),
    )


def _group_kernels(ram_bytes: int | None, plan: Plan, settings: Settings) -> None:
    """If no grouping is small enough it takes the smallest, so that the error can name its size."""
    if ram_bytes is None:
        return
    room = ram_bytes - sum(port.nbytes for port in plan.ports) - _STACK_BYTES
    least = least_workspace(plan, settings)
    if least <= room:
        return
    needs, mapper = needs_of(plan), Mapper(settings)
    choices, best, tried = list(_choices(plan)), plan.steps, set[tuple[int, ...]]()
    aim = float(least)
    while least > room and (chosen := _covering(needs, choices, aim := aim * _LOWER)) is not None:
        if (key := tuple(map(id, chosen))) not in tried:
            tried.add(key)
            grouped = _grouped(plan, chosen)
            mapper.map_new(grouped)
            if (size := least_workspace(grouped, settings)) < least:
                least, best = size, grouped.steps
    plan.steps = best


def _choices(plan: Plan) -> Iterator[_Choice]:
    """The groups outside loops and branches, each with its cuts from the largest tiles down."""
    flow, timeline = Dataflow(plan), Timeline(plan)
    for root in (call for call in plan.calls() if call in plan.steps and is_plain(call)):
        now = timeline.moment[root]
        live = {each for each, life in timeline.lives.items() if now in life.moments}
        for group in flow.growing(root, lambda group: any(samples_of(group))):
            outer = live.union(buffers_of(group.calls)) - group.inner
            beside = sum(each.nbytes for each in outer if each.in_arena)
            for sample, _ in zip(samples_of(group), range(_CUTS_TRIED), strict=False):
                yield _Choice(group, sample, beside + sample.nbytes)


def _covering(needs: dict[Step, int], choices: list[_Choice], aim: float) -> list[_Choice] | None:
    """Groups that take in every step which needs more than the aim. None if there are none."""
    left = [step for step, need in needs.items() if need > aim]
    fitting, chosen = [each for each in choices if each.nbytes <= aim], []
    while left:
        best = min(
            (each for each in fitting if left[0] in each.group.calls),
            key=lambda each: (
                -len(set(each.group.calls).intersection(left)),
                each.sample.count * len(each.group.calls),
            ),
            default=None,
        )
        if best is None:
            return None
        chosen.append(best)
        left = [step for step in left if step not in best.group.calls]
        fitting = [each for each in fitting if set(each.group.calls).isdisjoint(best.group.calls)]
    return chosen if aim >= 1 else None


def _grouped(plan: Plan, chosen: list[_Choice]) -> Plan:
    grouped = copy(plan)
    grouped.steps = list(plan.steps)
    flow = Dataflow(grouped)
    for each in chosen:
        try:
            flow.put(each.group, emitted(each.group, each.sample.cut, Streams(), None))
        except SlideError:
            continue
    return grouped
