"""A vector unit, and the typed operations that the code generator asks of it.

Every value sits in a 32-bit lane: narrow integers extended, fp16 as the fp32 of the same value,
and booleans as masks. So an operation's type is f32, i32, u32 or bool.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Protocol, TypeVar

from rowcast.dialects.types import DType

T = TypeVar("T")


class Operation(Enum):
    """Those that do not depend on the sign of an integer are asked for on i32."""

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    MULTIPLY_ADD = auto()
    """`a + b * c` of floats, which may round twice."""
    FMA = auto()
    """The same, rounded once."""
    FMS = auto()
    """`a - b * c`, rounded once. Only a target's own peepholes ask for it."""
    MULTIPLY_HIGH = auto()
    MULTIPLY_UPPER = auto()
    """The upper word of a product, rounded. Only peepholes ask for it."""
    MINIMUM = auto()
    MAXIMUM = auto()

    DIVIDE = auto()
    SQRT = auto()
    RSQRT = auto()
    RECIPROCAL_ESTIMATE = auto()
    RSQRT_ESTIMATE = auto()
    FLOOR = auto()
    CEIL = auto()
    ROUND_NEAREST_EVEN = auto()
    ROUND_TO_HALF = auto()
    TO_FLOAT = auto()
    TO_INTEGER = auto()
    """It truncates and saturates, and NaN gives 0. A conversion's type is that of its integer."""

    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    """Of a mask."""
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    """A count is unsigned, and 32 or more shifts every bit out."""
    SHIFT_RIGHT_SHORT = auto()
    """By a count below 32. Only peepholes ask for it."""

    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()
    SELECT = auto()

    ADD_LANES = auto()
    MINIMUM_LANES = auto()
    MAXIMUM_LANES = auto()
    """These three give their result in every lane."""


class Dot(StrEnum):
    """A sum of products of the narrow elements that two 32-bit words hold."""

    I8_I8 = "int8.int8"
    U8_I8 = "uint8.int8"
    U8_U8 = "uint8.uint8"
    F16_WIDENING = "float16.float16"
    """The even and the odd products go to a pair of fp32 registers."""
    F16_NARROW = "float16.half"
    """The products are summed in fp16."""


BYTE_DOTS = frozenset({Dot.I8_I8, Dot.U8_I8, Dot.U8_U8})


class Instructions(Protocol[T]):
    """Carries out operations on values of some kind: of MLIR, of C, or times in a cost model."""

    def splat(self, bits: int) -> T: ...

    def uniform_mask(self, truth: bool) -> T: ...

    def apply(self, operation: Operation, lane: DType, *operands: T) -> T: ...


@dataclass(frozen=True)
class StepLatencies:
    """The cycles from one step of an accumulator to its next."""

    float: int
    multiply: int
    """Of an integer product, or of a `Dot` of integers."""
    integer: int


@dataclass(frozen=True)
class VectorISA:
    lanes: int
    """The 32-bit lanes of a register."""
    registers: int
    multipliers: int
    latencies: StepLatencies
    dots: frozenset[Dot] = frozenset()
    permutes_bytes: bool = False
    """Whether it is quick to make a `Dot`'s words from elements that are not neighbours."""
    has_floats: bool = True
    """If not, floats are left to the scalar unit."""
    native_functions: frozenset[str] = frozenset()
    """The ops on floats that it has, among those that `expand-math` would rewrite."""

    @property
    def multiplies_fp16(self) -> bool:
        """If not, rounding a run-time operand to fp16 saves no time."""
        return Dot.F16_WIDENING in self.dots
