"""The time and memory of a whole process."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: int


def measure(*command: str | Path) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    # macOS counts the peak in bytes, and Linux in kibibytes.
    peak = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def measure_compile(model: Path, output: Path, *flags: str) -> Cost:
    return measure(sys.executable, "-m", "rowcast", "compile", model, "-o", output, *flags)
