"""The consistency of an object. What passes here can be loaded and listed without more checks."""

from rowcast.intrinsics.encoding import bundle_starts
from rowcast.intrinsics.machine import DRAM_BASE, DRAM_BYTES, PROGRAM_BUNDLES, SRAM_BASE
from rowcast.intrinsics.objects import TEXT, Object
from rowcast.intrinsics.signature import Signature
from rowcast.support.errors import FormatError

MAX_LAYERS = 1 << 20


def check_object(program: Object) -> None:
    encoded = len(bundle_starts(program.text)) - 1
    if encoded != program.bundles or encoded > PROGRAM_BUNDLES:
        raise FormatError("the code and its table of layers disagree")
    if max(program.bundle_layers, default=0) >= MAX_LAYERS:
        raise FormatError(f"a layer's number is above the limit of {MAX_LAYERS - 1:,}")
    if type(program.stack_bytes) is not int or program.stack_bytes < 0:
        raise FormatError("the stack's size is impossible")
    _check_places(program)
    if program.signature is not None:
        _check_signature(program, program.signature)


def _check_places(program: Object) -> None:
    extents = {TEXT: (0, program.bundles)}
    for name, part in program.segments.items():
        in_sram = name.startswith(".sram")
        base, size = (SRAM_BASE, program.machine.sram_bytes) if in_sram else (DRAM_BASE, DRAM_BYTES)
        if not base <= part.address <= base + size - part.size:
            raise FormatError(f"{name} lies outside its memory")
        extents[name] = (part.address, part.address + part.size)
    for name, symbol in program.symbols.items():
        start, end = extents.get(symbol.section, (1, 0))
        if not start <= symbol.value <= end - symbol.size:
            raise FormatError(f"the symbol '{name}' lies outside its section")
    contents = {name: len(part.content) for name, part in program.segments.items()}
    contents[TEXT] = len(program.text)
    for relocation in program.relocations:
        if not 0 <= relocation.offset <= contents.get(relocation.section, 0) - 4:
            raise FormatError(f"a use of '{relocation.symbol.name}' lies outside its section")


def _check_signature(program: Object, signature: Signature) -> None:
    entry = program.symbols.get(signature.entry)
    if entry is None or entry.section != TEXT:
        raise FormatError(f"there is no label '{signature.entry}' at which to start")
    for port in signature.ports:
        symbol = program.symbols.get(port.symbol)
        if port.size_bytes and (not symbol or symbol.section == TEXT):
            raise FormatError(f"'{port.name}' is to be at '{port.symbol}', which is not a datum")
        if symbol and symbol.size < port.size_bytes:
            raise FormatError(
                f"'{port.name}' has {port.size_bytes} bytes, but '{port.symbol}' has {symbol.size}"
            )
