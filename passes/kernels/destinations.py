"""Finds where a tensor should be stored so that nothing has to copy it afterwards.

A value that will be padded, concatenated or returned is computed straight into its part of the
larger buffer. That buffer is made early, when its first part is stored.
"""

from collections.abc import Mapping
from math import prod

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.passes.kernels.lazy_tensor import LazyTensor, splat
from rowcast.passes.kernels.padding import Padding, canvas, cut
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.plan.steps import Role

# A large buffer may lie in DRAM, where a transfer moves short runs one a cycle. Parts that would
# be interleaved there are better joined apart, and transposed into their place together.
_SHORTEST_RUN, _MOST_INTERLEAVED = 8, 1 << 15
# Concatenations share one buffer to this depth, which bounds the recursion; then one is copied.
# DenseNet's longest block has 64.
_DEEPEST_NESTING = 64


def padding_of(op: Op) -> Padding:
    """What a `dsp.pad` or a `dsp.convolution` adds to its first operand."""
    low, high = read.attribute(op, "low"), read.attribute(op, "high")
    if op.name == "dsp.pad":
        return Padding(low, high, read.attribute(op, "interior"))
    return Padding.around((0, *low, 0), (0, *high, 0))


def joined_into(op: Op) -> Op | None:
    """The longer concatenation of which this one is only a stretch."""
    if not read.has_one_use(op.result):
        return None
    (user,) = read.users(op.result)
    if user.name != op.name or user.block != op.block:
        return None
    return user if read.attribute(user, "dimension") == read.attribute(op, "dimension") else None


def parts_of(op: Op) -> list[Value]:
    """All the operands of a tree of concatenations."""
    parts, waiting = [], list(op.operands)[::-1]
    while waiting:
        operand = waiting.pop()
        inner = read.producer(operand, op.name)
        if inner and joined_into(inner):
            waiting += list(inner.operands)[::-1]
        else:
            parts.append(operand)
    return parts


class Destinations:
    def __init__(self, storage: Storage, outputs: Mapping[int, LazyTensor]) -> None:
        """`outputs` holds the buffers of @main's results, by their position."""
        self._storage, self._outputs = storage, outputs
        self.padded: dict[Op, tuple[LazyTensor, LazyTensor]] = {}
        """The buffer that an op pads into, and its middle."""
        self._joined: dict[Op, tuple[LazyTensor, list[LazyTensor]]] = {}
        self._roots: dict[Op, Op] = {}
        self._place_of_part: dict[tuple[Op, Value], LazyTensor] = {}
        self._depth = 0

    def find(self, value: Value, tensor: LazyTensor) -> LazyTensor | None:
        """A place for `value`, whose layout is that of `tensor` where it may be."""
        op = read.producer(value)
        for use in value.uses:
            user = use.owner.operation
            if op is None or user.block != op.block:
                continue
            place = self._offered_by(user, use.operand_number, value, tensor)
            # Only a value with no other reader may live in DRAM.
            if place and (
                place.leaves[0].view.buffer.role is not Role.OUTPUT or read.has_one_use(value)
            ):
                return place
        return None

    def concatenated(self, op: Op, like: LazyTensor) -> tuple[LazyTensor, list[LazyTensor]]:
        """The buffer of a concatenation, and the place of each of its parts."""
        if op not in self._joined:
            dim, shape = read.attribute(op, "dimension"), read.shape_of(op.result)
            order = like.memory_order()
            model = self._storage.allocate(shape, like.dtype, order)
            self._depth += 1
            whole = (self._depth <= _DEEPEST_NESTING and self.find(op.result, model)) or model
            self._depth -= 1
            parts = parts_of(op)
            sizes = [read.shape_of(part)[dim] for part in parts]
            interleaved = whole.memory_order()[-1] == dim and max(sizes) < _SHORTEST_RUN
            if interleaved and prod(shape) > _MOST_INTERLEAVED:
                whole = model
            places, start = [], 0
            for part, size in zip(parts, sizes, strict=True):
                places.append(cut(self._storage, whole, dim, start, size))
                self._place_of_part.setdefault((op, part), places[-1])
                start += size
            self._joined[op] = whole, places
        return self._joined[op]

    def _offered_by(
        self, user: Op, position: int, value: Value, tensor: LazyTensor
    ) -> LazyTensor | None:
        match user.name:
            case "func.return":
                return self._outputs.get(position)
            case "dsp.reshape" if read.has_one_use(user.result):
                (use,) = user.result.uses
                returned = use.owner.operation.name == "func.return"
                output = self._outputs.get(use.operand_number) if returned else None
                return output and output.reshaped(tensor.shape)
            case "dsp.concatenate":
                root = self._root_of(user)
                self.concatenated(root, tensor)
                return self._place_of_part[root, value]
            case "dsp.pad" | "dsp.convolution" if position == 0:
                return self._middle(user, tensor)
        return None

    def _root_of(self, op: Op) -> Op:
        """The whole concatenation of which an op is a stretch."""
        path = [op]
        while op not in self._roots and (outer := joined_into(op)):
            path.append(op := outer)
        root = self._roots.get(op, op)
        self._roots.update(dict.fromkeys(path, root))
        return root

    def _middle(self, op: Op, tensor: LazyTensor) -> LazyTensor | None:
        padding = padding_of(op)
        if op.name == "dsp.convolution":
            filler, tensor = tensor.dtype.type(0), tensor.in_row_major()
        else:
            filler = read.constant_of(op.operands[1])
        if filler is None or padding.cuts or not padding.adds:
            return None
        self.padded[op] = canvas(self._storage, tensor, splat(filler, tensor.dtype, ()), padding)
        return self.padded[op][1]
