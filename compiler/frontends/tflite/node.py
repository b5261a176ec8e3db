"""One operator as its rule sees it, and the tables of rules.

An operator on quantised tensors takes the first of these that it has: an `exact` rule, which
repeats LiteRT's arithmetic on bytes, or an `exact16` rule for int16; a `moves` rule, which
rearranges the stored integers; or a `real` rule, which runs in fp32 between a dequantisation and a
quantisation. Where LiteRT's kernel ignores the scales, the `real` rule gets the stored integers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ai_edge_litert import schema_py_generated as schema

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import DType
from rowcast.frontends.noise import NoisePorts
from rowcast.frontends.operator_table import OperatorTable
from rowcast.frontends.tflite.fields import names_of
from rowcast.frontends.tflite.model import RECURRENT, Model, Operator, Quantisation, TensorInfo
from rowcast.frontends.tflite.variables import Variables
from rowcast.support.errors import UnsupportedError

Rule = Callable[..., Any]
"""Takes the `Node` and its operands (None where absent), and gives a tensor or a list of them."""

EXACT, EXACT16, MOVES, REAL = (OperatorTable[Rule]() for _ in range(4))
exact, exact16, moves, real = EXACT.register, EXACT16.register, MOVES.register, REAL.register

OPEN_SLICE = "the size of a slice depends on an input; fix the input with --const"

CLAMPS: dict[str, tuple[float | None, float | None]] = {
    "NONE": (None, None),
    "RELU": (0, None),
    "RELU_N1_TO_1": (-1, 1),
    "RELU6": (0, 6),
}
"""The fused activations that only limit the range."""


class Caller(Protocol):
    """What a rule may ask of the interpreter."""

    @property
    def model(self) -> Model: ...

    @property
    def variables(self) -> Variables: ...

    @property
    def note(self) -> Callable[[str], None]: ...

    @property
    def noise(self) -> NoisePorts: ...

    def call(self, index: int, arguments: Sequence[Any]) -> list[Any]:
        """Build a subgraph on these arguments."""

    def with_variables(self, variables: Variables) -> "Caller": ...


@dataclass(frozen=True)
class Node:
    operator: Operator
    inputs: Sequence[TensorInfo | None]
    outputs: Sequence[TensorInfo]
    interpreter: Caller
    intermediates: Sequence[TensorInfo] = ()
    """They hold only the scales inside an integer LSTM."""

    @property
    def name(self) -> str:
        return self.operator.name

    @property
    def unique_name(self) -> str:
        return f"{self.outputs[0].name}#{self.operator.outputs[0]}"

    @property
    def dtype(self) -> DType:
        """The first result's element type, before narrowing."""
        return self.outputs[0].dtype

    def option(self, name: str, default: Any = 0) -> Any:
        return self.operator.options.read(name, default)

    def quantisation(self, position: int) -> Quantisation:
        """That of an operand."""
        info = self.inputs[position]
        return required(None if info is None else info.quantisation)

    @property
    def result(self) -> Quantisation:
        """The quantisation of the first result."""
        return required(self.outputs[0].quantisation)

    def known(self, operand: Tensor, what: str) -> Any:
        """An operand that decides a shape, as Python numbers."""
        if operand.sizes is not None:
            return operand.sizes.tolist()
        if operand.array is None:
            raise UnsupportedError(
                f"{self.name} needs its {what} at compile time; fix the input with --const"
            )
        return operand.array.tolist()

    def number(self, operand: Tensor, what: str) -> Any:
        """The same for an operand of one element."""
        return self.known(operand.reshape(()), what)

    def keep(self, position: int, state: Tensor) -> bool:
        """Sets an operand's value for the next call, if it is a variable."""
        info = self.inputs[position]
        if info is None or not info.variable:
            return False
        self.interpreter.variables.current[info.variable] = state
        return True

    def activate(self, x: Tensor) -> Tensor:
        """Applies the fused activation to real values."""
        # LiteRT's other kernels drop a fused TANH, so `clamp` refuses it there.
        if self.activation == "TANH" and self.name.endswith((*RECURRENT, "FULLY_CONNECTED")):
            return b.tanh(x)
        return b.clip(x, *self.clamp)

    @property
    def activation(self) -> str:
        number = self.option("fused_activation_function")
        return names_of(schema.ActivationFunctionType).get(number, f"number {number}")

    @property
    def clamp(self) -> tuple[float | None, float | None]:
        if (kind := self.activation) not in CLAMPS:
            raise UnsupportedError(f"{self.name} with fused activation {kind} is not supported")
        return CLAMPS[kind]


@dataclass(frozen=True)
class OpenSlice:
    """A slice whose size is known only at run time. Nothing but a list update can use it."""

    source: Tensor
    starts: Tensor
    sizes: Tensor


def required(quantisation: Quantisation | None) -> Quantisation:
    if quantisation is None:
        b.refuse("a quantised operator has a tensor without a scale")
    return quantisation
