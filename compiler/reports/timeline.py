"""A run over time: the core's layers, the transfers, and the buffers in SRAM."""

import json
from collections import defaultdict
from typing import Any, NamedTuple

from rowcast.dsp_sim.profile import Span, Transfer
from rowcast.intrinsics.machine import DRAM_BASE, SRAM_BASE
from rowcast.intrinsics.metadata import ARENA, read_metadata
from rowcast.reports.extents import layer_extents
from rowcast.reports.layers import Report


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
    extents, transfers = layer_extents(report.profile.spans), defaultdict(list)
    for transfer in report.profile.transfers:
        transfers[transfer.layer].append(transfer)
    for buffer in buffers:
        used = [extents[n] for n in (buffer.first_layer, buffer.last_layer) if n in extents]
        if not used:
            continue
        layer, address = used[0].layer, program.symbols[ARENA].value + buffer.offset
        addresses = range(address, address + buffer.size)
        loads = [load for load in transfers[layer] if load.destination in addresses]
        stretches: list[Span | Transfer] = [*loads, *used]
        start, end = min(each.start for each in stretches), max(each.end for each in stretches)
        name = report.signature.layer_name(layer) + (": tile" if buffer.is_tile else "")
        taken.append(Occupancy(name, address - SRAM_BASE, buffer.size, start, end, layer))
    return taken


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
