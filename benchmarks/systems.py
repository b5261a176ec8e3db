"""DTLN's two stages as one system, against the two merged into one graph and each alone."""

import numpy as np
import onnx

import rowcast
from benchmarks.record import SHARED, record
from benchmarks.workloads import SCRATCH, Workload, read_case, saved
from rowcast.reports.table import markdown_table
from rowcast.runtime.program import Tensors
from rowcast.verification.metrics import compare

HEADER = ("precision", "each with all the SRAM", "as a system", "merged into one graph", "overhead")
STAGES = ("first", "second")
LEAST_SNR = {"fp32": 80, "fp16": 40, "int8": 15}
"""In dB, of each output against the framework's."""


def samples_of(workload: Workload) -> Tensors:
    scales = np.linspace(0.5, 1.5, 8, dtype=np.float32)
    return {name: np.stack([x * scale for scale in scales]) for name, x in workload.inputs.items()}


def check(expected: Tensors, outputs: Tensors, precision: str) -> None:
    for difference in compare([outputs], [expected]):
        if not difference.snr >= LEAST_SNR[precision]:
            raise AssertionError(f"{precision}: {difference}")


def row(stages: list[Workload], precision: str) -> tuple[object, ...]:
    options = {"precision": precision, "min_snr": 0, "note": lambda _: None}
    tables, alone, every = ["version = 1"], 0, Tensors()
    for name, stage in zip(STAGES, stages, strict=True):
        np.savez(samples := SCRATCH / f"{name}.npz", allow_pickle=False, **samples_of(stage))
        tables.append(f"[models.{name}]\npath = '{stage.path}'\ncalibration = '{samples}'")
        tables.append(f"precision = '{precision}'")
        result = rowcast.compile(stage.path, calibration=samples, **options).run(stage.inputs)
        check(stage.expected, result.outputs, precision)
        alone += result.cycles or 0
        every |= {f"{name}/{port}": x for port, x in samples_of(stage).items()}
    (file := SCRATCH / "dtln.toml").write_text("\n".join(tables))
    system = rowcast.compile(file, **options | {"precision": None})
    results = [
        system.run(each.inputs, entry=name) for name, each in zip(STAGES, stages, strict=True)
    ]
    for stage, result in zip(stages, results, strict=True):
        check(stage.expected, result.outputs, precision)
    first, second = (onnx.load(stage.path) for stage in stages)
    both = onnx.compose.merge_models(first, second, io_map=[], prefix1="first/", prefix2="second/")
    merged = rowcast.compile(saved("dtln", both), calibration=[every], **options)
    named = list(zip(STAGES, stages, strict=True))
    one = merged.run({f"{n}/{port}": x for n, stage in named for port, x in stage.inputs.items()})
    expected = {f"{n}/{port}": x for n, stage in named for port, x in stage.expected.items()}
    check(expected, one.outputs, precision)
    cycles, whole = sum(result.cycles or 0 for result in results), one.cycles or 0
    return precision, alone, cycles, whole, f"{cycles / whole - 1:+.1%}"


def main() -> None:
    if not SHARED.is_dir():
        print("skipped: the third-party models in ../shared are absent")
        return
    SCRATCH.mkdir(parents=True, exist_ok=True)
    stages = [read_case(SHARED / f"models/more/dtln-stage{at}").workload for at in (1, 2)]
    rows = [row(stages, precision) for precision in LEAST_SNR]
    record("docs/results.md", "systems", markdown_table(HEADER, rows))
