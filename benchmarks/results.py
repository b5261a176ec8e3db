"""The table of results: third-party models against the roofline and the handwritten library."""

from statistics import geometric_mean

from benchmarks.record import SHARED, record
from benchmarks.workloads import Case, read_case
from rowcast.intrinsics.machine import load_machine
from rowcast.reports.roofline import roofline_cycles
from rowcast.reports.table import markdown_table, percent

HEADER = ("model", "MACs", "cycles", "of the roofline", "library cycles", "saving", "fp16 cycles")


def roofline(case: Case) -> float:
    tensors = [*case.workload.inputs.values(), *case.workload.expected.values()]
    port_bytes = sum(tensor.nbytes for tensor in tensors)
    machine = load_machine("dsp2048")
    return roofline_cycles(machine, case.macs / machine.peak_macs(), port_bytes, case.weight_bytes)


def main() -> None:
    files = [*SHARED.glob("models/first/*/case.json"), *SHARED.glob("models/more/*/case.json")]
    if not files:
        print("skipped: the third-party models in ../shared are absent")
        return
    rows, shares, ratios = [], [], []
    for case in (read_case(file.parent) for file in sorted(files)):
        workload = case.workload
        cycles, library = workload.cycles(), workload.cycles(library=True)
        share = roofline(case) / cycles if case.macs else None
        shares += [share] if share else []
        ratios.append(cycles / library)
        saving = percent(1 - ratios[-1])
        half = workload.cycles(precision="fp16")
        rows.append(
            (workload.name, case.macs or None, cycles, percent(share), library, saving, half)
        )
        print(*rows[-1], flush=True)
    share_mean, saving_mean = percent(geometric_mean(shares)), percent(1 - geometric_mean(ratios))
    means = ("geometric mean", None, None, share_mean, None, saving_mean, None)
    table = markdown_table(HEADER, [*rows, means])
    headline = (
        f"- {len(rows)} speech, audio, vision and recommendation models take {saving_mean} fewer "
        f"cycles than with the\n  handwritten library. The {len(shares)} whose MACs are given "
        f"reach {share_mean} of their roofline (geometric means)."
    )
    record("README.md", "models", headline)
    record("docs/results.md", "models", table)
