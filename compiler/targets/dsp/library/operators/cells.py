"""Finds the arithmetic of LSTM and GRU cells."""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.read import Op
from rowcast.dialects.types import F32
from rowcast.passes.graph.match import splat_of
from rowcast.passes.kernels.lazy_tensor import LazyTensor, aligned, viewing
from rowcast.passes.kernels.padding import cut
from rowcast.targets.dsp.library.call import A, C, LoopRole, RoutineLoop
from rowcast.targets.dsp.library.operators.patterns import (
    Match,
    Pattern,
    anything,
    constant,
    match,
    op,
)
from rowcast.targets.dsp.library.operators.site import Operator, Site
from rowcast.targets.dsp.library.routines.cells import Cell
from rowcast.targets.dsp.library.storage import LibraryStorage, loops_over, request, with_lane


class _Gate:
    """The logistic of a slice of some sums, with a bias and a peephole, or a slice of theirs."""

    def __init__(self, state: Pattern | None = None, *, is_biased: bool = False) -> None:
        self.bias, self.peephole, self._all = constant(), constant(), anything()
        self._own = total = op("slice", self._all)
        if is_biased:
            total = (total + self.bias) | total
        if state:
            total = (total + state * self.peephole) | total
        self._part = op("slice", op("logistic", self._all))
        self.value = op("logistic", total) | self._part

    def sums(self, site: Site, found: Match) -> LazyTensor:
        part = found.op(self._own if self._own in found else self._part)
        tensor = site.operand(found.values[self._all])
        tensor = site.storage.reshaped(tensor, read.shape_of(part.operands[0]))
        starts, _, steps = read.parameters(part).values()
        for dim, size in enumerate(read.shape_of(part.result)):
            tensor = cut(site.storage, tensor, dim, starts[dim], size, steps[dim])
        return tensor


_STATE, _CANDIDATE, _ADDEND = anything(), anything(), anything()
_INPUT, _FORGET, _OUTPUT = _Gate(_STATE), _Gate(_STATE, is_biased=True), _Gate(_STATE)
_RESET, _UPDATE = _Gate(), _Gate()
_NEW = op("tanh", _CANDIDATE)

_LSTM_STATE = _FORGET.value * _STATE + _INPUT.value * _NEW
_LSTM_OUTPUT = op("tanh", _STATE) * _OUTPUT.value
_GRU_UPDATE = (_UPDATE.value * _STATE + (1 - _UPDATE.value) * _NEW) | (
    _NEW + _UPDATE.value * (_STATE - _NEW)
)
_GRU_RESET = _RESET.value * _STATE


def lstm_state(root: Op) -> Operator | None:
    found = _match(_LSTM_STATE, root)
    if found is None or (_INPUT.peephole in found) != (_FORGET.peephole in found):
        return None
    bias = splat_of(found.values[_FORGET.bias]) if _FORGET.bias in found else 0
    if bias is None:
        return None

    def emit(site: Site) -> LazyTensor:
        call = _Call(site, found, root)
        sums = [_INPUT.sums(site, found), _FORGET.sums(site, found), call.operand(_CANDIDATE)]
        gates, places = call.stacked(A, sums)
        routine = Cell("lstm_state_f32", places, bias)
        if _INPUT.peephole not in found:
            return call.make(routine, gates, call.operand(_STATE))
        peepholes, _ = call.stacked(C, [call.operand(each.peephole) for each in (_INPUT, _FORGET)])
        routine = replace(routine, symbol="lstm_state_f32.peepholes")
        return call.make(routine, gates, call.operand(_STATE), peepholes)

    return found.operator(root, emit)


def lstm_output(root: Op) -> Operator | None:
    return _gated(_LSTM_OUTPUT, root, _OUTPUT, "lstm_output_f32", _OUTPUT.peephole, ".peepholes")


def gru_update(root: Op) -> Operator | None:
    return _gated(_GRU_UPDATE, root, _UPDATE, "gru_update_f32", _CANDIDATE)


