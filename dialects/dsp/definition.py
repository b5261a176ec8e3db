"""What it takes to declare an op of the `dsp` dialect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from rowcast.dialects.types import Array, ShapeError, TensorType


class AttributeKind(Enum):
    """The kind of an attribute, with its IRDL constraint."""

    INT = 'irdl.base "#builtin.integer"'
    INTS = 'irdl.base "#builtin.dense_array"'
    STRING = 'irdl.base "#builtin.string"'
    DENSE = "irdl.any"
    ARRAY = 'irdl.base "#builtin.array"'
    MAP = 'irdl.base "#builtin.affine_map"'


class Group(Enum):
    """The families of ops, each with its heading in the manual."""

    SOURCE = "Constants"
    PRIMITIVE = "Primitive elementwise ops"
    EXPANDED = "Elementwise ops that `expand-math` rewrites"
    MOVEMENT = "Data movement"
    INDEXING = "Run-time indexing"
    PRODUCT = "Products"
    REDUCTION = "Reductions"
    CONTROL = "Checks and control flow"


@dataclass(frozen=True)
class OpDef:
    """One op. `infer` takes its operands' types and `evaluate` their arrays.

    Both take the op's parameters by keyword: its attributes, and the parts of the result's type
    (`shape`, `dtype`, `element`) that are named in `stated` because the operands do not imply them.
    """

    name: str
    group: Group
    summary: str
    operands: tuple[str, ...]
    infer: Callable[..., TensorType | None]
    evaluate: Callable[..., Array | None]
    attributes: Mapping[str, AttributeKind] = field(default_factory=dict)
    stated: tuple[str, ...] = ()
    has_result: bool = True
    scalars: Mapping[str, str] = field(default_factory=dict)
    """The operands, or `result`, that are plain scalars of the given type and not tensors."""
    takes_packed: bool = False
    """Whether the first operand may be of a packed type, such as i4."""

    def result_type(
        self, operands: Sequence[TensorType], parameters: Mapping[str, Any]
    ) -> TensorType | None:
        """Applies the op's shape rule. Raises a `ShapeError` where it is broken."""
        for operand in operands[1:] if self.takes_packed else operands:
            if operand.element.is_packed:
                raise ShapeError(f"it is not defined on {operand.element}; convert that first")
        return self.infer(*operands, **parameters)

    @property
    def is_elementwise(self) -> bool:
        return self.group is Group.PRIMITIVE or self.group is Group.EXPANDED


def require(condition: bool, message: str) -> None:
    """A shape rule's assertion."""
    if not condition:
        raise ShapeError(message)


def require_axes(axes: Sequence[int], rank: int) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < rank for axis in axes):
        raise ShapeError(f"{list(axes)} are not distinct axes of a tensor of rank {rank}")


def require_lengths(length: int, **lists: Sequence[int]) -> None:
    for name, values in lists.items():
        if len(values) != length:
            raise ShapeError(f"{name} has {len(values)} entries where {length} are needed")


def require_same_dtype(first: TensorType, second: TensorType) -> None:
    if first.dtype != second.dtype:
        raise ShapeError(f"element types differ: {first.dtype} and {second.dtype}")
