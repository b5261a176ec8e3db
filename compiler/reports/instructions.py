"""A run on an emulated chip, layer by layer. An emulator counts instructions, and no cycles."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from rowcast.intrinsics.metadata import LayerInfo
from rowcast.reports.grouping import Arrangement, operator_fields
from rowcast.reports.memory import Memory, memory_lines
from rowcast.reports.summary import shown_name
from rowcast.reports.table import csv_table, format_table, percent


@dataclass(frozen=True)
class HotLoop:
    layer: str
    """The last that ran it, if layers share their kernel."""
    trips: int
    instructions: int
    estimated_cycles: float | None
    """By `llvm-mca`. This and the instructions are those of one trip."""


@dataclass(frozen=True)
class InstructionReport:
    target: str
    unit: str
    counts: Mapping[str, int]
    """By layer."""
    operators: Sequence[LayerInfo]
    sizes: Mapping[str, int]
    memory: Memory
    loops: Sequence[HotLoop]

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def arranged(self, arrangement: Arrangement) -> "InstructionReport":
        rows = arrangement.rows(self.operators, self.counts)
        counts = {row.operator.layer: sum(self.counts[name] for name in row.layers) for row in rows}
        return replace(self, counts=counts, operators=[row.operator for row in rows])

    def to_dict(self) -> dict[str, Any]:
        layers = [
            {"name": each.layer, **operator_fields(each), "instructions": self.counts[each.layer]}
            for each in self.operators
        ]
        return {
            "target": self.target,
            "instructions": self.total,
            "sizes": dict(self.sizes),
            "memory": self.memory,
            "layers": layers,
            "loops": [asdict(loop) for loop in self.loops],
        }

    def to_csv(self) -> str:
        rows = [(each.layer, self.counts[each.layer], *each[1:]) for each in self.operators]
        return csv_table(["layer", "instructions", "operator", "shape", "precision"], rows)

    def to_table(self) -> str:
        counted = [(each, self.counts[each.layer]) for each in self.operators]
        rows = [
            (shown_name(each.layer), *each[1:], count, percent(count / self.total))
            for each, count in [*counted, (LayerInfo("total"), self.total)]
        ]
        header = ["layer", "operator", "shape", "precision", self.unit, "share"]
        parts = [format_table(header, rows)]
        if self.loops:
            header = ["hottest loops", "trips", "instructions a trip", "cycles a trip, by llvm-mca"]
            parts.append(format_table(header, map(_loop_row, self.loops)))
        sizes = "flash {flash:,} bytes, RAM {ram:,} bytes, stack {stack:,} bytes".format(
            **self.sizes
        )
        source = f"{self.unit} on {self.target}, counted by QEMU; they are not cycles"
        parts.append("\n".join([source, sizes, *memory_lines(self.memory)]))
        return "\n\n".join(parts)


def _loop_row(loop: HotLoop) -> tuple[object, ...]:
    cycles = loop.estimated_cycles and f"{loop.estimated_cycles:.1f}"
    return shown_name(loop.layer), loop.trips, loop.instructions, cycles
