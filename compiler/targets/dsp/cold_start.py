"""The cycles that it takes to bring an object's resident data into SRAM, before its first call."""

from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.assembler import assemble
from rowcast.intrinsics.linker import link
from rowcast.intrinsics.objects import Object

_LOADER = """
.section .dram.bss
image: .zero {size}
.section .sram.bss
resident: .zero {size}
.text
main:
    mov r1, resident
    mov r2, image
    mov r3, {size}
    dma.1d r1, r1, r2, r3
    dma.wait r1
    ret
"""


def cold_start_cycles(program: Object) -> int:
    """Counted on a loader that copies as many bytes from DRAM."""
    resident = program.segments.get(".sram.data")
    if resident is None or not resident.size:
        return 0
    loader = assemble(_LOADER.format(size=resident.size), program.machine, "loader")
    return Simulator(link([loader], program.machine)).run().cycles
