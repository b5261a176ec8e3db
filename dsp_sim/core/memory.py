"""Loads and stores: from the DSP's address to the host's, past every check.

A faulting access is given scratch memory, so its bundle finishes harmlessly before the core stops.
Both memories have a vector's length of spare bytes at each end, so a masked access may read and
write back its whole vector as long as one of its bytes is inside.
"""

from rowcast.dsp_sim.core.accounts import stop
from rowcast.dsp_sim.core.dma import check_transfers, host_address
from rowcast.dsp_sim.core.primitives import byte_at
from rowcast.dsp_sim.core.records import Core, Status
from rowcast.intrinsics.machine import DRAM_BASE, SRAM_BASE
from rowcast.support.integers import WORD_MASK


def locate(core: Core, address: int, size: int, alignment: int, store: int, mask: int) -> int:
    """`mask` is the host's address of a byte for each byte of the access, or 0 for all of them."""
    if address & (alignment - 1) and not core.flat_memory:
        stop(core, Status.MISALIGNED, address, alignment)
        return core.scratch
    offset = address - SRAM_BASE
    if 0 <= offset <= core.sram_bytes - size:
        until = core.touched_until if store else core.written_until
        first = until[offset >> core.granule_bits]
        last = until[(offset + size - 1) >> core.granule_bits]
        if max(first, last) <= core.now:
            return core.sram + offset
    return locate_exactly(core, address, size, store, mask)


def locate_exactly(core: Core, address: int, size: int, store: int, mask: int) -> int:
    """The slow way: check each stretch of the bytes that are really touched."""
    host = core.scratch
    touched = 0
    start = 0
    while start < size:
        end = end_of_stretch(mask, start, size) if mask else size
        if not mask or byte_at(mask + start):
            found = host_address(core, address + start, address + end)
            if not found:
                stop(core, Status.OUTSIDE_MEMORY, address + start, end - start)
                return core.scratch
            check_transfers(core, address + start, address + end, store)
            host = found - start
            touched += end - start
        start = end
    if touched and address + size > DRAM_BASE and not core.flat_memory:
        core.dram_stall += core.dram_latency + (touched + core.dram_rate - 1) // core.dram_rate
    return host


def end_of_stretch(mask: int, start: int, size: int) -> int:
    end = start + 1
    while end < size and byte_at(mask + end) == byte_at(mask + start):
        end += 1
    return end


def stack_pointer(core: Core) -> int:
    return core.stack_pointer[0] & WORD_MASK


def check_stack(core: Core, before: int) -> None:
    """Trap if the stack has just grown from its own part of SRAM into the data."""
    top = SRAM_BASE + core.sram_bytes
    if stack_pointer(core) < core.stack_limit <= before <= top:
        stop(core, Status.STACK_OVERFLOW, top - core.stack_limit, 0)
