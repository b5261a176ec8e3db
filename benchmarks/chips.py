"""Instructions and memory on Cortex-M and Hexagon, under QEMU, beside CMSIS-NN's."""

import tomllib
from statistics import geometric_mean

import numpy as np

from benchmarks.record import SHARED, record
from benchmarks.workloads import read_case
from rowcast.reports.instructions import InstructionReport
from rowcast.reports.table import markdown_table

HEADER = (
    *("model", "core", "instructions", "CMSIS-NN", "ratio"),
    *("RAM", "TFLite Micro's RAM", "flash", "cycles an instruction"),
)


def main() -> None:
    if not SHARED.is_dir():
        print("skipped: the third-party models in ../shared are absent")
        return
    listed = tomllib.loads((SHARED / "budgets.toml").read_text())
    rows, ratios, packets = [], [], {}
    for entry in [*listed["cortex-m"], *listed["hexagon"]]:
        workload = read_case(SHARED / entry["case"]).workload
        outputs, report = workload.compile(target=entry["chip"]).measure(workload.inputs)
        workload.check(outputs)
        if "int8" in workload.name:
            np.testing.assert_equal(outputs, workload.expected)
        assert isinstance(report, InstructionReport)
        ratio = None
        if peer := entry.get("peer"):
            ratio = f"{peer / report.total:.2f}x"
            if "int8" in workload.name:  # The peer's fp32 is an estimate.
                ratios.append(peer / report.total)
        else:
            packets[workload.name] = report.total
        counts = workload.name, entry["chip"], report.total, peer, ratio
        sizes = report.sizes["ram"], entry.get("ram"), report.sizes["flash"]
        rows.append((*counts, *sizes, _cycles_an_instruction(report)))
    record("docs/results.md", "chips", markdown_table(HEADER, rows))
    headline = (
        f"- On Cortex-M55 and M4, the int8 MLPerf Tiny models take {geometric_mean(ratios):.1f} "
        "times fewer instructions than with CMSIS-NN\n  (geometric mean). On Hexagon, int8 keyword "
        f"spotting takes {packets['keyword-spotting-int8']:,} packets."
    )
    record("README.md", "chips", headline)


def _cycles_an_instruction(report: InstructionReport) -> str | None:
    loops = [loop for loop in report.loops if loop.estimated_cycles]
    cycles = sum(loop.trips * (loop.estimated_cycles or 0) for loop in loops)
    return (
        f"{cycles / sum(loop.trips * loop.instructions for loop in loops):.2f}" if loops else None
    )
