"""Makes the result of each random operator an input, if the user asks for that."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import highest
from rowcast.dialects.types import DType, Shape
from rowcast.frontends.request import ImportRequest


def normal(mean: float | None = 0, deviation: float | None = 1) -> str:
    """How a note names the distribution. None is a value that comes at run time."""
    return f"normal, with a mean of {_shown(mean)} and a deviation of {_shown(deviation)}"


def uniform(low: float | None = 0, high: float | None = 1) -> str:
    return f"uniform, from {_shown(low)} to {_shown(high)}"


def _shown(value: float | None) -> str:
    return "?" if value is None else f"{value:g}"


def reason_to_refuse_noise(request: ImportRequest, operator: str, is_nested: bool) -> str | None:
    if is_nested:
        return (
            f"{operator} draws random numbers inside a loop, a branch or a function, which no "
            "input can reach; export the model with its noise as an argument"
        )
    if not request.noise_inputs:
        return f"{operator} draws random numbers; --noise-inputs makes them an input"
    return None


class NoisePorts:
    def __init__(self, graph: b.Graph, request: ImportRequest) -> None:
        self._graph, self._request = graph, request

    def reason_to_refuse(self, operator: str, is_nested: bool) -> str | None:
        return reason_to_refuse_noise(self._request, operator, is_nested)

    def add(self, name: str, shape: Shape, dtype: DType, distribution: str) -> Tensor:
        """Along a bounded axis the port has the most, of which the first are used."""
        self._request.note(f"input {name!r} takes random numbers: {distribution}")
        return b.with_shape(self._graph.input(name, tuple(map(highest, shape)), dtype), shape)
