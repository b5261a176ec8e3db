"""`form-kernels`: fuses a tensor graph into kernels, and gives its tensors buffers.

Each value becomes a formula, and is stored only when it must be: when several kernels read it,
or when a product or a window would read its elements more than once.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.dsp import ELEMENTWISE, OPS, Group
from rowcast.dialects.ports import Port, read_ports
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import BOOL, I32
from rowcast.intrinsics.errors import FormatError
from rowcast.passes.kernels import control, fusion, indexing, products
from rowcast.passes.kernels import plan as steps
from rowcast.passes.kernels.control import Position
from rowcast.passes.kernels.formula import Formula, splat, viewing
from rowcast.passes.kernels.nest import DType, lane_type
from rowcast.passes.kernels.padding import cut, pad
from rowcast.passes.kernels.plan import Buffer, Plan, Role, Scalar, Step, View, constant_buffer
from rowcast.passes.kernels.plan_ir import write_plan
from rowcast.passes.kernels.rooms import Rooms, joined_into, padding_of, parts_of
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.manager import Pass
from rowcast.passes.settings import Settings


def form_kernels(module: ir.Module, settings: Settings) -> None:
    write_plan(module, Former(module, settings).plan())


FORM_KERNELS = Pass(
    "form-kernels",
    "Fuse ops into loop nests, fold moves into strides, and assign buffers.",
    form_kernels,
)


class Former:
    """Walks @main once. A subclass may take over some ops by extending `formula_of`."""

    def __init__(self, module: ir.Module, settings: Settings) -> None:
        self.main, self.ports = read.function_named(module), read_ports(module)
        self.fuses = settings.fusion
        self.storage = Storage()
        self.formulas: dict[Value, Formula] = {}
        self._counters: dict[Value, Position] = {}
        self._flags: dict[Value, Scalar] = {}
        self._port_buffers: list[Buffer] = []
        self._outputs = {
            at: self._port(Role.OUTPUT, self.ports.outputs.index(port), port)
            for at, port in enumerate(self.ports.results)
            if not port.is_state
        }
        self.rooms = Rooms(self.storage, self._outputs)

    def plan(self) -> Plan:
        arguments = {
            port: self._port(Role.STATE, self.ports.state.index(port), port)
            if port.is_state
            else self._port(Role.INPUT, self.ports.inputs.index(port), port)
            for port in self.ports.arguments
        }
        block = read.body_of(self.main)
        results = self._block(block, list(arguments.values()))
        for at, output in self._outputs.items():
            source = read.producer(read.terminator_of(block).operands[at])
            self.storage.layer = read.layer_of(source) if source else ""
            self.storage.write(results[at], output)
        state = {port.name: formula for port, formula in arguments.items() if port.is_state}
        updates = {port.updates: results[at] for at, port in enumerate(self.ports.results)}
        control.assign(self.storage, [updates[name] for name in state], list(state.values()))
        plan = Plan(self.storage.steps, self._port_buffers)
        _drop_unread(plan)
        return plan

    def _port(self, role: Role, number: int, port: Port) -> Formula:
        data = None if port.initial is None else np.ascontiguousarray(port.initial).ravel()
        buffer = Buffer(role, port.type.dtype, port.type.size, f"{role}.{number}", data)
        self._port_buffers.append(buffer)
        return viewing(View(buffer), buffer.dtype, port.type.shape)

    def _block(self, block: ir.Block, arguments: Sequence[Formula]) -> list[Formula]:
        """Form a block whose last arguments are these, and give the tensors that it yields."""
        self.formulas.update(zip(reversed(block.arguments), reversed(arguments), strict=False))
        unstored = fusion.used_by_one_kernel(block) if self.fuses else set()
        *ops, terminator = read.ops_in(block)
        for op in ops:
            self.storage.layer = read.layer_of(op) or self.storage.layer
            if op.name.startswith("scf."):
                self.formulas.update(zip(op.results, self._control(op), strict=True))
            elif (formula := self.formula_of(op)) is not None:
                if formula.is_computed and (op.result not in unstored or fusion.is_full(formula)):
                    formula = self.store(op.result, formula)
                self.formulas[op.result] = formula
        return [self.formulas[value] for value in terminator.operands if value in self.formulas]

    def store(self, value: Value, formula: Formula) -> Formula:
        room = self.rooms.find(value, formula)
        if room is None:
            return self.storage.store(formula)
        self.storage.write(formula, room)
        return room

    def formula_of(self, op: Op) -> Formula | None:
        """The formula of an op's result; None if it gives no tensor, or has no need of one."""
        if op.name == "arith.constant" or (op.name == "dsp.concatenate" and joined_into(op)):
            return None
        if op.name not in OPS:
            raise FormatError(f"form-kernels cannot lower {op.name}")
        operands = [self.formulas[value] for value in op.operands if value in self.formulas]
        if op.name == "dsp.check":
            failure: list[Step] = [steps.Trap(read.attribute(op, "message"), self.storage.layer)]
            self._add(steps.If(self._fetch(operands[0]), [], failure, self.storage.layer))
            return None
        if op.name == "dsp.to_scalar":
            self._flags[op.result] = self._fetch(operands[0])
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

    def _source(self, op: Op, shape: tuple[int, ...], dtype: DType) -> Formula:
        if op.name == "dsp.from_scalar":
            cell = self.storage.allocate((), I32)
            counter = self._counters[op.operands[0]].scalar
            self._add(steps.Put(counter, cell.leaves[0].view, self.storage.layer))
            return cell
        if op.name == "dsp.iota":
            dim = read.attribute(op, "dimension")
            ramp = View(constant_buffer(np.arange(shape[dim]).astype(dtype)))
            return viewing(ramp, dtype, [shape[dim]]).broadcast(shape, [dim])
        value = read.attribute(op, "value")
        if compact(value).size == 1:
            return splat(value.flat[0], dtype, shape)
        return viewing(View(constant_buffer(value)), dtype, shape)

    def _elementwise(self, op: Op, operands: list[Formula], dtype: DType) -> Formula:
        if OPS[op.name].group is Group.EXPANDED:
            for at, value in enumerate(op.operands):
                if fusion.leaves_lanes_empty(self.formulas[value]):
                    self.formulas[value] = self.storage.store(self.formulas[value])
                operands[at] = self.formulas[value]
        detail = read.attribute(op, "direction") if op.name == "dsp.compare" else None
        return self.storage.apply(op.name.removeprefix("dsp."), operands, dtype, detail)

    def _move(self, op: Op, operands: list[Formula], shape: tuple[int, ...]) -> Formula:
        storage, given = self.storage, read.parameters(op)
        if op.name == "dsp.concatenate":
            parts = [self.formulas[part] for part in parts_of(op)]
            whole, rooms = self.rooms.concatenated(op, max(parts, key=_claim_to_lay_out))
            for part, room in zip(parts, rooms, strict=True):
                storage.write(part, room)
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

    def _padded(self, op: Op, operand: Formula, filler: Formula) -> Formula:
        if 0 in operand.shape:
            return self.storage.view(filler).broadcast(read.shape_of(op.result), [])
        if op in self.rooms.padded:
            whole, middle = self.rooms.padded[op]
            self.storage.write(operand, middle)
            return whole
        filler = self.storage.store(filler) if filler.is_computed else filler
        return pad(self.storage, operand, filler, padding_of(op))

    def _index(self, op: Op, operands: list[Formula], shape: tuple[int, ...]) -> Formula:
        storage, given = self.storage, read.parameters(op)
        if op.name == "dsp.gather":
            return indexing.gather(storage, operands[0], operands[1], given["axis"])
        if op.name == "dsp.scatter":
            base, indices, updates = operands
            if 0 in updates.shape:
                return base
            return indexing.scatter(storage, base, indices, updates, given["combine"])
        whole, dim = operands[0], given["dimension"]
        if op.name == "dsp.dynamic_slice":
            return self._window(whole, op.operands[1], dim, shape[dim])
        if not control.updates_in_place(op):
            whole = storage.store(whole.in_row_major()).merged()
        update = operands[1]
        if all(update.shape):
            storage.write(update, self._window(whole, op.operands[2], dim, update.shape[dim]))
        return whole

    def _window(self, whole: Formula, start: Value, dim: int, size: int) -> Formula:
        last = whole.shape[dim] - size
        counted = control.counted_position(start, self._counters)
        if counted and counted.stays_within(last):
            at = counted
        else:
            clamped = indexing.clamped(self.storage, self.formulas[start], last)
            at = Position(self._fetch(clamped), last + 1)
        return self.storage.moved(
            whole, lambda formula: formula.sliced_at(dim, at.start, at.scalar, at.step, size)
        )

    def _reduce(self, op: Op, operands: list[Formula], dtype: DType) -> Formula:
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
            return products.convolution(storage, image, weights, window, given["groups"], wide)
        (term,) = operands
        dimensions = given.get("dimensions")
        if dimensions is None:
            window = products.Window(given["window"], given["strides"], given["dilations"])
            term = products.windows(storage, storage.view(term), window)
            dimensions = range(len(window.sizes), len(term.shape))
        elif term.reduced:
            term = storage.store(term)
        kind = given["kind"]
        if dtype == BOOL:
            kind = {"and": "minimum", "or": "maximum"}[kind]
        return storage.convert(term, wide).accumulated(kind, dimensions)

    def _control(self, op: Op) -> list[Formula]:
        return {"scf.if": self._if, "scf.for": self._for, "scf.while": self._while}[op.name](op)

    def _if(self, op: Op) -> list[Formula]:
        layer, results = self.storage.layer, self._variables(op.results)
        branches = [self._assigning(block, [], results) for block in read.blocks_of(op)]
        otherwise = branches[1] if len(branches) > 1 else []
        self._add(steps.If(self._flags[op.operands[0]], branches[0], otherwise, layer))
        return results

    def _for(self, op: Op) -> list[Formula]:
        layer, block = self.storage.layer, read.body_of(op)
        carried = self._carried(op.operands[3:])
        counter = self._counters[block.arguments[0]] = Position(Scalar(), read.trip_count(op))
        body = self._assigning(block, carried, carried)
        self._add(steps.For(counter.scalar, counter.trips, body, layer))
        return carried

    def _while(self, op: Op) -> list[Formula]:
        layer, (before, after) = self.storage.layer, read.blocks_of(op)
        carried = self._carried(op.operands)
        with self.storage.block() as head:
            passed = [
                value if value in carried else self.storage.store(value)
                for value in self._block(before, carried)
            ]
        flag = self._flags[read.terminator_of(before).operands[0]]
        self._add(steps.While(head, flag, self._assigning(after, passed, carried), layer))
        return passed

    def _variables(self, like: Sequence[Value]) -> list[Formula]:
        return [self.storage.allocate(read.shape_of(each), read.dtype_of(each)) for each in like]

    def _carried(self, initial: Sequence[Value]) -> list[Formula]:
        """The variables of a loop, holding their first values."""
        variables = self._variables(initial)
        control.assign(self.storage, [self.formulas[each] for each in initial], variables)
        return variables

    def _assigning(
        self, block: ir.Block, arguments: list[Formula], variables: list[Formula]
    ) -> list[Step]:
        """The steps of a nested block, which leave what it yields in the variables."""
        with self.storage.block() as inner:
            control.assign(self.storage, self._block(block, arguments), variables)
        return inner

    def _fetch(self, formula: Formula) -> Scalar:
        cell = self.storage.view(self.storage.convert(formula, I32))
        fetch = steps.Fetch(Scalar(), cell.leaves[0].view, self.storage.layer)
        self._add(fetch)
        return fetch.scalar

    def _add(self, step: Step) -> None:
        self.storage.steps.append(step)


def _claim_to_lay_out(part: Formula) -> tuple[bool, int]:
    return bool(part.leaves) and not part.is_constant, prod(part.shape)


def _drop_unread(plan: Plan) -> None:
    """Remove the steps that fill a temporary which nothing reads."""
    while True:
        read_buffers = {buffer for step in steps.walk(plan.steps) for buffer in steps.read_by(step)}
        unread = {each for each in plan.buffers() if each.role is Role.TEMPORARY} - read_buffers
        if not unread:
            return
        for block in plan.blocks():
            block[:] = [step for step in block if steps.written_by(step) not in unread]
