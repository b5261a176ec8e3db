"""What an operator's importer is given, and the table of importers."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import onnx

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import as_extent
from rowcast.dialects.types import Array
from rowcast.frontends.onnx.values import Refused, Value
from rowcast.frontends.operator_table import OperatorTable
from rowcast.support.errors import UnsupportedError

_MOST_LISTED = 1 << 16

Results = Sequence[Value | Refused]
Handler = Callable[..., Tensor | Results]
"""Takes the node and then its inputs, with None for one that is left out."""
AnyHandler = TypeVar("AnyHandler", bound=Handler)


@dataclass(frozen=True)
class Operator:
    """How one ONNX operator is imported."""

    handler: Handler
    remark: str = ""
    """What users must know, for the list of operators."""
    in_fp32: bool = False
    """It rounds more than once, so fp16 operands are widened first."""
    keeps_type: bool = False
    """It has no schema to say that its results have the type of its first operand."""
    takes_sequences: bool = False


OPERATORS = OperatorTable[Operator]()
"""By name; outside the default domain, by `domain.Name`."""


def operator(names: str, remark: str = "", **traits: bool) -> Callable[[AnyHandler], AnyHandler]:
    """Registers the importer of the operators in `names`, which spaces separate."""
    return OPERATORS.register(*names.split(), entry=lambda rule: Operator(rule, remark, **traits))


class Subgraph(Protocol):
    """A graph attribute, with the scope around it."""

    @property
    def graph(self) -> onnx.GraphProto: ...

    def run(self, arguments: Sequence[Value], only: Sequence[int] | None = None) -> list[Value]:
        """Builds the outputs, or `only` those at some positions."""

    def trial(self) -> AbstractContextManager[None]:
        """What is refused inside still raises `Refused`, but is not reported to the user."""


@dataclass(frozen=True)
class Node:
    """One node. `node["axis"]` is an attribute, or its default in the node's own version."""

    proto: onnx.NodeProto
    name: str
    version: int
    """The operator set in which this meaning of the operator first appeared."""
    attributes: dict[str, Any]
    inputs: Sequence[Value]

    @property
    def op_type(self) -> str:
        return self.proto.op_type

    @property
    def label(self) -> str:
        """The node, as run-time messages name it."""
        return f"layer {self.name!r} ({self.op_type})"

    def __getitem__(self, attribute: str) -> Any:
        if attribute not in self.attributes:
            b.refuse(f"{self.op_type} needs the attribute {attribute!r}")
        return self.attributes[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def with_defaults(self, **defaults: Any) -> "Node":
        """For an operator outside the standard, which has no schema to give them."""
        return replace(self, attributes=defaults | self.attributes)

    def tensor(self, position: int) -> Tensor:
        """An input as the model has it, before any widening."""
        value = self.inputs[position]
        if not isinstance(value, Tensor):
            b.refuse(f"input {position} of {self.op_type} must be a tensor")
        return value

    def subgraph(self, attribute: str) -> Subgraph:
        subgraph: Subgraph = self[attribute]
        return subgraph

    def choice(self, attribute: str, *options: str) -> str:
        """A text attribute that must be one of `options`; the first is the default."""
        chosen: str = self.get(attribute, options[0])
        if chosen not in options:
            raise UnsupportedError(f"{self.op_type} has no {attribute} {chosen!r}")
        return chosen

    def wants(self, output: int) -> bool:
        """Whether the node has this optional output."""
        return output < len(self.proto.output) and bool(self.proto.output[output])

    def constant(self, tensor: Tensor, what: str) -> Array:
        """An operand that decides a shape, and so must be known at compile time."""
        if tensor.array is None:
            raise UnsupportedError(
                f"{self.op_type} needs its {what} at compile time; "
                "pin the inputs that it comes from with --const NAME=VALUE"
            )
        return tensor.array

    def integers(self, tensor: Tensor, what: str) -> list[int]:
        """Some may be bounded sizes."""
        array = self.constant(tensor, what) if tensor.sizes is None else tensor.sizes
        if array.size > _MOST_LISTED:
            b.refuse(f"the {what} of {self.op_type} cannot have {array.size:,} elements")
        return list(map(as_extent, array.ravel()))

    def integer(self, tensor: Tensor, what: str) -> int:
        if tensor.size != 1:
            b.refuse(f"the {what} of {self.op_type} must be one number, not a {tensor.type}")
        return self.integers(tensor, what)[0]

    def listed(self, tensor: Tensor | None, what: str) -> list[int] | None:
        """Integers that early versions take as the attribute `what`, and later ones as an input."""
        attribute: list[int] | None = self.get(what)
        return attribute if tensor is None else self.integers(tensor, what)
