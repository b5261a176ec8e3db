"""Forms a graph's kernels as calls of routines, an operator at a time. The rest is compiled."""

from collections.abc import Callable, Container
from functools import partial

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.dsp import ELEMENTWISE, OPS
from rowcast.dialects.dsp.elementwise import overflow_message
from rowcast.dialects.read import Op
from rowcast.dialects.types import F16
from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.builder import KernelBuilder
from rowcast.passes.kernels.destinations import Destinations, padding_of
from rowcast.passes.kernels.lazy_tensor import LazyTensor
from rowcast.passes.plan.steps import CheckOverflow
from rowcast.passes.settings import Settings
from rowcast.targets.dsp.library.operators import (
    cells,
    elementwise,
    indexing,
    int8_elementwise,
    int8_products,
    products,
    reductions,
    requantising,
)
from rowcast.targets.dsp.library.operators.site import Operator, Site
from rowcast.targets.dsp.library.storage import LibraryStorage, NoRoutineError

_Finder = Callable[[Op], Operator | None]

# The larger patterns come first, as each op belongs to one operator.
_FINDERS: list[_Finder] = [
    int8_elementwise.byte_softmax,
    int8_elementwise.byte_sum,
    int8_elementwise.byte_function,
    int8_products.requantised_product,
    int8_products.byte_product,
    requantising.rescaling,
    reductions.softmax,
    reductions.layer_norm,
    cells.lstm_state,
    cells.gru_update,
    cells.lstm_output,
    cells.biased_gru_reset,
    cells.gru_reset,
    indexing.range_check,
    elementwise.changed_if_negative,
    elementwise.larger_of_scaled,
    products.convolution,
    products.dot,
    reductions.reduction,
    indexing.gather,
]


class LibraryBuilder(KernelBuilder):
    storage: LibraryStorage

    def __init__(
        self, module: ir.Module, machine: Machine, settings: Settings, own: Container[str] = ()
    ) -> None:
        super().__init__(module, settings)
        self.storage = LibraryStorage(machine)
        self.destinations = _LibraryDestinations(self.storage, self._outputs)
        self._site = Site(self.storage, self.destinations, self.tensors)
        self._operators = _find_operators(self.main, own)

    def tensor_of(self, op: Op) -> LazyTensor | None:
        operator = self._operators.get(op)
        if operator is None:
            return super().tensor_of(op)
        if op != operator.ops[-1]:
            return None
        self.storage.layer = operator.layer or self.storage.layer
        try:
            result = operator.emit(self._site)
        except NoRoutineError:
            return self._compiled(operator)
        # Routines set the overflow flag whenever they round to fp16, be it the model's own type.
        if result is not None and result.dtype == F16:
            is_checked = op.name == "dsp.narrow"
            message = overflow_message(read.attribute(op, "reader")) if is_checked else ""
            self.storage.steps.append(CheckOverflow(message, self.storage.layer))
        return result

    def _compiled(self, operator: Operator) -> LazyTensor | None:
        for op in operator.ops[:-1]:
            tensor = super().tensor_of(op)
            assert tensor is not None, "each op of an operator gives a tensor"
            is_shared = tensor.is_computed and not read.has_one_use(op.result)
            self.tensors[op.result] = self.storage.store(tensor) if is_shared else tensor
        return super().tensor_of(operator.ops[-1])


class _LibraryDestinations(Destinations):
    _storage: LibraryStorage

    def _middle(self, op: Op, tensor: LazyTensor) -> LazyTensor | None:
        """Our convolutions read any layout, so their padding keeps that of its operand."""
        if not products.takes_convolution(op):
            return super()._middle(op, tensor)
        padding = padding_of(op)
        if padding.cuts or not padding.adds:
            return None
        self.padded[op] = products.zero_canvas(self._storage, op, tensor)
        return self.padded[op][1]


def _find_operators(main: Op, own: Container[str]) -> dict[Op, Operator]:
    """The operator of each op that has one."""
    ops = [op for op in read.walk(main) if op.name in OPS and not _has_empty_tensors(op)]
    found: dict[Op, Operator] = {}
    finders: list[_Finder] = [*_FINDERS, partial(elementwise.elementwise, own=own)]
    for find in finders:
        for op in ops:
            operator = None if op in found else find(op)
            if operator and not any(member in found for member in operator.ops):
                found.update(dict.fromkeys(operator.ops, operator))

    # A layer's arithmetic is compiled as a whole, and so is fused, if any of it must be.
    mixed = {read.layer_of(op) for op in ops if op.name in ELEMENTWISE and op not in found}
    return {
        op: operator
        for op, operator in found.items()
        if operator.layer not in mixed or any(each.name not in ELEMENTWISE for each in operator.ops)
    }


def _has_empty_tensors(op: Op) -> bool:
    values = (*op.operands, *op.results)
    tensors = (value for value in values if isinstance(value.type, ir.RankedTensorType))
    return any(0 in read.shape_of(tensor) for tensor in tensors)
