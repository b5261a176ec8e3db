"""`form-kernels`: fuses a tensor graph into kernels, and gives its tensors buffers.

Each value becomes a lazy tensor, and is stored only when it must be: when several kernels read it,
or when a product or a window would read its elements more than once.
"""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.ports import Port, read_ports
from rowcast.dialects.read import Op, Value
from rowcast.passes.kernels import control, fusion
from rowcast.passes.kernels.control import Scalars
from rowcast.passes.kernels.destinations import Destinations
from rowcast.passes.kernels.in_place import InPlace
from rowcast.passes.kernels.lazy_tensor import LazyTensor, viewing
from rowcast.passes.kernels.operations import Operations
from rowcast.passes.kernels.plan_ir import write_plan
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.manager import Pass
from rowcast.passes.plan import steps
from rowcast.passes.plan.nest import row_major
from rowcast.passes.plan.steps import Buffer, Plan, Role, Scalar, Step, View
from rowcast.passes.settings import Settings


def form_kernels(module: ir.Module, settings: Settings) -> None:
    write_plan(KernelBuilder(module, settings).plan())


FORM_KERNELS = Pass(
    "form-kernels",
    "Fuse ops into loop nests, fold moves into strides, and assign buffers.",
    form_kernels,
)


class KernelBuilder:
    """Walks @main once. A subclass may take over some ops by extending `tensor_of`."""

    def __init__(self, module: ir.Module, settings: Settings) -> None:
        self._module = module
        self.main, self.ports = read.function_named(module), read_ports(module)
        self.fuses = settings.fusion
        self.storage = Storage(4 * settings.hardware.isa.lanes)
        self.tensors: dict[Value, LazyTensor] = {}
        self._scalars = Scalars()
        self._port_buffers: list[Buffer] = []
        self._outputs = {
            at: self._port(Role.OUTPUT, self.ports.outputs.index(port), port)
            for at, port in enumerate(self.ports.results)
            if not port.is_state
        }
        self.destinations = Destinations(self.storage, self._outputs)
        self._memory = settings.hardware.memory

    @cached_property
    def _operations(self) -> Operations:
        """Made late, as a subclass may bring its own storage."""
        storage, largest = self.storage, max((self._memory.sram_bytes, *self._memory.cache_bytes))
        room = largest // 3  # Winograd's weights share it with their images and their results.
        return Operations(
            storage, self.destinations, self.tensors, self._scalars, InPlace(storage), room
        )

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
        state = {port.name: tensor for port, tensor in arguments.items() if port.is_state}
        updates = {port.updates: results[at] for at, port in enumerate(self.ports.results)}
        control.assign(self.storage, [updates[name] for name in state], list(state.values()))
        plan = Plan(self._module, self.storage.steps, self._port_buffers)
        _drop_unread(plan)
        return plan

    def _port(self, role: Role, number: int, port: Port) -> LazyTensor:
        shape, data = port.buffer_shape, port.initial
        if data is not None:
            spare = [(0, room - size) for room, size in zip(shape, data.shape, strict=True)]
            data = np.ascontiguousarray(np.pad(data, spare) if port.capacity else data).ravel()
        buffer = Buffer(role, port.type.dtype, prod(shape), f"{role}.{number}", data)
        self._port_buffers.append(buffer)
        return viewing(View(buffer), buffer.dtype, port.type.shape, row_major(shape))

    def _block(self, block: ir.Block, arguments: Sequence[LazyTensor]) -> list[LazyTensor]:
        """Form a block whose last arguments are these, and give the tensors that it yields."""
        self.tensors.update(zip(reversed(block.arguments), reversed(arguments), strict=False))
        unstored = fusion.used_by_one_kernel(block) if self.fuses else set()
        *ops, terminator = read.ops_in(block)
        for op in ops:
            self.storage.layer = read.layer_of(op) or self.storage.layer
            if op.name.startswith("scf."):
                self.tensors.update(zip(op.results, self._control(op), strict=True))
            elif (tensor := self.tensor_of(op)) is not None:
                if tensor.is_computed and (op.result not in unstored or fusion.is_full(tensor)):
                    tensor = self.store(op.result, tensor)
                self.tensors[op.result] = tensor
        return [self.tensors[value] for value in terminator.operands if value in self.tensors]

    def store(self, value: Value, tensor: LazyTensor) -> LazyTensor:
        place = self.destinations.find(value, tensor)
        if place is None:
            return self.storage.store(tensor)
        self.storage.write(tensor, place)
        return place

    def tensor_of(self, op: Op) -> LazyTensor | None:
        return self._operations.tensor_of(op)

    def _control(self, op: Op) -> list[LazyTensor]:
        return {"scf.if": self._if, "scf.for": self._for, "scf.while": self._while}[op.name](op)

    def _if(self, op: Op) -> list[LazyTensor]:
        layer, results = self.storage.layer, self._variables(op.results)
        branches = [self._assigning(block, [], results) for block in read.blocks_of(op)]
        otherwise = branches[1] if len(branches) > 1 else []
        condition = self._scalars.flags[op.operands[0]]
        self.storage.steps.append(steps.If(condition, branches[0], otherwise, layer))
        return results

    def _for(self, op: Op) -> list[LazyTensor]:
        layer, block = self.storage.layer, read.body_of(op)
        carried = self._carried(op.operands[3:])
        counter = Scalar(read.trip_count(op))
        self._scalars.counters[block.arguments[0]] = counter
        body = self._assigning(block, carried, carried)
        self.storage.steps.append(steps.For(counter, body, layer))
        return carried

    def _while(self, op: Op) -> list[LazyTensor]:
        layer, (before, after) = self.storage.layer, read.blocks_of(op)
        carried = self._carried(op.operands)
        with self.storage.block() as head:
            passed = [
                value if value in carried else self.storage.store(value)
                for value in self._block(before, carried)
            ]
        flag = self._scalars.flags[read.terminator_of(before).operands[0]]
        body = self._assigning(after, passed, carried)
        self.storage.steps.append(steps.While(head, flag, body, layer))
        return passed

    def _variables(self, like: Sequence[Value]) -> list[LazyTensor]:
        return [self.storage.allocate(read.shape_of(each), read.dtype_of(each)) for each in like]

    def _carried(self, initial: Sequence[Value]) -> list[LazyTensor]:
        """The variables of a loop, holding their first values."""
        variables = self._variables(initial)
        control.assign(self.storage, [self.tensors[each] for each in initial], variables)
        return variables

    def _assigning(
        self, block: ir.Block, arguments: list[LazyTensor], variables: list[LazyTensor]
    ) -> list[Step]:
        """The steps of a nested block, which leave what it yields in the variables."""
        with self.storage.block() as inner:
            control.assign(self.storage, self._block(block, arguments), variables)
        return inner


def _drop_unread(plan: Plan) -> None:
    """Remove the steps that fill a temporary which nothing reads."""
    while True:
        read_buffers = {buffer for step in steps.walk(plan.steps) for buffer in steps.read_by(step)}
        unread = {each for each in plan.buffers() if each.role is Role.TEMPORARY} - read_buffers
        if not unread:
            return
        for block in plan.blocks():
            block[:] = [step for step in block if steps.written_by(step) not in unread]
