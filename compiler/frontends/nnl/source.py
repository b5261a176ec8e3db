"""NNL source text, places in it, and the errors that point at them."""

import codecs
import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from rowcast.support.errors import LimitError, ModelError
from rowcast.support.files import read_bytes

MAX_SOURCE_BYTES = 1 << 20
_SHOWN_COLUMNS = 60


@dataclass(frozen=True)
class Source:
    """The text of one file, with plain newlines."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Position:
    """A line and a column, both counted from 1."""

    source: Source
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, and a caret under the column."""
        lines = self.source.text.split("\n")
        line = lines[self.line - 1] if self.line <= len(lines) else ""
        before = line[: self.column - 1][-_SHOWN_COLUMNS:].expandtabs(4)
        after = line[self.column - 1 :][:_SHOWN_COLUMNS].replace("\t", " ")
        shown = "".join(letter if letter.isprintable() else "?" for letter in before + after)
        return f"  {shown.rstrip()}\n  {' ' * len(before)}^"


NOWHERE = Position(Source("<python>", ""), 1, 1)
"""The position of syntax that was not read from text."""


class NnlError(ModelError):
    """A fault in an NNL program, shown with its line and a caret."""

    def __init__(self, at: Position, message: str) -> None:
        super().__init__(f"{at}: {message}\n{at.excerpt()}")
        self.at = at

    def add_context(self, at: Position, what: str) -> None:
        """Adds a second place, such as the instance whose arguments led to the fault."""
        self.args = (f"{self.args[0]}\n{at}: {what}\n{at.excerpt()}",)


class NnlLimitError(NnlError, LimitError):
    """An NNL program is past a stated limit."""


def unknown_name(at: Position, kind: str, name: str, known: Iterable[str]) -> NnlError:
    """The error for a name that is not among the `known` ones, with the likeliest of them."""
    names = list(known)[:2000]
    nearest = difflib.get_close_matches(name[:100], names, n=1)
    if nearest:
        hint = f"; did you mean {nearest[0]!r}?"
    else:
        hint = f"; there is {', '.join(names)}" if 0 < len(names) <= 8 else ""
    return NnlError(at, f"unknown {kind} {name!r}{hint}")


def read_source(path: Path) -> Source:
    """Reads UTF-8, or UTF-16 with a byte-order mark. Other bytes are harmless in comments."""
    data = read_bytes(path, MAX_SOURCE_BYTES)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    return Source(str(path), re.sub(r"\r\n?", "\n", text))
