"""Rules for whole TensorFlow operators, which reach the HLO as the custom calls of `markers.py`."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.operator_table import OperatorTable
from rowcast.frontends.tensorflow.hlo.translator import CHECK, Instruction, rule

REPLACEMENT = "rowcast.replacement"
"""The target of a custom call that computes an operator's result in place of XLA's lowering."""

Conditions = Iterator[tuple[Tensor, str]]
"""What must hold of every element, each with the message for when it does not."""

CHECKS = OperatorTable[Callable[..., Conditions]]()
"""Each takes the `Operator`, and then its inputs."""
REPLACEMENTS = OperatorTable[Callable[..., Tensor]]()
"""Each takes the `Operator`, the shape of its result, and then its inputs."""


@dataclass(frozen=True)
class Operator:
    """What a custom call says of the node that it was made for."""

    name: str
    attributes: dict[str, Any]
    is_guarded: bool = False
    """One more operand tells whether the node's branch of a TensorFlow 1 condition is taken."""

    def serialized(self) -> bytes:
        return json.dumps(asdict(self)).encode()


def marked_name(operator: str) -> str:
    """The name in `REPLACEMENTS` of an operator that XLA cannot compile at all."""
    return f"missing {operator}"


check, replacement = CHECKS.register, REPLACEMENTS.register


@rule("custom-call", linear=True)
def _custom_call(op: Instruction, *operands: Tensor) -> Tensor:
    target = op.proto.custom_call_target
    if target not in (CHECK, REPLACEMENT):
        raise op.unsupported(f" {target}")
    operator = Operator(**json.loads(op.proto.backend_config))
    if target == REPLACEMENT:
        sizes, *inputs = operands
        shape = tuple(np.asarray(sizes.array).tolist())
        return REPLACEMENTS[operator.name](operator, shape, *inputs)
    checked = operands[:-1] if operator.is_guarded else operands
    for holds, message in CHECKS[operator.name](operator, *checked):
        b.check(holds | ~operands[-1] if operator.is_guarded else holds, f"{op.layer}: {message}")
    return b.constant(True)
