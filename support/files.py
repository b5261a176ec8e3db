"""Reading a user's file with a clear error, and writing one whole or not at all."""

import codecs
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rowcast.support.errors import FormatError, LimitError, RowcastError
from rowcast.support.file_guard import PathLike as PathLike
from rowcast.support.file_guard import protect, require_unprotected

MAX_OBJECT_BYTES = 3 << 29
"""Also the most that a file of weights beside a dump may hold."""
_LFS_POINTER = b"version https://git-lfs"


def read_bytes(path: PathLike, max_bytes: int) -> bytes:
    protect(path)
    try:
        with Path(path).open("rb") as stream:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode):
                content = stream.read(max_bytes + 1)
            else:
                content = stream.read() if status.st_size <= max_bytes else b""
    except OSError as error:
        raise FormatError(f"{path}: cannot read it: {error.strerror}") from None
    except ValueError as error:
        raise FormatError(f"{path!r}: cannot read it: {error}") from None
    if max(status.st_size, len(content)) > max_bytes:
        raise LimitError(f"{path}: larger than the limit of {max_bytes:,} bytes")
    if content.startswith(_LFS_POINTER):
        raise FormatError(
            f"{path}: this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`"
        )
    return content


def read_text(path: PathLike, max_bytes: int = 1 << 28) -> str:
    """UTF-8, or UTF-16 with a byte-order mark. Any line ending becomes a line feed."""
    content = read_bytes(path, max_bytes)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        raise FormatError(f"{path}: not a text file in UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose content replaces the file only if the block ends without an error."""
    require_unprotected(path)
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as stream:  # A device or a pipe cannot be replaced.
                yield stream
        else:
            with _replacing(Path(os.path.realpath(path))) as stream:
                yield stream
    except OSError as error:
        raise RowcastError(f"{path}: cannot write it: {error.strerror or error}") from None


def write_file(path: PathLike, content: bytes | str) -> None:
    with writing(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    temporary = target.with_name(f".rowcast-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()
