"""What an entry of the instruction table says. The entries themselves are in `table.py`."""

from dataclasses import dataclass
from enum import Enum, StrEnum
from functools import cached_property

INTRINSIC_PREFIX = "llvm.dsp."


class OperandKind(StrEnum):
    """What may stand as an operand."""

    REGISTER = "r"
    """A scalar register."""
    SCALAR = "x"
    """A scalar register, or a 32-bit immediate, which may be a symbol or a label."""
    VECTOR = "v"
    MASK = "m"
    ADDRESS = "p"
    """A register plus an offset, with an optional post-increment."""


class Resource(StrEnum):
    """Something of which a bundle may use only so much."""

    SCALAR = "scalar"
    BRANCH = "branch"
    DIVIDER = "divider"
    MEMORY = "memory"
    STORE = "store"
    MULTIPLY = "multiply"
    ALU = "alu"
    VECTOR = "vector"
    """The multiply and ALU slots together."""


class Slot(Enum):
    """Where an instruction issues. The value lists the resources that it takes."""

    SCALAR = (Resource.SCALAR,)
    BRANCH = (Resource.SCALAR, Resource.BRANCH)
    DIVIDE = (Resource.SCALAR, Resource.DIVIDER)
    MEMORY = (Resource.MEMORY,)
    STORE = (Resource.MEMORY, Resource.STORE)
    UNALIGNED_LOAD = (Resource.MEMORY, Resource.MEMORY)
    UNALIGNED_STORE = (Resource.MEMORY, Resource.MEMORY, Resource.STORE)
    MULTIPLY = (Resource.VECTOR, Resource.MULTIPLY)
    ALU = (Resource.VECTOR, Resource.ALU)
    EITHER_VECTOR = (Resource.VECTOR,)


class Latency(StrEnum):
    """A class of instructions whose latency the machine file gives under this key."""

    INTEGER = "integer"
    MULTIPLY = "multiply"
    DIVIDE = "divide"
    FLOAT = "float"
    VECTOR_MULTIPLY = "vector_multiply"
    VECTOR_INTEGER = "vector_integer"
    PERMUTE = "permute"
    REDUCE = "reduce"
    ESTIMATE = "estimate"
    LOAD = "load"


class Effect(StrEnum):
    """What an instruction does besides writing its results."""

    NONE = "none"
    LOAD = "load"
    STORE = "store"
    BRANCH = "branch"
    CALL = "call"
    RETURN = "return"
    LOOP = "loop"
    DMA = "dma"
    WAIT = "wait"
    TRAP = "trap"
    FLAG = "flag"
    """Reads the overflow flag, and clears it."""


_LLVM_ATTRIBUTES = {
    Effect.NONE: "nounwind willreturn memory(none)",
    Effect.LOAD: "nounwind willreturn memory(argmem: read)",
    Effect.STORE: "nounwind willreturn memory(argmem: write)",
    Effect.TRAP: "nounwind noreturn",
}


@dataclass(frozen=True, eq=False)
class Opcode:
    """One instruction: its spelling, operands, cost and meaning."""

    name: str
    results: tuple[OperandKind, ...]
    inputs: tuple[OperandKind, ...]
    slot: Slot
    latency: Latency
    element: str
    """The type as which `meaning` reads the inputs and memory: `f32`, `i32`, `u8` and so on."""
    meaning: str
    """An expression over the inputs `a`, `b`, `c`, `d`, which the simulator compiles."""
    effect: Effect = Effect.NONE
    intrinsic: bool = False
    """Whether LLVM IR reaches it as `llvm.dsp.<name>`."""
    access_bytes: int | None = None
    """The size of a load or store; None is a whole vector."""
    macs: int = 0
    """Multiply-accumulates for each 32-bit lane."""

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @cached_property
    def operands(self) -> tuple[OperandKind, ...]:
        """The operands as assembly writes them: the results, then the inputs."""
        return self.results + self.inputs

    @property
    def unaligned(self) -> bool:
        return self.slot in (Slot.UNALIGNED_LOAD, Slot.UNALIGNED_STORE)

    @property
    def sets_overflow(self) -> bool:
        """Whether it sets the sticky overflow flag when finite inputs give an infinity."""
        return self.name.endswith(".o")

    @property
    def masked(self) -> bool:
        return OperandKind.ADDRESS in self.inputs and OperandKind.MASK in self.inputs

    @property
    def llvm_name(self) -> str:
        return INTRINSIC_PREFIX + self.name

    @property
    def llvm_attributes(self) -> str:
        """The intrinsic's function attributes. A transfer or a wait may touch any memory."""
        if self.sets_overflow:
            return "nounwind willreturn memory(inaccessiblemem: readwrite)"
        return _LLVM_ATTRIBUTES.get(self.effect, "nounwind")

    def llvm_results(self, lanes: int) -> list[str]:
        return [self._llvm_type(kind, lanes) for kind in self.results]

    def llvm_arguments(self, lanes: int) -> list[str]:
        types = [self._llvm_type(kind, lanes) for kind in self.inputs]
        return ["ptr", "ptr", *types[2:]] if self.effect is Effect.DMA else types

    def llvm_declaration(self, lanes: int) -> str:
        results = self.llvm_results(lanes) or ["void"]
        result = results[0] if len(results) == 1 else "{ " + ", ".join(results) + " }"
        arguments = ", ".join(self.llvm_arguments(lanes))
        return f"declare {result} @{self.llvm_name}({arguments}) {self.llvm_attributes}"

    def _llvm_type(self, kind: OperandKind, lanes: int) -> str:
        types = {
            OperandKind.VECTOR: f"<{lanes} x i32>",
            OperandKind.MASK: f"<{4 * lanes} x i1>",
            OperandKind.ADDRESS: "ptr",
        }
        return types.get(kind, "float" if self.element == "f32" else "i32")
