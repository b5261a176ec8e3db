"""The compiler's run beside the handwritten library's, layer by layer."""

from dataclasses import asdict, dataclass
from typing import Any

from rowcast.reports.layers import Layer, Report
from rowcast.reports.summary import shown_name, stand_in_note
from rowcast.reports.table import csv_table, format_table, percent


@dataclass(frozen=True)
class Row:
    layer: str
    library_cycles: int
    compiled_cycles: int
    saving: float | None
    """The share of the library's cycles that the compiler saves."""
    roofline_share: float | None
    """Of the compiled code. A single layer's roofline is the multiplier's peak."""
    stand_in: bool


@dataclass(frozen=True)
class Comparison:
    library: Report
    compiled: Report

    @property
    def rows(self) -> list[Row]:
        """A layer that one side fused into another has no cycles of its own there."""
        theirs = {layer.name: layer for layer in self.library.layers}
        ours = {layer.name: layer for layer in self.compiled.layers}
        absent = Layer("", self.compiled.program.machine)
        rows = []
        for name in _merged(list(theirs), list(ours)):
            compiled = ours.get(name, absent)
            rows.append(_row(name, theirs.get(name, absent), compiled, compiled.peak_share))
        return rows

    @property
    def total(self) -> Row:
        return _row("total", self.library.total, self.compiled.total, self.compiled.roofline_share)

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.compiled.program.machine.name,
            "total": asdict(self.total),
            "layers": [asdict(row) for row in self.rows],
        }

    def to_csv(self) -> str:
        rows = [list(asdict(row).values()) for row in [*self.rows, self.total]]
        return csv_table(list(asdict(self.total)), rows)

    def to_table(self) -> str:
        rows = [
            (
                shown_name(row.layer, row.stand_in),
                row.library_cycles or "-",
                row.compiled_cycles or "-",
                percent(row.saving),
                percent(row.roofline_share),
            )
            for row in [*self.rows, self.total]
        ]
        header = ("layer", "library cycles", "compiled cycles", "saving", "of the roofline")
        return "\n".join([format_table(header, rows), *stand_in_note(self.library)])


def _row(name: str, library: Layer, compiled: Layer, roofline_share: float | None) -> Row:
    in_both = library.cycles and compiled.cycles
    saving = 1 - compiled.cycles / library.cycles if in_both else None
    return Row(name, library.cycles, compiled.cycles, saving, roofline_share, library.stand_in)


def _merged(first: list[str], second: list[str]) -> list[str]:
    """The first order, with each name that only the second has put after its predecessor there."""
    followers: dict[str | None, list[str]] = {name: [] for name in [None, *first]}
    anchor = None
    for name in second:
        if name in followers:
            anchor = name
        else:
            followers[anchor].append(name)
    return [name for key, rest in followers.items() for name in [key, *rest] if name is not None]
