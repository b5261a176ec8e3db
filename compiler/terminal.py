"""What rowcast says on stderr while it works."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_PATIENCE_SECONDS = 1.0


def print_note(message: str) -> None:
    clear_line = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{clear_line}note: {message}", file=sys.stderr)


def progress(items: Iterable[T], doing: str, unit: str) -> Iterable[T]:
    """The items, with a progress bar if they take long and stderr is a terminal."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    bar: Iterable[T] = tqdm(items, desc=doing, unit=unit, delay=_PATIENCE_SECONDS, leave=False)
    return bar
