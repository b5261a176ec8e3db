"""Sizes, frequencies and durations as users write them. A bad one raises `ValueError`."""

import re
from collections.abc import Mapping

_MOST = 1e12


def parse_bytes(text: str) -> int:
    found = re.fullmatch(r"(\d+)(?:([KM])(?:i?B)?)?", text.strip(), re.IGNORECASE)
    if found is None:
        raise ValueError(f"a size such as 65536, 256K or 1M, not {text!r}")
    return int(found[1]) << {"": 0, "K": 10, "M": 20}[(found[2] or "").upper()]


def parse_hertz(text: str) -> int:
    units = {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
    return round(_quantity(text, units, 1, "a frequency such as 400MHz or 1.2GHz"))


def parse_seconds(text: str) -> float:
    units = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6}
    return _quantity(text, units, 1e-9, "a duration such as 20ms or 1s")


def _quantity(text: str, units: Mapping[str, float], least: float, expected: str) -> float:
    """The unit is required, as a bare 400 could mean several things."""
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(\D+)", text.strip().lower())
    value = float(found[1]) * units.get(found[2], 0) if found else 0
    if not least <= value <= _MOST:
        raise ValueError(f"{expected}, not {text!r}")
    return value
