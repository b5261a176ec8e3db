"""A run over time: the core's layers, the transfers, and the buffers in SRAM."""

import json
from typing import Any, NamedTuple

from rowcast.dsp_sim.profile import Span, Transfer
from rowcast.intrinsics.machine import DRAM_BASE, SRAM_BASE
from rowcast.reports.layers import Report
from rowcast.reports.metadata import ARENA, read_metadata


class Occupancy(NamedTuple):
    """A piece of SRAM, and the cycles for which it is taken."""

    name: str
    offset: int
    size: int
    start: int
    end: int
    layer: int | None
    """The number of the layer that first uses it; None if it stays for good."""


def route_of(transfer: Transfer) -> str:
    source, destination = (
        "DRAM" if address >= DRAM_BASE else "SRAM"
        for address in (transfer.source, transfer.destination)
    )
    return f"{source} to {destination}"


def sram_map(report: Report) -> list[Occupancy]:
    program, cycles = report.program, report.total.cycles
    buffers = read_metadata(report.signature).buffers if ARENA in program.symbols else []
    taken = [
        Occupancy(name, symbol.value - SRAM_BASE, symbol.size, 0, cycles, None)
        for name, symbol in program.symbols.items()
        if symbol.section.startswith(".sram") and not (name == ARENA and buffers)
    ]
    extents = _extents(report.profile.spans)
    for buffer in buffers:
        used = [extents[n] for n in (buffer.first_layer, buffer.last_layer) if n in extents]
        if used:
            layer = used[0].layer
            name = report.signature.layer_name(layer) + (": tile" if buffer.is_tile else "")
            offset = program.symbols[ARENA].value - SRAM_BASE + buffer.offset
            start, end = min(span.start for span in used), max(span.end for span in used)
            taken.append(Occupancy(name, offset, buffer.size, start, end, layer))
    return taken


def _extents(spans: list[Span]) -> dict[int, Span]:
    """For each layer, from its first cycle to its last."""
    extents: dict[int, Span] = {}
    for span in spans:
        extents[span.layer] = extents.get(span.layer, span)._replace(end=span.end)
    return extents


def chrome_trace(report: Report) -> str:
    """The Trace Event Format, which Perfetto opens. A cycle is shown as a microsecond."""
    core, engine = 1, 2

    def title(kind: str, thread: int, name: str) -> dict[str, Any]:
        return {"name": f"{kind}_name", "ph": "M", "pid": 1, "tid": thread, "args": {"name": name}}

    def event(thread: int, stretch: Span | Transfer, **details: object) -> dict[str, Any]:
        name = report.signature.layer_name(stretch.layer)
        times = {"ts": stretch.start, "dur": stretch.end - stretch.start}
        return {"name": name, "ph": "X", "pid": 1, "tid": thread, **times, "args": details}

    events = [
        title("process", core, f"{report.program.machine.name} (1 us = 1 cycle)"),
        title("thread", core, "core"),
        title("thread", engine, "DMA"),
        *(event(core, span) for span in report.profile.spans),
        *(
            event(engine, move, route=route_of(move), bytes=move.size, queued=move.queued)
            for move in report.profile.transfers
        ),
    ]
    return json.dumps({"traceEvents": events})
