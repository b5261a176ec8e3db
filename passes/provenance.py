"""What a lowered dump says of its compilation, so that `rowcast compile` can go on from it.

It is the dump's last line: a comment that holds JSON. One form serves MLIR, LLVM IR and assembly.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rowcast.support.errors import FormatError

VERSION = 1
MARK = "rowcast-dump "
_LINE = re.compile(rf"^(?://|;|#) {MARK}(.*)$", re.MULTILINE)
_COMMENTS = {".mlir": "//", ".ll": ";", ".mir": "#", ".s": "#", ".cl": "//"}


@dataclass(frozen=True)
class Listing:
    """A program as text, with what else its target needs to make an object of it."""

    stage: str
    suffix: str
    text: str
    facts: Mapping[str, Any] | None = None
    """As JSON. None for a text from which no compilation can go on."""
    data: Mapping[str, bytes] = field(default_factory=dict)
    """What the text leaves out, such as weights, by name."""
    path: Path | None = None
    """The dump that it was read from, which a user may have edited."""

    @property
    def name(self) -> str:
        return str(self.path or "module")

    def fact(self, key: str) -> Any:
        return (self.facts or {})[key]


@dataclass(frozen=True)
class Provenance:
    target: str
    """The kind of target, as the registry names it."""
    options: dict[str, Any]
    pinned: dict[str, Any]
    """What the target needs beside the options to be made again, such as its machine."""
    signature: dict[str, Any]
    passes: list[str] = field(default_factory=list)
    """Those of the lowering that have run."""
    stack_bytes: int = 0
    """What an earlier round of the lowering found the stack to need."""
    stage: str = ""
    suffix: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """Of a listing: its stage, language and facts, and the file for each part of its data."""

    def after(self, name: str) -> "Provenance":
        return replace(self, passes=[*self.passes, name])

    def as_comment(self, suffix: str) -> str:
        return f"{_COMMENTS[suffix]} {MARK}{json.dumps({'version': VERSION, **asdict(self)})}\n"


def read_provenance(text: str, name: str) -> Provenance | None:
    """`name` stands for the text in errors."""
    lines = _LINE.findall(text)
    if not lines:
        return None
    try:
        fields = json.loads(lines[-1])
        if (version := fields.pop("version")) != VERSION:
            raise FormatError(
                f"{name}: the dump has version {version!r}, but this rowcast reads {VERSION}"
            )
        provenance = Provenance(**fields)
        blank = vars(Provenance("", {}, {}, {}))
        if any(type(value) is not type(blank[key]) for key, value in fields.items()):
            raise TypeError("a field has the wrong type")
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise FormatError(f"{name}: its line `{MARK}...` is damaged: {error}") from None
    return provenance
