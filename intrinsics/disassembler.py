"""From an object back to a unit. Linking that unit gives the same code and data again."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rowcast.intrinsics.assembly import Bundle, Datum, Immediate, Label, Unit
from rowcast.intrinsics.encoding import (
    IMMEDIATE_OFFSETS,
    INSTRUCTION,
    bundle_starts,
    decode_bundle,
    heads_of,
)
from rowcast.intrinsics.objects import TEXT, Object
from rowcast.intrinsics.printer import format_unit


def disassemble(program: Object, data_limit: int | None = None) -> str:
    """Assembly text. A datum of more than `data_limit` bytes is shown without its content."""
    return format_unit(lift(program), data_limit)


def lift(program: Object, name: str = "object") -> Unit:
    """The object as a unit, which can be printed, or linked with others."""
    labels = defaultdict(list)
    for label, symbol in sorted(program.symbols.items()):
        if symbol.section == TEXT:
            labels[symbol.value].append(Label(label))
    exports = {label for label, symbol in program.symbols.items() if symbol.exported}
    unit = Unit([], list(_data(program)), exports, program.stack_bytes, name, program.signature)
    for number, bundle in enumerate(decode_text(program)):
        unit.text += [*reversed(labels[number]), bundle]
    unit.text += labels[program.bundles]
    return unit


def decode_text(program: Object, numbers: range | None = None) -> list[Bundle]:
    """All the bundles, or these, with symbols wherever a relocation names one."""
    heads = heads_of(program.text).tolist()
    words = np.frombuffer(program.text, "<i4").reshape(-1, 4)
    immediates: list[list[Immediate]] = words[:, 2:].tolist()
    for entry in program.relocations:
        index, offset = divmod(entry.offset, INSTRUCTION.size)
        if entry.section == TEXT and offset in IMMEDIATE_OFFSETS:
            immediates[index][IMMEDIATE_OFFSETS.index(offset)] = entry.symbol
    starts = bundle_starts(program.text).tolist()
    bundles = []
    for number in range(program.bundles) if numbers is None else numbers:
        start, end = starts[number : number + 2]
        bundles.append(decode_bundle(heads[start:end], immediates[start:end]))
        bundles[-1].layer = program.bundle_layers[number]
    return bundles


def _data(program: Object) -> Iterator[Datum]:
    for section, segment in program.segments.items():
        uses = (entry for entry in program.relocations if entry.section == section)
        pointers = {entry.offset: entry.symbol for entry in uses}
        offsets = sorted(pointers)
        symbols = [item for item in program.symbols.items() if item[1].section == section]
        symbols.sort(key=lambda item: (item[1].value, item[1].size, -item[1].alignment, item[0]))
        for name, symbol in symbols:
            start = symbol.value - segment.address
            end = start + symbol.size
            inside = offsets[bisect_left(offsets, start) : bisect_left(offsets, end - 3)]
            own = tuple((offset - start, pointers[offset]) for offset in inside)
            content = segment.content[start:end] or None
            yield Datum(name, section, symbol.size, symbol.alignment, content, own)
