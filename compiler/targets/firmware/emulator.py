"""Links an object into a small program, and runs that under QEMU, which counts."""

import os
import re
import shutil
import subprocess
import tempfile
import weakref
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from rowcast.intrinsics.signature import Signature
from rowcast.support.errors import LimitError, RowcastError
from rowcast.targets.firmware.chip import Chip
from rowcast.targets.native.description import Description

TIME_LIMIT = "ROWCAST_EMULATOR_SECONDS"
_DEFAULT_SECONDS = 300
_HERE = Path(__file__).parent
_SHOWN_CHARACTERS = 600


class BoardOverflow(LimitError):
    """A program does not fit the memory of the emulated board."""


class ToolError(RowcastError):
    """A compiler or an emulator is missing, or has failed."""


@dataclass
class Counts:
    layers: Counter[int] = field(default_factory=Counter)
    """The instructions of each layer, by its number."""
    blocks: list[tuple[int, int, int, int]] = field(default_factory=list)
    """For each run of straight code: its first and last address, its runs, and its last layer."""


def require_tools(chip: Chip, *tools: str) -> None:
    if missing := [tool for tool in tools if shutil.which(tool) is None]:
        raise ToolError(
            f"this needs {' and '.join(missing)} for {chip.name}; on Debian 12, run "
            f"`apt-get install gcc {chip.packages}`"
        )


class Emulator:
    def __init__(
        self, chip: Chip, content: bytes, signature: Signature, description: Description
    ) -> None:
        require_tools(chip, "cc", chip.compiler[0], chip.emulator[0])
        self._chip, self._name = chip, description.name
        self._folder = Path(tempfile.mkdtemp(prefix="rowcast-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.executable = self._folder / "main.elf"
        (self._folder / "model.o").write_bytes(content)
        (self._folder / "arguments.h").write_text(_arguments(signature, description))
        self._tool("cc", "-O1", "-shared", "-fPIC", _HERE / "count.c", "-o", "count.so")
        sources: list[str | Path] = [chip.start_up, _HERE / "main.c", "model.o"]
        self._tool(*chip.compiler, "-O1", "-I.", *sources, "-o", self.executable)

    def call(self, fed: bytes) -> tuple[int, bytes, Counts]:
        """From the inputs and the state, to the status, the outputs and the state."""
        (self._folder / "fed").write_bytes(fed)
        name, *flags = self._chip.emulator
        plugin = f"./count.so,entry={self._name}_run,caller={self._name}_call"
        self._tool(name, "-plugin", plugin, *flags, self.executable)
        made, counts = (self._folder / "made").read_bytes(), Counts()
        for line in (self._folder / "counts").read_text().splitlines():
            kind, first, second, *rest = line.split()
            if kind == "layer":
                counts.layers[int(first)] = int(second)
            else:
                counts.blocks.append((int(first), int(second), int(rest[0]), int(rest[1])))
        return int.from_bytes(made[:4], "little", signed=True), made[4:], counts

    def _tool(self, *command: str | Path) -> None:
        seconds = os.getenv(TIME_LIMIT, str(_DEFAULT_SECONDS))
        if not re.fullmatch("[0-9]{1,6}", seconds):
            raise RowcastError(f"{TIME_LIMIT} must be a whole number of seconds, not {seconds!r}")
        try:
            done = subprocess.run(
                command, cwd=self._folder, input=b"", capture_output=True, timeout=int(seconds)
            )
        except subprocess.TimeoutExpired:
            raise LimitError(
                f"{command[0]} was stopped after {seconds} s; {TIME_LIMIT} sets that limit"
            ) from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[-_SHOWN_CHARACTERS:]
            if excess := re.search(r"overflowed by (\d+) bytes", said):
                raise BoardOverflow(
                    f"the model is {int(excess[1]):,} bytes too large for the board that QEMU "
                    "emulates, so it cannot be run here; the object itself is sound"
                )
            raise ToolError(f"{command[0]} failed with status {done.returncode}: {said}")


def _arguments(signature: Signature, description: Description) -> str:
    """What `main.c` must know: for each argument its size, and whether it is fed and sent back."""
    rows = [(port.size_bytes, 1, 0) for port in signature.inputs]
    rows += [(port.size_bytes, 0, 1) for port in signature.outputs]
    rows += [(description.state_bytes, 1, 1)] * bool(signature.state)
    rows += [(description.workspace_bytes, 0, 0)]
    listed = " ".join(
        f"X({at}, {size}, {fed}, {sent})" for at, (size, fed, sent) in enumerate(rows)
    )
    return (
        f"#define CALL {description.name}_call\n"
        f"#define ALIGNMENT {description.alignment}\n"
        f"#define ARGUMENTS(X) {listed}\n"
    )
