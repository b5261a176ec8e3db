"""Finds the loops that ran most, and asks `llvm-mca` what they would take on silicon."""

import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from rowcast.reports.instructions import HotLoop
from rowcast.targets.firmware.chip import Chip
from rowcast.targets.firmware.emulator import Counts
from rowcast.targets.native.processor import llvm_tool

_LOOPS_SHOWN, _TRIPS_MODELLED = 5, 100
_LINE = re.compile(r"^ *([0-9a-f]+):\s+([^@\n]+)", re.MULTILINE)
_DESTINATION = re.compile(r"0x([0-9a-f]+) <.*>")

_Code = list[tuple[int, str]]


def hot_loops(
    chip: Chip, executable: Path, counts: Counts, layer_name: Callable[[int], str]
) -> list[HotLoop]:
    if not chip.has_timing_model:
        return []
    flags = [f"--mcpu={chip.processor.cpu}"]
    listing = _output(
        [llvm_tool("llvm-objdump"), *flags, "-d", "--no-show-raw-insn", str(executable)]
    )
    code = [(int(address, 16), text) for address, text in _LINE.findall(listing)]
    ran = []
    for body in _innermost_loops(code):
        if ends := [block for block in counts.blocks if block[1] == body[-1][0]]:
            ran.append((sum(block[2] for block in ends), ends[0][3], body))
    ran.sort(key=lambda loop: -loop[0] * len(loop[2]))
    return [
        HotLoop(layer_name(layer), trips, len(body), _cycles(chip, body))
        for trips, layer, body in ran[:_LOOPS_SHOWN]
    ]


def _innermost_loops(code: _Code) -> Iterator[_Code]:
    """Straight code that ends in a branch back into itself."""
    straight: _Code = []
    for address, text in code:
        straight.append((address, text))
        if destination := _DESTINATION.search(text):
            start = int(destination[1], 16)
            if straight[0][0] <= start <= address:
                yield [line for line in straight if line[0] >= start]
            straight = []


def _cycles(chip: Chip, body: _Code) -> float | None:
    """For one trip. None if the tool cannot read the loop, or has no figures for it."""
    source = "\n".join(["top:", *(_DESTINATION.sub("top", text) for _, text in body)])
    flags = [f"-mtriple={chip.processor.triple}", f"-mcpu={chip.processor.cpu}"]
    # It has no figures for the end of a low-overhead loop, which takes no time once the loop runs.
    flags.append("-skip-unsupported-instructions=lack-sched")
    report = _output([llvm_tool("llvm-mca"), *flags, f"-iterations={_TRIPS_MODELLED}"], source)
    total = re.search(r"Total Cycles: +(\d+)", report)
    return int(total[1]) / _TRIPS_MODELLED if total else None


def _output(command: list[str], text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False).stdout
