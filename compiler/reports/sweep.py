"""The results of a sweep, and which of them no other beats."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from textwrap import shorten
from typing import Any

from rowcast.reports.instructions import InstructionReport
from rowcast.reports.layers import Report
from rowcast.reports.real_time import Timing
from rowcast.reports.table import csv_table, format_table, percent

_TITLES = {
    **{key: key.upper() for key in ("sram", "dram", "ram", "mcps")},
    "roofline_share": "of the roofline",
    "milliseconds": "ms",
    "real_time_factor": "real-time factor",
    "snr": "SNR dB",
}
_LONGEST_REASON = 110


@dataclass(frozen=True)
class Point:
    settings: Mapping[str, Any]
    figures: Mapping[str, Any] = field(default_factory=dict)
    """The count comes first, and then the bytes of fast memory that the object takes."""
    snr: float | None = None
    error: str | None = None

    @staticmethod
    def of(
        settings: Mapping[str, Any], report: Report | InstructionReport, timing: Timing
    ) -> "Point":
        count = sum(report.counts.values())
        if isinstance(report, Report):
            figures = {"cycles": count} | {
                key: report.sizes[key] for key in ("sram", "dram", "code")
            }
            more = {"roofline_share": report.roofline_share}
        else:
            figures, more = (
                {"instructions": count} | {key: report.sizes[key] for key in ("ram", "flash")},
                {},
            )
        timed = timing.figures(count, report.unit)
        timed.pop("timed_from", None)
        return Point(settings, {**figures, **more, **timed})

    @property
    def costs(self) -> tuple[int, int]:
        count, memory, *_ = self.figures.values()
        return count, memory


@dataclass(frozen=True)
class Sweep:
    points: list[Point]

    @cached_property
    def front(self) -> list[Point]:
        """The Pareto front, from the least memory on: no other point beats one in both."""
        front: list[Point] = []
        for point in sorted((x for x in self.points if x.figures), key=lambda x: x.costs[::-1]):
            if not front or point.costs[0] < front[-1].costs[0] or point.costs == front[-1].costs:
                front.append(point)
        return front

    @cached_property
    def measures(self) -> list[str]:
        keys = dict.fromkeys(key for point in self.points for key in point.figures)
        return [*(keys or ["cycles"]), *["snr"] * any(x.snr is not None for x in self.points)]

    def to_list(self) -> list[dict[str, Any]]:
        front = set(map(id, self.front))
        return [
            {
                **point.settings,
                **{key: {**point.figures, "snr": point.snr}.get(key) for key in self.measures},
                "pareto": id(point) in front,
                "error": point.error,
            }
            for point in self.points
        ]

    def to_csv(self) -> str:
        rows = self.to_list()
        return csv_table(list(rows[0]), (list(row.values()) for row in rows))

    def cells(self) -> tuple[list[str], list[list[object]]]:
        """The header and the rows, as a reader sees them."""
        keys = [*self.points[0].settings, *self.measures]
        rows = [
            [*(_shown(key, row[key]) for key in keys), row["error"] or "Pareto" * row["pareto"]]
            for row in self.to_list()
        ]
        return [*(_TITLES.get(key, key) for key in keys), ""], rows

    def to_table(self) -> str:
        header, rows = self.cells()
        for row in rows:
            row[-1] = shorten(str(row[-1]), _LONGEST_REASON, placeholder=" ...")
        return "\n".join([format_table(header, rows), *self.caveats])

    @property
    def caveats(self) -> list[str]:
        is_emulated = "instructions" in self.measures
        return ["counted by QEMU; a time takes each instruction for one cycle"] * is_emulated


def _shown(key: str, value: Any) -> object:
    if isinstance(value, float):
        return percent(value) if key == "roofline_share" else f"{value:.4g}"
    return str(value).lower() if isinstance(value, bool) else value
