"""The ELF32 container, little-endian: sections in, sections out. It knows nothing of the DSP."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag

from rowcast.support.errors import FormatError, LimitError

MAGIC = b"\x7fELF"
SYMBOL = struct.Struct("<IIIBBH")
RELOCATION = struct.Struct("<IIi")

_IDENTITY = MAGIC + bytes([1, 1, 1])  # 32 bits, little-endian, version 1
_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_SEGMENT = struct.Struct("<8I")
_SECTION = struct.Struct("<10I")
_RELOCATABLE, _EXECUTABLE = 1, 2
_NO_MACHINE = 0
_LOADABLE, _READ_WRITE = 1, 6
_FILE_ALIGNMENT = 16
_MAX_SECTIONS = 1024
_MAX_NAME_BYTES = 1 << 12


class Type(IntEnum):
    PROGBITS = 1
    SYMTAB = 2
    STRTAB = 3
    RELA = 4
    NOBITS = 8


class Flags(IntFlag):
    WRITE = 1
    ALLOC = 2
    EXECUTE = 4


@dataclass(frozen=True)
class Section:
    name: str
    content: bytes | memoryview = b""
    type: int = Type.PROGBITS
    flags: int = 0
    address: int = 0
    reserved: int = 0
    """The size of a NOBITS section, which has no content."""
    link: int = 0
    info: int = 0
    entry_size: int = 0

    @property
    def size(self) -> int:
        return self.reserved or len(self.content)


class StringTable:
    def __init__(self) -> None:
        self.content = bytearray(1)

    def add(self, text: str) -> int:
        offset, encoded = len(self.content), text.encode(errors="backslashreplace")
        if len(encoded) >= _MAX_NAME_BYTES or 0 in encoded:
            raise LimitError(
                f"an object cannot hold the name {text[:40]!r}; "
                f"names have fewer than {_MAX_NAME_BYTES:,} bytes, and no zero among them"
            )
        self.content += encoded + b"\0"
        return offset


def string_at(table: bytes, offset: int) -> str:
    end = table.find(0, offset, offset + _MAX_NAME_BYTES)
    if end < 0:
        raise FormatError("a name lies outside its string table")
    return table[offset:end].decode(errors="replace")


def write_elf(sections: Sequence[Section], entry: int | None) -> bytes:
    """An executable, or without an entry a relocatable file. Sections are numbered from 1."""
    names = StringTable()
    name_offsets = [names.add(name) for name in [*(part.name for part in sections), ".shstrtab"]]
    sections = [*sections, Section(".shstrtab", bytes(names.content), Type.STRTAB)]
    loaded = [part for part in sections if entry is not None and part.flags & Flags.WRITE]

    position = _HEADER.size + len(loaded) * _SEGMENT.size
    segments, headers = [], [bytes(_SECTION.size)]
    body: list[bytes | memoryview] = []
    for name, part in zip(name_offsets, sections, strict=True):
        body.append(bytes(-position % _FILE_ALIGNMENT))
        position += len(body[-1])
        place = (part.address, position, part.size)
        links = (part.link, part.info, 1, part.entry_size)
        headers.append(_SECTION.pack(name, part.type, part.flags, *place, *links))
        if any(part is other for other in loaded):
            extent = (position, part.address, part.address, len(part.content), part.size)
            segments.append(_SEGMENT.pack(_LOADABLE, *extent, _READ_WRITE, 1))
        body.append(part.content)
        position += len(part.content)
    body.append(bytes(-position % _FILE_ALIGNMENT))
    position += len(body[-1])

    kind = (_RELOCATABLE if entry is None else _EXECUTABLE, _NO_MACHINE, 1)
    places = (entry or 0, _HEADER.size if segments else 0, position, 0)
    sizes = (_HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, len(headers))
    header = _HEADER.pack(_IDENTITY, *kind, *places, *sizes, len(headers) - 1)
    return b"".join([header, *segments, *body, *headers])


def read_elf(content: bytes) -> list[Section]:
    """The sections from number 1 on, without the table of their names. Nothing is copied."""
    if len(content) < _HEADER.size:
        raise FormatError("it is cut short")
    identity, _, machine, _, _, _, start, _, _, _, _, stride, count, names_index = (
        _HEADER.unpack_from(content)
    )
    if not identity.startswith(_IDENTITY) or machine != _NO_MACHINE:
        raise FormatError("it is an ELF file for another processor")
    if stride != _SECTION.size or not names_index < count <= _MAX_SECTIONS:
        raise FormatError("its table of sections is damaged")

    def piece(offset: int, size: int) -> memoryview:
        if offset + size > len(content):
            raise FormatError("it is cut short")
        return memoryview(content)[offset : offset + size]

    headers = list(_SECTION.iter_unpack(piece(start, count * stride)))
    names = bytes(piece(*headers[names_index][4:6]))
    sections = []
    for index, header in enumerate(headers):
        name, kind, flags, address, offset, size, link, info, _, entry_size = header
        if index not in (0, names_index):
            body, reserved = (b"", size) if kind == Type.NOBITS else (piece(offset, size), 0)
            place = (kind, flags, address, reserved, link, info, entry_size)
            sections.append(Section(string_at(names, name), body, *place))
    return sections
