"""Tries foreign IR in a process of its own first, as some damage makes LLVM abort."""

import contextlib
import subprocess
import sys
import textwrap

from rowcast.backend.llvm.optimize import optimize
from rowcast.intrinsics.errors import FormatError, RowcastError

_LONGEST_MESSAGE = 200


def rehearse(text: str, name: str) -> None:
    """Refuses a module that would end this process. Other faults are left for the real run."""
    outcome = subprocess.run(
        [sys.executable, "-P", "-Wignore", "-m", __name__],
        input=text.encode(errors="replace"),
        capture_output=True,
        check=False,
    )
    if outcome.returncode < 0:
        said = outcome.stderr.decode(errors="replace").rpartition("Assertion")[2]
        reason = textwrap.shorten(said, _LONGEST_MESSAGE) or "it gave no reason"
        raise FormatError(f"{name}: invalid LLVM IR: LLVM aborts on it: {reason}")


if __name__ == "__main__":
    with contextlib.suppress(RowcastError):
        optimize(sys.stdin.buffer.read().decode(), "module")
