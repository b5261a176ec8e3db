"""From assembly text to a unit. docs/assembly.md describes the language."""

from collections.abc import Mapping

from rowcast.intrinsics.assembler.builder import UnitBuilder
from rowcast.intrinsics.assembler.expansion import Expander
from rowcast.intrinsics.assembler.expressions import Scope
from rowcast.intrinsics.assembler.statements import split_statements
from rowcast.intrinsics.assembly import Unit
from rowcast.intrinsics.machine import DRAM_BASE, SRAM_BASE, Machine
from rowcast.support.files import PathLike, read_text


def assemble(
    text: str, machine: Machine, name: str = "assembly", defines: Mapping[str, int] | None = None
) -> Unit:
    """`name` stands for the text in errors, and `.include` looks beside it."""
    scope: Scope = {
        "VECTOR_BYTES": machine.vector_bytes,
        "LANES": machine.lanes,
        "SRAM_BYTES": machine.sram_bytes,
        "SRAM_BASE": SRAM_BASE,
        "DRAM_BASE": DRAM_BASE,
        "DMA_QUEUE": machine.dma.queue,
        **(defines or {}),
    }
    builder = UnitBuilder(machine, scope, name)
    Expander(scope, builder.add).expand(split_statements(text, name))
    return builder.finish()


def assemble_file(
    path: PathLike, machine: Machine, defines: Mapping[str, int] | None = None
) -> Unit:
    return assemble(read_text(path), machine, str(path), defines)
