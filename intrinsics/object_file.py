"""Objects as ELF32 files. docs/assembly.md describes the sections."""

import json
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rowcast.intrinsics import elf, native_object
from rowcast.intrinsics.assembly import DATA_SECTIONS, Symbol
from rowcast.intrinsics.elf import Flags, Section, Type
from rowcast.intrinsics.machine import machine_from_dict
from rowcast.intrinsics.object_checks import check_object
from rowcast.intrinsics.objects import TEXT, Definition, HostObject, Object, Relocation, Segment
from rowcast.intrinsics.signature import signature_from_dict
from rowcast.support.errors import FormatError
from rowcast.support.files import MAX_OBJECT_BYTES, PathLike, read_bytes
from rowcast.support.integers import wrap

FORMAT_VERSION = 1

_HEADER = ".rowcast"
_LAYERS = ".rowcast.layers"
_ALIGNMENTS = ".rowcast.alignments"
_CHECKSUM = ".rowcast.checksum"
_HOST_PREFIX = ".host."
_GLOBAL, _DATA, _FUNCTION = 0x10, 1, 2
_ABSOLUTE_32 = 1
_UNDEFINED = Definition("", 0, exported=True)


def write_object(program: Object | HostObject) -> bytes:
    signature = program.signature
    header: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "signature": signature and signature.to_dict(),
    }
    entry = None
    if isinstance(program, HostObject):
        header["target"] = program.target
        sections = [Section(_HOST_PREFIX + name, body) for name, body in program.sections.items()]
    else:
        header |= {"target": Object.target, "machine": program.machine.to_dict()}
        header["stack_bytes"] = program.stack_bytes
        sections = _dsp_sections(program)
        entry = program.symbols[signature.entry].value if signature else None
    sections.append(Section(_HEADER, json.dumps(header, sort_keys=True).encode()))
    return elf.write_elf([*sections, Section(_CHECKSUM, checksum(sections))], entry)


def checksum(sections: Sequence[Section]) -> bytes:
    value = 0
    for part in sections:
        value = zlib.crc32(f"{part.name} {part.address} {part.size}".encode(), value)
        value = zlib.crc32(part.content, value)
    return value.to_bytes(4, "little")


def _dsp_sections(program: Object) -> list[Section]:
    sections = [Section(TEXT, program.text, flags=Flags.ALLOC | Flags.EXECUTE)]
    for name, part in program.segments.items():
        kind, reserved = (Type.NOBITS, part.size) if name.endswith(".bss") else (Type.PROGBITS, 0)
        flags = Flags.ALLOC | Flags.WRITE
        sections.append(Section(name, part.content, kind, flags, part.address, reserved))
    numbers = {part.name: number for number, part in enumerate(sections, start=1)}

    symbols = _ordered_symbols(program)
    symtab = len(sections) + 1
    sections += _symbol_sections(symbols, numbers, symtab)

    indices = {name: index for index, name in enumerate(symbols, start=1)}
    for name, number in numbers.items():
        entries = b"".join(
            elf.RELOCATION.pack(
                sections[number - 1].address + entry.offset,
                indices[entry.symbol.name] << 8 | _ABSOLUTE_32,
                wrap(entry.symbol.offset),
            )
            for entry in program.relocations
            if entry.section == name
        )
        if entries:
            table = Section(".rela" + name, entries, Type.RELA, entry_size=elf.RELOCATION.size)
            sections.append(replace(table, link=symtab, info=number))
    alignments = bytes(symbol.alignment.bit_length() - 1 for symbol in symbols.values())
    layers = np.array(program.bundle_layers, "<u4").tobytes()
    return [*sections, Section(_ALIGNMENTS, alignments), Section(_LAYERS, layers)]


def _ordered_symbols(program: Object) -> dict[str, Definition]:
    """Those that it defines or uses, with the local ones first, as ELF requires."""
    symbols = dict(program.symbols)
    for relocation in program.relocations:
        symbols.setdefault(relocation.symbol.name, _UNDEFINED)
    return dict(sorted(symbols.items(), key=lambda item: item[1].exported))


