"""An LLVM module as plain data: as much of it as code generation needs."""

from dataclasses import dataclass, field

from rowcast.targets.dsp.backend.llvm.types import VOID, Type


@dataclass(slots=True)
class Local:
    """An argument or the result of an instruction."""

    type: Type
    name: str


@dataclass(slots=True)
class Number:
    """A constant's bits. Zero also stands for `zeroinitializer`, `undef` and `poison`."""

    type: Type
    bits: int

    @property
    def signed(self) -> int:
        sign = 1 << (self.type.bits - 1)
        return (self.bits ^ sign) - sign


@dataclass(slots=True)
class Address:
    type: Type
    symbol: str
    offset: int


@dataclass(slots=True)
class Aggregate:
    """A constant array, struct or vector; the elements of a string are its bytes."""

    type: Type
    elements: "list[Value] | bytes"


Value = Local | Number | Address | Aggregate


@dataclass(slots=True)
class Operation:
    opcode: str
    result: str = ""
    type: Type = VOID
    operands: list[Value] = field(default_factory=list)
    detail: str = ""
    """A comparison's predicate, or a call's callee."""
    labels: list[str] = field(default_factory=list)
    """A branch's targets, or the blocks from which a phi's operands come."""
    pointee: Type = VOID
    """What an `alloca` holds, or what a `getelementptr` steps over."""
    align: int = 0
    volatile: bool = False
    line: int = 0
    """The debug line; in inlined code, that of the outermost call."""
    scopes: frozenset[str] = frozenset()
    noalias: frozenset[str] = frozenset()


@dataclass(slots=True)
class Parameter:
    value: Local
    noalias: bool = False
    by_value: Type | None = None
    """The type of the private copy that a `byval` pointer points to."""


@dataclass(slots=True)
class Function:
    name: str
    parameters: list[Parameter]
    internal: bool
    blocks: dict[str, list[Operation]] = field(default_factory=dict)


@dataclass(slots=True)
class Global:
    name: str
    type: Type
    initializer: Value | None
    section: str | None
    align: int
    internal: bool


@dataclass(slots=True)
class Module:
    name: str
    """For messages."""
    globals: dict[str, Global] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
