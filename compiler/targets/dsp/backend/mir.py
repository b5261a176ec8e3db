"""Machine IR: the machine's own instructions, on unlimited registers, in SSA form.

Blocks take parameters in place of phis. Constants have no defining instruction: a scalar one is
an immediate, and one that needs a register is a `Value` with a recipe, which the register
allocator follows wherever it wants the value.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rowcast.intrinsics.assembly import Immediate, Symbol
from rowcast.intrinsics.opcode import Effect, Opcode, OperandKind
from rowcast.intrinsics.table import OPCODES
from rowcast.support.integers import round_up, wrap

FILES = ("m", "v", "r")
"""The register files. Masks come first wherever order matters, as they spill through vectors."""
MOVES = {"r": OPCODES["mov"], "v": OPCODES["vmov"], "m": OPCODES["mmov"]}
LOADS = {"r": OPCODES["load.32"], "v": OPCODES["vload.32"]}
STORES = {"r": OPCODES["store.32"], "v": OPCODES["vstore.32"]}
ADD = OPCODES["add"]
ADDRESS_AT = {
    opcode: opcode.inputs.index(OperandKind.ADDRESS)
    for opcode in OPCODES.values()
    if OperandKind.ADDRESS in opcode.inputs
}
"""For each load and store, which of its inputs is the address."""

# The parts of a stack frame, from the stack pointer up, go by symbols until their sizes are known.
LOCALS, SCALAR_SLOTS, VECTOR_SLOTS, CALLER = FRAME_PARTS = (
    "<locals>",
    "<scalar slots>",
    "<vector slots>",
    "<caller>",
)
_UNBOUNDED = 1 << 40

_serial = itertools.count()


class Value:
    """A virtual register. `number` orders values, so that no result depends on a hash."""

    __slots__ = ("file", "number", "recipe")

    def __init__(self, file: str, recipe: "Op | None" = None) -> None:
        self.file = file
        self.recipe = recipe
        self.number = next(_serial)


Input = Value | Immediate


class Access(NamedTuple):
    """What is known of the memory that a load or store touches, over all its executions."""

    size: int
    target: str | None = None
    """The symbol, or the `%argument`, from which the address is derived."""
    distinct: bool = False
    """No other target overlaps this one, as with a `noalias` argument."""
    low: int = -_UNBOUNDED
    high: int = _UNBOUNDED
    """Every byte lies in `low <= byte < high`, counted from the target."""
    scopes: frozenset[str] = frozenset()
    noalias: frozenset[str] = frozenset()
    volatile: bool = False


@dataclass(slots=True, eq=False)
class Op:
    """An instruction. A call's inputs are its callee and then its arguments in registers."""

    opcode: Opcode
    results: list[Value]
    inputs: list[Input]
    layer: int = 0
    access: Access | None = None
    offset: int = 0
    step: int = 0
    """A post-increment. The stepped address is the last result."""
    cycle: int = 0
    """Where a pipelined loop's kernel issues it."""

    @property
    def base(self) -> Input:
        return self.inputs[ADDRESS_AT[self.opcode]]

    @base.setter
    def base(self, address: Input) -> None:
        self.inputs[ADDRESS_AT[self.opcode]] = address

    def copy(self, inputs: list[Input]) -> "Op":
        """The same operation on other inputs, with fresh results."""
        results = [Value(result.file) for result in self.results]
        return Op(
            self.opcode,
            results,
            inputs,
            self.layer,
            self.access,
            self.offset,
            self.step,
            self.cycle,
        )


@dataclass(slots=True, eq=False)
class Edge:
    target: "BasicBlock"
    arguments: list[Input] = field(default_factory=list)


@dataclass
class SteadyState:
    """What makes a block the steady state of a pipelined loop: its bundles are already fixed."""

    interval: int
    copies: int
    """How many iterations one trip starts."""
    colours: dict[Value, int]
    """Values of one file and one colour must share a register."""
    registers: dict[str, int]
    """The number of colours in each file."""


@dataclass(slots=True, eq=False)
class BasicBlock:
    """With two edges, `branch` or `trips` says when the first is taken. With none, the last op
    returns or traps."""

    parameters: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    branch: Op | None = None
    """A conditional branch, without its label."""
    trips: Input | None = None
    """This block ends a counted loop, whose body runs this many times."""
    level: int = 0
    """Which hardware loop counts the trips."""
    scopes: frozenset[str] = frozenset()
    """The alias scopes that begin here, and so do not hold from one execution to the next."""
    kernel: SteadyState | None = None
    note: str = ""
    """What the listing says of the loop that starts here."""

    def instructions(self) -> list[Op]:
        return [*self.ops, self.branch] if self.branch else self.ops

    def callees(self) -> list[str]:
        """The function that each of its calls goes to."""
        targets = (op.inputs[0] for op in self.ops if op.opcode.effect is Effect.CALL)
        return [target.name for target in targets if isinstance(target, Symbol)]

    def uses(self) -> Iterator[Input]:
        for op in self.instructions():
            yield from op.inputs
        for edge in self.edges:
            yield from edge.arguments
        if self.trips is not None:
            yield self.trips

    def rename(self, names: dict[Input, Input]) -> None:
        """Replaces what the block reads."""
        for op in self.instructions():
            op.inputs = [names.get(operand, operand) for operand in op.inputs]
        for edge in self.edges:
            edge.arguments = [names.get(argument, argument) for argument in edge.arguments]
        if self.trips is not None:
            self.trips = names.get(self.trips, self.trips)

    def end_like(self, other: "BasicBlock") -> None:
        self.edges, self.branch, self.trips = other.edges, other.branch, other.trips

    def jump_to(self, target: "BasicBlock", arguments: list[Input] | None = None) -> None:
        self.edges, self.branch, self.trips = [Edge(target, arguments or [])], None, None

    def add(self, name: str, *inputs: Input, layer: int = 0) -> Value:
        """Appends an instruction that has one result."""
        opcode = OPCODES[name]
        result = Value(opcode.results[0].value)
        self.ops.append(Op(opcode, [result], list(inputs), layer))
        return result


@dataclass
class Function:
    """The entry block comes first, and its parameters are the arguments that come in registers."""

    name: str
    blocks: list[BasicBlock]
    local_bytes: int = 0
    local_alignment: int = 4
    constants: dict[tuple[Opcode, Immediate], Value] = field(default_factory=dict)

    def callees(self) -> list[str]:
        return [callee for block in self.blocks for callee in block.callees()]

    def constant(self, opcode: Opcode, operand: Immediate) -> Value:
        """The value that `opcode operand` makes, the same one every time."""
        value = self.constants.get((opcode, operand))
        if value is None:
            value = self.constants[opcode, operand] = Value(opcode.results[0].value)
            value.recipe = Op(opcode, [value], [operand])
        return value

    def reserve(self, size: int, alignment: int) -> Symbol:
        """Room in the stack frame."""
        start = round_up(self.local_bytes, alignment)
        self.local_bytes = start + size
        self.local_alignment = max(self.local_alignment, alignment)
        return Symbol(LOCALS, start)


def file_of(operand: Input) -> str:
    return operand.file if isinstance(operand, Value) else "r"


def variables(operands: Iterable[Input]) -> list[Value]:
    """The values among these that are not constants, each once."""
    return [each for each in dict.fromkeys(operands) if isinstance(each, Value) and not each.recipe]


def by_number(value: Value) -> int:
    return value.number


def displaced(constant: Immediate, offset: int) -> Immediate:
    if isinstance(constant, Symbol):
        return Symbol(constant.name, wrap(constant.offset + offset))
    return wrap(constant + offset)
