"""Reads types and values from one line of IR, as LLVM prints it."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from rowcast.support.errors import UnsupportedError
from rowcast.targets.dsp.backend.llvm import types
from rowcast.targets.dsp.backend.llvm.ir import Address, Aggregate, Local, Number, Value
from rowcast.targets.dsp.backend.llvm.types import Type

T = TypeVar("T")

_TOKEN = re.compile(r'<\d+ x \w+>|[%@!c]?"[^"]*"|[-+%@!#$\w.]+|<\{|\}>|\S')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
_ZEROS = {"zeroinitializer", "undef", "poison", "null", "false"}
_CONSTANT_WORDS = _ZEROS | {"true", "splat", "getelementptr", "inttoptr", "ptrtoint", "bitcast"}
_CONSTANT_WORDS |= {"add", "sub", "xor", "trunc", "blockaddress", "addrspacecast", "asm"}


def _unescape(quoted: str) -> bytes:
    """The bytes between the quotes of a string token."""
    return _ESCAPE.sub(
        lambda match: b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode()),
        quoted[quoted.index('"') + 1 : -1].encode(),
    )


def symbol_name(token: str) -> str:
    """The name in `@name` or `@"name"`."""
    return _unescape(token).decode(errors="replace") if token[1] == '"' else token[1:]


@dataclass
class TypeTable:
    """A module's named types, each read when first used, and its layout rule."""

    wide_align: int = 4
    definitions: dict[str, str] = field(default_factory=dict)
    known: dict[str, Type] = field(default_factory=dict)


class Line:
    """A cursor over the tokens of a line."""

    __slots__ = ("position", "table", "tokens")

    def __init__(self, text: str, table: TypeTable) -> None:
        self.tokens: list[str] = [*_TOKEN.findall(text), ""]
        self.position = 0
        self.table = table

    def peek(self) -> str:
        return self.tokens[self.position]

    def next(self) -> str:
        token = self.tokens[self.position]
        if not token:
            raise UnsupportedError("this syntax is not supported")
        self.position += 1
        return token

    def accept(self, token: str) -> bool:
        found = self.tokens[self.position] == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise UnsupportedError("this syntax is not supported")

    def after(self, keyword: str) -> str | None:
        """The token that follows `keyword` in the rest of the line."""
        rest = self.tokens[self.position :]
        return rest[rest.index(keyword) + 1] if keyword in rest else None

    def items(self, read: Callable[[], T], closer: str) -> list[T]:
        found = []
        while not self.accept(closer):
            found.append(read())
            self.accept(",")
        return found

    def skip_attribute(self) -> None:
        if self.next() == "align" and self.peek() != "(":
            self.next()
        elif self.accept("("):
            depth = 1
            while depth:
                depth += {"(": 1, ")": -1}.get(self.next(), 0)

    def type(self) -> Type:
        """Reads a type, past any flags and attributes that come before it."""
        while True:
            token = self.tokens[self.position]
            found = self.table.known.get(token) or self._one_token_type(token)
            if found:
                self.position += 1
                return found
            if token == "[":
                self.position += 1
                count = int(self.next())
                self.expect("x")
                element = self.type()
                self.expect("]")
                return types.array(count, element)
            if token in ("{", "<{"):
                self.position += 1
                packed = token == "<{"
                return types.struct(self.items(self.type, "}>" if packed else "}"), packed)
            if token in ("<", "target", "opaque"):
                raise UnsupportedError("this type is not supported")
            self.skip_attribute()

    def _one_token_type(self, token: str) -> Type | None:
        table = self.table
        if token in table.definitions:
            found: Type | None = Line(table.definitions[token], table).type()
        elif token.startswith("<") and token[1:2].isdecimal():
            count, _, element = token[1:-1].split()
            found = types.vector(int(count), Line(element, table).type())
        else:
            found = types.primitive(token, table.wide_align) if token else None
        if found:
            table.known[token] = found
        return found

    def operand(self) -> Value:
        return self.value(self.type())

    def value(self, of_type: Type) -> Value:
        """Reads a value, past any attributes that come before it."""
        token = self.tokens[self.position]
        while token[:1].isalpha() and token not in _CONSTANT_WORDS and token[:2] != 'c"':
            self.skip_attribute()
            token = self.peek()
        self.next()
        if token[0] == "%":
            return Local(of_type, token)
        if token[0] == "@":
            return Address(of_type, symbol_name(token), 0)
        if token[0] in "-0123456789":
            return _number(of_type, token)
        if token in _ZEROS or token == "true":
            return Number(of_type, int(token == "true"))
        if token[:2] == 'c"':
            return Aggregate(of_type, _unescape(token))
        if token in ("[", "{", "<", "<{"):
            closer = {"[": "]", "{": "}", "<": ">", "<{": "}>"}[token]
            return Aggregate(of_type, self.items(self.operand, closer))
        return self._expression(of_type, token)

    def _expression(self, of_type: Type, word: str) -> Value:
        while not self.accept("("):
            if not self.peek():
                raise UnsupportedError(f"`{word}` is not supported")
            if self.peek() == "inrange":
                self.skip_attribute()
            else:
                self.next()
        if word == "getelementptr":
            pointee = self.type()
            self.expect(",")
            base, *indices = self.items(self.operand, ")")
            return _displace(base, of_type, _constant_offset(pointee, indices))
        first = self.operand()
        if word == "splat" and of_type.count <= 1 << 16:
            self.expect(")")
            return Aggregate(of_type, [first] * of_type.count)
        if word in ("inttoptr", "ptrtoint") and of_type.bits == 32:
            self.expect("to")
            self.type()
            self.expect(")")
            return _displace(first, of_type, 0)
        if word in ("add", "sub") and self.accept(","):
            second = self.operand()
            self.expect(")")
            if isinstance(second, Number):
                return _displace(first, of_type, second.signed * (1 if word == "add" else -1))
        raise UnsupportedError(f"the constant expression `{word}` is not supported")


