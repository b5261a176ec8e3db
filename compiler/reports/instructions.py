"""A run on an emulated chip, layer by layer. An emulator counts instructions, and no cycles."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rowcast.reports.summary import shown_name
from rowcast.reports.table import csv_table, format_table, percent


@dataclass(frozen=True)
class Loop:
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
    layers: Mapping[str, int]
    sizes: Mapping[str, int]
    loops: Sequence[Loop]

    @property
    def total(self) -> int:
        return sum(self.layers.values())

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "instructions": self.total,
            "sizes": dict(self.sizes),
            "layers": [{"name": name, "instructions": n} for name, n in self.layers.items()],
            "loops": [asdict(loop) for loop in self.loops],
        }

    def to_csv(self) -> str:
        return csv_table(["layer", "instructions"], self.layers.items())

    def to_table(self) -> str:
        rows = [
            (shown_name(name), count, percent(count / self.total))
            for name, count in [*self.layers.items(), ("total", self.total)]
        ]
        parts = [format_table(["layer", self.unit, "share"], rows)]
        if self.loops:
            header = ["hottest loops", "trips", "instructions a trip", "cycles a trip, by llvm-mca"]
            parts.append(format_table(header, map(_loop_row, self.loops)))
        sizes = "flash {flash:,} bytes, RAM {ram:,} bytes, stack {stack:,} bytes".format(
            **self.sizes
        )
        parts.append(f"{self.unit} on {self.target}, counted by QEMU; they are not cycles\n{sizes}")
        return "\n\n".join(parts)


def _loop_row(loop: Loop) -> tuple[object, ...]:
    cycles = loop.estimated_cycles and f"{loop.estimated_cycles:.1f}"
    return shown_name(loop.layer), loop.trips, loop.instructions, cycles
