"""A tensor that is not stored yet: a kernel body over strided views of buffers.

Moving a lazy tensor (reshape, transpose, slice, broadcast, window) only changes its strides, and
applying an op only extends its body. That is all there is to fusion and to folded transposes.

A dimension of the shape may be made of several *axes*, each with its own stride, so that a
reshape need not touch memory even when the buffer lies in another order. A move that strides
cannot express gives `None`; the caller then stores the tensor densely, and moves that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Any

from rowcast.dialects.types import DType
from rowcast.passes.plan.body import Body, Detail, Node, constant_node
from rowcast.passes.plan.nest import row_major
from rowcast.passes.plan.steps import Scalar, View


@dataclass(frozen=True)
class Leaf:
    """What a `read` node reads: strides in elements along the axes, and along the reduced axes."""

    view: View
    dtype: DType
    strides: tuple[int, ...]
    reduced: tuple[int, ...] = ()


@dataclass(frozen=True)
class Axis:
    """An axis of a moved tensor: `extent` steps of `step` along the old axis `source`."""

    extent: int
    source: int | None
    step: int = 1


@dataclass(frozen=True)
class LazyTensor:
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    """The extents of the axes, none of them 1. Each dimension is a run of them."""
    order: tuple[int, ...]
    """For each axis, the stride that it would like in memory. Only their order counts."""
    leaves: tuple[Leaf, ...]
    body: tuple[Node, ...]
    reduced: tuple[int, ...] = ()
    layer: str = ""
    """The layer that does most of its work, and so is charged for its kernel."""

    @property
    def dtype(self) -> DType:
        return self.body[-1].dtype

    @property
    def is_view(self) -> bool:
        return self.body[-1].op == "read"

    @property
    def is_computed(self) -> bool:
        return len(self.body) > 1

    @property
    def is_constant(self) -> bool:
        return self.is_view and self.leaves[0].view.is_constant

    def array(self) -> Any:
        """The elements of a constant view."""
        leaf = self.leaves[0]
        return leaf.view.elements(leaf.dtype, self.axes, leaf.strides).reshape(self.shape)

    def runs(self) -> list[list[int]]:
        """The axes of each dimension."""
        runs: list[list[int]] = []
        axis = 0
        for size in self.shape:
            runs.append([])
            while size > 1:
                size //= self.axes[axis]
                runs[-1].append(axis)
                axis += 1
        return runs

    def memory_order(self) -> list[int]:
        """The dimensions from the slowest to the fastest, were the tensor stored as it likes."""
        keys = [abs(self.order[run[-1]]) if run else 0 for run in self.runs()]
        return sorted(range(len(keys)), key=lambda dim: (keys[dim] > 0, -keys[dim]))

    def transposed(self, permutation: Sequence[int]) -> "LazyTensor":
        runs = self.runs()
        axes = [axis for dim in permutation for axis in self._kept(runs[dim])]
        return self._moved([self.shape[dim] for dim in permutation], axes)

    def broadcast(self, shape: Sequence[int], dimensions: Sequence[int]) -> "LazyTensor":
        runs = dict(zip(dimensions, self.runs(), strict=True))
        axes: list[Axis] = []
        for dim, size in enumerate(shape):
            axes += self._kept(runs[dim]) if runs.get(dim) else [Axis(size, None)]
        return self._moved(shape, axes)

    def reshaped(self, shape: Sequence[int]) -> "LazyTensor | None":
        flat = replace(self, shape=(prod(self.shape),))
        cuts = _cuts(shape)
        split = flat.split(cuts) or flat.merged().split(cuts)
        return split and replace(split, shape=tuple(shape))

    def reversed(self, dimensions: Sequence[int]) -> "LazyTensor":
        runs = self.runs()
        flipped = {axis for dim in dimensions for axis in runs[dim]}
        axes = [Axis(size, at, -1 if at in flipped else 1) for at, size in enumerate(self.axes)]
        return self._moved(self.shape, axes, {axis: self.axes[axis] - 1 for axis in flipped})

    def sliced(self, dim: int, start: int, size: int, step: int = 1) -> "LazyTensor | None":
        return self.windowed(dim, start, [(size, step)])

    def windowed(
        self, dim: int, start: int, walks: Sequence[tuple[int, int]]
    ) -> "LazyTensor | None":
        """Replace a dimension by one for each (size, step); together they index it from `start`."""
        if start == 0 and list(walks) == [(self.shape[dim], 1)]:
            return self
        tensor = self.merged()
        runs = tensor.runs()
        found = _walk_run({axis: tensor.axes[axis] for axis in runs[dim]}, start, walks)
        if found is None:
            return None
        axes, starts = found
        before = [axis for run in runs[:dim] for axis in tensor._kept(run)]
        after = [axis for run in runs[dim + 1 :] for axis in tensor._kept(run)]
        shape = [*self.shape[:dim], *(size for size, _ in walks), *self.shape[dim + 1 :]]
        return tensor._moved(shape, before + axes + after, starts)

    def sliced_at(
        self, dim: int, start: int, scalar: Scalar, step: int, size: int
    ) -> "LazyTensor | None":
        """`size` elements of a dimension from the run-time position `start + scalar * step`."""
        tensor = self.merged()
        run = tensor.runs()[dim]
        if len(run) > 1:
            return None
        leaves = tuple(
            replace(
                leaf,
                view=leaf.view.stepped(scalar, step * leaf.strides[axis] * leaf.dtype.itemsize),
            )
            for leaf in tensor.leaves
            for axis in run
        )
        return replace(tensor, leaves=leaves or tensor.leaves).sliced(dim, start, size)

    def accumulated(self, kind: str, dimensions: Sequence[int]) -> "LazyTensor":
        """Reduce dimensions. The tensor must hold no reduction yet."""
        runs = self.runs()
        gone = [axis for dim in sorted(dimensions) for axis in runs[dim]]
        kept = [axis for axis in range(len(self.axes)) if axis not in gone]
        shape = tuple(size for dim, size in enumerate(self.shape) if dim not in dimensions)
        if not gone:
            return replace(self, shape=shape)
        leaves = tuple(
            replace(leaf, strides=_pick(leaf.strides, kept), reduced=_pick(leaf.strides, gone))
            for leaf in self.leaves
        )
        body = (*self.body, Node("accumulate", (len(self.body) - 1,), self.dtype, kind))
        axes, order = _pick(self.axes, kept), _pick(self.order, kept)
        return LazyTensor(shape, axes, order, leaves, body, _pick(self.axes, gone), self.layer)

    def in_row_major(self) -> "LazyTensor":
        return replace(self, order=row_major(self.axes))

    def split(self, cuts: set[int]) -> "LazyTensor | None":
        """Split axes until one ends at each of these strides of the row-major shape."""
        own = _cuts(self.axes)
        if cuts <= own:
            return self
        chain = sorted(own | cuts, reverse=True)
        if any(outer % inner for outer, inner in pairwise(chain)):
            return None
        units = row_major(self.axes)
        axes = []
        for outer, inner in pairwise(chain):
            source = next(axis for axis, unit in enumerate(units) if unit <= inner)
            axes.append(Axis(outer // inner, source, inner // units[source]))
        return self._moved(self.shape, axes)

    def merged(self) -> "LazyTensor":
        """Join the axes of each dimension wherever every leaf walks them as one."""
        axes: list[Axis] = []
        for run in self.runs():
            for axis in run:
                extent = self.axes[axis]
                if axis != run[0] and all(
                    leaf.strides[axis - 1] == leaf.strides[axis] * extent for leaf in self.leaves
                ):
                    extent *= axes.pop().extent
                axes.append(Axis(extent, axis))
        return self if len(axes) == len(self.axes) else self._moved(self.shape, axes)

    def _kept(self, run: Sequence[int]) -> list[Axis]:
        return [Axis(self.axes[axis], axis) for axis in run]

    def _moved(
        self, shape: Sequence[int], axes: Sequence[Axis], starts: dict[int, int] | None = None
    ) -> "LazyTensor":
        axes = [axis for axis in axes if axis.extent > 1]

        def strides(old: Sequence[int]) -> tuple[int, ...]:
            return tuple(0 if new.source is None else old[new.source] * new.step for new in axes)

        def move(leaf: Leaf) -> Leaf:
            skipped = sum(leaf.strides[axis] * start for axis, start in (starts or {}).items())
            view = leaf.view.moved(skipped * leaf.dtype.itemsize)
            return Leaf(view, leaf.dtype, strides(leaf.strides), leaf.reduced)

        extents = tuple(axis.extent for axis in axes)
        leaves = tuple(map(move, self.leaves))
        order = strides(self.order)
        return LazyTensor(tuple(shape), extents, order, leaves, self.body, self.reduced, self.layer)


def viewing(
    view: View, dtype: DType, shape: Sequence[int], strides: Sequence[int] | None = None
) -> LazyTensor:
    """The tensor that reads a stored tensor, by default a row-major one."""
    kept = [dim for dim, size in enumerate(shape) if size > 1]
    steps = _pick(row_major(shape) if strides is None else strides, kept)
    body = (Node("read", (), dtype, 0),)
    return LazyTensor(tuple(shape), _pick(shape, kept), steps, (Leaf(view, dtype, steps),), body)


def splat(value: Any, dtype: DType, shape: Sequence[int]) -> LazyTensor:
    axes = tuple(size for size in shape if size > 1)
    return LazyTensor(tuple(shape), axes, (0,) * len(axes), (), (constant_node(value, dtype),))


def aligned(tensors: Sequence[LazyTensor]) -> list[LazyTensor] | None:
    """Tensors of one shape, split so that they have the same axes."""
    for candidates in (tensors, [tensor.merged() for tensor in tensors]):
        cuts = set[int]().union(*(_cuts(tensor.axes) for tensor in candidates))
        split = [found for tensor in candidates if (found := tensor.split(cuts))]
        if len(split) == len(tensors):
            return split
    return None


def applied(
    op: str, operands: Sequence[LazyTensor], dtype: DType, detail: Detail = None
) -> LazyTensor | None:
    """An elementwise op on tensors; `None` if their axes clash or they hold two reductions."""
    matched = aligned(operands)
    reductions = {tensor.reduced for tensor in operands} - {()}
    if matched is None or len(reductions) > 1:
        return None
    reduced = reductions.pop() if reductions else ()
    body = Body()
    leaves: dict[Leaf, int] = {}

    def include(tensor: LazyTensor) -> int:
        def place(node: Node) -> int:
            if node.op == "read":
                leaf = tensor.leaves[node.operand]
                leaf = replace(leaf, reduced=leaf.reduced or (0,) * len(reduced))
                node = replace(node, detail=leaves.setdefault(leaf, len(leaves)))
            return body.add(node)

        return body.extend(tensor.body, place)

    result = body.add(Node(op, tuple(map(include, matched)), dtype, detail))
    if sum(node.op == "accumulate" for node in body.nodes) > 1:
        return None
    lead = max(matched, key=_claim_to_layout)
    nodes = body.finish(result)
    return LazyTensor(lead.shape, lead.axes, lead.order, tuple(leaves), nodes, reduced, lead.layer)


def summed_across_blocks(tensor: LazyTensor, dimensions: Sequence[int]) -> LazyTensor | None:
    """sum(sum(x * w) * scale) = sum(x * w * scale), for floats and a constant scale."""
    scaled = tensor.body[-1]
    if scaled.op != "multiply" or scaled.dtype.kind != "f":
        return None
    total, scale = (tensor.body[arg] for arg in scaled.args)
    if (total.op, total.detail, scale.op) != ("accumulate", "add", "read"):
        return None
    if (
        tensor.body[total.args[0]].op != "multiply"
        or not tensor.leaves[scale.operand].view.is_constant
    ):
        return None
    body = Body()
    term = body.extend(tensor.body, lambda node: node.args[0] if node == total else body.add(node))
    outer = replace(tensor, body=body.finish(term), reduced=()).accumulated("add", dimensions)
    if not outer.reduced:
        return None
    leaves = tuple(
        replace(new, reduced=new.reduced + old.reduced)
        for new, old in zip(outer.leaves, tensor.leaves, strict=True)
    )
    return replace(outer, leaves=leaves, reduced=outer.reduced + tensor.reduced)


def cut_at_narrowest(tensor: LazyTensor) -> tuple[LazyTensor, list[Node]] | None:
    """The tensor of an earlier node that is narrower than the last, if only constants join it
    afterwards. Also gives the nodes that follow; their argument 0 is that tensor."""
    body = tensor.body
    narrow = (at for at, node in enumerate(body) if node.dtype.kind != "b")
    at = min(narrow, key=lambda at: (body[at].dtype.itemsize, -at), default=-1)
    if body[at].dtype.itemsize >= tensor.dtype.itemsize or body[at].op != "convert":
        return None
    moved, tail = {at: 0}, []
    needed = {len(body) - 1}
    for position in reversed(range(len(body))):
        if position in needed and position != at:
            needed.update(body[position].args)
    for position in sorted(needed - {at}):
        node = body[position]
        if node.op in ("read", "accumulate"):
            return None
        tail.append(replace(node, args=tuple(moved[arg] for arg in node.args)))
        moved[position] = len(tail)
    head = Body()
    head.extend(body)
    return replace(tensor, body=head.finish(at)), tail


def _claim_to_layout(tensor: LazyTensor) -> tuple[bool, int, bool]:
    """A reduction has the first say in the layout, and broadcasts and constants the last."""
    size = prod(extent for extent, step in zip(tensor.axes, tensor.order, strict=True) if step)
    return bool(tensor.reduced), size, not tensor.is_constant


def _walk_run(
    extents: dict[int, int], start: int, walks: Sequence[tuple[int, int]]
) -> tuple[list[Axis], dict[int, int]] | None:
    """The axes and their starts for walks along a dimension made of these axes."""
    if not extents:
        return [Axis(size, None) for size, _ in walks], {}
    outer, *rest = extents
    if not rest:
        return [Axis(size, outer, step) for size, step in walks], {outer: start}
    inner = {axis: extents[axis] for axis in rest}
    unit = prod(inner.values())
    last = start + sum((size - 1) * step for size, step in walks)
    if start // unit == last // unit:
        found = _walk_run(inner, start % unit, walks)
        return found and (found[0], found[1] | {outer: start // unit})
    (size, step), *others = walks
    if others or unit % step or size % (unit // step) or start % unit >= step:
        return None
    if step == 1:
        whole = [Axis(extent, axis) for axis, extent in inner.items()]
        return [Axis(size // unit, outer), *whole], {outer: start // unit}
    found = _walk_run(inner, start % unit, [(unit // step, step)])
    rows = Axis(size // (unit // step), outer)
    return found and ([rows, *found[0]], found[1] | {outer: start // unit})


def _cuts(extents: Sequence[int]) -> set[int]:
    return {prod(extents), 1, *row_major(extents)}


def _pick(values: Sequence[int], positions: Sequence[int]) -> tuple[int, ...]:
    return tuple(values[position] for position in positions)
