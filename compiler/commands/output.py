"""Where a command's result goes."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from rowcast.intrinsics.files import write_file
from rowcast.options import OptionError

# The `dest` of every argument, of any command, that may name a file to read.
_INPUT_ARGUMENTS = (
    *("model", "object", "file", "files", "data", "inputs_file"),
    *("target", "routines", "weights", "calibration", "constants"),
)


def write_or_print(path: Path | None, text: str) -> None:
    if path is None or str(path) == "-":
        print(text, end="")
    else:
        write_file(path, text)


def object_path(output: Path | None, source: Path) -> Path:
    """By default an object is named after its source, in the current folder."""
    if str(output) == "-":
        raise OptionError("an object cannot be printed; name a file to write")
    return output or Path(f"{source.resolve().stem}.o")


def check_outputs(args: argparse.Namespace, *outputs: Path | None) -> None:
    """Refuse, before any long work, a file that cannot be written or that the command reads."""
    inputs = [path for path in _named_inputs(args) if Path(path).is_file()]
    written: set[Path] = set()
    for path in filter(None, outputs):
        if path.is_dir():
            raise OptionError(f"{path} is a folder; name a file to write")
        if not path.parent.is_dir():
            raise OptionError(f"{path}: cannot write it: there is no folder {path.parent}")
        if path.is_file() and any(map(path.samefile, inputs)):
            raise OptionError(f"{path} is an input as well; name another file to write")
        if path.resolve() in written and not path.is_char_device():
            raise OptionError(f"{path} is named for two outputs; give each a file of its own")
        written.add(path.resolve())


def _named_inputs(args: argparse.Namespace) -> Iterator[str | Path]:
    for dest in _INPUT_ARGUMENTS:
        given = getattr(args, dest, None)
        if isinstance(given, dict):
            given = list(given.values())
        values = given if isinstance(given, list) else [given]
        yield from (value for value in values if isinstance(value, str | Path))
    for text in getattr(args, "input_files", ()):
        # The file of NAME=FILE may start after any `=`, or there may be no name.
        parts = text.split("=")
        yield from ("=".join(parts[start:]) for start in range(len(parts)))
