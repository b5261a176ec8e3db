"""Everything that a user can ask of a compilation. Imports nothing heavy."""

import difflib
import logging
import math
import numbers
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from rowcast.support.errors import RowcastError
from rowcast.support.precisions import MIN_SNR, Precision

PRECISIONS = tuple(map(str, Precision))
CALIBRATION_METHODS = ("minmax", "percentile", "mse", "headroom")

MAX_VERSIONS = 64

C_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")

StrPath = str | PathLike[str]
Extent = int | Sequence[int]
"""A size, or the least and the most that it may be at run time."""
Samples = Iterable[Mapping[str, ArrayLike]]


class OptionError(RowcastError):
    """An option is unknown, has a wrong value, or contradicts another."""


def suggestion(name: str, known: Sequence[str]) -> str:
    """For the error about a name that is not known."""
    close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"there are {', '.join(known)}"


def log_note(message: str) -> None:
    logging.getLogger("rowcast").warning("note: %s", message)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `rowcast.compile`. docs/python.md describes each."""

    OF_SOME_TARGETS: ClassVar = (
        "library",
        "routines",
        "threads",
        "triple",
        "cpu",
        "features",
        "symbol_prefix",
        "memory",
    )

    target: StrPath = "dsp2048"
    opt_level: int = 2
    library: bool = False
    routines: Sequence[StrPath] = ()
    plugins: Sequence[StrPath] = ()
    fusion: bool = True
    fast_algorithms: bool = True
    cross_scheduling: bool = True
    prefetch: bool = True
    memory: int | None = None

    shapes: Mapping[str, Sequence[Extent]] = field(default_factory=dict)
    dims: Mapping[str, Extent] = field(default_factory=dict)
    versions: int | None = None
    constants: Mapping[str, ArrayLike] = field(default_factory=dict)
    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    state: Mapping[str, str] = field(default_factory=dict)
    noise_inputs: bool = False
    signature: str | None = None
    weights: StrPath | None = None

    precision: str = Precision.FP32
    layer_precision: Mapping[str, str] = field(default_factory=dict)
    calibration: StrPath | Samples | None = None
    calibration_method: str | None = None
    hop: int | None = None
    max_error: float | None = None
    min_snr: float = MIN_SNR
    fp16_accumulate: bool = False

    threads: int = 1
    triple: str | None = None
    cpu: str | None = None
    features: str | None = None
    symbol_prefix: str = "model"

    dump_ir: StrPath | None = None
    print_ir_after: Sequence[str] = ()
    print_ir_after_change: bool = False
    time_passes: bool = False
    note: Callable[[str], None] = log_note

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Options":
        """Options from a caller's keywords, where None stands for the default."""
        known = [option.name for option in fields(cls)]
        for name in keywords:
            if name not in known:
                raise OptionError(f"there is no option {name!r}; {suggestion(name, known)}")
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def changed(self) -> dict[str, Any]:
        """The options that do not have their default values."""
        defaults = vars(Options())
        return {
            name: value
            for name, value in vars(self).items()
            if (tuple(value) if isinstance(value, list) else value) != defaults[name]
        }

    @property
    def precisions(self) -> list[Precision]:
        """All that are asked for."""
        return [Precision(name) for name in (self.precision, *self.layer_precision.values())]

    @property
    def keeps_precision(self) -> bool:
        """Whether every product stays as the model has it."""
        return set(self.precisions) == {Precision.FP32} and self.max_error is None

    @property
    def narrows_activations(self) -> bool:
        is_narrow = (precision.activation_bits < 32 for precision in self.precisions)
        return any(is_narrow) or self.max_error is not None

    def quietly(self) -> "Options":
        """For a second compilation of the model, which repeats no note, dump or report."""
        return replace(
            self,
            dump_ir=None,
            print_ir_after=(),
            print_ir_after_change=False,
            time_passes=False,
            note=lambda _: None,
        )

    def __post_init__(self) -> None:
        self._check_kinds()
        self._check_values()
        self._check_combinations()

    def _check_kinds(self) -> None:
        for name in ("target", "weights", "dump_ir"):
            self._expect(
                name, isinstance(getattr(self, name), str | PathLike | None), "a name or path"
            )
        for name in (option.name for option in fields(self) if option.type is bool):
            value = getattr(self, name)
            self._expect(name, isinstance(value, Hashable) and value in (0, 1), "True or False")
        for name in ("signature", "triple", "cpu", "features"):
            self._expect(name, isinstance(getattr(self, name), str | None), "a string")
        for name in ("shapes", "dims", "constants", "state", "layer_precision"):
            value = getattr(self, name)
            self._expect(name, isinstance(value, Mapping) and _are_names(list(value)), "a dict")
        for name in ("inputs", "outputs", "print_ir_after"):
            value = getattr(self, name)
            self._expect(name, value is None or _are_names(value), "a list of names")
        for name in ("routines", "plugins"):
            self._expect(name, _are_names(getattr(self, name), PathLike), "a list of paths")
        self._expect("state", _are_names(list(self.state.values())), "a dict of names")
        self._expect(
            "calibration",
            isinstance(self.calibration, PathLike | Iterable | None)
            and not isinstance(self.calibration, Mapping),
            "a path, or an iterable with one dict of inputs for each sample",
        )

    def _check_values(self) -> None:
        self._expect("opt_level", _is_size(self.opt_level) and self.opt_level <= 2, "0, 1 or 2")
        self._expect("threads", _is_size(self.threads) and self.threads > 0, "1 or more")
        self._expect("hop", self.hop is None or (_is_size(self.hop) and self.hop > 0), "1 or more")
        self._expect("memory", self.memory is None or _is_size(self.memory), "a number of bytes")
        self._expect("precision", self.precision in PRECISIONS, _one_of(PRECISIONS))
        self._expect(
            "layer_precision",
            all(precision in PRECISIONS for precision in self.layer_precision.values()),
            f"a dict whose values are {_one_of(PRECISIONS)}",
        )
        self._expect(
            "calibration_method",
            self.calibration_method in (None, *CALIBRATION_METHODS),
            _one_of(CALIBRATION_METHODS),
        )
        self._expect(
            "max_error",
            self.max_error is None
            or (isinstance(self.max_error, int | float) and self.max_error > 0),
            "a number above 0",
        )
        self._expect(
            "min_snr",
            isinstance(self.min_snr, int | float) and not math.isnan(self.min_snr),
            "a number of decibels",
        )
        self._expect(
            "symbol_prefix",
            isinstance(self.symbol_prefix, str) and bool(C_NAME.fullmatch(self.symbol_prefix)),
            "a C identifier that starts with a letter",
        )
        self._expect("dims", all(map(_is_extent, self.dims.values())), "a dict of sizes or bounds")
        self._expect(
            "versions",
            self.versions is None
            or (_is_size(self.versions) and 0 < self.versions <= MAX_VERSIONS),
            f"from 1 to {MAX_VERSIONS}",
        )
        for name, shape in self.shapes.items():
            if not isinstance(shape, Iterable) or not all(map(_is_extent, shape)):
                raise OptionError(f"the shape of {name!r} must be whole sizes, not {shape!r}")

    def _check_combinations(self) -> None:
        if self.calibration is None:
            for precision in self.precisions:
                if precision.needs_calibration:
                    raise OptionError(f"{precision} needs sample inputs: pass --calibration FILE")
            if self.max_error is not None:
                raise OptionError("--max-error needs sample inputs: pass --calibration FILE")
        if self.routines and not self.library:
            raise OptionError("--routine adds to the library, so it needs --library")

    def _expect(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise OptionError(f"{name} must be {expected}, not {repr(getattr(self, name))[:80]}")


def _are_names(value: object, or_else: type = str) -> bool:
    if not isinstance(value, list | tuple):
        return False
    return all(isinstance(item, (str, or_else)) for item in value)


def _is_size(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0


def _is_extent(value: object) -> bool:
    ends = value if isinstance(value, list | tuple) and len(value) == 2 else [value]
    return all(map(_is_size, ends))


def _one_of(choices: Sequence[str]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}"
