"""The table of results: third-party models against the roofline and the handwritten library."""

from statistics import geometric_mean

from benchmarks.record import SHARED, record
from benchmarks.workloads import Case, read_case
from rowcast.intrinsics.machine import load_machine
from rowcast.reports.roofline import roofline_cycles
from rowcast.reports.table import markdown_table, percent

HEADER = (
    "model",
    "MACs",
    "cycles",
    "of the roofline",
    "library cycles",
    "saving",
    "saving, same algorithms",
    "fp16 cycles",
)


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
    rows, shares, ratios, plain_ratios = [], [], [], []
    for case in (read_case(file.parent) for file in sorted(files)):
        workload = case.workload
        cycles, plain = workload.cycles(), workload.cycles(fast_algorithms=False)
        library = workload.run(program := workload.compile(library=True))
        share = roofline(case) / plain if case.macs else None
        shares += [share] if share else []
        has_stand_ins = bool(program.signature.metadata["compiled_layers"])
        if not has_stand_ins:
            ratios.append(cycles / library)
            plain_ratios.append(plain / library)
        savings = (percent(1 - count / library) for count in (cycles, plain))
        counts = case.macs or None, cycles, percent(share), f"{library:,}{' *' * has_stand_ins}"
        rows.append((workload.name, *counts, *savings, workload.cycles(precision="fp16")))
        print(*rows[-1], flush=True)
    share_mean = percent(geometric_mean(shares))
    saving, plain_saving = (percent(1 - geometric_mean(each)) for each in (ratios, plain_ratios))
    means = ("geometric mean", None, None, share_mean, None, saving, plain_saving, None)
    headline = (
        f"- {len(ratios)} speech, audio, vision and recommendation models take {saving} fewer "
        f"cycles than with the\n  handwritten library, or {plain_saving} without Winograd and the "
        f"FFT, which it lacks. The {len(shares)} models whose MACs\n  are given reach {share_mean} "
        "of their roofline without those two (geometric means)."
    )
    record("README.md", "models", headline)
    record("docs/results.md", "models", markdown_table(HEADER, [*rows, means]))
