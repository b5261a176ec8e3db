"""NNL embedded in Python: a thin builder over the syntax tree that the parser makes.

    In, Out, Exp, Linear, portblock = nnl.names("In Out Exp Linear portblock")
    net = nnl.Network()
    sigmoid = net.block("Sigmoid").ports(In, Out).forward(Out.set(1 / (1 + Exp(-In))))
    x, y = net.add("x", portblock()), net.add("y", portblock())
    x >> net.add("dense", Linear(8, 4)) >> net.add("act", sigmoid()) >> y
    program = net.compile(target="cpu")

Python's `>>` stands for `->`, and `&`, `|` and `~` for `&&`, `||` and `!`.
"""

import numbers
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import rowcast
from rowcast.frontends.nnl import syntax
from rowcast.frontends.nnl.printer import format_program
from rowcast.frontends.nnl.syntax import Statement
from rowcast.options import StrPath
from rowcast.support.errors import ModelError
from rowcast.support.files import write_file

__all__ = ["Block", "Instance", "Network", "Value", "kernel", "loop", "names", "when"]


def _binary(operator: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(own: "Value", other: Any) -> "Value":
        left, right = (other, own) if reflected else (own, other)
        return Value(syntax.Binary(operator, _tree(left), _tree(right)))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """An expression. Calling a name applies the function or the block of that name."""

    tree: syntax.Expression

    __add__, __radd__ = _binary("+"), _binary("+", reflected=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", reflected=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", reflected=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", reflected=True)
    __mod__, __rmod__ = _binary("%"), _binary("%", reflected=True)
    __and__, __rand__ = _binary("&&"), _binary("&&", reflected=True)
    __or__, __ror__ = _binary("||"), _binary("||", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")  # type: ignore[assignment]
    __iter__ = None

    def __neg__(self) -> "Value":
        return Value(syntax.Unary("-", self.tree))

    def __invert__(self) -> "Value":
        return Value(syntax.Unary("!", self.tree))

    def __getitem__(self, index: "Value | int") -> "Value":
        return Value(syntax.Row(self.tree, _tree(index)))

    def __call__(self, *arguments: "Value | float") -> "Value":
        return Value(syntax.Call(_name(self), tuple(map(_tree, arguments))))

    def __bool__(self) -> bool:
        raise ModelError("an NNL value is not known in Python; use nnl.when, and & | ~ for logic")

    def set(self, value: "Value | float") -> Statement:
        """The statement `self = value`."""
        return syntax.Assign(_name(self), _tree(value))


def names(text: str) -> list[Value]:
    """A value for each word: a port, a variable, a function or a block."""
    return [Value(syntax.Name(_name(word))) for word in text.split()]


def loop(
    variable: Value,
    start: Value | int,
    end: Value | int,
    step: Value | int = 1,
    share: bool = False,
) -> syntax.Loop:
    """One loop of a connection."""
    return syntax.Loop(_name(variable), _tree(start), _tree(end), _tree(step), share)


def when(
    condition: Value,
    then: Statement | Sequence[Statement],
    otherwise: Statement | Sequence[Statement] = (),
) -> Statement:
    """The statement `if (condition) then else otherwise`."""
    first, second = (tuple(p) if isinstance(p, Sequence) else (p,) for p in (then, otherwise))
    return syntax.If(_tree(condition), first, second)


def kernel(*statements: Statement) -> Statement:
    """Statements that hold at each link of the connection."""
    return syntax.Kernel(statements)


@dataclass(frozen=True)
class Instance:
    """An instance, or a chain of them. `a >> b` and `a ^ b` add an edge to their topology."""

    _owner: "_Topology"
    _first: syntax.Endpoint
    _last: syntax.Endpoint

    def port(self, name: Value | str) -> "Instance":
        """`instance(name)`."""
        end = replace(self._last, port=_name(name))
        return Instance(self._owner, end, end)

    def at(self, time: Value | int) -> "Instance":
        """`instance<time>`."""
        end = replace(self._last, time=_tree(time))
        return Instance(self._owner, end, end)

    def __rshift__(self, target: "Instance") -> "Instance":
        return self._join("->", target)

    def __xor__(self, target: "Instance") -> "Instance":
        return self._join("^", target)

    def _join(self, arrow: str, target: "Instance") -> "Instance":
        owner = self._owner
        if target._owner is not owner:
            raise ModelError(f"{target._first.instance} is an instance of another block or network")
        chain = syntax.Chain((self._last, target._first), (arrow,))
        owner.tree = replace(owner.tree, chains=(*owner.tree.chains, chain))
        # A port or a time that the edge arrived at says nothing of the next edge.
        last = syntax.Endpoint(target._last.instance)
        return Instance(owner, self._first, last)


class _Topology:
    def __init__(self, tree: syntax.Block) -> None:
        self.tree = tree

    def add(self, name: str, block: Value) -> Instance:
        """The instance `name = block`, where `block` is a call such as `Dense(26, 93)`."""
        if not isinstance(block, Value) or not isinstance(block.tree, syntax.Call):
            raise ModelError(f"the instance {name!r} needs a block with arguments, as Dense(3, 4)")
        instances = (*self.tree.instances, syntax.Instance(_name(name), block.tree))
        self.tree = replace(self.tree, instances=instances)
        return Instance(self, syntax.Endpoint(name), syntax.Endpoint(name))


class Block(_Topology):
    """A block's declaration. Each method adds a part and returns the block."""

    def ports(self, *ports: Value) -> Self:
        return self._with(ports=self.tree.ports + tuple(map(_port, ports)))

    def connection(self, *loops: syntax.Loop, source: Value, target: Value) -> Self:
        return self._with(connection=syntax.Connection(loops, _port(source), _port(target)))

    def once(self, *statements: Statement) -> Self:
        return self._with(once=self.tree.once + statements)

    def forward(self, *statements: Statement) -> Self:
        return self._with(forward=self.tree.forward + statements)

    def backward(self, *statements: Statement) -> Self:
        return self._with(backward=self.tree.backward + statements)

    def __call__(self, *arguments: Value | float) -> Value:
        return Value(syntax.Name(self.tree.name))(*arguments)

    def _with(self, **parts: Any) -> Self:
        self.tree = replace(self.tree, **parts)
        return self


class Network(_Topology):
    """A whole program. `str(network)` is its NNL text, whose lines errors quote."""

    def __init__(self, cycle: int | None = None) -> None:
        super().__init__(syntax.Block(""))
        self._cycle = None if cycle is None else _tree(cycle)
        self._blocks: list[Block] = []

    def block(self, name: str, *parameters: Value) -> Block:
        """Declares a block."""
        self._blocks.append(Block(syntax.Block(_name(name), tuple(map(_name, parameters)))))
        return self._blocks[-1]

    def __str__(self) -> str:
        blocks = tuple(block.tree for block in self._blocks)
        return format_program(syntax.Program(self._cycle, blocks, self.tree))

    def save(self, path: StrPath) -> None:
        """Writes an `.nnl` file, which every command takes."""
        write_file(path, str(self))

    def compile(self, **options: Any) -> "rowcast.Program":
        """`rowcast.compile` of this network."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, "network.nnl"))
            return rowcast.compile(Path(folder, "network.nnl"), **options)


def _tree(value: object) -> syntax.Expression:
    if isinstance(value, Value):
        return value.tree
    if not isinstance(value, numbers.Real) or value != value:
        raise ModelError(f"an NNL expression holds names and numbers, not {value!r}")
    magnitude = syntax.Number(abs(float(value)))
    return syntax.Unary("-", magnitude) if float(value) < 0 else magnitude


def _name(value: object) -> str:
    if isinstance(value, Value) and isinstance(value.tree, syntax.Name):
        return value.tree.name
    if not isinstance(value, str) or not value.isidentifier():
        raise ModelError(f"a plain name must stand here, not {value!r}")
    return value


def _port(value: Value) -> syntax.Port:
    subscripts: list[syntax.Expression] = []
    tree = _tree(value)
    while isinstance(tree, syntax.Row):
        subscripts.insert(0, tree.index)
        tree = tree.value
    return syntax.Port(_name(Value(tree)), tuple(subscripts))
