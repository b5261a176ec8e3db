"""The list of supported TFLite operators, and its page in the docs."""

from rowcast.frontends.tflite.comparisons import DIRECTIONS
from rowcast.frontends.tflite.node import EXACT, MOVES, REAL
from rowcast.frontends.tflite.scales import UNSCALED
from rowcast.reports.table import markdown_table

_INTRODUCTION = """# TFLite operators

<!-- Generated from the rules. `make docs` rewrites it. -->

[TFLite](../importing.md) explains the three ways that an operator treats int8 and uint8 tensors.
"""


def supported_operators() -> list[str]:
    return sorted(MOVES | REAL)


def _way(name: str) -> str:
    if name in EXACT or name in DIRECTIONS:
        return "integer"
    return "stored" if name in MOVES or name in UNSCALED else "through fp32"


def render() -> str:
    rows = [[f"`{name}`", _way(name)] for name in supported_operators()]
    return f"{_INTRODUCTION}\n{markdown_table(['operator', 'quantised bytes'], rows)}\n"
