"""Collects calls of routines, and makes every copy and fill of the builder one of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf, prod

import numpy as np

from rowcast.dialects.types import Array
from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.lazy_tensor import LazyTensor, Leaf, aligned, viewing
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Call, Role, Step, View, buffers_of, constant_buffer
from rowcast.targets.dsp.library.binding import Pending
from rowcast.targets.dsp.library.call import (
    OPERANDS,
    OUT,
    A,
    LoopRole,
    Routine,
    RoutineCall,
    RoutineLoop,
    Strides,
    merged,
    packed_words,
)
from rowcast.targets.dsp.library.routines.lanewise import Lanewise, moving
from rowcast.targets.dsp.library.routines.shuffle import Pick, StridedCopy, Transpose, in_squares
from rowcast.targets.dsp.library.streaming import bind

_WORKSPACE_SHARE = 1 / 6
"""Of the SRAM. Placement can always find this much for a call's tiles."""
_SHARED_BYTES = 1024
# The chance that a byte of weights pushes itself or another out of SRAM.
_CROWDING = 1 / 4
# Up to this many narrow elements are moved one by one, where they must change lanes.
_FEW_ELEMENTS = 512


class NoRoutineError(Exception):
    """No routine can take these shapes, so the operator is compiled."""


@dataclass(frozen=True)
class Request:
    """A call before placement: its nest, and the views of a, b, c and out."""

    call: RoutineCall
    views: tuple[View | None, ...]


