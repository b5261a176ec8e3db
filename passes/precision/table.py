"""The calibration table: the range of each run-time operand of each product."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from rowcast.dialects.types import Array
from rowcast.support.errors import FormatError

FORMAT = "rowcast-calibration"
VERSION = 1
SIDES = ("lhs", "rhs")


class Scheme(StrEnum):
    ROWS = "rows"
    """Each row takes its own scale as the model runs."""
    FLOAT = "float"
    """Not even that is enough."""


@dataclass(frozen=True, eq=False)
class Range:
    """Values outside `low` and `high` are clipped. Channels, if given, are tighter than that."""

    low: float
    high: float
    channel_low: Array | None = None
    channel_high: Array | None = None

    def per_channel(self, count: int) -> tuple[Array, Array]:
        """Each channel's range. It holds 0, which padding needs exactly."""
        low = np.full(count, -np.inf) if self.channel_low is None else self.channel_low
        high = np.full(count, np.inf) if self.channel_high is None else self.channel_high
        return np.clip(low, min(self.low, 0), 0), np.clip(high, 0, max(self.high, 0))


@dataclass(frozen=True)
class Table:
    method: str
    samples: int
    ranges: Mapping[tuple[str, int], Range]
    """By the name of a product and the side of its operand."""
    schemes: Mapping[str, Scheme] = field(default_factory=dict)
    """Of the products for which int8 with fixed scales is too coarse."""


def format_table(table: Table) -> str:
    """JSON, laid out so that the two numbers most worth editing lead each entry."""
    products: dict[str, list[str]] = {}
    for (name, side), found in table.ranges.items():
        fields = [f'"low": {_number(found.low)}, "high": {_number(found.high)}']
        for key in ("channel_low", "channel_high"):
            if (channels := getattr(found, key)) is not None:
                fields.append(f'"{key}": [{", ".join(map(_number, channels))}]')
        body = ",\n        ".join(fields)
        products.setdefault(name, []).append(f'      "{SIDES[side]}": {{{body}}}')
    entries = [
        f"    {json.dumps(name, ensure_ascii=False)}: {{\n" + ",\n".join(sides) + "\n    }"
        for name, sides in products.items()
    ]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "method": table.method,
        "samples": table.samples,
        "schemes": table.schemes,
    }
    lines = [f'  "{key}": {json.dumps(item)},' for key, item in header.items()]
    return "\n".join(["{", *lines, '  "products": {', ",\n".join(entries), "  }", "}", ""])


def _number(value: float) -> str:
    """The shortest digits that read back as the same fp32."""
    return str(np.float32(value))


def parse_table(text: str, source: str) -> Table:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{source} is neither an .npz nor a calibration table: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FormatError(f"{source} is not a calibration table; `rowcast calibrate` writes one")
    if document.get("version") != VERSION:
        found = document.get("version")
        raise FormatError(f"{source} has version {found!r}, but this release reads {VERSION}")
    ranges = {}
    for name, sides in _object(document.get("products"), f"{source}: products").items():
        for side, entry in _object(sides, f"{source}: {name!r}").items():
            if side not in SIDES:
                raise FormatError(f"{source}: {name!r} has {side!r}, where lhs or rhs belongs")
            ranges[name, SIDES.index(side)] = _range(entry, f"{source}: {side} of {name!r}")
    samples = document.get("samples")
    schemes = _object(document.get("schemes", {}), f"{source}: schemes")
    if not all(scheme in list(Scheme) for scheme in schemes.values()):
        raise FormatError(f"{source}: a scheme must be {' or '.join(Scheme)}")
    return Table(
        str(document.get("method")),
        samples if isinstance(samples, int) else 0,
        ranges,
        {name: Scheme(scheme) for name, scheme in schemes.items()},
    )


def _object(item: object, where: str) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise FormatError(f"{where} must be a JSON object")
    return item


def _range(item: object, where: str) -> Range:
    entry = _object(item, where)
    if unknown := entry.keys() - {"low", "high", "channel_low", "channel_high"}:
        raise FormatError(f"{where} has the unknown field {min(unknown)!r}")
    low, high = (_numbers([entry.get(key)], f"{where}: {key}")[0] for key in ("low", "high"))
    if low > high:
        raise FormatError(f"{where}: low is above high")
    channels = [
        _numbers(entry[key], f"{where}: {key}") if key in entry else None
        for key in ("channel_low", "channel_high")
    ]
    return Range(float(low), float(high), *channels)


def _numbers(items: object, where: str) -> Array:
    largest = float(np.finfo(np.float32).max)
    if not isinstance(items, list) or not all(
        type(item) in (int, float) and abs(item) <= largest for item in items
    ):
        raise FormatError(f"{where} must hold finite numbers")
    return np.array(items, np.float32)
