"""A report as one self-contained page. The parts in `page/` draw it from the JSON made here."""

import json
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import Any

from rowcast.intrinsics.assembly import Bundle, Label
from rowcast.intrinsics.disassembler import lift
from rowcast.intrinsics.printer import format_bundle
from rowcast.reports.grouping import prefixes
from rowcast.reports.layers import Layer, Report
from rowcast.reports.memory import memory_of
from rowcast.reports.real_time import Timing
from rowcast.reports.summary import stand_in_note
from rowcast.reports.timeline import route_of, sram_map

_PARTS = Path(__file__).parent / "page"
_SCRIPTS = ("common.js", "rows.js", "layers.js", "roofline.js", "timeline.js", "passes.js")
_MOST_LINES = 20_000
_LONGEST_LINE = 400


def html_page(report: Report, model: str, how: str, dumps: list[Path], timing: Timing) -> str:
    """`how` says how the model was compiled, and `dumps` are the files of `--dump-ir`."""
    machine, profile = report.program.machine, report.profile
    rows = {layer.name: row for row, layer in enumerate(report.layers)}
    row_of = {number: rows[counts.name] for number, counts in profile.layers.items()}
    remarks = [f"{machine.name}, {how}. Cycles are simulated.", *stand_in_note(report)]
    if not profile.timeline_complete:
        remarks.append("The run is long, so the timeline shows only its beginning.")
    fastest = max(
        (layer.macs / layer.peak_cycles for layer in report.layers if layer.macs), default=0
    )
    data = {
        "model": model,
        "subtitle": " ".join(remarks),
        "machine": {
            "peak_macs": max(round(fastest), machine.peak_macs()),
            "dma_bytes_per_cycle": machine.dma.bytes_per_cycle,
        },
        "sizes": report.sizes,
        "sram": memory_of(report.program)["sram"],
        "timing": timing.figures(report.total.cycles, report.unit),
        "prefixes": prefixes([layer.name for layer in report.layers]),
        "roofline_share": report.roofline_share,
        "total": _layer(report.total),
        "layers": [_layer(layer) for layer in report.layers],
        "spans": [span._asdict() | {"layer": row_of[span.layer]} for span in profile.spans],
        "transfers": [
            {
                "start": transfer.start,
                "end": transfer.end,
                "size": transfer.size,
                "layer": row_of[transfer.layer],
                "route": route_of(transfer),
            }
            for transfer in profile.transfers
        ],
        "buffers": [
            piece._asdict() | {"layer": None if piece.layer is None else row_of[piece.layer]}
            for piece in sram_map(report)
        ],
        "stages": list(_stages(dumps)),
        "bundles": list(_bundles(report, row_of)),
    }
    return Template(page_part("page.html")).substitute(
        style=page_part("page.css"),
        script="\n".join(map(page_part, _SCRIPTS)),
        # With no `<` in it, the data cannot close its element, whatever a layer is named.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def page_part(name: str) -> str:
    return (_PARTS / name).read_text(encoding="utf-8")


def _layer(layer: Layer) -> dict[str, Any]:
    name = f"{layer.name} *" if layer.stand_in else layer.name
    return layer.to_dict() | {
        "name": name,
        "stalls": layer.grouped_stalls,
        "peak": layer.peak_cycles,
    }


def _stages(dumps: list[Path]) -> Iterator[dict[str, str | None]]:
    previous = None
    for path in dumps:
        whole = path.read_text(encoding="utf-8")
        text = None if whole == previous else _abridged(whole)
        yield {"name": path.stem, "language": path.suffix[1:], "text": text}
        previous = whole


def _abridged(text: str) -> str:
    lines = text.splitlines()
    shown = [
        line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} ..."
        for line in lines[:_MOST_LINES]
    ]
    if len(lines) > _MOST_LINES:
        shown.append(f"... and {len(lines) - _MOST_LINES:,} more lines, which --dump-ir writes")
    return "\n".join(shown)


def _bundles(report: Report, row_of: dict[int, int]) -> Iterator[dict[str, Any]]:
    counts = zip(report.profile.bundle_issues, report.profile.bundle_cycles, strict=True)
    labels = []
    for item in lift(report.program).text:
        if isinstance(item, Label):
            labels.append(item.name)
        elif isinstance(item, Bundle):
            issues, cycles = map(int, next(counts))
            figures = {"issues": issues, "cycles": cycles, "layer": row_of.get(item.layer)}
            yield {"labels": labels, "text": format_bundle(item), **figures}
            labels = []
