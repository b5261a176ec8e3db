"""A report as a table for the terminal, and as CSV."""

from rowcast.dsp_sim.profile import SLOTS, STALLS
from rowcast.intrinsics.objects import Object
from rowcast.reports.layers import STALL_GROUPS, Layer, Report, sizes_of
from rowcast.reports.memory import memory_lines, memory_of
from rowcast.reports.table import csv_table, format_table, percent

_LONGEST_NAME = 44


def profile_table(report: Report) -> str:
    stalls = [cause for cause in STALL_GROUPS if report.total.grouped_stalls[cause]]
    header = [
        "layer",
        "operator",
        "shape",
        "precision",
        "cycles",
        "share",
        "MACs",
        "of peak",
        "lanes",
    ]
    header += [*(f"{cause} stalls" for cause in stalls), "DMA bytes", "bound by"]
    rows = [
        (
            shown_name(layer.name, layer.stand_in),
            *layer.operator[1:],
            layer.cycles,
            percent(layer.cycles / report.total.cycles),
            layer.macs or None,
            percent(layer.peak_share),
            percent(layer.lane_use),
            *(layer.grouped_stalls[cause] or None for cause in stalls),
            layer.dma_bytes or None,
            layer.bound,
        )
        for layer in [*report.layers, report.total]
    ]
    use = report.total.slot_use
    busy = {slot: use[slot] for slot in ("multiply", "alu", "memory", "scalar")}
    busy["DMA"] = report.total.dma_cycles / report.total.cycles
    lines = [
        format_table(header, rows),
        "",
        f"roofline: {report.roofline:,.0f} cycles on {report.program.machine.name}; "
        f"this reaches {percent(report.roofline_share)} of it",
        f"busy: {', '.join(f'{name} {percent(share)}' for name, share in busy.items())}",
        size_line(report.program),
        *memory_lines(memory_of(report.program)),
        *stand_in_note(report),
    ]
    return "\n".join(lines)


def profile_csv(report: Report) -> str:
    plain = ["cycles", "macs", "issued_macs", "peak_share", "lane_use", "dma_bytes", "dma_cycles"]
    header = ["layer", *plain, *(f"{slot}_slot_use" for slot in SLOTS)]
    header += [*(f"{cause}_stalls" for cause in STALLS), "bound", "stand_in"]
    header += ["operator", "shape", "precision"]

    def row(layer: Layer) -> list[object]:
        figures = layer.to_dict()
        return [
            layer.name,
            *(figures[key] for key in plain),
            *figures["slot_use"].values(),
            *figures["stalls"].values(),
            layer.bound,
            layer.stand_in,
            *layer.operator[1:],
        ]

    return csv_table(header, map(row, report.layers))


def size_line(program: Object) -> str:
    sizes = sizes_of(program)
    return (
        f"code {sizes['code']:,} bytes in {sizes['bundles']:,} bundles, "
        f"SRAM {sizes['sram']:,} bytes, DRAM {sizes['dram']:,} bytes"
    )


def shown_name(name: str, stand_in: bool = False) -> str:
    """A long name keeps its end, which is what tells layers apart."""
    short = name if len(name) <= _LONGEST_NAME else "..." + name[3 - _LONGEST_NAME :]
    return f"{short} *" if stand_in else short


def stand_in_note(report: Report) -> list[str]:
    cycles = sum(layer.cycles for layer in report.layers if layer.stand_in)
    share = percent(cycles / report.total.cycles)
    note = f"* compiled, as the library has no routine for it: {share} of the library's cycles"
    return [note] if cycles else []
