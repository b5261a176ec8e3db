"""Objects for a real processor: ordinary ELF64 files that a linker takes, with a note of ours.

The section `.rowcast` holds a CRC-32 of the rest of the file, and then the JSON header that every
object has. No other section needs to be understood here.
"""

import struct
import zlib
from dataclasses import dataclass

from rowcast.intrinsics.elf import MAGIC, string_at
from rowcast.support.errors import FormatError

NOTE = ".rowcast"
CHECKSUM_BYTES = 4
WRONG_VECTOR_LENGTH = -1
"""What the entry point returns on a processor whose SVE vectors have another length."""

_IDENTITY = MAGIC + bytes([2, 1])  # 64 bits, little-endian
_PROCESSOR = slice(18, 20)
_X86_64, _AARCH64 = 62, 183
_TABLE = struct.Struct("<40xQ10xHHH")
_SECTION = struct.Struct("<I20xQQ24x")
_SYMBOL = struct.Struct("<I2xH16x")


def is_native(content: bytes) -> bool:
    """Whether this is an ELF file for a processor that the `cpu` target compiles for."""
    processor = int.from_bytes(content[_PROCESSOR], "little")
    return content.startswith(_IDENTITY) and processor in (_X86_64, _AARCH64)


@dataclass(frozen=True)
class NativeFile:
    content: bytes | bytearray

    def sections(self) -> dict[str, slice]:
        """Where each section lies in the file."""
        start, stride, count, names_index = _TABLE.unpack_from(self.content)
        if start + count * stride > len(self.content):
            raise FormatError("it is cut short")
        headers = [_SECTION.unpack_from(self.content, start + at * stride) for at in range(count)]
        places = [slice(offset, offset + size) for _, offset, size in headers]
        names = bytes(self.content[places[names_index]])
        return {string_at(names, header[0]): places[at] for at, header in enumerate(headers)}

    def undefined_symbols(self) -> list[str]:
        """What the object needs from the C library."""
        sections = self.sections()
        names = bytes(self.content[sections[".strtab"]])
        symbols = _SYMBOL.iter_unpack(self.content[sections[".symtab"]])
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