def _symbol_sections(
    symbols: dict[str, Definition], numbers: dict[str, int], own_number: int
) -> list[Section]:
    """The symbol table, and after it its strings. `numbers` are those of the other sections."""
    strings, entries = elf.StringTable(), [bytes(elf.SYMBOL.size)]
    for name, symbol in symbols.items():
        info = _GLOBAL if symbol.exported else 0
        if symbol.section in DATA_SECTIONS:
            info |= _DATA
        elif symbol.section == TEXT and not name.startswith(".L"):
            info |= _FUNCTION
        place = (symbol.value, symbol.size, info, 0, numbers.get(symbol.section, 0))
        entries.append(elf.SYMBOL.pack(strings.add(name), *place))
    table = Section(
        ".symtab",
        b"".join(entries),
        Type.SYMTAB,
        link=own_number + 1,
        info=1 + sum(not symbol.exported for symbol in symbols.values()),
        entry_size=elf.SYMBOL.size,
    )
    return [table, Section(".strtab", bytes(strings.content), Type.STRTAB)]


def load_object(path: PathLike) -> Object | HostObject:
    return read_object(read_bytes(path, MAX_OBJECT_BYTES), str(path))


def read_object(content: bytes, name: str = "object") -> Object | HostObject:
    """Read and check an object. `name` stands for it in errors."""
    if not content.startswith(elf.MAGIC):
        raise FormatError(f"{name}: {_describe_foreign(content)}")
    try:
        if native_object.is_native(content):
            return _read_native(content)
        return _read_sections(elf.read_elf(content))
    except FormatError as error:
        raise FormatError(f"{name}: not a usable rowcast object: {error}") from None
    except (KeyError, IndexError, TypeError, ValueError, RecursionError, struct.error) as error:
        raise FormatError(f"{name}: the object is damaged ({error!r}); compile it again") from None


def _describe_foreign(content: bytes) -> str:
    if not content:
        return "the file is empty"
    return "not a rowcast object; make one from a model with `rowcast compile MODEL -o FILE`"


def _read_header(text: bytes) -> Any:
    header = json.loads(text)
    if header["version"] != FORMAT_VERSION:
        raise FormatError(
            f"it has format version {header['version']!r}, but this rowcast reads version "
            f"{FORMAT_VERSION}; upgrade rowcast, or compile the model again"
        )
    return header


def _read_native(content: bytes) -> HostObject:
    note = native_object.NativeFile(content).note()
    header = _read_header(note)
    sections = {"object": content, "description": json.dumps(header["description"]).encode()}
    return HostObject(str(header["target"]), signature_from_dict(header["signature"]), sections)


def _read_sections(sections: list[Section]) -> Object | HostObject:
    named = {part.name: part for part in sections}
    if _HEADER not in named:
        raise FormatError(f"it has no {_HEADER} section")
    header = _read_header(bytes(named[_HEADER].content))
    if named[_CHECKSUM].content != checksum([part for part in sections if part.name != _CHECKSUM]):
        raise FormatError("its checksum is wrong, so the file is damaged; compile it again")
    if header["target"] != Object.target:
        own = {
            name.removeprefix(_HOST_PREFIX): bytes(part.content)
            for name, part in named.items()
            if name.startswith(_HOST_PREFIX)
        }
        return HostObject(str(header["target"]), signature_from_dict(header["signature"]), own)

    symbols = list(_read_symbols(sections, named))
    program = Object(
        machine_from_dict(header["machine"], "its machine"),
        None if header["signature"] is None else signature_from_dict(header["signature"]),
        bytes(named[TEXT].content),
        tuple(np.frombuffer(named[_LAYERS].content, "<u4").tolist()),
        {
            name: Segment(part.address, part.size, part.content)
            for name, part in named.items()
            if name in DATA_SECTIONS
        },
        {name: symbol for name, symbol in symbols if symbol.section},
        tuple(_read_relocations(sections, ["", *(name for name, _ in symbols)])),
        header["stack_bytes"],
    )
    check_object(program)
    return program


def _read_symbols(
    sections: list[Section], named: dict[str, Section]
) -> Iterator[tuple[str, Definition]]:
    strings = bytes(named[".strtab"].content)
    entries = list(elf.SYMBOL.iter_unpack(named[".symtab"].content))[1:]
    for entry, power in zip(entries, named[_ALIGNMENTS].content, strict=True):
        name, value, size, info, _, number = entry
        section = sections[number - 1].name if number else ""
        exported = bool(info & _GLOBAL)
        yield elf.string_at(strings, name), Definition(section, value, size, 1 << power, exported)


def _read_relocations(sections: list[Section], names: list[str]) -> Iterator[Relocation]:
    for table in sections:
        if table.type == Type.RELA:
            target = sections[table.info - 1]
            for address, info, addend in elf.RELOCATION.iter_unpack(table.content):
                symbol = Symbol(names[info >> 8], addend)
                yield Relocation(target.name, address - target.address, symbol)
