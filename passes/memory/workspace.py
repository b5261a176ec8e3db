"""Where buffers lie on a processor or a GPU: in the workspace, the weights or the state."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from mlir import ir

from rowcast.intrinsics.machine import load_machine
from rowcast.intrinsics.object_file import MAX_OBJECT_BYTES
from rowcast.passes.kernels.plan import Buffer, Plan, Role, Space
from rowcast.passes.kernels.plan_ir import editing
from rowcast.passes.manager import Pass
from rowcast.passes.memory.arena import Arena, Timeline
from rowcast.passes.settings import Settings
from rowcast.support.errors import LimitError
from rowcast.support.integers import round_up

ALIGNMENT = 64
"""A cache line."""
_UNBOUNDED = 1 << 62
MAX_BUFFER_BYTES = 1 << 31


def plan_workspace(module: ir.Module, _settings: Settings) -> None:
    with editing(module) as plan:
        timeline = Timeline(plan)
        _check_sizes(timeline)
        in_lines = replace(load_machine("ideal"), vector_bits=8 * ALIGNMENT)
        arena = Arena(timeline, in_lines, Space.DRAM)
        temporaries = [buffer for buffer in timeline.lives if buffer.in_arena]
        for buffer in sorted(temporaries, key=lambda buffer: -buffer.nbytes):
            arena.place(buffer, _UNBOUNDED)


def _check_sizes(timeline: Timeline) -> None:
    """A buffer may start anywhere, but an offset within one has 32 bits."""
    stored = 0
    for buffer, life in timeline.lives.items():
        layer = timeline.steps[life.first].layer
        if buffer.nbytes > MAX_BUFFER_BYTES:
            raise LimitError(
                f"layer {layer!r} needs a buffer of {buffer.nbytes:,} bytes; "
                f"the limit is {MAX_BUFFER_BYTES:,}"
            )
        stored += buffer.nbytes if buffer.role in (Role.CONSTANT, Role.STATE) else 0
        if stored > MAX_OBJECT_BYTES:
            raise LimitError(
                f"at layer {layer!r}, the weights and the state pass an object's limit of "
                f"{MAX_OBJECT_BYTES:,} bytes"
            )


PLAN_WORKSPACE = Pass(
    "plan-workspace", "Give temporaries addresses, shared by those that never meet.", plan_workspace
)


def workspace_bytes(plan: Plan) -> int:
    ends = (each.address + each.nbytes for each in plan.buffers() if each.address is not None)
    return round_up(max(ends, default=0), ALIGNMENT)


def ports_of(plan: Plan, role: Role) -> list[Buffer]:
    """In the order of the signature."""
    ports = [buffer for buffer in plan.ports if buffer.role is role]
    return sorted(ports, key=lambda buffer: int(buffer.name.rpartition(".")[2]))


@dataclass(frozen=True)
class Segment:
    """Buffers that lie one after the other."""

    offsets: dict[Buffer, int]
    size: int

    @staticmethod
    def of(buffers: Iterable[Buffer]) -> "Segment":
        offsets, size = {}, 0
        for buffer in buffers:
            offsets[buffer] = size
            size += round_up(buffer.nbytes, ALIGNMENT)
        return Segment(offsets, size)

    def content(self) -> bytearray:
        content = bytearray(self.size)
        for buffer, offset in self.offsets.items():
            if buffer.data is not None:
                content[offset : offset + buffer.nbytes] = buffer.data.tobytes()
        return content
