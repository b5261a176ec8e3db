"""Large matrix products against the machine's peak, in each precision."""

from benchmarks.record import record
from benchmarks.workloads import generated
from rowcast.intrinsics.machine import load_machine
from rowcast.models.dense import product
from rowcast.reports.table import markdown_table

SHAPES = ((1024, 1024, 1024), (509, 771, 1019), (256, 256, 256))
ELEMENT_BYTES = {"fp32": 4, "fp16": 2, "int8": 1}


def main() -> None:
    machine, rows = load_machine("dsp2048"), []
    largest: dict[str, str] = {}
    for m, k, n in SHAPES:
        workload = generated(f"product-{m}x{k}x{n}", product(m, k, n))
        cells = []
        for precision, size in ELEMENT_BYTES.items():
            samples = [workload.inputs] if precision == "int8" else None
            cycles = workload.cycles(precision=precision, calibration=samples)
            share = f"{m * k * n / machine.peak_macs(size) / cycles:.1%}"
            largest.setdefault(precision, share)
            cells.append(f"{cycles:,} ({share})")
        rows.append((f"{m}, {k}, {n}", *cells))
    shares = ", ".join(f"{share} in {name}" for name, share in largest.items())
    record("README.md", "products", f"- The share of the peak on a 1024³ product is {shares}.")
    record("docs/results.md", "products", markdown_table(("m, k, n", *ELEMENT_BYTES), rows))
