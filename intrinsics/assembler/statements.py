"""Cuts text into statements: a label, a brace, an instruction, a directive or a macro's use."""

import re
from dataclasses import dataclass

from rowcast.support.errors import FormatError

STRING = r'"(?:[^"\\]|\\.)*+"'
_LABEL = rf"(?:{STRING}|(?:[\w.$@]|\\\([^()]*+\)|\\)++):"
_PIECE = re.compile(
    rf'[\s;]*+(?:(?:\#|//).*|$|({_LABEL}|[{{}}]|(?:{STRING}|/(?!/)|[^"{{}};\#/])++)|("))'
)
_ARGUMENT_PIECE = re.compile(rf"{STRING}|[(\[]|[)\]]|,")
_SHOWN_USES = 4


class AssemblyError(FormatError):
    """A fault in assembly, whose message already says where it is."""


@dataclass(frozen=True)
class Statement:
    text: str
    file: str
    line: int
    used_at: "Statement | None" = None
    """The use of the macro whose body this comes from."""

    def split(self) -> tuple[str, str]:
        """The first word, and the rest."""
        word, *rest = self.text.split(maxsplit=1) or [""]
        return word, "".join(rest)

    def error(self, message: object) -> AssemblyError:
        uses: list[str] = []
        use = self.used_at
        while use and len(uses) < _SHOWN_USES:
            uses.append(f" (in {use.split()[0]} at {use.file}:{use.line})")
            use = use.used_at
        return AssemblyError(f"{self.file}:{self.line}: {message}{''.join(uses)}")


def split_statements(text: str, file: str) -> list[Statement]:
    statements = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), start=1):
        for piece, open_quote in _PIECE.findall(line):
            if open_quote:
                raise AssemblyError(f"{file}:{number}: a string has no closing quote")
            if piece:
                statements.append(Statement(piece.rstrip(), file, number))
    return statements


def split_arguments(text: str) -> list[str]:
    """Cut at the commas that are outside strings and brackets."""
    arguments, start, depth = [], 0, 0
    for match in _ARGUMENT_PIECE.finditer(text):
        depth += (match[0] in "([") - (match[0] in ")]")
        if match[0] == "," and depth == 0:
            arguments.append(text[start : match.start()].strip())
            start = match.end()
    return [*arguments, text[start:].strip()] if text.strip() else []