def _constant_offset(pointee: Type, indices: list[Value]) -> int:
    """The bytes that a `getelementptr` with constant indices adds."""
    offset, current = 0, types.array(0, pointee)
    for index in indices:
        if not isinstance(index, Number) or index.type.kind != "int":
            raise UnsupportedError("an address that depends on another address is not supported")
        current, step = current.member(index.signed)
        offset += step
    return offset


def _displace(base: Value, of_type: Type, offset: int) -> Value:
    if isinstance(base, Address):
        return Address(of_type, base.symbol, base.offset + offset)
    if isinstance(base, Number):
        return Number(of_type, (base.bits + offset) % (1 << 32))
    raise UnsupportedError("vectors of addresses are not supported")


def _number(of_type: Type, token: str) -> Number:
    if of_type.kind == "int":
        if of_type.bits > 128:
            raise UnsupportedError(f"the type {of_type.text} is not supported")
        return Number(of_type, int(token) % (1 << of_type.bits))
    if of_type.kind != "float":
        raise UnsupportedError(f"the type {of_type.text} is not supported")
    if token.startswith("0xH"):
        return Number(of_type, int(token[3:], 16))
    is_hex = token.startswith("0x")
    if is_hex and of_type.bits == 32 and (bits := int(token, 16)) >> 52 & 0x7FF == 0x7FF:
        # A conversion would make a signalling NaN quiet.
        return Number(of_type, bits >> 63 << 31 | bits >> 29 & 0x7FFF_FFFF)
    value = struct.unpack(">d", bytes.fromhex(token[2:].zfill(16)))[0] if is_hex else float(token)
    packed = struct.pack("<" + {16: "e", 32: "f", 64: "d"}[of_type.bits], value)
    return Number(of_type, int.from_bytes(packed, "little"))
