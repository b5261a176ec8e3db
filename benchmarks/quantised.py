"""The table of models that come quantised, on the simulated DSP."""

from benchmarks.record import SHARED, record
from benchmarks.workloads import read_case
from rowcast.reports.layers import Report
from rowcast.reports.table import markdown_table, percent

HEADER = ("model", "MACs", "cycles", "of the peak", "of the roofline")


def main() -> None:
    files = [
        *SHARED.glob("models/tflite/*int8*/case.json"),
        *SHARED.glob("models/quantised/*/case.json"),
    ]
    if not files:
        print("skipped: the third-party models in ../shared are absent")
        return
    rows = []
    for workload in (read_case(file.parent).workload for file in sorted(files)):
        outputs, report = workload.compile().measure(workload.inputs)
        workload.check(outputs)
        assert isinstance(report, Report)
        total, shares = report.total, (report.total.peak_share, report.roofline_share)
        rows.append((workload.name, total.macs, total.cycles, *map(percent, shares)))
    record("docs/results.md", "quantised", markdown_table(HEADER, rows))
