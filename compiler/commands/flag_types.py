"""Readers of the values of flags."""

import argparse
from collections.abc import Callable
from typing import TypeVar

_Value = TypeVar("_Value")


def natural(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def explained(parse: Callable[[str], _Value]) -> Callable[[str], _Value]:
    """argparse would replace the message of a `ValueError` with its own."""

    def read(text: str) -> _Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"takes {error}") from None

    return read
