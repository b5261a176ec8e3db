"""Where a command's result goes."""

from pathlib import Path

from rowcast.intrinsics.files import write_file
from rowcast.options import OptionError


def write_or_print(path: Path | None, text: str) -> None:
    if path is None or str(path) == "-":
        print(text, end="")
    else:
        write_file(path, text)


def object_path(output: Path | None, source: Path) -> Path:
    """By default an object is named after its source, in the current folder."""
    path = output or Path(f"{source.resolve().stem}.o")
    check_output(path, source)
    return path


def check_output(path: Path | None, *sources: Path | None) -> None:
    """Refuse, before any long work, a file that cannot be written or that is an input."""
    if path is None:
        return
    if path.is_dir():
        raise OptionError(f"{path} is a folder; name a file to write")
    if not path.parent.is_dir():
        raise OptionError(f"{path}: cannot write it: there is no folder {path.parent}")
    if path.is_file() and any(s and s.exists() and path.samefile(s) for s in sources):
        raise OptionError(f"{path} is an input as well; name another file to write")
