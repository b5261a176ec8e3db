"""The directives that make data."""

from dataclasses import dataclass, field
from pathlib import Path

from rowcast.intrinsics.assembler.expressions import Scope, evaluate, float_bits, integer, string
from rowcast.intrinsics.assembly import Datum, Symbol
from rowcast.intrinsics.machine import DRAM_BYTES
from rowcast.support.errors import FormatError
from rowcast.support.files import read_bytes
from rowcast.support.integers import round_up

_INTEGERS = {".byte": 1, ".half": 2, ".word": 4}
_FLOATS = {".float": ("f", 4), ".float16": ("e", 2)}
DATA_DIRECTIVES = (*_INTEGERS, *_FLOATS, ".zero", ".ascii", ".incbin")


@dataclass
class DatumBuilder:
    """What follows a label in a data section, up to the next label."""

    name: str
    section: str
    alignment: int
    size: int = 0
    content: bytearray = field(default_factory=bytearray)
    """Zeros at the end are left out."""
    pointers: list[tuple[int, Symbol]] = field(default_factory=list)

    def add(self, directive: str, argument: str, scope: Scope, folder: Path) -> None:
        """`.incbin` looks in `folder`."""
        if directive == ".zero":
            self.size += integer(argument, scope, 0, DRAM_BYTES - self.size)
        elif self.section.endswith(".bss"):
            raise FormatError(f"{self.section} holds only .zero")
        elif directive == ".ascii":
            self._append(string(argument).encode(errors="replace"))
        elif directive == ".incbin":
            self._append(read_bytes(folder / string(argument), DRAM_BYTES - self.size))
        elif directive in _FLOATS:
            code, width = _FLOATS[directive]
            self._append(float_bits(_number(argument, scope), code).to_bytes(width, "little"))
        elif directive == ".word" and isinstance(symbol := evaluate(argument, scope), Symbol):
            self.pointers.append((self.size, symbol))
            self._append(bytes(4))
        else:
            width = _INTEGERS[directive]
            span = 1 << 8 * width
            value = integer(argument, scope, -span // 2, span - 1)
            self._append((value % span).to_bytes(width, "little"))

    def pad_to(self, alignment: int) -> None:
        self.alignment = max(self.alignment, alignment)
        self.size = round_up(self.size, alignment)

    def finish(self) -> Datum:
        content = memoryview(self.content) if self.content else None
        pointers = tuple(self.pointers)
        return Datum(self.name, self.section, self.size, self.alignment, content, pointers)

    def _append(self, content: bytes) -> None:
        self.content += bytes(self.size - len(self.content))
        self.content += content
        self.size = len(self.content)


def _number(text: str, scope: Scope) -> float:
    if text.lstrip("+-") in ("inf", "nan") and len(text) <= len("-inf"):
        return float(text)
    value = evaluate(text, scope)
    if not isinstance(value, int | float):
        raise FormatError(f"expected a number, not '{text}'")
    return value
