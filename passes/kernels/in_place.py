"""Writes a few rows of a state tensor where they lie, and puts them back if a later check fails."""

from collections.abc import Callable
from math import prod

from rowcast.dialects import read
from rowcast.dialects.read import Op
from rowcast.dialects.types import BOOL, I32
from rowcast.passes.kernels.indexing import clamped, combining_op
from rowcast.passes.kernels.lazy_tensor import LazyTensor
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.plan.steps import For, If, Role, Scalar, Step

# Rows are written one at a time, so past this share of the tensor one copy of it is faster.
_LARGEST_SHARE = 1 / 4


class InPlace:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._undos: list[Callable[[], None]] = []

    def may_update(self, op: Op, whole: LazyTensor, update: LazyTensor, dim: int = 0) -> bool:
        """Whether an op's first operand is state, and nothing else needs its old value."""
        if not whole.is_view or whole.leaves[0].view.buffer.role is not Role.STATE:
            return False
        value = op.operands[0]
        while read.has_one_use(value) and (
            move := read.producer(value, "dsp.reshape", "dsp.transpose")
        ):
            value = move.operands[0]
        if not read.has_one_use(value) or read.producer(value) or op.parent.name != "func.func":
            return False
        return (
            len(whole.merged().runs()[dim]) == 1
            and prod(update.shape) <= prod(whole.shape) * _LARGEST_SHARE
        )

    def write(self, update: LazyTensor, place: LazyTensor) -> None:
        old = self._storage.store(place)
        self._storage.write(update, place)
        self._undos.append(lambda: self._storage.write(old, place))

    def scatter(
        self, base: LazyTensor, indices: LazyTensor, updates: LazyTensor, combine: str
    ) -> LazyTensor:
        """A row out of range is skipped."""
        storage, updates = self._storage, self._storage.dense(updates)
        rows = clamped(storage, indices, base.shape[0] - 1)
        is_inside = storage.dense(
            storage.convert(storage.apply("compare", [rows, indices], BOOL, "EQ"), I32)
        )
        old = storage.allocate(updates.shape, updates.dtype)

        def for_each_row(
            action: Callable[[LazyTensor, Callable[[LazyTensor], LazyTensor]], None],
        ) -> None:
            """`action` gets a row of the state, and what picks its match in another tensor."""
            counter = Scalar(count := indices.shape[0])

            def pick(tensor: LazyTensor) -> LazyTensor:
                return _row(tensor, counter) if count > 1 else tensor

            with storage.block() as body:
                action(_row(base, storage.fetch(pick(rows))), pick)
            storage.steps += [For(counter, body, storage.layer)] if count > 1 else body

        def update(place: LazyTensor, pick: Callable[[LazyTensor], LazyTensor]) -> None:
            flag, value = storage.fetch(pick(is_inside)), pick(updates)
            with storage.block() as writing:
                if combine != "replace":
                    value = storage.apply(
                        combining_op(combine, base.dtype), [place, value], base.dtype
                    )
                storage.write(value, place)
            storage.steps.append(If(flag, writing, [], storage.layer))

        for_each_row(lambda place, pick: storage.write(place, pick(old)))
        for_each_row(update)
        self._undos.append(
            lambda: for_each_row(lambda place, pick: storage.write(pick(old), place))
        )
        return base

    def undoing(self) -> list[Step]:
        """Steps that give the state its old value. With none, the old rows are never saved."""
        with self._storage.block() as steps:
            for undo in self._undos:
                undo()
        return steps


def _row(tensor: LazyTensor, number: Scalar) -> LazyTensor:
    row = tensor.sliced_at(0, 0, number, 1, 1)
    assert row is not None, "its first dimension is one axis"
    return row
