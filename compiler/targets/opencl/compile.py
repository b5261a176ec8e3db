"""From the `dsp` dialect to an `opencl` object: kernels, weights and the commands of a call."""

from collections.abc import Sequence

from mlir import ir

from rowcast.driver.signatures import signature_of
from rowcast.driver.stages import Stages
from rowcast.intrinsics.objects import HostObject
from rowcast.passes.kernels import plan as steps
from rowcast.passes.kernels.nest import Nest
from rowcast.passes.kernels.nest_ir import kind_of
from rowcast.passes.kernels.plan import Plan, Role, Scalar, View
from rowcast.passes.kernels.plan_ir import read_plan
from rowcast.passes.memory.workspace import Segment, ports_of, workspace_bytes
from rowcast.targets.opencl import commands
from rowcast.targets.opencl.commands import Address, Command, Schedule, Span
from rowcast.targets.opencl.lowering.direct import direct_kernel
from rowcast.targets.opencl.lowering.pipeline import opencl_passes
from rowcast.targets.opencl.lowering.source import Kernel
from rowcast.targets.opencl.lowering.tiled import product_of, tiled_kernel

_PREAMBLE = "#pragma OPENCL FP_CONTRACT OFF\n"


def compile_for_opencl(module: ir.Module, stages: Stages) -> HostObject:
    signature = signature_of(module)
    stages.run(module, opencl_passes())
    with stages.timed("write-kernels"):
        writer = _Writer(read_plan(module))
        schedule = writer.schedule()
    source = "\n".join([_PREAMBLE, *(kernel.text for _, kernel in writer.kernels.values())])
    stages.record_text("write-kernels", ".cl", source)
    sections = {
        "kernels": source.encode(),
        "schedule": schedule.to_bytes(),
        "weights": bytes(writer.weights.content()),
    }
    return HostObject("opencl", signature, sections)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.kernels: dict[Nest, tuple[str, Kernel]] = {}
        self._scalars: dict[Scalar, int] = {}
        self._groups = [ports_of(plan, role) for role in (Role.INPUT, Role.OUTPUT, Role.STATE)]
        self._ports = Segment.of(buffer for group in self._groups for buffer in group)
        constants = [buffer for buffer in plan.buffers() if buffer.role is Role.CONSTANT]
        self.weights = Segment.of([*self._groups[-1], *constants])

    def schedule(self) -> Schedule:
        spans, start = [], 0
        for segment in map(Segment.of, self._groups):
            spans.append(Span(start, segment.size, list(segment.offsets.values())))
            start += segment.size
        inputs, outputs, state = spans
        size = start + workspace_bytes(self.plan)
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
                return commands.For(self._number(step.counter), step.trips, self._block(step.body))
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
