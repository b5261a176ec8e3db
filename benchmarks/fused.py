"""Blocks that gain from groups and from fewer multiplications, with and without those."""

import subprocess
import sys

from benchmarks.record import SHARED, record
from benchmarks.workloads import SCRATCH, read_case
from rowcast.reports.table import markdown_table

BLOCKS = "softmax layer_norm attention inverted_residuals log_mel conv3x3 dilated top_k cache_row"
HEADER = ("block", "cycles", "`--no-fusion`", "`--no-fast-algorithms`")


def main() -> None:
    maker = SHARED / "tools/workloads.py"
    if not maker.exists():
        print("skipped: the workloads in ../shared are absent")
        return
    rows = []
    for name in BLOCKS.split():
        subprocess.run([sys.executable, maker, name, SCRATCH / name], check=True)
        cycles = read_case(SCRATCH / name).workload.cycles
        rows.append((name, cycles(), cycles(fusion=False), cycles(fast_algorithms=False)))
    record("docs/results.md", "fused", markdown_table(HEADER, rows))
