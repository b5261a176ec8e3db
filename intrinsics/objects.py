"""Objects in memory: code and data at their addresses, with symbols, relocations and signature."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from rowcast.intrinsics.assembly import Symbol
from rowcast.intrinsics.machine import DRAM_BASE, SRAM_BASE, Machine
from rowcast.intrinsics.signature import Signature

TEXT = ".text"


@dataclass(frozen=True)
class Segment:
    """One of the data sections, placed."""

    address: int
    size: int
    content: bytes | memoryview = field(default=b"", repr=False)
    """Empty for a `.bss` section."""


@dataclass(frozen=True)
class Definition:
    section: str
    value: int
    """An address, or in `.text` the number of a bundle."""
    size: int = 0
    alignment: int = 1
    exported: bool = False


@dataclass(frozen=True)
class Relocation:
    """32 bits, at a byte offset in a section, that hold a symbol's value."""

    section: str
    offset: int
    symbol: Symbol


@dataclass(frozen=True)
class Object:
    """A program for the DSP. Without a signature it is a part, to be linked with others."""

    machine: Machine
    signature: Signature | None
    text: bytes = field(repr=False)
    bundle_layers: tuple[int, ...] = field(repr=False)
    segments: Mapping[str, Segment]
    symbols: Mapping[str, Definition] = field(repr=False)
    relocations: tuple[Relocation, ...] = field(repr=False)
    stack_bytes: int = 0

    target: ClassVar[str] = "dsp"

    @property
    def bundles(self) -> int:
        return len(self.bundle_layers)

    @property
    def sram_bytes(self) -> int:
        """The SRAM that data take, without the stack."""
        return self._extent(".sram", SRAM_BASE)

    @property
    def dram_bytes(self) -> int:
        return self._extent(".dram", DRAM_BASE)

    def _extent(self, memory: str, base: int) -> int:
        placed = [part for name, part in self.segments.items() if name.startswith(memory)]
        return max((part.address + part.size - base for part in placed), default=0)


@dataclass(frozen=True)
class HostObject:
    """A program for the host or an OpenCL device. Only its target knows what the sections mean."""

    target: str
    signature: Signature
    sections: Mapping[str, bytes] = field(repr=False)
