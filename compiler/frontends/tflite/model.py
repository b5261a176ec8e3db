"""A TFLite model as plain objects."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rowcast.dialects.types import Array, DType, Shape
from rowcast.frontends.noise import normal, uniform
from rowcast.frontends.tflite.fields import Fields

ABSENT = -1
"""The tensor index of an optional operand that is left out."""
RECURRENT = ("LSTM", "RNN", "SVDF")
"""The endings of the names of the fused recurrent operators."""
RANDOM = {"RANDOM_STANDARD_NORMAL": normal(), "RANDOM_UNIFORM": uniform()}
PACKED_BITS = {"int2": 2, "int4": 4, "uint4": 4}
"""The types of which a byte holds several elements. Each element gets a byte of its own here."""


@dataclass(frozen=True)
class Quantisation:
    """real = scale·(stored - zero_point). Several scales run along `axis`."""

    scales: Array
    zero_points: Array
    axis: int
    block: int = 0
    """Unless it is 0, each scale serves this many consecutive elements instead."""

    @property
    def scale(self) -> float:
        return float(self.scales.item())

    @property
    def zero_point(self) -> int:
        return int(self.zero_points.item())


@dataclass(frozen=True)
class TensorInfo:
    name: str
    kind: str
    """The element type, as the schema names it, in lower case."""
    shape: Shape
    open_shape: tuple[int | None, ...]
    data: Array | None
    quantisation: Quantisation | None
    variable: str | None
    """For a tensor that lasts from call to call, a name that no other such tensor has."""
    obstacle: str | None
    """Why no operator that uses it can be compiled."""

    @property
    def dtype(self) -> DType:
        return np.dtype(self.kind[:-1] + "8" if self.kind in PACKED_BITS else self.kind)

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest value of an integer type."""
        spare = 8 - PACKED_BITS.get(self.kind, 8)
        return np.iinfo(self.dtype).min >> spare, np.iinfo(self.dtype).max >> spare


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Fields
    called: tuple[int, ...]
    """The subgraphs that it calls."""
    obstacle: str | None
    """Why it cannot be compiled, even with a rule."""
    intermediates: tuple[int, ...] = ()

    @property
    def is_signal(self) -> bool:
        """Whether it belongs to TFLite Micro's Signal library."""
        return self.name.startswith(custom("Signal"))


@dataclass(frozen=True)
class Subgraph:
    tensors: tuple[TensorInfo, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def layer_name(self, operator: Operator) -> str:
        """A fused operator's result lists all its source nodes; the first stands for them."""
        names = [self.tensors[index].name.split(";")[0] for index in operator.outputs]
        numbered = f"{operator.name}#{operator.outputs[0]}" if names else operator.name
        return next(filter(None, names), numbered)


@dataclass(frozen=True)
class Model:
    subgraphs: tuple[Subgraph, ...]
    signatures: Mapping[str, int]
    """The subgraph of each."""


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def custom(code: str) -> str:
    """The name of a custom operator, which no built-in one can have."""
    return f"custom:{code}"
