"""Products of two tensors that are both known only at run time, as in attention."""

from dataclasses import dataclass
from functools import partial

from rowcast.dialects.types import F32, Array
from rowcast.passes.kernels.lazy_tensor import LazyTensor, Leaf
from rowcast.targets.dsp.library.call import Clamp, LoopRole, RoutineLoop, merged
from rowcast.targets.dsp.library.operators.channels_last import paired_with_zeros
from rowcast.targets.dsp.library.operators.filters import (
    cuttable,
    exchanged,
    lies_in_pairs,
    row_granule,
)
from rowcast.targets.dsp.library.routines.rows import ByRows
from rowcast.targets.dsp.library.routines.tiled import Tiled
from rowcast.targets.dsp.library.storage import (
    LibraryStorage,
    NoRoutineError,
    byte_strides,
    request,
)


@dataclass(frozen=True)
class VariableProduct:
    """result = x[batch..., rows..., k] times y[batch..., n, k]."""

    storage: LibraryStorage
    bias: Array
    clamp: Clamp
    result: LazyTensor

    def apply(self, x: LazyTensor, y: LazyTensor) -> None:
        ways = (self._by_lanes, self._by_pairs, self._by_dots)
        self.storage.cheapest([partial(way, x, y) for way in ways])

    def _outer(self, x: LazyTensor, batch_steps: list[int]) -> list[RoutineLoop]:
        in_x, in_result = byte_strides(x), byte_strides(self.result)
        in_y = batch_steps + [0] * len(in_x)
        return [
            RoutineLoop(size, (in_x[dim], in_y[dim], 0, in_result[dim]), granule=row_granule(size))
            for dim, size in enumerate(x.shape[:-1])
        ]

    def _laid_out(self, y: LazyTensor, order: list[int]) -> LazyTensor:
        copy = self.storage.allocate(y.shape, F32, order)
        self.storage.write(y, copy)
        return copy

    def _by_lanes(self, x: LazyTensor, y: LazyTensor) -> None:
        *batch, columns, terms = y.shape
        if columns > 1 and byte_strides(y)[-2] != 4:
            y = self._laid_out(y, [*range(len(batch)), len(batch) + 1, len(batch)])
        *batch_steps, _, step = byte_strides(y)
        loops = [
            *self._outer(x, batch_steps),
            RoutineLoop(columns, (0, 4, 4, 4), LoopRole.LANE, self.storage.machine.lanes),
            RoutineLoop(terms, (byte_strides(x)[-1], step, 0, 0), LoopRole.DEPTH, 0),
        ]
        leaves = x.leaves[0], y.leaves[0], self.storage.constant_leaf(self.bias)
        routine = Tiled("gemm_f32", self.clamp)
        self.storage.add(request(routine, cuttable(merged(loops)), *leaves, self.result.leaves[0]))

    def _by_pairs(self, x: LazyTensor, y: LazyTensor) -> None:
        *batch, columns, terms = y.shape
        half, rank = self.storage.machine.lanes // 2, len(batch)
        split = y.reshaped([*batch, columns, terms // 2, 2]) if terms % 2 == 0 else None
        if split is None or columns > half or not lies_in_pairs(x):
            raise NoRoutineError
        y = self._laid_out(split, [*range(rank), rank + 1, rank, rank + 2])
        loops = [
            *self._outer(x, byte_strides(y)[:rank]),
            RoutineLoop(columns, (0, 8, 8, 4), LoopRole.LANE, half),
            RoutineLoop(terms // 2, (8, 8 * columns, 0, 0), LoopRole.DEPTH, 0),
        ]
        bias = self.storage.constant_leaf(paired_with_zeros(self.bias))
        leaves = (Leaf(each.leaves[0].view, bias.dtype, ()) for each in (x, y))
        routine, out = Tiled("gemm_pairs_f32", self.clamp), self.result.leaves[0]
        self.storage.add(request(routine, cuttable(merged(loops)), *leaves, bias, out))

    def _by_dots(self, x: LazyTensor, y: LazyTensor) -> None:
        x, y = (
            each if byte_strides(each)[-1] == 4 else self.storage.dense(each) for each in (x, y)
        )
        *batch_steps, across, _ = byte_strides(y)
        outer = map(exchanged, self._outer(x, batch_steps))
        results = RoutineLoop(y.shape[-2], (across, 0, 4, 4), granule=4)
        loops = [
            *merged([*outer, results]),
            RoutineLoop(y.shape[-1], (4, 4, 0, 0), LoopRole.LANE, 0),
        ]
        leaves = y.leaves[0], x.leaves[0], self.storage.constant_leaf(self.bias)
        routine = ByRows("dot_f32", tuple(self.clamp.words()))
        self.storage.add(request(routine, loops, *leaves, self.result.leaves[0]))
