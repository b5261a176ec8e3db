"""Operands, and the expressions in them. The operators and their precedence are C's."""

import json
import operator
import re
import struct
from collections.abc import Callable

from rowcast.intrinsics.assembler.statements import STRING
from rowcast.intrinsics.assembly import LINK, STACK_POINTER, Address, M, R, Register, Symbol, V
from rowcast.support.errors import FormatError

Value = int | float | Register | Symbol | Address
Scope = dict[str, Value]
"""What `.set` has defined. Any other name is a symbol."""

NAME = re.compile(r"[A-Za-z_.$][\w.$]*", re.ASCII)
REGISTERS = {str(each): each for each in (*R, *V, *M)} | {"sp": STACK_POINTER, "lr": LINK}

_TOKEN = re.compile(
    rf"{STRING}|\d+(?:\.\d*)?[eE][-+]?\d+|[\w.$]+|<<|>>|[<>=!+-]=|&&|\|\||\S", re.ASCII
)
_LARGEST = 1 << 64
_MAX_DEPTH = 64


def _divide(x: int, y: int) -> int:
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda x, y: bool(x or y)},
    {"&&": lambda x, y: bool(x and y)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda x, y: x << min(y, 128), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda x, y: x - y * _divide(x, y)},
]
_OPERATORS = {
    sign: (level, function) for level, row in enumerate(_LEVELS) for sign, function in row.items()
}
_UNARY: dict[str, Callable[[int], int]] = {"~": operator.invert, "!": operator.not_}


def evaluate(text: str, scope: Scope) -> Value:
    if text in REGISTERS:
        return REGISTERS[text]
    parser = _Parser(text, scope)
    value = parser.expression()
    parser.expect("")
    return value


def integer(text: str, scope: Scope, low: int = -_LARGEST, high: int = _LARGEST) -> int:
    value = _as_integer(evaluate(text, scope))
    if not low <= value <= high:
        raise FormatError(f"{value} is not between {low} and {high}")
    return value


def string(text: str) -> str:
    """A string in double quotes, with the escapes of JSON."""
    try:
        if text.startswith('"'):
            return str(json.loads(text, strict=False))
    except ValueError:
        pass
    raise FormatError(f"expected a string in double quotes, not '{text}'")


def symbol_name(text: str) -> str:
    if text.startswith('"'):
        return string(text)
    if not NAME.fullmatch(text) or text in REGISTERS:
        raise FormatError(f"'{text}' cannot be a name, unless it is in double quotes")
    return text


def float_bits(value: float, code: str = "f") -> int:
    """The bits of an fp32 value, or with code `e` of an fp16 value."""
    try:
        return int.from_bytes(struct.pack("<" + code, value), "little")
    except OverflowError:
        raise FormatError(f"{value} is too large for its floating type") from None


def _as_integer(value: Value) -> int:
    if isinstance(value, Symbol):
        raise FormatError(f"'{value.name}' is not a constant that `.set` has defined above")
    if not isinstance(value, int):
        raise FormatError(f"expected an integer, not {value}")
    return value


