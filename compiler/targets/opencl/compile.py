"""From a plan to what an `opencl` object holds: kernels, weights and the commands of a call."""

from collections.abc import Sequence

from mlir import ir

from rowcast.intrinsics.signature import Signature
from rowcast.passes.kernels.nest_ir import kind_of
from rowcast.passes.kernels.plan_ir import read_plan
from rowcast.passes.memory.workspace import Segment, ports_of, workspace_bytes
from rowcast.passes.plan import steps
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Plan, Role, Scalar, View
from rowcast.passes.provenance import Listing
from rowcast.targets.opencl import commands
from rowcast.targets.opencl.commands import Address, Command, Schedule, Span
from rowcast.targets.opencl.lowering.direct import direct_kernel
from rowcast.targets.opencl.lowering.pipeline import Device
from rowcast.targets.opencl.lowering.source import Kernel
from rowcast.targets.opencl.lowering.tiled import product_of, tiled_kernel

_PREAMBLE = "#pragma OPENCL FP_CONTRACT OFF\n"


def write_kernels(module: ir.Module, signature: Signature) -> Listing:
    writer = _Writer(read_plan(module))
    data = {"schedule": writer.schedule().to_bytes(), "weights": bytes(writer.weights.content())}
    source = "\n".join([_PREAMBLE, *(kernel.text for _, kernel in writer.kernels.values())])
    return Listing("write-kernels", ".cl", source, {"signature": signature.to_dict()}, data)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.kernels: dict[Nest, tuple[str, Kernel]] = {}
        self._scalars: dict[Scalar, int] = {}
        self._groups = [ports_of(plan, role) for role in (Role.INPUT, Role.OUTPUT, Role.STATE)]
        self._ports = Segment.of(
            (buffer for group in self._groups for buffer in group), Device.memory
        )
        constants = [buffer for buffer in plan.buffers() if buffer.role is Role.CONSTANT]
        self.weights = Segment.of([*self._groups[-1], *constants], Device.memory)

    def schedule(self) -> Schedule:
        spans, start = [], 0
        for segment in (Segment.of(group, Device.memory) for group in self._groups):
            spans.append(Span(start, segment.size, list(segment.offsets.values())))
            start += segment.size
        inputs, outputs, state = spans
        size = start + workspace_bytes(self.plan, Device.memory)
        return Schedule(self._block(self.plan.steps), inputs, outputs, state, size, "int64")

    def _block(self, block: Sequence[steps.Step]) -> list[Command]:
        return [self._command(step) for step in block]

    def _command(self, step: steps.Step) -> Command:
        match step:
            case steps.Call(Nest() as nest):
                return self._launch(nest, step.views)
            case steps.Load():
                return commands.Fetch(self._number(step.scalar), self._address(step.view, 4))
            case steps.Store():
                return commands.Put(self._number(step.scalar), self._address(step.view, 4))
            case steps.For():
                return commands.For(
                    self._number(step.counter), step.counter.trips, self._block(step.body)
                )
            case steps.While():
                blocks = self._block(step.head), self._block(step.body)
                return commands.While(self._number(step.condition), *blocks)
            case steps.If():
                blocks = self._block(step.then), self._block(step.otherwise)
                return commands.If(self._number(step.condition), *blocks)
        assert isinstance(step, steps.Trap), "flat memory has no transfers"
        return commands.Trap(step.report)

    def _launch(self, nest: Nest, views: Sequence[View]) -> commands.Launch:
        if nest not in self.kernels:
            name, product = f"{kind_of(nest)}_{len(self.kernels)}", product_of(nest)
            kernel = tiled_kernel(name, product) if product else direct_kernel(name, nest)
            self.kernels[nest] = name, kernel
        name, kernel = self.kernels[nest]
        operands = [
            self._address(view, access.dtype.itemsize)
            for view, access in zip(views, nest.operands, strict=True)
        ]
        return commands.Launch(name, list(kernel.grid), list(kernel.group), operands)

    def _address(self, view: View, unit: int) -> Address:
        buffer = view.buffer
        in_weights = buffer.role is Role.CONSTANT
        if buffer.address is None:
            start = (self.weights if in_weights else self._ports).offsets[buffer]
        else:
            start = self._ports.size + buffer.address
        terms = [[self._number(scalar), step // unit] for scalar, step in view.terms]
        return Address(in_weights, (start + view.offset) // unit, terms)

    def _number(self, scalar: Scalar) -> int:
        return self._scalars.setdefault(scalar, len(self._scalars))
