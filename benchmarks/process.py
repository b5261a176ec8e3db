"""The time and memory of a whole process.

A process's peak memory starts at that of its parent, so the command is run by a small go-between:
this file, as a script.
"""

import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_seconds: float
    mebibytes: int


def measure(*command: str | Path) -> Cost:
    seconds, peak = subprocess.check_output([sys.executable, "-I", __file__, *command]).split()
    # macOS counts the peak in bytes, and Linux in kibibytes.
    return Cost(float(seconds), int(peak) >> (20 if sys.platform == "darwin" else 10))


def measure_rowcast(*arguments: str | Path) -> Cost:
    return measure(sys.executable, "-m", "rowcast", *arguments)


if __name__ == "__main__":
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
