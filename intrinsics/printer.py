"""A unit as assembly text, which the assembler reads back."""

import json
import re
from collections.abc import Iterator, Mapping

import numpy as np

from rowcast.intrinsics.assembly import (
    LINK,
    STACK_POINTER,
    Address,
    Bundle,
    Datum,
    Instruction,
    Label,
    Operand,
    Register,
    Symbol,
    Unit,
)
from rowcast.intrinsics.signature import Port, Signature
from rowcast.support.integers import WORD_MASK, wrap

_PLAIN_NAME = re.compile(r"(?!([rvm]\d+|sp|lr|[A-Z][A-Z_]*)$)[A-Za-z_.$][\w.$]*", re.ASCII)
_REGISTER_NAMES = {STACK_POINTER: "sp", LINK: "lr"}
_INDENT = "    "
_WORDS_A_LINE = 8
_LARGEST_DECIMAL = 1 << 20


def format_unit(
    unit: Unit, data_limit: int | None = None, files: Mapping[str, str] | None = None
) -> str:
    """The text of a unit. A datum of more than `data_limit` bytes is shown without its content.

    `files` names, for some data, the file that holds their content.
    """
    lines = list(_signature_lines(unit.signature)) if unit.signature else []
    if unit.stack_bytes:
        lines.append(f".stack {unit.stack_bytes}")
    lines += [f".global {_format_name(name)}" for name in sorted(unit.exports)]
    lines.append(".text")
    layer = 0
    for item in unit.text:
        if isinstance(item, Bundle):
            if item.layer != layer:
                layer = item.layer
                name = _comment(unit.signature.layer_name(layer)) if unit.signature else ""
                lines.append(f"{_INDENT}.layer {layer}  {name}".rstrip())
            remark = "  " + _comment(item.comment) if item.comment else ""
            lines.append(_INDENT + format_bundle(item) + remark)
        elif isinstance(item, Label):
            gap = "" if item.name.startswith(".L") else "\n"
            lines.append(f"{gap}{_format_name(item.name)}:")
        else:
            lines += [_INDENT + _comment(line) for line in item.text.splitlines()]
    section = ""
    for datum in unit.data:
        if datum.section != section:
            section = datum.section
            lines.append(f"\n.section {section}")
        lines += _datum_lines(datum, data_limit, (files or {}).get(datum.name))
    return "\n".join(lines) + "\n"


def format_bundle(bundle: Bundle) -> str:
    parts = [_format_instruction(instruction) for instruction in bundle.instructions] or ["nop"]
    parts += [f"endloop{level}" for level in sorted(bundle.ends_loops)]
    return parts[0] if len(parts) == 1 else "{ " + "; ".join(parts) + " }"


def _format_instruction(instruction: Instruction) -> str:
    operands = ", ".join(map(_format_operand, instruction.operands))
    return f"{instruction.opcode.name} {operands}".rstrip()


def _format_operand(operand: Operand) -> str:
    if isinstance(operand, Register):
        return _REGISTER_NAMES.get(operand) or str(operand)
    if isinstance(operand, Symbol):
        return _format_name(operand.name) + _added(operand.offset)
    if isinstance(operand, Address):
        step = f" += {_format_operand(operand.step)}" if operand.step else ""
        return f"[{_format_operand(operand.base)}{_added(operand.offset)}]{step}"
    value = wrap(int(operand))
    return str(value) if abs(value) <= _LARGEST_DECIMAL else hex(value & WORD_MASK)


def _format_name(name: str) -> str:
    """A symbol's name, in quotes if it could be taken for anything else."""
    return name if _PLAIN_NAME.fullmatch(name) else json.dumps(name)


def _added(offset: int | Symbol) -> str:
    if isinstance(offset, Symbol):
        return " + " + _format_operand(offset)
    value = wrap(int(offset))
    return f" {'-' if value < 0 else '+'} {abs(value)}" if value else ""


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def _signature_lines(signature: Signature) -> Iterator[str]:
    yield f".entry {_format_name(signature.entry)}"
    roles = {".input": signature.inputs, ".output": signature.outputs, ".state": signature.state}
    for directive, ports in roles.items():
        yield from (f"{directive} {_format_port(port)}" for port in ports)
    for number, name in enumerate(signature.layers):
        yield f".layer_name {number}, {json.dumps(name)}"
    for code, message in sorted(signature.traps.items()):
        yield f".trap_message {code}, {json.dumps(message)}"


def _format_port(port: Port) -> str:
    dtype = port.dtype if port.dtype == port.storage else f"{port.dtype} as {port.storage}"
    parts = [json.dumps(port.name), _format_name(port.symbol), dtype, *map(str, port.shape)]
    return ", ".join(parts)


def _datum_lines(datum: Datum, data_limit: int | None, file: str | None) -> Iterator[str]:
    yield f".align {datum.alignment}"
    yield f"{_format_name(datum.name)}:"
    if datum.content and file:
        yield f"{_INDENT}.incbin {json.dumps(file)}"
        yield from _content_lines(b"", datum.size - memoryview(datum.content).nbytes)
        return
    if datum.content and data_limit is not None and datum.size > data_limit:
        yield f"{_INDENT}.omitted {datum.size}"
        return
    content, position = bytes(datum.content or b""), 0
    for offset, symbol in sorted(datum.pointers, key=lambda pointer: pointer[0]):
        yield from _content_lines(content[position:offset], offset - position)
        yield f"{_INDENT}.word {_format_operand(symbol)}"
        position = offset + 4
    yield from _content_lines(content[position:], datum.size - position)


def _content_lines(content: bytes, size: int) -> Iterator[str]:
    used = min(len(content), (len(content.rstrip(b"\0")) + 3) // 4 * 4)
    words = np.frombuffer(content, "<u4", used // 4).tolist()
    for start in range(0, len(words), _WORDS_A_LINE):
        row = ", ".join(f"{word:#010x}" for word in words[start : start + _WORDS_A_LINE])
        yield f"{_INDENT}.word {row}"
    if used % 4:
        yield f"{_INDENT}.byte {', '.join(map(str, content[used - used % 4 : used]))}"
    if size > used:
        yield f"{_INDENT}.zero {size - used}"
