"""Loops and branches on tensors, as loops and branches around buffers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.passes.kernels.lazy_tensor import LazyTensor, aligned
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.plan.steps import Scalar


@dataclass(frozen=True)
class Position:
    """`start + step * scalar`."""

    scalar: Scalar
    start: int = 0
    step: int = 1

    def stays_within(self, last: int) -> bool:
        ends = self.start, self.start + self.step * (self.scalar.trips - 1)
        return min(ends) >= 0 and max(ends) <= last


@dataclass
class Scalars:
    """What stands for the values of @main that are no tensors."""

    counters: dict[Value, Scalar] = field(default_factory=dict)
    flags: dict[Value, Scalar] = field(default_factory=dict)


def counted_position(value: Value, counters: dict[Value, Scalar]) -> Position | None:
    """A tensor as a linear function of a loop's counter, if it is one."""
    start, step = 0, 1
    while (op := read.producer(value)) and op.name != "dsp.from_scalar":
        if (linear := _as_linear(op)) is None:
            return None
        value, scale, shift = linear
        start, step = start + step * shift, step * scale
    counter = counters.get(op.operands[0]) if op else None
    return None if counter is None else Position(counter, start, step)


def _as_linear(op: Op) -> tuple[Value, int, int] | None:
    """An op on one element as `operand * scale + shift`, if it is that."""
    if op.name == "dsp.reshape":
        return op.operands[0], 1, 0
    if op.name not in ("dsp.add", "dsp.subtract", "dsp.multiply"):
        return None
    for side in (0, 1):
        if (fixed := read.constant_of(op.operands[1 - side])) is not None:
            number = int(fixed.item())
            scale, shift = {
                "dsp.add": (1, number),
                "dsp.subtract": (-1, number) if side else (1, -number),
                "dsp.multiply": (number, 0),
            }[op.name]
            return op.operands[side], scale, shift
    return None


def updates_in_place(op: Op) -> bool:
    """Whether a `dynamic_update_slice` is the only thing that a loop does to a carried tensor."""
    carried, loop = op.operands[0], op.parent
    if read.producer(carried) or carried.owner != op.block:
        return False
    if loop.name == "scf.for":
        position = carried.arg_number - 1
    elif loop.name == "scf.while" and op.block == read.blocks_of(loop)[1]:
        position, head = carried.arg_number, read.body_of(loop)
        if list(read.terminator_of(head).operands)[1:] != list(head.arguments):
            return False
    else:
        return False
    if not (read.has_one_use(carried) and read.has_one_use(op.result)):
        return False
    return bool(read.terminator_of(op.block).operands[position] == op.result)


def assign(storage: Storage, values: Sequence[LazyTensor], variables: Sequence[LazyTensor]) -> None:
    """Write all values to their variables as if at once, though they may read those variables."""
    pending = [pair for pair in zip(values, variables, strict=True) if not _is_kept(*pair)]
    while pending:
        ready = next((pair for pair in pending if _may_write(pair, pending)), None)
        if ready:
            pending = [pair for pair in pending if pair is not ready]
            storage.write(*ready)
            continue
        buffers = {variable.leaves[0].view.buffer for _, variable in pending}
        at = next(
            at
            for at, (value, _) in enumerate(pending)
            if any(leaf.view.buffer in buffers for leaf in value.leaves)
        )
        pending[at] = storage.store(pending[at][0].in_row_major()), pending[at][1]


def _is_kept(value: LazyTensor, variable: LazyTensor) -> bool:
    pair = aligned([value, variable]) if value.is_view and all(value.shape) else None
    return 0 in value.shape or (pair is not None and pair[0].leaves == pair[1].leaves)


def _may_write(
    pair: tuple[LazyTensor, LazyTensor], pending: list[tuple[LazyTensor, LazyTensor]]
) -> bool:
    """No other value reads the variable, and its own reads only the element that it replaces."""
    buffer = pair[1].leaves[0].view.buffer
    others = (other[0] for other in pending if other is not pair)
    if any(leaf.view.buffer is buffer for value in others for leaf in value.leaves):
        return False
    value, variable = aligned(pair) or pair
    own = variable.leaves[0]
    return all(
        (leaf.view, leaf.strides, value.axes) == (own.view, own.strides, variable.axes)
        and not any(leaf.reduced)
        for leaf in value.leaves
        if leaf.view.buffer is buffer
    )
