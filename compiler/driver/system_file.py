"""Reads a system: a TOML file that names several models, and what passes between them."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rowcast.options import C_NAME, OptionError, Options, suggestion
from rowcast.runtime.tensor_files import read_tensor
from rowcast.support.errors import FormatError, LimitError
from rowcast.support.file_guard import protect
from rowcast.support.files import read_text

VERSION = 1
MAX_MODELS, MAX_CALLS, MAX_FILE_BYTES = 64, 1_000_000, 1 << 20
MODEL_OPTIONS = (
    *("shapes", "dims", "versions", "constants", "inputs", "outputs", "state", "signature"),
    *("noise_inputs", "weights", "precision", "layer_precision", "calibration"),
    *("calibration_method", "hop", "max_error", "min_snr"),
)
"""Those that belong to one model. The others are the same for the whole system."""
_PATHS = ("path", "weights", "calibration")
_AS_DEFAULTS = ("precision", "versions", "calibration_method", "min_snr")


@dataclass(frozen=True)
class Member:
    """One model of a compilation. It has no name if it is the only one, outside any system."""

    path: Path
    options: Options
    name: str = ""
    calls: int = 1
    links: Mapping[str, str] = field(default_factory=dict)
    """For each input that stays on the chip, the output that it takes, as `model/output`."""
    history: Mapping[str, int] = field(default_factory=dict)
    """For each output that holds the results of its last calls, how many."""


def read_system(path: Path, options: Options) -> list[Member]:
    protect(path)
    for name in options.changed():
        if name in MODEL_OPTIONS and name not in _AS_DEFAULTS:
            raise OptionError(f"{path} is a system, so `{name}` belongs under one of its models")
    try:
        content = tomllib.loads(read_text(path, MAX_FILE_BYTES))
        return _members(content, path.parent, options)
    except (ValueError, RecursionError, FormatError, OptionError) as error:
        raise FormatError(f"{path}: {error}".replace(f"{path}: {path}", str(path))) from None


def _members(content: dict[str, Any], folder: Path, options: Options) -> list[Member]:
    if "models" not in content and "model" not in content and "version" in content:
        raise FormatError("it has no [models.NAME]; a machine's file goes with --target")
    _check_keys(content, ("version", "models"), "at the top")
    if (version := content.get("version")) != VERSION or isinstance(version, bool):
        found = "no version" if version is None else f"version {version!r}"
        raise FormatError(f"it has {found}, but this rowcast reads `version = {VERSION}`")
    models = content.get("models")
    if not models or not _is_table_of(models, dict):
        raise FormatError("it needs a table [models.NAME] for each model")
    if len(models) > MAX_MODELS:
        raise LimitError(f"the system has {len(models):,} models; the limit is {MAX_MODELS}")
    return [_member(name, table, folder, options) for name, table in models.items()]


def _member(name: str, table: dict[str, Any], folder: Path, options: Options) -> Member:
    where = f"in [models.{name}]"
    if not C_NAME.fullmatch(name):
        raise FormatError(f"the model {name!r} needs a name of letters, digits and underscores")
    _check_keys(table, ("path", "calls", "links", "history", *MODEL_OPTIONS), where)
    if "path" not in table:
        raise FormatError(f"there is no `path` {where}")

    def path_at(key: str, text: object) -> Path:
        if not isinstance(text, str) or "\0" in text:
            raise FormatError(f"`{key}` {where} must be a path, in quotes")
        return folder / text

    table |= {key: path_at(key, table[key]) for key in _PATHS if key in table}
    if isinstance(constants := table.get("constants"), dict):
        files = {key: text for key, text in constants.items() if isinstance(text, str)}
        constants |= {key: read_tensor(path_at(key, text)) for key, text in files.items()}
    path, calls, links = table.pop("path"), table.pop("calls", 1), table.pop("links", {})
    if type(calls) is not int or not 0 < calls <= MAX_CALLS:
        raise FormatError(f"`calls` {where} must be a whole number from 1 to {MAX_CALLS:,}")
    if not _is_table_of(links, str):
        raise FormatError(f'`links` {where} must be a table of "input" = "model/output"')
    history = table.pop("history", {})
    if not _is_table_of(history, int) or not all(1 < n <= MAX_CALLS for n in history.values()):
        raise FormatError(f'`history` {where} must be a table of "output" = calls, from 2 on')
    if not path.exists():
        raise FormatError(f"the `path` {where} is {path}, which does not exist")
    try:
        return Member(path, replace(options, **table), name, calls, links, history)
    except OptionError as error:
        raise FormatError(f"{where}, {error}") from None


def _is_table_of(value: object, kind: type) -> bool:
    return isinstance(value, dict) and all(isinstance(each, kind) for each in value.values())


def _check_keys(table: Iterable[str], known: tuple[str, ...], where: str) -> None:
    for key in table:
        if key not in known and key in vars(Options()) and "path" in known:
            raise FormatError(f"`{key}` {where} holds for the whole system; pass it to `compile`")
        if key not in known:
            raise FormatError(f"there is no key {key!r} {where}; {suggestion(key, known)}")
