"""Reads NNL text into its syntax tree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import lark
from lark import Token

from rowcast.frontends.nnl import syntax
from rowcast.frontends.nnl.source import NnlError, NnlLimitError, Position, Source
from rowcast.frontends.nnl.syntax import Expression, Statement

MAX_DEPTH = 100
"""Operators and statements inside one another."""

_TERMINALS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STAGE": "'forward:'",
    "COMPARISON": "an operator",
    "TIMES": "an operator",
    "$END": "the end of the file",
}
_OPERATORS = {"OR", "AND", "LESS", "GREATER", "PLUS", "MINUS", "LSQB", "LPAR"}
_KEYWORDS = {"block", "if", "else", "Cycle"}


def parse(source: Source) -> syntax.Program:
    """The syntax tree of `source`."""
    try:
        tree = _parser().parse(source.text)
    except (lark.UnexpectedCharacters, lark.UnexpectedToken) as error:
        raise _syntax_error(source, error) from None
    _check_depth(source, tree)
    try:
        return _Reader(source).transform(tree)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None


@cache
def _parser() -> lark.Lark:
    return lark.Lark.open("grammar.lark", rel_to=__file__, parser="lalr", start="program")


def _syntax_error(
    source: Source, error: lark.UnexpectedCharacters | lark.UnexpectedToken
) -> NnlError:
    at = Position(source, max(error.line, 1), max(error.column, 1))
    if isinstance(error, lark.UnexpectedCharacters):
        found, expected = repr(error.char), set(error.allowed or ())
    elif error.token.type == "$END":
        at = Position(source, error.token.end_line or 1, error.token.end_column or 1)
        found, expected = "end of file", set(error.accepts or error.expected)
    else:
        found, expected = repr(str(error.token)[:40]), set(error.accepts or error.expected)

    start = error.pos_in_stream or 0
    if re.search(r"//|/\*", source.text[max(start - 1, 0) : start + 2]):
        return NnlError(at, f"unexpected {found}; a comment starts with '#', and 'or' is '||'")
    if "TIMES" in expected:
        expected -= _OPERATORS
    wanted = sorted({_spell_terminal(name) for name in expected})
    hint = f"; expected {' or '.join(wanted)}" if 0 < len(wanted) <= 6 else ""
    return NnlError(at, f"unexpected {found}{hint}")


def _spell_terminal(name: str) -> str:
    return _TERMINALS.get(name) or repr(_parser().get_terminal(name).pattern.value)


def _check_depth(source: Source, tree: lark.Tree[Token]) -> None:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children if isinstance(child, lark.Tree)]
    if level:
        tokens = (leaf for node in level[0].iter_subtrees() for leaf in node.children)
        token = next((leaf for leaf in tokens if isinstance(leaf, Token)), None)
        at = Position(source, token.line or 1, token.column or 1) if token else None
        message = f"this is nested more than {MAX_DEPTH} deep; name some of its parts"
        raise NnlLimitError(at or Position(source, 1, 1), message)


@dataclass(frozen=True)
class _Section:
    """`once:`, `forward:` or `backward:` and its statements, or `Cycle =` and its value."""

    name: str
    content: Any
    at: Position


@lark.v_args(inline=True)
class _Reader(lark.Transformer[Token, syntax.Program]):
    """Has one method for each rule of the grammar."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source

    def _at(self, token: Token) -> Position:
        return Position(self._source, token.line or 1, token.column or 1)

    def _name(self, token: Token) -> str:
        if token in _KEYWORDS:
            raise NnlError(self._at(token), f"the keyword {str(token)!r} cannot stand here")
        return str(token)

    def program(self, *members: Any) -> syntax.Program:
        start = Position(self._source, 1, 1)
        blocks = tuple(member for member in members if isinstance(member, syntax.Block))
        network = _with_members(syntax.Block("", at=start), members)
        return syntax.Program(_sections(members).get("Cycle"), blocks, network, at=start)

    def cycle(self, keyword: Token, value: Expression) -> _Section:
        return _Section("Cycle", value, self._at(keyword))

    def block(self, name: Token, parameters: tuple[str, ...], *members: Any) -> syntax.Block:
        sections = _sections(members)
        kernels = [member for member in members if isinstance(member, tuple)]
        sections["forward"] = sum(kernels, ()) + sections.get("forward", ())
        block = syntax.Block(self._name(name), parameters, **sections, at=self._at(name))
        return _with_members(block, members)

    def parameters(self, *names: Token) -> tuple[str, ...]:
        return tuple(map(self._name, names))

    def port(self, name: Token, *subscripts: Expression) -> syntax.Port:
        return syntax.Port(self._name(name), subscripts, at=self._at(name))

    end = port

    def instance(self, name: Token, block: Token, arguments: Any) -> syntax.Instance:
        return syntax.Instance(self._name(name), self.call(block, arguments), at=self._at(name))

    def chain(self, *parts: Any) -> syntax.Chain:
        return syntax.Chain(parts[::2], tuple(map(str, parts[1::2])), at=parts[0].at)

    def endpoint(self, name: Token, port: Token | None, time: Expression | None) -> syntax.Endpoint:
        return syntax.Endpoint(self._name(name), port and str(port), time, at=self._at(name))

    def connection(self, keyword: Token, *parts: Any) -> _Section:
        *loops, source, target = parts
        if (source.name, target.name) == ("Out", "In"):
            source, target = target, source
        at = self._at(keyword)
        return _Section("connection", syntax.Connection(tuple(loops), source, target, at=at), at)

    def loop(self, share: Token | None, name: Token, *bounds: Expression) -> syntax.Loop:
        start, end, step = bounds
        return syntax.Loop(self._name(name), start, end, step, bool(share), at=self._at(name))

    def section(self, stage: Token, *statements: Any) -> _Section:
        return _Section(stage.rstrip(":").rstrip(), self.group(*statements), self._at(stage))

    # Each statement becomes a tuple of statements, so that braces leave no trace.

    def group(self, *parts: Any) -> tuple[Statement, ...]:
        return tuple(statement for part in parts if isinstance(part, tuple) for statement in part)

    def assign(self, name: Token, value: Expression, _end: Token | None) -> tuple[Statement, ...]:
        return (syntax.Assign(self._name(name), value, at=self._at(name)),)

    def branch(
        self, keyword: Token, condition: Expression, then: Any, otherwise: Any = None
    ) -> tuple[Statement, ...]:
        return (syntax.If(condition, then, otherwise or (), at=self._at(keyword)),)

    def kernel(self, keyword: Token, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        return (syntax.Kernel(body, at=self._at(keyword)),)

    def binary(self, left: Expression, operator: Token, right: Expression) -> Expression:
        return syntax.Binary(str(operator), left, right, at=self._at(operator))

    def unary(self, operator: Token, operand: Expression) -> Expression:
        return syntax.Unary(str(operator), operand, at=self._at(operator))

    def number(self, digits: Token) -> Expression:
        return syntax.Number(float(digits), at=self._at(digits))

    def name(self, name: Token) -> Expression:
        return syntax.Name(str(name), at=self._at(name))

    def call(self, function: Token, arguments: tuple[Expression, ...]) -> syntax.Call:
        return syntax.Call(str(function), arguments, at=self._at(function))

    def row(self, value: Expression, index: Expression) -> Expression:
        return syntax.Row(value, index, at=value.at)

    def arguments(self, *values: Expression) -> tuple[Expression, ...]:
        return values


def _sections(members: Sequence[Any]) -> dict[str, Any]:
    sections = {}
    for member in members:
        if isinstance(member, _Section):
            if member.name in sections:
                raise NnlError(member.at, f"{member.name!r} is given twice")
            sections[member.name] = member.content
    return sections


def _with_members(block: syntax.Block, members: Sequence[Any]) -> syntax.Block:
    """Adds ports, instances and chains. Bare names just before an instance are instances too."""
    ports, instances = [], []
    following = None
    for member in reversed(members):
        is_bare = isinstance(member, syntax.Port) and not member.subscripts
        if is_bare and following and not _is_own_port(block, member.name, following):
            member = replace(following, name=member.name, at=member.at)
        following = member if isinstance(member, syntax.Instance) else None
        if following:
            instances.append(following)
        elif isinstance(member, syntax.Port):
            ports.append(member)
    chains = tuple(member for member in members if isinstance(member, syntax.Chain))
    return replace(block, ports=tuple(ports[::-1]), instances=tuple(instances[::-1]), chains=chains)


def _is_own_port(block: syntax.Block, name: str, following: syntax.Instance) -> bool:
    is_port_list = following.block.function in ("portblock", "streamblock")
    return bool(block.name) and name in ("In", "Out", "Weight") and not is_port_list
