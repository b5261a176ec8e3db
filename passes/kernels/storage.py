"""Turns lazy tensors into kernels that store them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from rowcast.dialects.dsp.elementwise import overflow_message
from rowcast.dialects.types import I32, DType
from rowcast.passes.kernels.lazy_tensor import (
    LazyTensor,
    Leaf,
    aligned,
    applied,
    cut_at_narrowest,
    splat,
    viewing,
)
from rowcast.passes.plan.body import Body, Detail, Node
from rowcast.passes.plan.nest import Access, Nest, row_major
from rowcast.passes.plan.steps import (
    Buffer,
    Call,
    CheckOverflow,
    Load,
    Role,
    Scalar,
    Step,
    View,
    constant_buffer,
)


@dataclass(frozen=True)
class _Loop:
    extent: int
    strides: tuple[int, ...]
    """One for each leaf, and then the destination's."""


class Storage:
    """Collects the steps of a program, as tensors are stored."""

    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.steps: list[Step] = []
        self.layer = ""
        self._relaid: dict[tuple[View, tuple[int, ...], tuple[int, ...]], View] = {}

    @contextmanager
    def block(self) -> Iterator[list[Step]]:
        """Collect the steps of a nested block."""
        outer, self.steps = self.steps, []
        try:
            yield self.steps
        finally:
            self.steps = outer

    def allocate(
        self, shape: Sequence[int], dtype: DType, memory_order: Sequence[int] | None = None
    ) -> LazyTensor:
        """A new tensor, whose dimensions lie in the given order, the slowest first."""
        buffer = Buffer(Role.TEMPORARY, dtype, prod(shape))
        order = range(len(shape)) if memory_order is None else memory_order
        return viewing(View(buffer), dtype, shape, _strides_in(order, shape))

    def like(self, tensor: LazyTensor, dtype: DType) -> LazyTensor:
        """A new tensor of a lazy tensor's shape, laid out as suits that tensor."""
        tensor = tensor.merged()
        if not all(tensor.order):
            tensor = tensor.in_row_major()
        order = sorted(range(len(tensor.axes)), key=lambda axis: -abs(tensor.order[axis]))
        return replace(self.allocate(tensor.axes, dtype, order), shape=tensor.shape)

    def store(self, tensor: LazyTensor) -> LazyTensor:
        """Compute a lazy tensor into a new buffer."""
        stored = self.like(tensor, tensor.dtype)
        self.write(tensor.merged(), stored)
        return stored

    def without_reduction(self, tensor: LazyTensor) -> LazyTensor:
        """Store a reduction. Of one whose tail narrows and widens again, the narrow values."""
        parts = cut_at_narrowest(tensor)
        if parts is None:
            return self.store(tensor)
        result, tail = parts
        values = [self.store(result)]
        for node in tail:
            if node.op == "constant":
                values.append(splat(node.value, node.dtype, tensor.shape))
            else:
                operands = [values[arg] for arg in node.args]
                values.append(self.apply(node.op, operands, node.dtype, node.detail))
        return values[-1]

    def view(self, tensor: LazyTensor) -> LazyTensor:
        return tensor if tensor.is_view else self.store(tensor)

    def dense(self, tensor: LazyTensor) -> LazyTensor:
        """The tensor as a row-major view, which is copied only if it is not one already."""
        if tensor.is_view and tensor.leaves[0].strides == row_major(tensor.axes):
            return viewing(tensor.leaves[0].view, tensor.dtype, tensor.shape)
        if tensor.is_constant:
            return viewing(View(constant_buffer(tensor.array())), tensor.dtype, tensor.shape)
        return self.store(tensor.in_row_major()).merged()

    def moved(
        self, tensor: LazyTensor, move: Callable[[LazyTensor], LazyTensor | None]
    ) -> LazyTensor:
        """Apply a slice or a window, which may need the tensor stored first."""
        result = move(tensor) or move(self._with_one_axis_each(tensor))
        assert result is not None, "a dense view takes every move"
        return result

    def _with_one_axis_each(self, tensor: LazyTensor) -> LazyTensor:
        """Dense, with its dimensions in the order that it has, so that nothing is transposed."""
        order = tensor.memory_order() if all(tensor.order) else list(range(len(tensor.shape)))
        return self.dense(tensor.transposed(order)).transposed(np.argsort(order).tolist())

    def reshaped(self, tensor: LazyTensor, shape: Sequence[int]) -> LazyTensor:
        result = tensor.reshaped(shape) or self.dense(tensor).reshaped(shape)
        assert result is not None, "a dense view takes every shape"
        return result

    def apply(
        self, op: str, operands: Sequence[LazyTensor], dtype: DType, detail: Detail = None
    ) -> LazyTensor:
        """An elementwise op. Operands that cannot share a kernel are stored, from the last."""
        # Only a store narrows with a check, so a `narrow` ends its kernel.
        operands = [self.store(each) if each.body[-1].op == "narrow" else each for each in operands]
        reductions = [at for at, operand in enumerate(operands) if operand.reduced]
        remedies = [(self.without_reduction, at) for at in reversed(reductions[1:])]
        remedies += [(self.dense, at) for at in reversed(range(len(operands)))]
        while (result := applied(op, operands, dtype, detail)) is None:
            remedy, at = remedies.pop(0)
            operands[at] = remedy(operands[at])
        return result if result.reduced else replace(result, layer=self.layer)

    def convert(self, tensor: LazyTensor, dtype: DType) -> LazyTensor:
        return tensor if tensor.dtype == dtype else self.apply("convert", [tensor], dtype)

    def fetch(self, tensor: LazyTensor) -> Scalar:
        """A tensor of one element, as an i32 for addresses and branches."""
        load = Load(Scalar(), self.view(self.convert(tensor, I32)).leaves[0].view, self.layer)
        self.steps.append(load)
        return load.scalar

    def write(self, tensor: LazyTensor, destination: LazyTensor) -> None:
        """Add the kernel that computes `tensor` into the view `destination`."""
        if 0 in tensor.shape:
            return
        pair = aligned([tensor, destination]) or aligned([self.dense(tensor), destination])
        assert pair is not None, "a dense view aligns with anything"
        tensor, destination = pair
        target = replace(destination.leaves[0], reduced=(0,) * len(tensor.reduced))
        if (last := tensor.body[-1]).op == "narrow":
            # Without the reader's name, equal kernels of different layers share their code.
            nameless = (*tensor.body[:-1], replace(last, detail=""))
            call = self._kernel(replace(tensor, body=nameless), target)
            self.steps += [call, CheckOverflow(overflow_message(str(last.detail)), call.layer)]
        elif not (tensor.is_view and tensor.leaves[0] == target):
            self.steps.append(self._kernel(tensor, target))

    def _kernel(self, tensor: LazyTensor, target: Leaf) -> Call:
        leaves = [*(leaf for leaf in tensor.leaves if leaf != target), target]
        parallel = _loops(tensor.axes, [leaf.strides for leaf in leaves], lead=-1)
        lead = max(range(len(leaves)), key=lambda at: _claim_to_lead(leaves[at]))
        reduced = _loops(tensor.reduced, [leaf.reduced for leaf in leaves], lead)

        views = [leaf.view for leaf in leaves]
        loops = parallel + reduced
        for at, leaf in enumerate(leaves):
            if leaf.view.is_constant:
                views[at], loops = self._relay(leaf, at, loops)
        parallel, reduced = _joined(loops[: len(parallel)]), _joined(loops[len(parallel) :])
        loops = parallel + reduced

        body = Body()

        def place(node: Node) -> int:
            if node.op == "read":
                node = replace(node, detail=leaves.index(tensor.leaves[node.operand]))
            return body.add(node)

        nodes = body.finish(body.extend(tensor.body, place))
        operands = tuple(
            Access(leaf.dtype, tuple(loop.strides[at] for loop in loops))
            for at, leaf in enumerate(leaves)
        )
        nest = Nest(tuple(loop.extent for loop in loops), len(parallel), operands, nodes)
        return Call(nest, tuple(views), tensor.layer or self.layer)

    def _relay(self, leaf: Leaf, at: int, loops: list[_Loop]) -> tuple[View, list[_Loop]]:
        """Copy a constant into the order of the loops, so that it keeps none of them apart."""
        extents = tuple(loop.extent if loop.strides[at] else 1 for loop in loops)
        strides = tuple(loop.strides[at] for loop in loops)
        if prod(extents) * leaf.dtype.itemsize > leaf.view.buffer.nbytes:
            return leaf.view, loops
        walked = [(size, step) for size, step in zip(extents, strides, strict=True) if step]
        key = leaf.view, tuple(size for size, _ in walked), tuple(step for _, step in walked)
        if key not in self._relaid:
            elements = leaf.view.elements(leaf.dtype, extents, strides)
            self._relaid[key] = View(constant_buffer(elements))
        relaid = [
            _Loop(loop.extent, (*loop.strides[:at], old and new, *loop.strides[at + 1 :]))
            for loop, old, new in zip(loops, strides, row_major(extents), strict=True)
        ]
        return self._relaid[key], relaid


def _strides_in(order: Sequence[int], shape: Sequence[int]) -> list[int]:
    strides = dict(zip(order, row_major([shape[dim] for dim in order]), strict=True))
    return [strides[dim] for dim in range(len(shape))]


def _claim_to_lead(leaf: Leaf) -> tuple[bool, int]:
    """Reduced loops follow the run-time operand that most of them walk."""
    walked = sum(map(bool, leaf.reduced))
    return walked > 0 and not leaf.view.is_constant, walked


def _loops(extents: Sequence[int], strides: list[tuple[int, ...]], lead: int) -> list[_Loop]:
    """The loops over some axes, the one with the leading leaf's smallest stride innermost."""
    loops = [
        _Loop(extent, tuple(leaf[axis] for leaf in strides)) for axis, extent in enumerate(extents)
    ]
    return sorted(loops, key=lambda loop: -abs(loop.strides[lead]))


def _joined(loops: list[_Loop]) -> list[_Loop]:
    joined: list[_Loop] = []
    for loop in loops:
        extent = loop.extent
        if joined and joined[-1].strides == tuple(stride * extent for stride in loop.strides):
            extent *= joined.pop().extent
        joined.append(_Loop(extent, loop.strides))
    return joined
