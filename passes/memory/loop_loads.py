"""Takes the loads of a loop's weights out of its trips, or into the trip before.

The last tiles of a trip are loaded once, in front of the loop, as far as SRAM is free during it.
The first of the others are queued while the trip before ends, so that the DMA never idles.
"""

from dataclasses import replace
from itertools import takewhile

from rowcast.passes.memory.arena import Arena, Life, Timeline
from rowcast.passes.memory.prefetch import Overlap, is_load
from rowcast.passes.plan.steps import Call, For, Role, Step, Transfer, walk, written_by


class LoopLoads:
    def __init__(self, loop: For, outer: list[Step], timeline: Timeline, arena: Arena) -> None:
        self.loop, self.outer, self.timeline, self.arena = loop, outer, timeline, arena
        *_, last = walk([loop])
        self.span = Life(timeline.moment[loop], timeline.moment[last])
        self.hoisted: list[Transfer] = []

    def hoist(self, overlap: Overlap, limit: int) -> None:
        for load in reversed(self._invariant(overlap.dropped)):
            if self.arena.extend(load.target.buffer, replace(self.span), limit):
                overlap.dropped.add(load)
                self.hoisted.insert(0, load)

    def finish(self, limit: int, across_trips: bool) -> None:
        """Runs when the blocks have their final order, and no buffer will move."""
        first = self._rotated(limit) if across_trips else []
        at = self.outer.index(self.loop)
        self.outer[at:at] = [*first, *self.hoisted]

    def _invariant(self, dropped: set[Transfer]) -> list[Transfer]:
        written = [written_by(step) for step in self.loop.body]
        return [
            step
            for step in self.loop.body
            if isinstance(step, Transfer)
            and step not in dropped
            and step.source.is_constant
            and step.target.buffer.role is Role.STAGING
            and written.count(step.target.buffer) == 1
        ]

    def _rotated(self, limit: int) -> list[Transfer]:
        """Move the loads that open a trip to the end of the last. Gives those of the first trip."""
        body, invariant, first = self.loop.body, self._invariant(set()), []
        earliest = 1 + max((at for at, step in enumerate(body) if is_load(step)), default=0)
        opening = takewhile(lambda step: isinstance(step, Transfer), body)
        for load in [each for each in opening if isinstance(each, Transfer) and each in invariant]:
            buffer, moments = load.target.buffer, self.timeline.moment
            used = self.arena.lives[buffer].last
            places = (
                at
                for at, step in enumerate(body[earliest:], earliest)
                if isinstance(step, Call)
                and moments[step] > used
                and self.arena.is_free(buffer, Life(moments[step], self.span.last), limit)
            )
            at, before = next(places, None), Life(self.span.first, used)
            if at is None or not self.arena.is_free(buffer, before, limit):
                break
            assert buffer.address is not None
            for life in (before, Life(moments[body[at]], self.span.last)):
                self.arena.lives[twin := replace(buffer)] = life
                self.arena.put(twin, buffer.address)
            body.remove(load)
            body.insert(at - 1, load)
            first.append(replace(load))
            earliest = at
        return first
