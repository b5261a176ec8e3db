"""The syntax tree of NNL. The parser and the Python builder both make it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rowcast.frontends.nnl.source import NOWHERE, Position


@dataclass(frozen=True)
class Syntax:
    """A piece of a program. Two pieces are equal when they read alike, wherever they stand."""

    at: Position = field(default=NOWHERE, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Number(Syntax):
    value: float


@dataclass(frozen=True)
class Name(Syntax):
    name: str


@dataclass(frozen=True)
class Unary(Syntax):
    operator: str
    operand: "Expression"


@dataclass(frozen=True)
class Binary(Syntax):
    operator: str
    left: "Expression"
    right: "Expression"


@dataclass(frozen=True)
class Call(Syntax):
    function: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True)
class Row(Syntax):
    """`value[index]`: one element of the first axis."""

    value: "Expression"
    index: "Expression"


Expression = Number | Name | Unary | Binary | Call | Row


@dataclass(frozen=True)
class Assign(Syntax):
    target: str
    value: Expression


@dataclass(frozen=True)
class If(Syntax):
    condition: Expression
    then: tuple["Statement", ...]
    otherwise: tuple["Statement", ...] = ()


@dataclass(frozen=True)
class Kernel(Syntax):
    """Statements that hold at each link of the block's connection."""

    body: tuple["Statement", ...]


Statement = Assign | If | Kernel


@dataclass(frozen=True)
class Port(Syntax):
    """A port and its sizes, or an end of a link and its indices."""

    name: str
    subscripts: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Loop(Syntax):
    variable: str
    start: Expression
    end: Expression
    step: Expression
    shared: bool = False


@dataclass(frozen=True)
class Connection(Syntax):
    loops: tuple[Loop, ...]
    source: Port
    target: Port


@dataclass(frozen=True)
class Instance(Syntax):
    name: str
    block: Call


@dataclass(frozen=True)
class Endpoint(Syntax):
    """`instance(port)<time>`."""

    instance: str
    port: str | None = None
    time: Expression | None = None


@dataclass(frozen=True)
class Chain(Syntax):
    """Endpoints with an arrow, `->` or `^`, between each and the next."""

    endpoints: tuple[Endpoint, ...]
    arrows: tuple[str, ...]


@dataclass(frozen=True)
class Block(Syntax):
    """A basic block has a connection or statements. A nested one has instances and chains."""

    name: str
    parameters: tuple[str, ...] = ()
    ports: tuple[Port, ...] = ()
    connection: Connection | None = None
    once: tuple[Statement, ...] = ()
    forward: tuple[Statement, ...] = ()
    backward: tuple[Statement, ...] = ()
    instances: tuple[Instance, ...] = ()
    chains: tuple[Chain, ...] = ()

    @property
    def is_nested(self) -> bool:
        return bool(self.instances or self.chains)


@dataclass(frozen=True)
class Program(Syntax):
    """A file: its blocks, and the network, which is a nested block without a name."""

    cycle: Expression | None
    blocks: tuple[Block, ...]
    network: Block


def walk(root: object) -> Iterator[Syntax]:
    """Every piece of syntax in `root`, which is a piece or a tuple of them."""
    stack = [root]
    while stack:
        part = stack.pop()
        if isinstance(part, Syntax):
            yield part
            stack += reversed(vars(part).values())
        elif isinstance(part, tuple):
            stack += reversed(part)


def assignments(statements: tuple[Statement, ...]) -> list[Assign]:
    """Every assignment among `statements`, however deep."""
    return [part for part in walk(statements) if isinstance(part, Assign)]
