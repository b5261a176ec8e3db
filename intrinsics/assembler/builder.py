"""Builds a unit from plain statements, checking each bundle against the machine."""

import difflib
from dataclasses import replace
from pathlib import Path

from rowcast.intrinsics.assembler.data import DATA_DIRECTIVES, DatumBuilder
from rowcast.intrinsics.assembler.expressions import (
    Scope,
    evaluate,
    float_bits,
    integer,
    string,
    symbol_name,
)
from rowcast.intrinsics.assembler.statements import Statement, split_arguments
from rowcast.intrinsics.assembly import DATA_SECTIONS, Bundle, Instruction, Label, Operand, Unit
from rowcast.intrinsics.encoding import encode
from rowcast.intrinsics.machine import DRAM_BYTES, HARDWARE_LOOPS, PROGRAM_BUNDLES, Machine
from rowcast.intrinsics.object_checks import MAX_LAYERS
from rowcast.intrinsics.objects import TEXT
from rowcast.intrinsics.rules import broken_rule
from rowcast.intrinsics.signature import Port, Signature, signature_from_dict
from rowcast.intrinsics.table import OPCODES
from rowcast.support.errors import FormatError
from rowcast.support.integers import WORD_MASK

_LOOP_ENDS = {f"endloop{level}": level for level in range(HARDWARE_LOOPS)}
_PORT_DIRECTIVES = (".input", ".output", ".state")
_DEFAULT_ALIGNMENT = 4
_MAX_ALIGNMENT = 1 << 20


