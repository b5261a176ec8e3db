"""Two runs side by side, layer by layer, with the largest change first."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rowcast.reports.instructions import InstructionReport
from rowcast.reports.layers import Report
from rowcast.reports.summary import shown_name
from rowcast.reports.table import csv_table, format_table


class Change(NamedTuple):
    name: str
    before: int | None
    after: int | None
    """None on the side that has no such layer."""

    @property
    def change(self) -> int:
        return (self.after or 0) - (self.before or 0)

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"change": self.change}

    def cells(self) -> tuple[object, ...]:
        share = f"{self.change / self.before:+.1%}" if self.before and self.change else ""
        sides = ("-" if count is None else count for count in (self.before, self.after))
        return shown_name(self.name), *sides, f"{self.change:+,}" if self.change else "", share


@dataclass(frozen=True)
class Difference:
    before: Report | InstructionReport
    after: Report | InstructionReport
    top: int | None = None

    @property
    def layers(self) -> list[Change]:
        first, second = self.before.counts, self.after.counts
        rows = [Change(name, first.get(name), second.get(name)) for name in {**first, **second}]
        rows.sort(key=lambda row: -abs(row.change))
        if self.top and (rest := rows[self.top :]):
            rows[self.top :] = [_summed(f"({len(rest):,} more)", rest)]
        return rows

    @property
    def total(self) -> Change:
        return _summed("total", self.layers)

    @property
    def sizes(self) -> list[Change]:
        return [Change(key, size, self.after.sizes[key]) for key, size in self.before.sizes.items()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "unit": self.before.unit,
            "targets": [self.before.target, self.after.target],
            "total": self.total.to_dict(),
            "sizes": [row.to_dict() for row in self.sizes],
            "layers": [row.to_dict() for row in self.layers],
        }

    def to_csv(self) -> str:
        rows = [(*row, row.change) for row in [*self.layers, self.total]]
        return csv_table(["layer", "before", "after", "change"], rows)

    def to_table(self, first: str, second: str) -> str:
        """The arguments name the two sides."""
        unit = self.before.unit
        unit = unit if isinstance(self.before, Report) else f"emulated {unit}"
        tables = (unit, [*self.layers, self.total]), ("size", self.sizes)
        return "\n\n".join(
            format_table([title, first, second, "change", ""], [row.cells() for row in rows])
            for title, rows in tables
        )


def _summed(name: str, rows: list[Change]) -> Change:
    return Change(name, sum(row.before or 0 for row in rows), sum(row.after or 0 for row in rows))
