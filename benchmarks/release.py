"""The time of a whole `rowcast compile`, beside that of release 0.1."""

import subprocess
import sys
from pathlib import Path

from benchmarks.process import measure
from benchmarks.record import ROOT, SHARED, record
from benchmarks.workloads import SCRATCH, host, read_case
from rowcast.reports.table import markdown_table

RELEASE = "1a38999"
MODELS = ("first/mnist", "more/gtcrn", "tflite/visual-wake-words-int8")
ROUNDS = 5


def installed(commit: str) -> Path:
    """The command of a commit, with the dependencies that it would get today."""
    folder = SCRATCH / commit
    if not (folder / "bin/rowcast").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [folder / "bin/pip", "install", "-q", f"git+file://{ROOT}@{commit}"], check=True
        )
    return folder / "bin/rowcast"


def main() -> None:
    if not SHARED.is_dir():
        print("skipped: the third-party models in ../shared are absent")
        return
    head = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True)
    commands, rows = (installed(RELEASE), installed(head.strip())), []
    for name in MODELS:
        workload = read_case(SHARED / "models" / name).workload
        arguments = "compile", str(workload.path), "-o", str(SCRATCH / "timed.o")
        times = [
            [measure(each, *arguments).cpu_seconds for each in commands] for _ in range(ROUNDS)
        ]
        then, now = map(min, zip(*times, strict=True))
        rows.append((workload.name, f"{then:.2f}", f"{now:.2f}", f"{then / now:.2f}x"))
    table = markdown_table(("model", "release 0.1, s", "now, s", "speed-up"), rows)
    record("docs/results.md", "release", f"{table}\n\nMeasured on: {host()}.")
