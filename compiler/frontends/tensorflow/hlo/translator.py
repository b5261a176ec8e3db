"""Walks HLO computations, and applies one rule to each instruction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from rowcast.dialects import build as b
from rowcast.dialects.types import DType, Shape
from rowcast.frontends.composites.fourier import Complex
from rowcast.frontends.noise import NoisePorts
from rowcast.frontends.operator_table import OperatorTable
from rowcast.frontends.refusals import Refusals
from rowcast.frontends.tensorflow.hlo.values import COMPLEX, Value, dtype_of, stand_in
from rowcast.support.errors import UnsupportedError

Rule = Callable[..., Any]
"""Takes the `Instruction` and then its operands, and gives its `Value`."""
_Rule = TypeVar("_Rule", bound=Rule)

_SEEDED = (
    "random numbers from a seed are not supported; export the model for inference "
    "(training=False), or cut the graph behind them"
)
CHECK = "rowcast.check"
"""The target of a custom call that may stop the program."""

RULES: OperatorTable[Rule] = OperatorTable()
COMPLEX_RULES: OperatorTable[Rule] = OperatorTable()
"""Used where an operand or the result is complex."""


def rule(*opcodes: str, linear: bool = False) -> Callable[[_Rule], _Rule]:
    """Registers a rule. A linear one also serves complex values, one part at a time."""

    def register(function: _Rule) -> _Rule:
        def on_parts(op: Instruction, *operands: Any) -> Complex:
            real = [x.real if isinstance(x, Complex) else x for x in operands]
            imag = [x.imag if isinstance(x, Complex) else x for x in operands]
            return Complex(function(op, *real), function(op, *imag))

        if linear:
            COMPLEX_RULES.register(*opcodes)(on_parts)
        return RULES.register(*opcodes)(function)

    return register


complex_rule = COMPLEX_RULES.register


@dataclass(frozen=True)
class Translator:
    """A module's computations, and the place in the source model from which one is called."""

    computations: dict[int, Any]
    layer_name: Callable[[str], str]
    noise: NoisePorts
    refusals: Refusals = field(default_factory=Refusals)
    scope: str = ""
    is_nested: bool = False
    """The computation is inside a loop or a branch."""
    is_mapped: bool = False
    """The computation is written for scalars, but is being applied to whole tensors."""

    def run(self, computation: Any, arguments: Sequence[Value]) -> Value:
        values: dict[int, Value] = {}
        for proto in live_instructions(computation, self._may_stop):
            if proto.opcode == "parameter":
                values[proto.id] = arguments[proto.parameter_number]
            else:
                values[proto.id] = self._apply(proto, [values[i] for i in proto.operand_ids])
        return values[computation.root_id]

    def _may_stop(self, proto: Any) -> bool:
        called = (self.computations[number] for number in proto.called_computation_ids)
        inner = (instruction for computation in called for instruction in computation.instructions)
        return proto.custom_call_target == CHECK or any(map(self._may_stop, inner))

    def _apply(self, proto: Any, operands: list[Value]) -> Value:
        own_name = proto.metadata.op_name.split(";")[-1]
        path = self.scope if self.is_mapped else f"{self.scope}/{own_name}"
        name = self.layer_name(path) or proto.opcode
        op = Instruction(proto, replace(self, scope=path))
        is_complex = proto.shape.element_type in COMPLEX or Complex in map(type, operands)
        found = (COMPLEX_RULES if is_complex else RULES).get(proto.opcode)
        try:
            if proto.opcode.startswith("rng-"):
                raise UnsupportedError(_SEEDED)
            if found is None:
                raise op.unsupported(" on complex numbers" if proto.opcode in RULES else "")
            with b.layer(name):
                result: Value = found(op, *operands)
                return result
        except UnsupportedError as error:
            self.refusals.add(name, str(error))
            return stand_in(proto.shape)


@dataclass(frozen=True)
class Instruction:
    """What a rule sees of the instruction that it translates."""

    proto: Any
    translator: Translator

    @property
    def shape(self) -> Shape:
        return tuple(self.proto.shape.dimensions)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.proto.shape)

    @property
    def dimensions(self) -> list[int]:
        return list(self.proto.dimensions)

    @property
    def layer(self) -> str:
        return self.translator.layer_name(self.translator.scope)

    @property
    def source_op(self) -> str:
        """The TensorFlow operator that XLA made the instruction for."""
        return str(self.proto.metadata.op_type)

    @property
    def label(self) -> str:
        """The instruction, as run-time messages name it."""
        return self.source_op or str(self.proto.opcode)

    def computation(self, index: int = 0) -> Any:
        return self.translator.computations[self.proto.called_computation_ids[index]]

    def call(self, index: int, *arguments: Value) -> Any:
        is_nested = self.translator.is_nested or self.proto.opcode in ("while", "conditional")
        return replace(self.translator, is_nested=is_nested).run(self.computation(index), arguments)

    def map(self, *arguments: Value) -> Any:
        """Applies the instruction's scalar computation to each element of the arguments."""
        return replace(self.translator, is_mapped=True).run(self.computation(), arguments)

    def unsupported(self, detail: str = "") -> UnsupportedError:
        origin = f"{self.source_op} needs " if self.source_op else ""
        return UnsupportedError(f"{origin}HLO {self.proto.opcode}{detail}, which is not supported")


def live_instructions(
    computation: Any, has_effect: Callable[[Any], bool] = lambda _: False
) -> list[Any]:
    """Those that the result or an effect depends on. Operands come before their users."""
    needed, live = {computation.root_id}, []
    for proto in reversed(computation.instructions):
        if proto.id in needed or has_effect(proto):
            needed.update(proto.operand_ids)
            live.append(proto)
    return live[::-1]
