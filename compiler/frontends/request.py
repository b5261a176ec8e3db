"""What the user asks of a front end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


def _ignore(_note: str) -> None:
    pass


@dataclass(frozen=True)
class ImportRequest:
    """The options of `rowcast.compile` that shape the imported graph. Names are the model's."""

    shapes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    dims: Mapping[str, Any] = field(default_factory=dict)
    """Sizes of symbolic dimensions. Here and in `shapes`, a pair is the bounds of a size."""
    narrowed: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """For one version of a model, the part of each bounded dimension's range that it serves."""
    shared: dict[object, Any] = field(default_factory=dict, compare=False)
    """What a front end keeps from one version of a model for the next."""
    clears_padding: bool = False
    """Zero the padding of ports and of products' operands. Narrow activations may overflow on it,
    and it must count in no range or error."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Inputs fixed at compile time. For a state input, its initial value."""
    inputs: Sequence[str] | None = None
    """Tensors that become inputs, cutting off what computes them."""
    outputs: Sequence[str] | None = None
    """Tensors that become the outputs."""
    state: Mapping[str, str] = field(default_factory=dict)
    """For each input that is kept from call to call, the output that updates it."""
    noise_inputs: bool = False
    """The result of each random operator becomes an input."""
    signature: str | None = None
    """Which signature of a SavedModel or a TFLite file to compile."""
    note: Callable[[str], None] = _ignore
    """Tells the user something that is not an error."""

    @property
    def has_bounds(self) -> bool:
        sizes = [*self.dims.values(), *(size for each in self.shapes.values() for size in each)]
        return any(isinstance(size, tuple | list) for size in sizes)
