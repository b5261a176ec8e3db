"""Keeps a job, such as one command, from writing over a file that it reads.

Inside `guarding()`, whatever reads a user's file calls `protect`, and whatever will write one calls
`claim`. The later of the two calls raises the error, so their order does not matter. `files.py`
protects what it reads, and writes over nothing that is protected.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from rowcast.support.errors import RowcastError

PathLike = str | os.PathLike[str]
_Identity = tuple[int, int] | str
"""A file's device and inode, which its links share; or the real path of one that is yet to be."""


@dataclass
class Guard:
    inputs: dict[_Identity, str] = field(default_factory=dict)
    """The real path of each file that is read."""
    outputs: dict[_Identity, PathLike] = field(default_factory=dict)


_current: ContextVar[Guard | None] = ContextVar("guard", default=None)


@contextmanager
def guarding(apart: bool = False) -> Iterator[Guard]:
    """A job. One inside another is a part of it, unless it is `apart`."""
    guard = (None if apart else _current.get()) or Guard()
    token = _current.set(guard)
    try:
        yield guard
    finally:
        _current.reset(token)


def protect(*paths: PathLike) -> None:
    """The job reads these files. A path that names no regular file is passed over."""
    guard = _current.get()
    for path in paths:
        if guard and (identity := _regular_file(path)):
            guard.inputs[identity] = os.path.realpath(path)
            if identity in guard.outputs:
                raise _clash(guard.outputs[identity])


def is_protected(path: PathLike) -> bool:
    guard = _current.get()
    return guard is not None and _regular_file(path) in guard.inputs


def require_unprotected(path: PathLike) -> None:
    if is_protected(path):
        raise _clash(path)


def claim(*paths: Path | None) -> None:
    """The job will write these files. What would fail then is refused now, before any long work."""
    guard = _current.get() or Guard()
    for path in filter(None, paths):
        if path.is_dir():
            raise RowcastError(f"{path} is a folder; name a file to write")
        if not path.parent.is_dir():
            raise RowcastError(f"{path}: cannot write it: there is no folder {path.parent}")
        require_unprotected(path)
        names = {os.path.realpath(path), _regular_file(path)}
        if names & guard.outputs.keys() and not path.is_char_device():
            raise RowcastError(f"{path} is named for two outputs; give each a file of its own")
        guard.outputs |= {name: path for name in names if name}


def _regular_file(path: PathLike) -> _Identity | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _clash(path: PathLike) -> RowcastError:
    return RowcastError(f"{path} is an input as well; name another file to write")
