"""Joins units into one object: names their symbols, places their data, and fills in addresses."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rowcast.intrinsics.assembly import DATA_SECTIONS, Bundle, Datum, Immediate, Label, Symbol, Unit
from rowcast.intrinsics.encoding import IMMEDIATE_OFFSETS, INSTRUCTION, encode_bundle
from rowcast.intrinsics.machine import DRAM_BASE, DRAM_BYTES, PROGRAM_BUNDLES, SRAM_BASE, Machine
from rowcast.intrinsics.object_checks import check_object
from rowcast.intrinsics.objects import TEXT, Definition, Object, Relocation, Segment
from rowcast.intrinsics.signature import Signature
from rowcast.support.errors import FormatError, LimitError
from rowcast.support.integers import WORD_MASK, round_up

_Names = dict[str, str]
"""The name in the object of each symbol that a unit defines."""


class SramOverflow(LimitError):
    """The data placed in SRAM and the stack do not fit together."""

    def __init__(self, machine: Machine, data_bytes: int, stack_bytes: int) -> None:
        super().__init__(
            f"{data_bytes:,} bytes of data and {stack_bytes:,} of stack do not fit "
            f"the {machine.sram_bytes:,} bytes of SRAM of {machine.name}"
        )
        self.data_bytes = data_bytes
        self.stack_bytes = stack_bytes


class CodeOverflow(LimitError):
    """The code does not fit in program memory."""


def link(units: Sequence[Unit], machine: Machine, signature: Signature | None = None) -> Object:
    """A program that can run.

    Its signature is the one given, else the first that a unit has, else one without ports.
    """
    part = link_part(units, machine)
    missing = sorted({entry.symbol.name for entry in part.relocations} - set(part.symbols))
    sources = ", ".join(unit.name for unit in units)
    if missing:
        raise FormatError(f"{sources}: undefined symbols: {', '.join(missing)}")
    own = (unit.signature for unit in units if unit.signature)
    program = replace(part, signature=signature or next(own, Signature()))
    try:
        check_object(program)
    except FormatError as error:
        raise FormatError(f"{sources}: {error}") from None
    return program


def link_part(units: Sequence[Unit], machine: Machine) -> Object:
    """A relocatable object, which may use symbols that it does not define."""
    scopes = list(zip(units, _name_symbols(units), strict=True))
    code = _Code()
    for unit, names in scopes:
        code.add(unit, names)
    symbols, relocations = code.symbols, code.relocations
    segments = _place_data(scopes, symbols)
    stack_bytes = sum(unit.stack_bytes for unit in units)
    program = Object(machine, None, b"", tuple(code.layers), segments, symbols, (), stack_bytes)
    _check_fit(program)

    contents = {
        name: bytearray(part.size) for name, part in segments.items() if name.endswith(".data")
    }
    for unit, names in scopes:
        for datum in unit.data:
            if datum.section in contents:
                start = symbols[names[datum.name]].value - segments[datum.section].address
                content = memoryview(datum.content or b"").cast("B")
                contents[datum.section][start : start + len(content)] = content
                relocations += [
                    Relocation(datum.section, start + offset, _renamed(symbol, names))
                    for offset, symbol in datum.pointers
                ]
    for entry in relocations:
        if target := symbols.get(entry.symbol.name):
            body = code.text if entry.section == TEXT else contents[entry.section]
            struct.pack_into(
                "<I", body, entry.offset, (target.value + entry.symbol.offset) & WORD_MASK
            )
    for name, body in contents.items():
        segments[name] = replace(segments[name], content=memoryview(body).toreadonly())
    return replace(program, text=bytes(code.text), relocations=tuple(relocations))


def _defined(unit: Unit) -> list[str]:
    labels = [item.name for item in unit.text if isinstance(item, Label)]
    return labels + [datum.name for datum in unit.data]


def _name_symbols(units: Sequence[Unit]) -> list[_Names]:
    """Keep every name but a local one that is already taken, which gets a number."""
    exporters: dict[str, str] = {}
    for unit in units:
        for name in sorted(unit.exports.intersection(_defined(unit))):
            if name in exporters:
                raise FormatError(f"both {exporters[name]} and {unit.name} define '{name}'")
            exporters[name] = unit.name
    taken = set(exporters).union(*map(_imports, units))
    scopes = []
    for number, unit in enumerate(units):
        names: _Names = {}
        for name in _defined(unit):
            if name in names:
                raise FormatError(f"{unit.name}: '{name}' is defined twice")
            names[name] = name
            while name not in unit.exports and names[name] in taken:
                names[name] += f".{number}"
            taken.add(names[name])
        scopes.append(names)
    return scopes


def _imports(unit: Unit) -> set[str]:
    used = {symbol.name for datum in unit.data for _, symbol in datum.pointers}
    for item in unit.text:
        if isinstance(item, Bundle):
            used.update(symbol.name for entry in item.instructions for symbol in entry.symbols())
    return used.difference(_defined(unit))


def _renamed(symbol: Symbol, names: _Names) -> Symbol:
    return Symbol(names.get(symbol.name, symbol.name), symbol.offset)


@dataclass
class _Code:
    """The units' bundles, encoded end to end, with zeros where symbols are used."""

    text: bytearray = field(default_factory=bytearray)
    layers: list[int] = field(default_factory=list)
    symbols: dict[str, Definition] = field(default_factory=dict)
    relocations: list[Relocation] = field(default_factory=list)

    def add(self, unit: Unit, names: _Names) -> None:
        for item in unit.text:
            if isinstance(item, Label):
                label = Definition(TEXT, len(self.layers), exported=item.name in unit.exports)
                self.symbols[names[item.name]] = label
            elif isinstance(item, Bundle):
                self.layers.append(item.layer)
                for head, immediates in encode_bundle(item):
                    self._add_instruction(head, immediates, names)

    def _add_instruction(self, head: int, immediates: list[Immediate], names: _Names) -> None:
        words = [0] * len(IMMEDIATE_OFFSETS)
        for place, value in enumerate(immediates):
            if isinstance(value, Symbol):
                offset = len(self.text) + IMMEDIATE_OFFSETS[place]
                self.relocations.append(Relocation(TEXT, offset, _renamed(value, names)))
            else:
                words[place] = int(value) & WORD_MASK
        self.text += INSTRUCTION.pack(head, *words)


