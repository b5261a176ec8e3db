"""Objects for a real processor: ordinary ELF files that a linker takes, with a note of ours.

The section `.rowcast` holds a CRC-32 of the rest of the file, and then the JSON header that every
object has. No other section needs to be understood here.
"""

import struct
import zlib
from dataclasses import dataclass
from typing import NamedTuple

from rowcast.intrinsics.elf import MAGIC, string_at
from rowcast.support.errors import FormatError

NOTE = ".rowcast"
WEIGHTS_SECTION = ".rodata.weights"
"""It begins with the first value of the state."""
CHECKSUM_BYTES = 4
WRONG_VECTOR_LENGTH = -1
"""What the entry point returns on a processor whose SVE vectors have another length."""
MISALIGNED = -2
"""What firmware returns if an argument lacks the alignment that its header states."""

_CLASS, _ELF32, _LITTLE_ENDIAN = 4, 1, b"\x01"
_PROCESSOR = slice(18, 20)
_PROCESSORS = {"arm": 40, "x86_64": 62, "hexagon": 164, "aarch64": 183, "riscv": 243}
_ALLOCATED = 2


class _Layout(NamedTuple):
    table: struct.Struct
    section: struct.Struct
    symbol: struct.Struct


_NARROW = _Layout(*map(struct.Struct, ("<32xI10xHHH", "<I4xI4xII16x", "<I10xH")))
_WIDE = _Layout(*map(struct.Struct, ("<40xQ10xHHH", "<I4xQ8xQQ24x", "<I2xH16x")))


def is_native(content: bytes) -> bool:
    """Whether this is an ELF file for a real processor that rowcast compiles for."""
    processor = int.from_bytes(content[_PROCESSOR], "little")
    is_elf = content.startswith(MAGIC) and content.startswith(_LITTLE_ENDIAN, _CLASS + 1)
    return is_elf and processor in _PROCESSORS.values()


@dataclass(frozen=True)
class NativeFile:
    content: bytes | bytearray

    @property
    def _layout(self) -> _Layout:
        return _NARROW if self.content[_CLASS] == _ELF32 else _WIDE

    def sections(self, flags: int = 0) -> dict[str, slice]:
        """Where each section with these flags lies in the file."""
        start, stride, count, names_index = self._layout.table.unpack_from(self.content)
        if start + count * stride > len(self.content):
            raise FormatError("it is cut short")
        read = self._layout.section.unpack_from
        headers = [read(self.content, start + at * stride) for at in range(count)]
        places = [slice(offset, offset + size) for *_, offset, size in headers]
        names = bytes(self.content[places[names_index]])
        return {
            string_at(names, name): place
            for (name, own, *_), place in zip(headers, places, strict=True)
            if own & flags == flags
        }

    def loaded_bytes(self) -> int:
        """Of the code and the constants."""
        return sum(place.stop - place.start for place in self.sections(_ALLOCATED).values())

    def undefined_symbols(self) -> list[str]:
        """What the object needs from the C library."""
        sections = self.sections()
        names = bytes(self.content[sections[".strtab"]])
        symbols = self._layout.symbol.iter_unpack(self.content[sections[".symtab"]])
        return [string_at(names, name) for name, section in symbols if name and not section]

    def note(self) -> bytes:
        """The JSON header of an undamaged file."""
        place = self.sections().get(NOTE)
        if place is None:
            raise FormatError("it is an ELF file that rowcast did not write")
        note = bytes(self.content[place])
        if note[:CHECKSUM_BYTES] != self.checksum():
            raise FormatError("its checksum is wrong, so the file is damaged; compile it again")
        return note[CHECKSUM_BYTES:]

    def checksum(self) -> bytes:
        start, content = self.sections()[NOTE].start, memoryview(self.content)
        value = zlib.crc32(content[start + CHECKSUM_BYTES :], zlib.crc32(content[:start]))
        return value.to_bytes(CHECKSUM_BYTES, "little")
