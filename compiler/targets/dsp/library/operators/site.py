"""What an operator is, and what it may use to make its calls."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.passes.graph.match import splat_of
from rowcast.passes.kernels.destinations import Destinations
from rowcast.passes.kernels.lazy_tensor import LazyTensor, aligned
from rowcast.targets.dsp.library.call import UNCLAMPED, Clamp
from rowcast.targets.dsp.library.storage import LibraryStorage, has_strides


@dataclass(frozen=True)
class Site:
    storage: LibraryStorage
    destinations: Destinations
    tensors: dict[Value, LazyTensor]

    def operand(self, value: Value) -> LazyTensor:
        """A value as a view. One that compiled code computes is stored first."""
        tensor = self.tensors[value]
        if tensor.is_computed:
            tensor = self.tensors[value] = self.storage.store(tensor)
        return self.storage.viewed(tensor)

    def home(self, value: Value | None, fresh: LazyTensor) -> LazyTensor:
        """Where to write a value: into a later padding, concatenation or output, if that is
        contiguous along the same axis as `fresh`, which is otherwise used."""
        room = None if value is None else self.destinations.find(value, fresh)
        pair = aligned([fresh, room]) if room else None
        if room is None or pair is None or (has_strides(fresh) and not has_strides(room.merged())):
            return fresh
        ours, theirs = (each.leaves[0].strides for each in pair)
        return room.merged() if not ours or theirs[ours.index(1)] == 1 else fresh


@dataclass(frozen=True)
class Operator:
    """Ops that one routine stands for, in the order of the text. Only the last has other users."""

    ops: list[Op]
    emit: Callable[[Site], LazyTensor]
    """It raises NoRoutineError if the shapes turn out not to suit."""
    layer: str


def operator(ops: Iterable[Op], emit: Callable[[Site], LazyTensor], anchor: Op) -> Operator | None:
    """None if the ops leak a value, or span blocks. `anchor` is the one whose layer is charged."""
    members = list(dict.fromkeys(ops))
    if any(op.block != anchor.block for op in members):
        return None
    members.sort(key=_Place)
    if any(user not in members for op in members[:-1] for user in read.users(op.result)):
        return None
    return Operator(members, emit, read.layer_of(anchor))


@dataclass(frozen=True)
class _Place:
    op: Op

    def __lt__(self, other: "_Place") -> bool:
        return bool(self.op.is_before_in_block(other.op))


def sole_user(op: Op, *names: str) -> Op | None:
    if not read.has_one_use(op.result):
        return None
    (user,) = read.users(op.result)
    return user if user.name in names and user.block == op.block else None


def other_operand(user: Op, op: Op) -> Value:
    """The operand of a binary op that does not come from `op`."""
    first, second = user.operands
    return second if first == op.result else first


def clamp_after(op: Op) -> tuple[list[Op], Clamp]:
    """The maximum and minimum with constants that follow an op, and their bounds."""
    found: list[Op] = []
    low, high = UNCLAMPED.low, UNCLAMPED.high
    while user := sole_user(op, "dsp.maximum", "dsp.minimum"):
        bound = splat_of(other_operand(user, op))
        if bound is None or not low <= bound <= high:
            break
        low, high = (bound, high) if user.name == "dsp.maximum" else (low, bound)
        found.append(op := user)
    return found, Clamp(low, high)
