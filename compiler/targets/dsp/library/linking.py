"""Finds the routines that a program calls, and assembles them for its machine."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from rowcast.dialects.dsp import ELEMENTWISE
from rowcast.intrinsics.assembler import assemble
from rowcast.intrinsics.assembly import Unit
from rowcast.intrinsics.machine import Machine
from rowcast.options import StrPath
from rowcast.support.errors import FormatError, UnsupportedError
from rowcast.support.files import read_text

FOLDER = Path(__file__).with_name("asm")
_DEFINITION = re.compile(r"^(?:instance|simple|forms|\.global) +(\w+)", re.MULTILINE)
_INCLUDE = re.compile(r'(?<=\.include ")[\w.]+(?=")')


@cache
def routine_files() -> dict[str, Path]:
    """The file of each of the library's routines."""
    sources = sorted(FOLDER.glob("*.s"))
    return {name: path for path in sources for name in _DEFINITION.findall(read_text(path))}


def check_machine(machine: Machine) -> None:
    """The routines take the vector width from the machine, but their bundles are fixed."""
    slots = machine.slots
    if slots.scalar < 2 or slots.memory < 2:
        raise UnsupportedError(
            f"the library's bundles need 2 scalar and 2 memory slots, but {machine.name} has "
            f"{slots.scalar} and {slots.memory}; compile without --library"
        )


def assemble_own(file: StrPath, machine: Machine) -> Unit:
    """A user's file, which may include the library's frames by their bare names."""
    path = Path(file)

    def located(name: re.Match[str]) -> str:
        is_ours = not (path.parent / name[0]).exists() and (FOLDER / name[0]).exists()
        return (FOLDER / name[0]).as_posix() if is_ours else name[0]

    unit = assemble(_INCLUDE.sub(located, read_text(path)), machine, str(path))
    if not unit.exports:
        raise FormatError(f"{path} exports no routine; see docs/library.md")
    for name in sorted(name for name in unit.exports if not name.endswith(".streamed")):
        op, _, suffix = name.rpartition("_")
        is_for_an_op = f"dsp.{op}" in ELEMENTWISE and suffix in ("f32", "i32")
        if not is_for_an_op and name.split(".")[0] not in routine_files():
            raise FormatError(
                f"{path} exports {name}, which is neither one of the library's routines nor "
                "OP_f32 or OP_i32 for an elementwise op of the dsp dialect"
            )
        if f"{name}.streamed" not in unit.exports and name not in ("stream", "dma_copy"):
            raise FormatError(f"{path} lacks {name}.streamed; the macro `routine` defines both")
    if any("sram" in datum.section for datum in unit.data):
        raise FormatError(f"{path} has data in SRAM, which the model's buffers fill; use DRAM")
    return unit


def units_for(
    symbols: Iterable[str], machine: Machine, own_files: Sequence[StrPath] = ()
) -> list[Unit]:
    """Units that define these symbols. A user's routine takes the place of ours of that name."""
    own = [assemble_own(path, machine) for path in own_files]
    provided = {name for unit in own for name in unit.exports}
    names = {symbol.removesuffix(".streamed") for symbol in (*symbols, "stream")} - provided
    picks: dict[Path, list[str]] = {}
    for name in sorted(names):
        if path := routine_files().get(name.split(".")[0]):
            picks.setdefault(path, []).append(name)
    return [*(_assembled(path, tuple(each), machine) for path, each in picks.items()), *own]


@cache
def _assembled(path: Path, names: tuple[str, ...], machine: Machine) -> Unit:
    defines = {"PICKED": 1} | {f"pick.{name}": 1 for name in names}
    return assemble(read_text(path), machine, str(path), defines)
