"""Carries out macros, repeats, conditions, includes and `.set`, leaving plain statements."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rowcast.intrinsics.assembler.expressions import (
    NAME,
    REGISTERS,
    Scope,
    evaluate,
    integer,
    string,
)
from rowcast.intrinsics.assembler.statements import (
    AssemblyError,
    Statement,
    split_arguments,
    split_statements,
)
from rowcast.intrinsics.table import OPCODES
from rowcast.support.errors import FormatError, RowcastError
from rowcast.support.files import read_text

_MAX_DEPTH = 64
_MAX_EXPANSION = 1 << 23
"""The characters that macros, repeats and includes may add to a file."""

_STATEMENT_COST = 16
_ENDS = {".macro": ".endm", ".rept": ".endr", ".irp": ".endr", ".if": ".endif"}
_CLOSERS = {*_ENDS.values(), ".elif", ".else"}
_PARAMETER = re.compile(r"\\(\w+|@)", re.ASCII)
_COMPUTED = re.compile(r"\\\(([^()]*)\)")
_KEYWORD = re.compile(r"(\w+)\s*=(?!=)\s*(.*)", re.ASCII)


@dataclass(frozen=True)
class _Macro:
    parameters: dict[str, str | None]
    """The default of each, if it has one."""
    body: list[Statement]


class Expander:
    def __init__(self, scope: Scope, emit: Callable[[Statement], None]) -> None:
        self.scope = scope
        self.emit = emit
        self.macros: dict[str, _Macro] = {}
        self.included: set[Path] = set()
        self.uses = 0
        self.depth = 0
        self.budget = _MAX_EXPANSION

    def expand(self, statements: Sequence[Statement]) -> None:
        if self.depth == _MAX_DEPTH:
            raise FormatError(f"macros and blocks are nested more than {_MAX_DEPTH} deep")
        self.depth += 1
        remaining = iter(statements)
        for statement in remaining:
            try:
                self._carry_out(self._computed(statement), remaining)
            except AssemblyError:
                raise
            except RowcastError as error:
                raise statement.error(error) from None
        self.depth -= 1

    def _carry_out(self, statement: Statement, remaining: Iterator[Statement]) -> None:
        word, rest = statement.split()
        if word in _ENDS:
            self._block(word, split_arguments(rest), _read_block(statement, remaining))
        elif word in _CLOSERS:
            raise FormatError(f"{word} belongs to no open block")
        elif word in self.macros:
            self._use(self.macros[word], split_arguments(rest), statement)
        elif word in (".set", ".equ", ".include", ".error", ".assert"):
            self._directive(word, split_arguments(rest), statement)
        else:
            self.emit(statement)

    def _directive(self, word: str, arguments: list[str], statement: Statement) -> None:
        match word, arguments:
            case ".set" | ".equ", [name, value]:
                self.scope[_checked_name(name)] = evaluate(value, self.scope)
            case ".include", [name]:
                self._include(Path(statement.file).parent / string(name))
            case ".error", [message]:
                raise FormatError(string(message))
            case ".assert", [condition, message]:
                if not integer(condition, self.scope):
                    raise FormatError(string(message))
            case _:
                raise FormatError(f"{word} does not take {len(arguments)} arguments")

    def _block(
        self, word: str, arguments: list[str], clauses: list[tuple[Statement, list[Statement]]]
    ) -> None:
        body = clauses[0][1]
        match word, arguments:
            case ".if", [_]:
                self.expand(next((body for head, body in clauses if self._holds(head)), []))
            case ".rept", [count, *counters] if len(counters) < 2:
                times = integer(count, self.scope, 0)
                self._spend(body, times)
                for index in range(times):
                    self.scope.update(dict.fromkeys(map(_checked_name, counters), index))
                    self.expand(body)
            case ".irp", [name, *values]:
                for value in values:
                    self.expand(self._substituted(body, {name: value}))
            case ".macro", [first, *others]:
                name, *parameter = first.split(maxsplit=1) or [""]
                self._define(_checked_name(name), [*parameter, *others], body)
            case _:
                raise FormatError(f"{word} does not take {len(arguments)} arguments")

    def _holds(self, head: Statement) -> bool:
        word, condition = self._computed(head).split()
        return word == ".else" or integer(condition, self.scope) != 0

    def _include(self, path: Path) -> None:
        """A file is read once, however many ask for it."""
        statements = split_statements(read_text(path, _MAX_EXPANSION), str(path))
        if path.resolve() not in self.included:
            self.included.add(path.resolve())
            self.expand(statements)
        self._spend(statements, 1)

    def _define(self, name: str, parameters: list[str], body: list[Statement]) -> None:
        if name in self.macros or name in OPCODES:
            raise FormatError(f"{name} is already an instruction or a macro")
        defaults: dict[str, str | None] = {}
        for parameter in parameters:
            key, sign, default = (part.strip() for part in parameter.partition("="))
            if not re.fullmatch(r"\w+", key, re.ASCII) or key in defaults:
                raise FormatError(f"'{key}' cannot be a parameter of {name}")
            defaults[key] = default if sign else None
        self.macros[name] = _Macro(defaults, body)

    def _use(self, macro: _Macro, arguments: list[str], use: Statement) -> None:
        given, places = dict(macro.parameters), iter(macro.parameters)
        for argument in arguments:
            keyword = _KEYWORD.fullmatch(argument)
            name, value = keyword.groups() if keyword else (next(places, ""), argument)
            if name not in given:
                raise FormatError(f"the macro takes ({', '.join(given)}), so not '{argument}'")
            given[name] = value
        values = {name: value for name, value in given.items() if value is not None}
        if missing := [name for name in given if name not in values]:
            raise FormatError(f"the macro needs a value for {', '.join(missing)}")
        self.uses += 1
        body = self._substituted(macro.body, values | {"@": str(self.uses)})
        self.expand([replace(statement, used_at=use) for statement in body])

    def _substituted(self, body: list[Statement], values: dict[str, str]) -> list[Statement]:
        def value(match: re.Match[str]) -> str:
            text = values.get(match[1], match[0])
            self._spend([], 0, len(text))
            return text

        self._spend(body, 1)
        return [replace(each, text=_PARAMETER.sub(value, each.text)) for each in body]

    def _computed(self, statement: Statement) -> Statement:
        """Put the decimal value of `\\(expression)` in its place. `\\()` only separates."""
        if "\\(" not in statement.text or statement.text.startswith('"'):
            return statement
        text = _COMPUTED.sub(
            lambda match: match[1] and str(integer(match[1], self.scope)), statement.text
        )
        return replace(statement, text=text)

    def _spend(self, body: Sequence[Statement], times: int, characters: int = 0) -> None:
        size = _STATEMENT_COST + sum(len(each.text) + _STATEMENT_COST for each in body)
        self.budget -= times * size + characters
        if self.budget < 0:
            raise FormatError(f"the expansion passes the limit of {_MAX_EXPANSION:,} characters")


def _checked_name(name: str) -> str:
    if not NAME.fullmatch(name) or name in REGISTERS:
        raise FormatError(f"'{name}' cannot be defined")
    return name


def _read_block(
    opening: Statement, remaining: Iterator[Statement]
) -> list[tuple[Statement, list[Statement]]]:
    """The head and body of each clause, up to the block's end. Only `.if` has more than one."""
    clauses: list[tuple[Statement, list[Statement]]] = [(opening, [])]
    awaited = [_ENDS[opening.split()[0]]]
    for statement in remaining:
        word = statement.split()[0]
        if word in _ENDS:
            awaited.append(_ENDS[word])
        elif word in _ENDS.values() and (expected := awaited.pop()) != word:
            raise statement.error(f"expected {expected}, but found {word}")
        if not awaited:
            return clauses
        if word in (".elif", ".else") and awaited == [".endif"]:
            if clauses[-1][0].split()[0] == ".else":
                raise statement.error(f"{word} follows .else")
            clauses.append((statement, []))
        else:
            clauses[-1][1].append(statement)
    raise FormatError(f"{opening.split()[0]} has no {awaited[0]}")
