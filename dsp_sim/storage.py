"""The simulated memories. The host gives them pages only when a program touches them."""

import mmap
import resource
import sys
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from rowcast.intrinsics.machine import DRAM_BASE, DRAM_BYTES, SRAM_BASE
from rowcast.intrinsics.objects import Object
from rowcast.support.errors import LimitError

_MARGIN = 4096
"""Spare bytes at each end, which the masked-off lanes of an access may cover."""
_SLACK = 1 << 24
_UNRESERVED = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


def zeroed(size: int) -> NDArray[np.uint8]:
    """Zero bytes at a page boundary, with a margin on both sides."""
    pages = mmap.mmap(-1, size + 2 * _MARGIN, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _UNRESERVED)
    return np.frombuffer(pages, np.uint8)[_MARGIN:-_MARGIN]


class Memories:
    """SRAM and DRAM, as the object's loader leaves them."""

    def __init__(self, program: Object) -> None:
        try:
            self.sram = zeroed(program.machine.sram_bytes)
            self.dram = _dram(program.dram_bytes)
        except OSError as error:
            raise LimitError(f"the host has no room for the DSP's memory: {error}") from None
        for segment in program.segments.values():
            content = np.frombuffer(segment.content, np.uint8)
            self.at(segment.address, len(content))[:] = content

    def at(self, address: int, size: int) -> NDArray[np.uint8]:
        """A view of the bytes at one of the DSP's addresses."""
        memory, base = (self.dram, DRAM_BASE) if address >= DRAM_BASE else (self.sram, SRAM_BASE)
        if not 0 <= address - base <= len(memory) - size:
            raise IndexError(f"{size} bytes at {address:#x} lie outside memory")
        return memory[address - base : address - base + size]


def _dram(needed: int) -> NDArray[np.uint8]:
    """All of DRAM, or where the host limits address space, just the part that holds data."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        with suppress(OSError):
            return zeroed(DRAM_BYTES)
    return zeroed(min(needed + _SLACK, DRAM_BYTES))
