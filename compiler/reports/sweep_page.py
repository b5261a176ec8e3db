"""A sweep as one page without scripts: a plot with the Pareto front, above the table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import cycle
from string import Template

from rowcast.reports.html import page_part
from rowcast.reports.sweep import Point, Sweep
from rowcast.reports.table import cell_text

_LEFT, _RIGHT, _TOP, _BOTTOM = 90, 960, 16, 400
_COLOURS = ("#3572c6", "#e08a1e", "#2f9e6b", "#c9485b", "#8562c2", "#1f9fb5", "#a3862b", "#cf62a8")
_MARGIN = 1.15
"""The factor by which an axis reaches past its points."""
_MOST_TICKS = 10


@dataclass(frozen=True)
class _Axis:
    """Logarithmic."""

    values: Sequence[int]
    start: int
    end: int

    @property
    def ends(self) -> tuple[float, float]:
        return max(min(self.values), 1) / _MARGIN, max(*self.values, 1) * _MARGIN

    def place(self, value: float) -> float:
        low, high = self.ends
        share = math.log(max(value, 1) / low) / math.log(high / low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, base: int, *ladders: Sequence[float]) -> list[int]:
        """From the finest ladder of steps that gives few enough."""
        low, high = self.ends
        for steps in ladders:
            every = {round(step * base**power) for power in range(42) for step in steps}
            found = sorted(value for value in every if low <= value <= high)
            if len(found) <= _MOST_TICKS:
                break
        return found[:: math.ceil(len(found) / _MOST_TICKS) or 1]


def sweep_page(sweep: Sweep, model: str) -> str:
    header, rows = sweep.cells()
    count, memory = [*header[len(sweep.points[0].settings) :], ""][:2]
    ran = [point for point in sweep.points if point.figures]
    # Colours go by the last setting that is not the memory, which the plot shows anyway.
    key = [name for name in sweep.points[0].settings if name != "sram_bytes"] or ["sram_bytes"]
    shades = dict(
        zip(dict.fromkeys(x.settings[key[-1]] for x in ran), cycle(_COLOURS), strict=False)
    )
    legend = (
        f'<span class="swatch" style="background: {colour}"></span>{escape(f"{key[-1]} = {value}")}'
        for value, colour in shades.items()
    )
    colours = [shades[point.settings[key[-1]]] for point in ran]
    summary = f"{len(ran):,} of {len(sweep.points):,} points compile."
    return Template(page_part("sweep.html")).substitute(
        style=page_part("page.css"),
        model=escape(model),
        subtitle=escape(" ".join([summary, *(sweep.caveats or ["Cycles are simulated."])])),
        title=escape(f"{count.capitalize()} against the {memory} that the object takes"),
        plot="\n".join(_plot(sweep, ran, colours)) if ran else "",
        legend="".join(legend),
        table="\n".join([_row("th", header), *(_row("td", row) for row in rows)]),
    )


def _plot(sweep: Sweep, ran: list[Point], colours: list[str]) -> Iterator[str]:
    counts, sizes = zip(*(point.costs for point in ran), strict=True)
    across, up = _Axis(sizes, _LEFT, _RIGHT), _Axis(counts, _BOTTOM, _TOP)
    for size in across.ticks(2, (1, 1.125, 1.25, 1.5, 1.75), (1, 1.5), (1,)):
        x = across.place(size)
        yield f'<line class="grid" x1="{x}" x2="{x}" y1="{_TOP}" y2="{_BOTTOM}"/>'
        yield f'<text x="{x}" y="{_BOTTOM + 18}" text-anchor="middle">{size / 1024:,g} KiB</text>'
    for count in up.ticks(10, (1, 1.2, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9), (1, 2, 3, 5), (1,)):
        y = up.place(count)
        yield f'<line class="grid" x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>'
        yield f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{count:,}</text>'
    corners = [(across.place(point.costs[1]), up.place(point.costs[0])) for point in sweep.front]
    steps = " ".join(f"H {x} V {y}" for x, y in corners)
    yield f'<path class="roof" d="M {corners[0][0]} {corners[0][1]} {steps} H {_RIGHT}"/>'
    front = set(map(id, sweep.front))
    for point, colour in zip(ran, colours, strict=True):
        (count, size), kind = point.costs, "chosen" * (id(point) in front)
        lines = [f"{key} = {value}" for key, value in point.settings.items()]
        tip = escape("\n".join([*lines, f"{count:,} {sweep.measures[0]}, {size:,} bytes"]))
        place = f'cx="{across.place(size)}" cy="{up.place(count)}"'
        yield f'<circle class="{kind}" {place} r="6" fill="{colour}"><title>{tip}</title></circle>'


def _row(tag: str, cells: Sequence[object]) -> str:
    *figures, remark = (escape(cell_text(cell)) for cell in cells)
    inner = "".join(f"<{tag}>{figure}</{tag}>" for figure in figures)
    return f'<tr>{inner}<{tag} class="text" title="{remark}">{remark}</{tag}></tr>'
