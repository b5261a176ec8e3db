"""Where buffers lie on a processor or a GPU: in the workspace, the weights or the state."""

from collections.abc import Iterable
from dataclasses import dataclass

from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.memory.arena import Arena, Timeline
from rowcast.passes.plan.steps import Buffer, Plan, Role, Space
from rowcast.passes.settings import Settings
from rowcast.support.errors import LimitError
from rowcast.support.files import MAX_OBJECT_BYTES
from rowcast.support.integers import round_up

MAX_BUFFER_BYTES = 1 << 31


def plan_workspace(plan: Plan, settings: Settings) -> None:
    timeline, memory = Timeline(plan), settings.hardware.memory
    check_sizes(timeline)
    arena = Arena(timeline, memory, Space.DRAM)
    temporaries = [buffer for buffer in timeline.lives if buffer.in_arena]
    for buffer in sorted(temporaries, key=lambda buffer: -buffer.nbytes):
        if not arena.place(buffer, memory.dram_bytes):
            raise LimitError(f"the model's activations need more than {memory.dram_bytes:,} bytes")


def check_sizes(timeline: Timeline) -> None:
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


PLAN_WORKSPACE = plan_pass(
    "plan-workspace", "Give temporaries addresses, shared by those that never meet.", plan_workspace
)


def workspace_bytes(plan: Plan, memory: MemoryModel) -> int:
    ends = (each.address + each.nbytes for each in plan.buffers() if each.address is not None)
    return round_up(max(ends, default=0), memory.alignment)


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
    def of(buffers: Iterable[Buffer], memory: MemoryModel) -> "Segment":
        offsets, size = {}, 0
        for buffer in buffers:
            offsets[buffer] = size
            size += round_up(buffer.nbytes, memory.alignment)
        return Segment(offsets, size)

    def content(self) -> bytearray:
        content = bytearray(self.size)
        for buffer, offset in self.offsets.items():
            if buffer.data is not None:
                content[offset : offset + buffer.nbytes] = buffer.data.tobytes()
        return content
