"""Which calls can form a group."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import (
    Buffer,
    Call,
    Plan,
    Role,
    Step,
    read_by,
    walk,
    written_by,
)

# This bounds the time of the search. A transformer's attention has five, and a Winograd layer six.
_MOST_BUFFERS = 12


@dataclass(frozen=True)
class Group:
    calls: tuple[Call, ...]
    """In the order of their block, so the root is last."""
    inner: frozenset[Buffer] = frozenset()
    """The buffers that only these calls touch."""

    @property
    def root(self) -> Call:
        return self.calls[-1]

    @cached_property
    def outer_inputs(self) -> list[Buffer]:
        read = {buffer: None for call in self.calls for buffer in read_by(call)}
        return [buffer for buffer in read if buffer not in self.inner]


def nest_of(call: Call) -> Nest:
    assert isinstance(call.kernel, Nest)
    return call.kernel


def loops_by_stride(nest: Nest, operand: int = -1) -> list[int]:
    """The parallel loops, from the one that moves furthest in an operand."""
    strides = nest.operands[operand].strides
    loops = [loop for loop in nest.parallel_loops if nest.extents[loop] > 1]
    return sorted(loops, key=lambda loop: -abs(strides[loop]))


def is_plain(step: Step) -> bool:
    """Whether a step is a kernel whose results each have their own, fixed place."""
    if not (isinstance(step, Call) and isinstance(step.kernel, Nest)):
        return False
    nest, result = step.kernel, step.views[-1].buffer
    return not (nest.output.lookup or nest.reads_output or result in read_by(step))


def _writes_in_order(call: Call) -> bool:
    nest, span = nest_of(call), 1
    for loop in reversed(loops_by_stride(nest)):
        if nest.output.strides[loop] < span:
            return False
        span += nest.output.strides[loop] * (nest.extents[loop] - 1)
    return not call.views[-1].terms


class Dataflow:
    """Who writes and who reads each buffer of a plan."""

    def __init__(self, plan: Plan) -> None:
        self.writers: dict[Buffer, list[Step]] = defaultdict(list)
        self.readers: dict[Buffer, list[Step]] = defaultdict(list)
        for step in walk(plan.steps):
            for buffer in read_by(step):
                self.readers[buffer].append(step)
            if written := written_by(step):
                self.writers[written].append(step)
        self.places = {
            step: (block, at) for block in plan.blocks() for at, step in enumerate(block)
        }

    def growing(self, root: Call, is_possible: Callable[[Group], bool]) -> Iterator[Group]:
        """Ever larger groups. Each takes in the writers of one more buffer, the latest first."""
        group, refused = Group((root,)), set[Buffer]()
        while len(group.inner) < _MOST_BUFFERS:
            ready = [
                each
                for each in group.outer_inputs
                if each not in refused and self._may_join(each, group)
            ]
            if not ready:
                return
            buffer = max(ready, key=lambda each: self.places[self.writers[each][-1]][1])
            writers = [step for step in self.writers[buffer] if isinstance(step, Call)]
            calls = sorted([*group.calls, *writers], key=lambda call: self.places[call][1])
            larger = Group(tuple(calls), group.inner | {buffer})
            if self._may_gather(larger) and is_possible(larger):
                yield (group := larger)
            else:
                refused.add(buffer)

    def _may_join(self, buffer: Buffer, group: Group) -> bool:
        writers, readers = self.writers[buffer], self.readers[buffer]
        if buffer.role is not Role.TEMPORARY or not writers or not set(readers) <= set(group.calls):
            return False
        block, first_read = (
            self.places[group.root][0],
            min(self.places[step][1] for step in readers),
        )
        for step in writers:
            if not (isinstance(step, Call) and is_plain(step) and _writes_in_order(step)):
                return False
            if self.places[step][0] is not block or self.places[step][1] > first_read:
                return False
        return not any(
            view.buffer is buffer
            and (
                view.terms or (access.lookup and not call.views[access.lookup.operand].is_constant)
            )
            for call in group.calls
            for view, access in zip(call.views, nest_of(call).operands, strict=True)
        )

    def _may_gather(self, group: Group) -> bool:
        """Whether the calls can all wait until the root's turn, and see the same operands then."""
        block, end = self.places[group.root]
        if group.root.views[-1].buffer in group.outer_inputs:
            return False
        read: set[Buffer | None] = set()
        for step in block[self.places[group.calls[0]][1] : end]:
            if step in group.calls:
                read.update(read_by(step))
            elif any(written_by(each) in read for each in walk([step])):
                return False
        return True

    def put(self, group: Group, steps: list[Step]) -> None:
        """Replace a group by other steps."""
        block = self.places[group.root][0]
        at = block.index(group.root)
        block[: at + 1] = [*(step for step in block[:at] if step not in group.calls), *steps]