class _Parser:
    def __init__(self, text: str, scope: Scope) -> None:
        self.tokens = ["", *reversed(_TOKEN.findall(text))]
        self.scope = scope
        self.depth = 0

    def take(self) -> str:
        return self.tokens.pop() if len(self.tokens) > 1 else ""

    def expect(self, wanted: str) -> None:
        if (found := self.take()) != wanted:
            raise FormatError(f"expected {_shown(wanted)}, but found {_shown(found)}")

    def expression(self, lowest: int = 0) -> Value:
        value = self.primary()
        while self.tokens[-1] in _OPERATORS and _OPERATORS[self.tokens[-1]][0] >= lowest:
            sign = self.take()
            value = _apply(sign, value, self.expression(_OPERATORS[sign][0] + 1))
        return value

    def primary(self) -> Value:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise FormatError(f"the expression is nested more than {_MAX_DEPTH} deep")
        value = self.term(self.take())
        self.depth -= 1
        return value

    def term(self, token: str) -> Value:
        if token == "(":
            value = self.expression()
            self.expect(")")
            return value
        if token == "[":
            return self.address()
        if token in ("-", "+"):
            value = self.primary()
            number = value if isinstance(value, float) else _as_integer(value)
            return -number if token == "-" else number
        if token in _UNARY:
            return int(_UNARY[token](_as_integer(self.primary())))
        if token[:1].isdigit():
            return _number(token)
        if token.startswith('"'):
            return Symbol(string(token))
        if not NAME.fullmatch(token):
            raise FormatError(f"expected a value, but found {_shown(token)}")
        return self.function(token) if self.tokens[-1] == "(" else self.named(token)

    def named(self, name: str) -> Value:
        if name in REGISTERS:
            return REGISTERS[name]
        if re.fullmatch(r"[rvm]\d+", name):
            raise FormatError(f"there is no register {name}")
        return self.scope.get(name, Symbol(name))

    def function(self, name: str) -> Value:
        self.expect("(")
        if name == "defined":
            found = self.take() in self.scope
            self.expect(")")
            return int(found)
        arguments = [self.expression()]
        while self.tokens[-1] == ",":
            self.take()
            arguments.append(self.expression())
        self.expect(")")
        match name, arguments:
            case "r" | "v" | "m", [value]:
                return self.named(f"{name}{_register_number(_as_integer(value))}")
            case "min" | "max", _:
                return (min if name == "min" else max)(map(_as_integer, arguments))
            case "f32" | "f16", [int() | float() as number]:
                return float_bits(number, "f" if name == "f32" else "e")
        raise FormatError(f"there is no function {name} of such arguments")

    def address(self) -> Address:
        base = self.primary()
        if not isinstance(base, Register) or base.file != "r":
            raise FormatError("an address starts with a scalar register, as in [r0 + symbol]")
        offset: Value = 0
        if self.tokens[-1] in ("+", "-"):
            self.tokens.append("0")
            offset = self.expression()
        self.expect("]")
        step: Value = 0
        if self.tokens[-1] in ("+=", "-="):
            step = self.expression() if self.take() == "+=" else -_as_integer(self.expression())
        if not isinstance(offset, int | Symbol):
            raise FormatError("an address's offset is a number or a symbol")
        return Address(base, offset, step if isinstance(step, Register) else _as_integer(step))


def _register_number(number: int) -> int:
    if number < 0:
        raise FormatError(f"there is no register number {number}")
    return number


def _shown(token: str) -> str:
    return f"'{token}'" if token else "the end"


def _number(token: str) -> int | float:
    try:
        floating = not token.lower().startswith("0x") and bool(set(token) & set(".eE"))
        value = float(token) if floating else int(token, 0)
    except ValueError:
        raise FormatError(f"'{token[:40]}' is not a number") from None
    return value if isinstance(value, float) else _bounded(value)


def _bounded(value: int) -> int:
    if abs(value) > _LARGEST:
        raise FormatError("a number has more than 64 bits")
    return int(value)


def _apply(sign: str, left: Value, right: Value) -> Value:
    function = _OPERATORS[sign][1]
    match left, sign, right:
        case Symbol(name, offset), "+" | "-", int(amount):
            return Symbol(name, _bounded(function(offset, amount)))
        case int(amount), "+", Symbol(name, offset):
            return Symbol(name, _bounded(offset + amount))
        case Register(), "==" | "!=", Register():
            return int((left == right) == (sign == "=="))
        case _, "+", Register():
            raise FormatError("a register cannot be added; an address takes one after `+=`")
    try:
        return _bounded(function(_as_integer(left), _as_integer(right)))
    except (ZeroDivisionError, ValueError):
        raise FormatError(f"cannot work out {left} {sign} {right}") from None