def gru_reset(root: Op) -> Operator | None:
    return _gated(_GRU_RESET, root, _RESET, "gru_reset_f32", _ADDEND)


def biased_gru_reset(root: Op) -> Operator | None:
    return _gated(_GRU_RESET + _ADDEND, root, _RESET, "gru_reset_f32", _ADDEND, ".biased")


def _match(formula: Pattern, root: Op) -> Match | None:
    found = match(formula, root)
    return found if found and read.dtype_of(root.result) == F32 else None


def _gated(
    formula: Pattern, root: Op, gate: _Gate, symbol: str, third: Pattern, suffix: str = ""
) -> Operator | None:
    """A routine of a gate, the state, and perhaps a third operand, for which it has a suffix."""
    found = _match(formula, root)
    if found is None:
        return None

    def emit(site: Site) -> LazyTensor:
        call = _Call(site, found, root)
        operands = [gate.sums(site, found), call.operand(_STATE)]
        if third not in found:
            return call.make(Cell(symbol), *operands)
        return call.make(Cell(symbol + suffix), *operands, call.operand(third))

    return found.operator(root, emit)


class _Call:
    def __init__(self, site: Site, found: Match, root: Op) -> None:
        self._site, self._found, self._result = site, found, root.result
        self._shape = read.shape_of(root.result)
        self._depth: list[RoutineLoop] = []

    def operand(self, pattern: Pattern) -> LazyTensor:
        return self._site.operand(self._found.values[pattern])

    def _in_rows(self, tensor: LazyTensor) -> LazyTensor:
        """In the result's shape, with its last axis contiguous."""
        storage = self._site.storage
        tensor = storage.strided(storage.reshaped(tensor, self._shape))
        return tensor if tensor.leaves[0].strides[-1:] in ((), (1,)) else storage.dense(tensor)

    def stacked(
        self, operand: int, tensors: Sequence[LazyTensor]
    ) -> tuple[LazyTensor, tuple[int, ...]]:
        """Tensors as one operand: the lowest in memory, and how many steps on each lies."""
        rows = _in_one_buffer(self._site.storage, [self._in_rows(each) for each in tensors])
        offsets = [each.leaves[0].view.offset for each in rows]
        step = gcd(*(offset - offsets[0] for offset in offsets)) or 4
        places = tuple((offset - min(offsets)) // step for offset in offsets)
        strides = tuple(step * (at == operand) for at in range(4))
        self._depth.append(RoutineLoop(max(places) + 1, strides, LoopRole.DEPTH, 0))
        return rows[places.index(0)], places

    def make(self, routine: Cell, *operands: LazyTensor) -> LazyTensor:
        site, storage = self._site, self._site.storage
        result = site.home(self._result, storage.allocate(self._shape, F32))
        tensors = aligned([*map(self._in_rows, operands), result])
        assert tensors is not None, "each has an axis for each dimension"
        *leaves, out = (each.leaves[0] for each in tensors)
        a, b, c = [*leaves, None][:3]
        loops = with_lane(loops_over(tensors[0].axes, a, b, c, out), 4, storage.machine.lanes)
        storage.add(request(routine, [*loops, *self._depth], a, b, c, out))
        return result


def _in_one_buffer(storage: LibraryStorage, tensors: list[LazyTensor]) -> list[LazyTensor]:
    """Tensors of one shape, as views that differ only in their offsets."""
    leaves = [each.leaves[0] for each in tensors]
    shape = (len(tensors), *tensors[0].shape)
    if all(each.is_constant for each in tensors):
        whole = viewing(storage.constant(np.stack([each.array() for each in tensors])), F32, shape)
    elif len({(leaf.view.buffer, leaf.view.terms, leaf.strides) for leaf in leaves}) == 1:
        return tensors
    else:
        whole = storage.allocate(shape, F32)
    parts = [storage.reshaped(cut(storage, whole, 0, at, 1), shape[1:]) for at in range(shape[0])]
    if not whole.is_constant:
        for tensor, part in zip(tensors, parts, strict=True):
            storage.write(tensor, part)
    return parts
