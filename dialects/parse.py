"""Parses IR that a user wrote, which MLIR cannot be trusted to survive."""

import re

from mlir import ir

from rowcast.dialects.context import new_context
from rowcast.dialects.verify import VerificationError

_DEEPEST_BRACKETS = 300
_TOKEN = re.compile(r'//.*|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|[\[\]{}()]')
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")


def parse_module(text: str) -> ir.Module:
    """Parse a user's IR in a context of its own.

    Two kinds of text would end the process, and are refused first: nesting that overflows the
    parser's stack, and a string that the bindings cannot decode.
    """
    depth = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        depth += (token in "[{(") - (token in "]})")
        if depth > _DEEPEST_BRACKETS:
            fault = f"brackets nest more than {_DEEPEST_BRACKETS} deep"
        elif token.startswith('"') and "\\" in token and not _is_utf8(token):
            fault = "this string is not in UTF-8"
        else:
            continue
        line = text.count("\n", 0, match.start()) + 1
        raise VerificationError(f"line {line}: {fault}")
    return ir.Module.parse(text, new_context())


def _is_utf8(literal: str) -> bool:
    def unescaped(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 16)]) if len(escape[1]) == 2 else escape[1]

    try:
        _ESCAPE.sub(unescaped, literal.encode()).decode()
    except UnicodeError:
        return False
    return True
