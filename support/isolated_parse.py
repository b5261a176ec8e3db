"""Tries a parser in a process of its own first, as some damaged text makes LLVM or MLIR abort."""

import subprocess
import sys
import textwrap
from collections.abc import Callable

from rowcast.support.errors import FormatError

_LONGEST_REASON = 200
_PROGRAM = "import sys; from {} import {} as read; read(sys.stdin.buffer.read().decode())"


def try_isolated(read: Callable[[str], object], text: str, name: str) -> None:
    """Refuses text on which `read` ends its process. What it raises is left for the real run."""
    outcome = subprocess.run(
        [sys.executable, "-P", "-c", _PROGRAM.format(read.__module__, read.__name__)],
        input=text.encode(errors="replace"),
        capture_output=True,
        check=False,
    )
    if outcome.returncode < 0:
        said = outcome.stderr.decode(errors="replace").rpartition("Assertion")[2]
        reason = textwrap.shorten(said, _LONGEST_REASON) or "no reason is given"
        raise FormatError(f"{name}: the text is damaged so that LLVM aborts on it: {reason}")
