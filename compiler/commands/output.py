"""Where a command's result goes."""

import os
from pathlib import Path

from rowcast.options import OptionError
from rowcast.support.files import write_file


def is_printed(path: Path | None) -> bool:
    return path is None or str(path) == "-"


def write_or_print(path: Path | None, text: str) -> None:
    if path is None or is_printed(path):
        print(text, end="")
    else:
        write_file(path, text)


def own_name(source: Path) -> str:
    """The last part of a path such as `.`. A link keeps its name: its target's may be a hash."""
    return Path(os.path.normpath(source.absolute())).name


def object_path(output: Path | None, source: Path) -> Path:
    """By default an object is named after its source, in the current folder."""
    if str(output) == "-":
        raise OptionError("an object cannot be printed; name a file to write")
    return output or Path(f"{Path(own_name(source)).stem}.o")
