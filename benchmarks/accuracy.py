"""Accuracy against cycles, for a keyword spotter on labelled speech, in each precision."""

from typing import Any

import numpy as np

from benchmarks.record import SHARED, record
from benchmarks.workloads import read_case
from rowcast.reports.table import markdown_table

BUILDS: dict[str, dict[str, Any]] = {
    "--precision fp32": {},
    "--precision fp16": {"precision": "fp16"},
    "--max-error 0.03": {"max_error": 0.03},
    "--max-error 0.1": {"max_error": 0.1},
    "--precision int8": {"precision": "int8"},
    "--precision int8 --calibration-method minmax": {
        "precision": "int8",
        "calibration_method": "minmax",
    },
    "--precision int8 --calibration-method percentile": {
        "precision": "int8",
        "calibration_method": "percentile",
    },
}


def main() -> None:
    if not SHARED.is_dir():
        print(f"skipped: there is no {SHARED}")
        return
    workload = read_case(SHARED / "models/first/keyword-spotting").workload
    data = np.load(SHARED / "data/speech_commands_mfcc.npz")
    calibrating = np.arange(len(data["y"])) % 5 == 0
    samples = [{"input_1": clip} for clip in data["x"][calibrating]]
    clips, labels = data["x"][~calibrating], data["y"][~calibrating]
    rows, exact = [], None
    for flags, options in BUILDS.items():
        program = workload.compile(**options, calibration=samples if options else None)
        results = [program.run({"input_1": clip}) for clip in clips]
        scores = np.concatenate([result.outputs["dense"] for result in results])
        exact = scores if exact is None else exact
        right = int((scores.argmax(1) == labels).sum())
        error = f"{np.abs(scores - exact).max():.3f}"
        rows.append((f"`{flags}`", right, f"{right / len(labels):.1%}", error, results[0].cycles))
    header = ("flags", f"right, of {len(labels)}", "top-1", "largest change of a score", "cycles")
    record("docs/results.md", "accuracy", markdown_table(header, rows))