def _place_data(
    scopes: list[tuple[Unit, _Names]], symbols: dict[str, Definition]
) -> dict[str, Segment]:
    """Lay each memory out from its start: `.data`, then `.bss`, each in the units' order."""
    for unit, _ in scopes:
        for datum in unit.data:
            _check_datum(datum, unit)
    ends = {"sram": SRAM_BASE, "dram": DRAM_BASE}
    segments = {}
    for section in DATA_SECTIONS:
        memory, starts = section.split(".")[1], []
        for unit, names in scopes:
            for datum in unit.data:
                if datum.section == section:
                    start = round_up(ends[memory], datum.alignment)
                    symbols[names[datum.name]] = Definition(
                        section, start, datum.size, datum.alignment, datum.name in unit.exports
                    )
                    starts.append(start)
                    ends[memory] = start + datum.size
        if starts:
            segments[section] = Segment(starts[0], ends[memory] - starts[0])
    return segments


def _check_datum(datum: Datum, unit: Unit) -> None:
    where = f"{unit.name}: '{datum.name}'"
    if datum.section not in DATA_SECTIONS:
        raise FormatError(f"{where} is in {datum.section}, not one of {', '.join(DATA_SECTIONS)}")
    if datum.alignment < 1 or datum.alignment.bit_count() != 1:
        raise FormatError(f"{where} has an alignment that is not a power of two")
    ends = [memoryview(datum.content or b"").nbytes, *(place + 4 for place, _ in datum.pointers)]
    if max(ends) > datum.size:
        raise FormatError(f"{where} has more content than its {datum.size} bytes hold")
    if datum.section.endswith(".bss") and (datum.pointers or any(bytes(datum.content or b""))):
        raise FormatError(f"{where} has content, but {datum.section} holds only zeros")


def _check_fit(program: Object) -> None:
    if program.bundles > PROGRAM_BUNDLES:
        raise CodeOverflow(
            f"the code has {program.bundles:,} bundles, "
            f"but program memory holds {PROGRAM_BUNDLES:,}"
        )
    if program.sram_bytes + program.stack_bytes > program.machine.sram_bytes:
        raise SramOverflow(program.machine, program.sram_bytes, program.stack_bytes)
    if program.dram_bytes > DRAM_BYTES:
        raise LimitError(
            f"the data need {program.dram_bytes:,} bytes of DRAM, but there are {DRAM_BYTES:,}"
        )
