"""What a caller must know of a program: its ports, and the names behind its numbers."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from rowcast.support.errors import FormatError

SELECTOR = "entry"
SIZE_PREFIX = "size."
"""With the name of a bounded dimension, that of the port which holds its size."""

_DTYPES = frozenset(
    ["bool", "float16", "float32", "float64", "complex64", "complex128"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)
_MAX_RANK = 32
_MAX_ELEMENTS = 1 << 32
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Port:
    """A tensor that crosses between the host and the program."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    """NumPy's name for the type that the model gives it."""
    storage: str
    """NumPy's name for its type in the program's memory."""
    symbol: str = ""
    scale: float | None = None
    zero_point: int = 0
    """Of a quantised port: an element q stands for `(q - zero_point) * scale`."""
    sizes: tuple[str, ...] = ()
    """If it has bounded axes, for each axis the name of the port with its true size, or ""."""
    bounds: tuple[int, ...] = ()
    """Of a port that holds a size: the least and the most."""
    least: tuple[int, ...] = ()
    """As a caller sees a port with bounded axes: its smallest shape. `shape` is its largest."""

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.storage).itemsize

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{self.spelled_shape}"

    @property
    def spelled_shape(self) -> str:
        axes = zip(self.least or self.shape, self.shape, strict=True)
        return f"[{', '.join(f'{low}..{high}' if low < high else str(high) for low, high in axes)}]"


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    state: tuple[Port, ...] = ()
    layers: tuple[str, ...] = ()
    """Names, by layer number. Number 0 is for code that belongs to no layer."""
    traps: Mapping[int, str] = field(default_factory=dict)
    """Messages, by the code given to `trap`."""
    entry: str = "main"
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Any JSON, such as a map of memory. Running a program never depends on it."""
    models: tuple[str, ...] = ()
    """Of a system. The input `SELECTOR` holds the number of the one to run, and the name of each
    other port begins with that of its model and a slash."""

    @property
    def ports(self) -> tuple[Port, ...]:
        return (*self.inputs, *self.outputs, *self.state)

    def layer_name(self, number: int) -> str:
        if number < len(self.layers) and self.layers[number]:
            return self.layers[number]
        return f"layer {number}" if number else "(no layer)"

    def to_dict(self) -> dict[str, Any]:
        return {
            "inputs": [dataclasses.asdict(port) for port in self.inputs],
            "outputs": [dataclasses.asdict(port) for port in self.outputs],
            "state": [dataclasses.asdict(port) for port in self.state],
            "layers": list(self.layers),
            "traps": sorted(self.traps.items()),
            "entry": self.entry,
            "metadata": dict(self.metadata),
            "models": list(self.models),
        }


def signature_from_dict(content: Any) -> Signature:
    """Check and read what `Signature.to_dict` gave."""
    try:
        inputs, outputs, state = (
            tuple(map(_port, content[role])) for role in ("inputs", "outputs", "state")
        )
        holders = {port.name for port in (*inputs, *outputs, *state) if port.bounds}
        if any(set(port.sizes) - holders - {""} for port in (*inputs, *outputs, *state)):
            raise ValueError("a size has no port")
        return Signature(
            inputs,
            outputs,
            state,
            layers=tuple(_typed(name, str) for name in content["layers"]),
            traps={_typed(code, int): _typed(text, str) for code, text in content["traps"]},
            entry=_typed(content["entry"], str),
            metadata=_typed(content["metadata"], dict),
            models=tuple(_typed(name, str) for name in content.get("models", ())),
        )
    except KeyError as error:
        raise FormatError(f"the signature lacks {error}") from None
    except (TypeError, ValueError) as error:
        raise FormatError(f"the signature is malformed: {error}") from None


def _port(content: Any) -> Port:
    name, dtype, storage, symbol = (
        _typed(content[key], str) for key in ("name", "dtype", "storage", "symbol")
    )
    shape = tuple(_typed(size, int) for size in content["shape"])
    if not {dtype, storage} <= _DTYPES:
        raise ValueError(f"'{name}' has an unknown type")
    possible = len(shape) <= _MAX_RANK and all(size >= 0 for size in shape)
    if not possible or math.prod(size or 1 for size in shape) > _MAX_ELEMENTS:
        raise ValueError(f"'{name}' has an impossible shape")
    scale = None if content.get("scale") is None else _typed(content["scale"], float)
    zero_point = _typed(content.get("zero_point", 0), int)
    sizes = tuple(_typed(size, str) for size in content.get("sizes", ()))
    bounds = tuple(_typed(end, int) for end in content.get("bounds", ()))
    if len(sizes) not in (0, len(shape)) or len(bounds) not in (0, 2):
        raise ValueError(f"'{name}' has impossible bounds")
    return Port(name, shape, dtype, storage, symbol, scale, zero_point, sizes, bounds)


def _typed(value: Any, kind: type[_Value]) -> _Value:
    if type(value) is not kind:
        raise TypeError(f"found {type(value).__name__} in place of {kind.__name__}")
    return value