class UnitBuilder:
    def __init__(self, machine: Machine, scope: Scope, name: str) -> None:
        self.machine = machine
        self.scope = scope
        self.unit = Unit(name=name)
        self.defined: set[str] = set()
        self.section = TEXT
        self.layer = 0
        self.bundles = 0
        self.bundle = Bundle()
        self.opening: Statement | None = None
        """The brace of the bundle that is open."""
        self.data: list[DatumBuilder] = []
        self.datum: DatumBuilder | None = None
        self.data_bytes = 0
        self.alignment: int | None = None
        """What `.align` asked of whatever comes next."""
        self.declarations = _Declarations(scope)

    def add(self, statement: Statement) -> None:
        word, rest = statement.split()
        if statement.text == "{":
            self._outside_bundle("'{'")
            self.opening = statement
        elif statement.text == "}":
            if not self.opening:
                raise FormatError("'}' closes no bundle")
            self._close(self.opening)
        elif statement.text.endswith(":"):
            self._outside_bundle("a label")
            self._label(symbol_name(statement.text[:-1]))
        elif word.startswith("."):
            self._directive(word, split_arguments(rest))
        elif word:
            self._instruction(word, split_arguments(rest))
            if not self.opening:
                self._close(statement)

    def finish(self) -> Unit:
        if self.opening:
            raise self.opening.error("the bundle has no '}'")
        self.unit.data = [datum.finish() for datum in self.data]
        try:
            self.unit.signature = self.declarations.signature()
        except FormatError as error:
            raise FormatError(f"{self.unit.name}: {error}") from None
        return self.unit

    def _outside_bundle(self, what: str) -> None:
        if self.opening:
            raise FormatError(f"{what} cannot be inside the bundle of line {self.opening.line}")

    def _instruction(self, name: str, arguments: list[str]) -> None:
        if name in _LOOP_ENDS and not arguments:
            if not self.opening:
                raise FormatError(f"{name} goes inside the braces of the loop's last bundle")
            self.bundle.ends_loops += (_LOOP_ENDS[name],)
        elif name in OPCODES:
            instruction = Instruction(OPCODES[name], tuple(map(self._operand, arguments)))
            encode(instruction)
            self.bundle.instructions.append(instruction)
        elif name != "nop" or arguments:
            close = difflib.get_close_matches(name[:40], OPCODES, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise FormatError(f"there is no instruction or macro '{name[:40]}'{hint}")

    def _operand(self, text: str) -> Operand:
        value = evaluate(text, self.scope)
        return float_bits(value) if isinstance(value, float) else value

    def _close(self, start: Statement) -> None:
        if self.section != TEXT:
            raise start.error(f"code cannot be in {self.section}; put .text before it")
        if rule := broken_rule(self.bundle, self.machine):
            raise start.error(rule)
        self.bundles += 1
        if self.bundles > PROGRAM_BUNDLES:
            raise start.error(f"program memory holds only {PROGRAM_BUNDLES:,} bundles")
        self.unit.text.append(replace(self.bundle, layer=self.layer))
        self.bundle, self.opening = Bundle(), None

    def _label(self, name: str) -> None:
        if name in self.defined:
            raise FormatError(f"'{name}' is defined twice")
        self.defined.add(name)
        if self.section == TEXT:
            self.unit.text.append(Label(name))
        else:
            self.datum = DatumBuilder(name, self.section, self.alignment or _DEFAULT_ALIGNMENT)
            self.data.append(self.datum)
            self.alignment = None

    def _directive(self, word: str, arguments: list[str]) -> None:
        match word, arguments:
            case (".text", []) | (".section", [_]):
                self._outside_bundle(word)
                self._enter(arguments[0] if arguments else TEXT)
            case ".global", [_, *_]:
                self.unit.exports.update(map(symbol_name, arguments))
            case ".stack", [size]:
                needed = integer(size, self.scope, 0, DRAM_BYTES)
                self.unit.stack_bytes = max(self.unit.stack_bytes, needed)
            case ".layer", [number]:
                self.layer = integer(number, self.scope, 0, MAX_LAYERS - 1)
            case ".align", [size]:
                self.alignment = integer(size, self.scope, 1, _MAX_ALIGNMENT)
                if self.alignment.bit_count() != 1:
                    raise FormatError("an alignment is a power of two")
            case ".omitted", _:
                raise FormatError("this listing leaves out large data, so it cannot be assembled")
            case _, [_, *_] if word in DATA_DIRECTIVES:
                self._data(word, arguments)
            case _:
                self.declarations.add(word, arguments)

    def _enter(self, section: str) -> None:
        if section not in (TEXT, *DATA_SECTIONS):
            raise FormatError(f"the sections are {', '.join((TEXT, *DATA_SECTIONS))}")
        self.section, self.datum, self.alignment = section, None, None

    def _data(self, directive: str, arguments: list[str]) -> None:
        if self.datum is None:
            raise FormatError(f"{directive} needs a label before it, in a data section")
        before = self.datum.size
        self.datum.pad_to(self.alignment or 1)
        self.alignment = None
        for argument in arguments:
            self.datum.add(directive, argument, self.scope, Path(self.unit.name).parent)
        self.data_bytes += self.datum.size - before
        if self.data_bytes > DRAM_BYTES:
            raise FormatError(f"the data pass the limit of {DRAM_BYTES:,} bytes")


class _Declarations:
    """The directives that make up a signature."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.seen = False
        self.entry = "main"
        self.ports: dict[str, list[Port]] = {word: [] for word in _PORT_DIRECTIVES}
        self.layers: dict[int, str] = {}
        self.traps: dict[int, str] = {}

    def add(self, word: str, arguments: list[str]) -> None:
        match word, arguments:
            case ".entry", [name]:
                self.entry = symbol_name(name)
            case ".layer_name", [number, name]:
                self.layers[integer(number, self.scope, 0, MAX_LAYERS - 1)] = string(name)
            case ".trap_message", [code, message]:
                self.traps[integer(code, self.scope, 0, WORD_MASK)] = string(message)
            case _, [name, symbol, types, *sizes] if word in _PORT_DIRECTIVES:
                dtype, _, storage = types.partition(" as ")
                shape = tuple(integer(size, self.scope, 0) for size in sizes)
                types_given = dtype.strip(), (storage or dtype).strip()
                self.ports[word].append(
                    Port(string(name), shape, *types_given, symbol_name(symbol))
                )
            case _:
                raise FormatError(f"there is no directive {word} with {len(arguments)} arguments")
        self.seen = True

    def signature(self) -> Signature | None:
        if not self.seen:
            return None
        inputs, outputs, state = map(tuple, self.ports.values())
        numbers = range(max(self.layers, default=-1) + 1)
        layers = tuple(self.layers.get(number, "") for number in numbers)
        declared = Signature(inputs, outputs, state, layers, self.traps, self.entry)
        return signature_from_dict(declared.to_dict())
