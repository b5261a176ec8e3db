"""What rowcast says on stderr: notes, errors and progress."""

import sys
import time
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_PATIENCE_SECONDS = 1.0
_CLEAR_LINE = "\r\x1b[K"


def printable(text: str, keep: str = "") -> str:
    """The text with its control characters spelt out, so that it cannot steer a terminal."""
    return "".join(
        letter if letter.isprintable() or letter in keep else repr(letter)[1:-1] for letter in text
    )


def print_note(message: str) -> None:
    _print_message(f"note: {message}")


def print_error(message: str) -> None:
    _print_message(f"error: {message}")


def _print_message(text: str) -> None:
    start = _CLEAR_LINE if sys.stderr.isatty() else ""
    print(start + printable(text, keep="\n\t"), file=sys.stderr)


def progress(items: Iterable[T], doing: str, unit: str) -> Iterable[T]:
    """The items, with a progress bar if they take long and stderr is a terminal."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    bar: Iterable[T] = tqdm(items, desc=doing, unit=unit, delay=_PATIENCE_SECONDS, leave=False)
    return bar


class StatusLine:
    """One line that says what is being done, once the work takes long and only on a terminal."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._is_shown = False

    def show(self, doing: str) -> None:
        seconds = time.monotonic() - self._start
        if seconds >= _PATIENCE_SECONDS and sys.stderr.isatty():
            print(f"{_CLEAR_LINE}[{seconds:.0f} s] {doing}", end="", file=sys.stderr, flush=True)
            self._is_shown = True

    def clear(self) -> None:
        if self._is_shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
        self._is_shown = False
