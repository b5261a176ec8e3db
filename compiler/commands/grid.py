"""The points of a sweep: what `--set` takes, and the options that each point compiles with."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rowcast.commands.measuring import check_counts_work
from rowcast.driver.system_file import read_system
from rowcast.frontends import Format, detect_format
from rowcast.intrinsics.machine import machine_from_dict, machine_text
from rowcast.options import OptionError, Options
from rowcast.support.errors import LimitError
from rowcast.support.quantities import parse_bytes
from rowcast.targets.base import kind_named

MAX_POINTS = 4096
Settings = dict[str, Any]


def grid_of(axes: Mapping[str, str], options: Options) -> list[Settings]:
    """The last axis changes fastest."""
    check_counts_work(options)
    machine = _machine_of(options)
    known = ["precision", *(["clock", *_keys(machine)] if machine else [])]
    if (key := next((key for key in axes if key not in known), None)) is not None:
        raise OptionError(f"--set: {options.target} has no {key!r}; it has {', '.join(known)}")
    values = [list(dict.fromkeys(map(_value, text.split(",")))) for text in axes.values()]
    if (count := math.prod(map(len, values))) > MAX_POINTS:
        raise LimitError(f"the sweep has {count:,} points; the limit is {MAX_POINTS:,}")
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*values)]


def check_precision_is_open(model: Path, entry: str | None, options: Options) -> None:
    """In a system, a model's own precision would hold at every point."""
    if detect_format(model)[0] is not Format.SYSTEM:
        return
    for precision in ("fp32", "fp16"):
        for member in read_system(model, replace(options, precision=precision)):
            if member.name == entry and member.options.precision != precision:
                raise OptionError(f"--set precision: {model} gives {entry} its own precision")


def options_at(settings: Settings, options: Options, file: Path) -> Options:
    """If the point changes the machine, that is written to `file`."""
    options, machine = (
        replace(options, precision=settings.get("precision", options.precision)),
        _machine_of(options),
    )
    changes = {key: value for key, value in settings.items() if key != "precision"}
    if not changes:
        return options
    for key, value in changes.items():
        table, _, name = key.rpartition(".")
        (machine[table] if table else machine)[name] = value
    file.write_text(machine_text(machine_from_dict(machine, "--set").to_dict()), encoding="utf-8")
    return replace(options, target=file)


def _machine_of(options: Options) -> dict[str, Any]:
    """Empty for a target that has no machine file."""
    kind = kind_named(options.target)
    return kind.describe(options.target) if kind.has_machine_file else {}


def _keys(machine: Mapping[str, Any]) -> Iterator[str]:
    for key, value in machine.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in value)
        elif key not in ("version", "name", "description"):
            yield key


def _value(text: str) -> int | bool | str:
    with suppress(ValueError):
        return parse_bytes(text)
    return {"true": True, "false": False}.get(text.strip(), text.strip())