class LibraryStorage(Storage):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine.vector_bytes)
        self.machine = machine
        self.calls: dict[Call, Pending] = {}
        self._small: dict[bytes, View] = {}

    def constant(self, array: Array) -> View:
        """Small constants stand once, as each takes a whole vector of SRAM."""
        if array.itemsize > 4:
            array = np.ascontiguousarray(array).view(np.uint32)
        if array.nbytes > _SHARED_BYTES:
            return View(constant_buffer(array))
        key = array.dtype.char.encode() + array.tobytes()
        return self._small.setdefault(key, View(constant_buffer(array)))

    def constant_leaf(self, array: Array) -> Leaf:
        """For an operand whose strides its loops give."""
        return Leaf(self.constant(array), array.dtype, ())

    def add(self, request: Request) -> None:
        call = request.call
        staged = frozenset(operand for operand in OPERANDS if call.sizes[operand])
        room = int(self.machine.sram_bytes * _WORKSPACE_SHARE)
        if any(stride < 0 for loop in call.loops for stride in loop.strides):
            raise NoRoutineError
        if bind(call, staged, room, self.machine, at_once=True) is None:
            raise NoRoutineError
        present = {at: view for at, view in enumerate(request.views) if view is not None}
        step = Call(f"pending.{call.routine.name}", tuple(present.values()), self.layer)
        self.calls[step] = Pending(step, call, tuple(present))
        self.steps.append(step)

    def add_all(self, requests: Iterable[Request]) -> None:
        for each in requests:
            self.add(each)

    def add_fastest(self, requests: Iterable[Request]) -> None:
        for each in sorted(requests, key=lambda each: each.call.cycles(self.machine)):
            with suppress(NoRoutineError):
                return self.add(each)
        raise NoRoutineError

    def cheapest(self, ways: Sequence[Callable[[], object]]) -> None:
        """Keep the steps of the best of several ways to fill the same buffer."""
        trials = [steps for way in ways if (steps := self._tried(way)) is not None]
        if not trials:
            raise NoRoutineError
        self.steps += min(trials, key=self._cost) if len(trials) > 1 else trials[0]

    def cost_of(self, way: Callable[[], object]) -> float:
        """About how many cycles some steps would take. They are not kept."""
        steps = self._tried(way)
        return inf if steps is None else self._cost(steps)

    def _tried(self, way: Callable[[], object]) -> list[Step] | None:
        with self.block() as steps, suppress(NoRoutineError):
            way()
            return steps
        return None

    def _cost(self, steps: list[Step]) -> float:
        """Weights crowd the SRAM, and a large temporary will go to DRAM and come back."""
        machine, total = self.machine, 0.0
        for buffer in buffers_of(steps):
            transfer = buffer.nbytes / machine.dma.bytes_per_cycle
            if buffer.role is Role.CONSTANT:
                total += _CROWDING * transfer
            elif buffer.role is Role.TEMPORARY and buffer.nbytes > machine.sram_bytes // 2:
                total += 2 * transfer
        for step in steps:
            if isinstance(step, Call) and step in self.calls:
                total += self.calls[step].call.cycles(machine)
            elif isinstance(step, Call) and isinstance(step.kernel, Nest):
                total += prod(step.kernel.extents)
        return total

    def viewed(self, tensor: LazyTensor) -> LazyTensor:
        """As `view`, but a splat becomes a broadcast constant."""
        if tensor.leaves or tensor.is_computed:
            return self.view(tensor)
        cell = self.constant(np.array([tensor.body[-1].value]))
        return viewing(cell, tensor.dtype, ()).broadcast(tensor.shape, [])

    def strided(self, tensor: LazyTensor) -> LazyTensor:
        """A view with one forward stride for each dimension."""
        tensor = self.viewed(tensor).merged()
        return tensor if has_strides(tensor) else self.dense(tensor)

    def write(self, tensor: LazyTensor, destination: LazyTensor) -> None:
        if not all(tensor.shape):
            return super().write(tensor, destination)
        pair = aligned([tensor, destination])
        if pair is None:
            return self.write(self.dense(tensor), destination)
        if tensor.is_computed or pair[0].leaves == pair[1].leaves:
            return super().write(tensor, destination)
        tensor, destination = pair
        try:
            self.add_fastest(self._copies(tensor, destination))
        except NoRoutineError:
            super().write(tensor, destination)

    def _copies(self, source: LazyTensor, destination: LazyTensor) -> Iterator[Request]:
        """The ways to copy between two tensors that have the same axes."""
        target, size, lanes = destination.leaves[0], source.dtype.itemsize, self.machine.lanes
        if not source.leaves:
            word = packed_words(source.body[-1].value.tobytes() * (4 // size))[0]
            nest = with_lane(loops_over(source.axes, None, None, None, target), size, lanes)
            yield request(
                Lanewise("fill", (word, 0), group_cycles=4), nest, None, None, None, target
            )
            return
        leaf = source.leaves[0]
        operands = leaf, None, None, target
        loops = merged(loops_over(source.axes, *operands))
        *outer, lane = with_lane(loops, size, lanes)
        if lane.strides[A] == size or lane.extent == 1:
            lane = lane._replace(strides=(size, 0, 0, size))
            yield request(moving("copy"), [*outer, lane], *operands)
        if size != 4:
            if prod(source.axes) <= _FEW_ELEMENTS:
                one = RoutineLoop(1, (size, 0, 0, size), LoopRole.LANE)
                yield request(moving("copy"), [*loops, one], *operands)
            return
        if lane.strides[A] == 0:
            yield request(moving("spread_32"), [*outer, lane], *operands)
        if lane.strides[A] == -4:
            first = replace(leaf, view=leaf.view.moved(-4 * (lane.extent - 1)))
            yield picking(range(lane.extent)[::-1], lane.extent, outer, first, target)
            return
        if all(stride >= 0 for loop in loops for stride in loop.strides):
            yield request(StridedCopy(), loops, *operands)
        for columns in outer:
            if columns.strides[A] == 4 and lane.extent > 1:
                square = [in_squares(columns), in_squares(lane)]
                others = [loop for loop in outer if loop is not columns]
                yield request(Transpose(), [*square, *others], *operands)


def request(routine: Routine, loops: Sequence[RoutineLoop], *leaves: Leaf | None) -> Request:
    sizes = tuple(leaf.dtype.itemsize if leaf else 0 for leaf in leaves)
    views = tuple(leaf.view if leaf else None for leaf in leaves)
    return Request(RoutineCall(routine, tuple(loops), sizes), views)


def picking(
    indices: Iterable[int], length: int, rows: Sequence[RoutineLoop], source: Leaf, target: Leaf
) -> Request:
    """Take the same elements from each of some contiguous rows of `length`."""
    routine = Pick(tuple(indices))
    reach = RoutineLoop(length, (4, 0, 0, 0), LoopRole.DEPTH, 0)
    results = RoutineLoop(len(routine.indices), (0, 0, 0, 4), LoopRole.DEPTH, 0)
    return request(routine, [*rows, reach, results], source, None, None, target)


def loops_over(axes: Sequence[int], *leaves: Leaf | None) -> list[RoutineLoop]:
    """A loop for each axis of some aligned leaves, the result's slowest first."""

    def strides(axis: int) -> Strides:
        return tuple(leaf.strides[axis] * leaf.dtype.itemsize if leaf else 0 for leaf in leaves)

    loops = [RoutineLoop(extent, strides(axis)) for axis, extent in enumerate(axes)]
    return sorted(loops, key=lambda loop: -loop.strides[OUT])


def with_lane(loops: Iterable[RoutineLoop], size: int, lanes: int) -> list[RoutineLoop]:
    """The loops, and last the one in the lanes: along the contiguous result, or one element."""
    joined = list(merged(loops))
    lane = next(
        (loop for loop in joined if loop.strides[OUT] == size), RoutineLoop(1, (0, 0, 0, size))
    )
    return [
        *(loop for loop in joined if loop is not lane),
        lane._replace(kind=LoopRole.LANE, granule=lanes),
    ]


def has_strides(view: LazyTensor) -> bool:
    is_plain = all(len(run) <= 1 for run in view.runs())
    return is_plain and min(view.leaves[0].strides, default=inf) >= 0


def byte_strides(view: LazyTensor) -> list[int]:
    """For each dimension of a view that `has_strides`; 0 where its size is 1."""
    leaf = view.leaves[0]
    return [leaf.strides[run[0]] * leaf.dtype.itemsize if run else 0 for run in view.runs()]
