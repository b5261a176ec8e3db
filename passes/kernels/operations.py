"""The lazy tensor of each `dsp` op, given those of its operands."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.dsp import ELEMENTWISE, OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import BOOL, I32, DType
from rowcast.passes.kernels import control, fusion, indexing, products, winograd
from rowcast.passes.kernels.control import Position, Scalars
from rowcast.passes.kernels.destinations import Destinations, joined_into, padding_of, parts_of
from rowcast.passes.kernels.in_place import InPlace
from rowcast.passes.kernels.lazy_tensor import LazyTensor, splat, summed_across_blocks, viewing
from rowcast.passes.kernels.padding import cut, pad
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.plan import steps
from rowcast.passes.plan.body import lane_type
from rowcast.passes.plan.steps import View, constant_buffer
from rowcast.support.errors import FormatError


@dataclass(frozen=True)
class Operations:
    storage: Storage
    destinations: Destinations
    tensors: dict[Value, LazyTensor]
    scalars: Scalars
    state: InPlace
    room_for_weights: int

    def tensor_of(self, op: Op) -> LazyTensor | None:
        """The tensor of an op's result; None if it gives no tensor, or has no need of one."""
        if op.name == "arith.constant" or (op.name == "dsp.concatenate" and joined_into(op)):
            return None
        if op.name not in OPS:
            raise FormatError(f"form-kernels cannot lower {op.name}")
        operands = [self.tensors[value] for value in op.operands if value in self.tensors]
        if op.name == "dsp.check":
            self._check(operands[0], read.attribute(op, "message"))
            return None
        if op.name == "dsp.to_scalar":
            self.scalars.flags[op.result] = self.storage.fetch(operands[0])
            return None
        shape, dtype = read.shape_of(op.result), read.dtype_of(op.result)
        if 0 in shape:
            return splat(0, dtype, shape)
        if op.name in ELEMENTWISE:
            return self._elementwise(op, operands, dtype)
        match OPS[op.name].group:
            case Group.MOVEMENT:
                return self._move(op, operands, shape)
            case Group.INDEXING:
                return self._index(op, operands, shape)
            case Group.PRODUCT | Group.REDUCTION:
                total = self._reduce(op, operands, dtype)
                return self.storage.convert(replace(total, layer=self.storage.layer), dtype)
        return self._source(op, shape, dtype)

    def _source(self, op: Op, shape: tuple[int, ...], dtype: DType) -> LazyTensor:
        if op.name == "dsp.from_scalar":
            cell = self.storage.allocate((), I32)
            counter = self.scalars.counters[op.operands[0]]
            self.storage.steps.append(steps.Store(counter, cell.leaves[0].view, self.storage.layer))
            return cell
        if op.name == "dsp.iota":
            dim = read.attribute(op, "dimension")
            ramp = View(constant_buffer(np.arange(shape[dim]).astype(dtype)))
            return viewing(ramp, dtype, [shape[dim]]).broadcast(shape, [dim])
        value = read.attribute(op, "value")
        if compact(value).size == 1:
            return splat(value.flat[0], dtype, shape)
        return viewing(View(constant_buffer(value)), dtype, shape)

    def _elementwise(self, op: Op, operands: list[LazyTensor], dtype: DType) -> LazyTensor:
        if OPS[op.name].group is Group.EXPANDED:
            for at, value in enumerate(op.operands):
                if fusion.leaves_lanes_empty(self.tensors[value]):
                    self.tensors[value] = self.storage.store(self.tensors[value])
                operands[at] = self.tensors[value]
        details = (read.attribute(op, name) for name in OPS[op.name].attributes)
        detail = next(details, None)
        detail = detail.tobytes() if isinstance(detail, np.ndarray) else detail
        return self.storage.apply(op.name.removeprefix("dsp."), operands, dtype, detail)

    def _move(self, op: Op, operands: list[LazyTensor], shape: tuple[int, ...]) -> LazyTensor:
        storage, given = self.storage, read.parameters(op)
        if op.name == "dsp.concatenate":
            parts = [self.tensors[part] for part in parts_of(op)]
            whole, places = self.destinations.concatenated(op, max(parts, key=_claim_to_lay_out))
            # The parts that a transfer may bring go first, so that no kernel holds those up.
            pairs = zip(parts, places, strict=True)
            for part, place in sorted(pairs, key=lambda pair: not _is_port(pair[0])):
                storage.write(part, place)
            return whole
        operand = operands[0]
        match op.name:
            case "dsp.reshape":
                return storage.reshaped(operand, shape)
            case "dsp.transpose":
                return operand.transposed(given["permutation"])
            case "dsp.reverse":
                return operand.reversed(given["dimensions"])
            case "dsp.pad":
                return self._padded(op, operand, operands[1])
            case "dsp.broadcast_in_dim":
                if operand.is_computed and prod(shape) > prod(operand.shape):
                    operand = storage.store(operand)
                return operand.broadcast(shape, given["dimensions"])
        for dim, (start, step) in enumerate(zip(given["starts"], given["strides"], strict=True)):
            operand = cut(storage, operand, dim, start, shape[dim], step)
        return operand

    def _padded(self, op: Op, operand: LazyTensor, filler: LazyTensor) -> LazyTensor:
        if 0 in operand.shape:
            return self.storage.view(filler).broadcast(read.shape_of(op.result), [])
        if op in self.destinations.padded:
            whole, middle = self.destinations.padded[op]
            self.storage.write(operand, middle)
            return whole
        filler = self.storage.store(filler) if filler.is_computed else filler
        return pad(self.storage, operand, filler, padding_of(op))

    def _index(self, op: Op, operands: list[LazyTensor], shape: tuple[int, ...]) -> LazyTensor:
        storage, given = self.storage, read.parameters(op)
        if op.name == "dsp.gather":
            return indexing.gather(storage, operands[0], operands[1], given["axis"])
        if op.name == "dsp.scatter":
            base, indices, updates = operands
            if 0 in updates.shape:
                return base
            if self.state.may_update(op, base, updates):
                return self.state.scatter(base, indices, updates, given["combine"])
            return indexing.scatter(storage, base, indices, updates, given["combine"])
        whole, dim = operands[0], given["dimension"]
        if op.name == "dsp.dynamic_slice":
            return self._window(whole, op.operands[1], dim, shape[dim])
        update = operands[1]
        is_state = self.state.may_update(op, whole, update, dim)
        if not (is_state or control.updates_in_place(op)):
            whole = storage.store(whole.in_row_major()).merged()
        if all(update.shape):
            place = self._window(whole, op.operands[2], dim, update.shape[dim])
            (self.state.write if is_state else storage.write)(update, place)
        return whole

    def _window(self, whole: LazyTensor, start: Value, dim: int, size: int) -> LazyTensor:
        last = whole.shape[dim] - size
        counted = control.counted_position(start, self.scalars.counters)
        if counted and counted.stays_within(last):
            at = counted
        else:
            clamped = indexing.clamped(self.storage, self.tensors[start], last)
            at = Position(self.storage.fetch(clamped))
        return self.storage.moved(
            whole, lambda tensor: tensor.sliced_at(dim, at.start, at.scalar, at.step, size)
        )

    def _reduce(self, op: Op, operands: list[LazyTensor], dtype: DType) -> LazyTensor:
        """A product or a reduction, in the 32-bit type in which it is accumulated."""
        storage, given, wide = self.storage, read.parameters(op), lane_type(dtype)
        if op.name == "dsp.dot_general":
            left, right = (
                products.DotSide(operand, given[f"{side}_batching"], given[f"{side}_contracting"])
                for operand, side in zip(operands, ("lhs", "rhs"), strict=True)
            )
            return products.dot(storage, left, right, wide)
        if op.name == "dsp.convolution":
            image, weights = operands
            image = self._padded(op, image.in_row_major(), splat(0, image.dtype, ()))
            window = products.Window(weights.shape[:-2], given["strides"], given["dilations"])
            if winograd.TILES in op.attributes:
                tiles = read.attribute(op, winograd.TILES)
                return winograd.convolution(
                    storage, image, weights.array(), window, tiles, self.room_for_weights
                )
            return products.convolution(storage, image, weights, window, given["groups"], wide)
        (term,) = operands
        dimensions = given.get("dimensions")
        if dimensions is None:
            window = products.Window(given["window"], given["strides"], given["dilations"])
            term = products.windows(storage, storage.view(term), window)
            dimensions = range(len(window.sizes), len(term.shape))
        elif given["kind"] == "add" and (whole := summed_across_blocks(term, dimensions)):
            return whole
        elif term.reduced:
            term = storage.without_reduction(term)
        kind = given["kind"]
        if dtype == BOOL:
            kind = {"and": "minimum", "or": "maximum"}[kind]
        return storage.convert(term, wide).accumulated(kind, dimensions)

    def _check(self, condition: LazyTensor, message: str) -> None:
        holds, layer = self.storage.fetch(condition), self.storage.layer
        failing = [*self.state.undoing(), steps.Trap(message, layer)]
        self.storage.steps.append(steps.If(holds, [], failing, layer))


def _is_port(part: LazyTensor) -> bool:
    return part.is_view and part.leaves[0].view.buffer.role is steps.Role.INPUT


def _claim_to_lay_out(part: LazyTensor) -> tuple[bool, int]:
    return bool(part.leaves) and not part.is_constant, prod(part.shape)
