"""Reads the text that LLVM prints for a verified module.

LLVM has already refused whatever is malformed, so the only errors here are for sound IR that
this back end does not support.
"""

import re
from collections.abc import Callable

from rowcast.support.errors import LimitError, UnsupportedError
from rowcast.targets.dsp.backend.llvm import types
from rowcast.targets.dsp.backend.llvm.ir import (
    Function,
    Global,
    Local,
    Module,
    Number,
    Operation,
    Parameter,
)
from rowcast.targets.dsp.backend.llvm.syntax import Line, TypeTable, symbol_name

_ATTACHMENT = re.compile(r", !(\S+) (!\d+)")
_ATTACHMENTS = re.compile(rf"(?:{_ATTACHMENT.pattern})+$")
_LABEL = re.compile(r'("[^"]*"|[^\s:]+):')
_LINE = re.compile(r"\bline: (\d+)")
_INLINED_AT = re.compile(r"\binlinedAt: (!\d+)")
_NODE = re.compile(r"!\d+")
_LOCAL_LINKAGE = {"internal", "private"}
_I1 = types.Type("int", "i1", 1, 1, 1)
_I32 = types.Type("int", "i32", 4, 4, 32)


class _Metadata:
    """The numbered metadata nodes, decoded when asked for."""

    def __init__(self, nodes: dict[str, str]) -> None:
        self._nodes = nodes
        self._lines: dict[str, int] = {}
        self._scopes: dict[str, frozenset[str]] = {}

    def line(self, node: str) -> int:
        if node not in self._lines:
            text, seen = self._nodes.get(node, ""), {node}
            while (caller := _INLINED_AT.search(text)) and caller[1] not in seen:
                seen.add(caller[1])
                text = self._nodes[caller[1]]
            line = _LINE.search(text)
            self._lines[node] = int(line[1]) if line else 0
        return self._lines[node]

    def scopes(self, node: str) -> frozenset[str]:
        if node not in self._scopes:
            self._scopes[node] = frozenset(_NODE.findall(self._nodes.get(node, "")))
        return self._scopes[node]


def read_module(text: str, name: str) -> Module:
    """Reads a module. `name` is for messages."""
    lines = text.split("\n")
    table = TypeTable()
    metadata = _Metadata({row[: row.find(" ")]: row for row in lines if row.startswith("!")})
    module = Module(name)
    function = Function("", [], False)
    block: list[Operation] = []
    row = ""
    try:
        for row in lines:
            if row.startswith("  "):
                if not row.startswith("    #dbg"):
                    block.append(_operation(row, table, metadata))
            elif row.startswith("define "):
                function, entry = _function_header(Line(row, table))
                module.functions[function.name] = function
                block = function.blocks[entry] = []
            elif row.startswith(("@llvm.global_ctors ", "@llvm.global_dtors ")):
                raise UnsupportedError("nothing runs constructors; call them from the entry point")
            elif row.startswith("module asm"):
                raise UnsupportedError("inline assembly is not supported")
            elif row.startswith("@") and not row.startswith("@llvm."):
                variable = _global(Line(row, table))
                module.globals[variable.name] = variable
            elif row.startswith("%"):
                type_name, _, definition = row.rpartition(" = type ")
                table.definitions[type_name] = definition
            elif row.startswith("target datalayout"):
                table.wide_align = _wide_alignment(row)
            elif label := _LABEL.match(row):
                if not block:
                    function.blocks.clear()
                block = function.blocks["%" + label[1]] = []
    except UnsupportedError as error:
        raise UnsupportedError(f"{name}: {error}, in: {row.strip()[:160]}") from None
    except RecursionError:
        raise LimitError(f"{name}: types nest too deeply, in: {row.strip()[:160]}") from None
    return module


def _wide_alignment(layout: str) -> int:
    if '"E' in layout or re.search(r'[-"]p0?:(?!32)', layout) or "p:32" not in layout:
        raise UnsupportedError(
            "the IR is not for a 32-bit little-endian target (give clang --target=i386)"
        )
    return 8 if "i64:64" in layout else 4


def _global(line: Line) -> Global:
    name = symbol_name(line.next())
    words = set()
    while not (line.accept("global") or line.accept("constant")):
        words.add(line.next())
        if words & {"alias", "ifunc", "thread_local"}:
            raise UnsupportedError("aliases and thread-local variables are not supported")
    of_type = line.type()
    initializer = None if words & {"external", "extern_weak"} else line.value(of_type)
    section = line.after("section")
    align = int(line.after("align") or of_type.align)
    internal = bool(words & _LOCAL_LINKAGE)
    return Global(name, of_type, initializer, section and section[1:-1], align, internal)


def _function_header(line: Line) -> tuple[Function, str]:
    """The function, and the name that its entry block has if it has no label."""
    internal = line.tokens[1] in _LOCAL_LINKAGE
    line.type()
    name = symbol_name(line.next())
    line.expect("(")
    parameters = line.items(lambda: _parameter(line), ")")
    unnamed = sum(parameter.value.name[1:].isdecimal() for parameter in parameters)
    return Function(name, parameters, internal), f"%{unnamed}"


def _parameter(line: Line) -> Parameter:
    if line.peek() == "...":
        raise UnsupportedError("functions with variable arguments are not supported")
    parameter = Parameter(Local(line.type(), ""))
    while not line.peek().startswith("%"):
        if line.accept("byval"):
            line.expect("(")
            parameter.by_value = line.type()
            line.expect(")")
        else:
            parameter.noalias |= line.peek() == "noalias"
            line.skip_attribute()
    parameter.value.name = line.next()
    return parameter


def _operation(row: str, table: TypeTable, metadata: _Metadata) -> Operation:
    attached = _ATTACHMENTS.search(row)
    end = attached.start() if attached else len(row)
    line = Line(row[:end], table)
    result = ""
    if line.tokens[1] == "=":
        result, line.position = line.tokens[0], 2
    opcode = line.next()
    if opcode in ("tail", "musttail", "notail"):
        opcode = line.next()
    if opcode not in _READERS:
        raise UnsupportedError(f"the instruction `{opcode}` is not supported")
    operation = Operation(opcode, result)
    _READERS[opcode](line, operation)
    for kind, node in _ATTACHMENT.findall(row, end):
        if kind == "dbg":
            operation.line = metadata.line(node)
        elif kind == "alias.scope":
            operation.scopes = metadata.scopes(node)
        elif kind == "noalias":
            operation.noalias = metadata.scopes(node)
    if operation.detail == "llvm.experimental.noalias.scope.decl":
        operation.scopes = metadata.scopes(line.after("metadata") or "")
    return operation


def _operands(line: Line, operation: Operation) -> None:
    operation.operands.append(line.operand())
    while line.accept(",") and line.peek() != "align":
        operation.operands.append(line.operand())
    operation.type = operation.operands[-1].type


def _binary(line: Line, operation: Operation) -> None:
    left = line.operand()
    line.expect(",")
    operation.type = left.type
    operation.operands = [left, line.value(left.type)]


def _compare(line: Line, operation: Operation) -> None:
    while types.primitive(line.peek()) is None and not line.peek().startswith("<"):
        operation.detail = line.next()
    _binary(line, operation)
    operation.type = _I1


def _cast(line: Line, operation: Operation) -> None:
    operation.operands = [line.operand()]
    operation.type = line.type()


def _access(line: Line, operation: Operation) -> None:
    operation.volatile = line.peek() in ("volatile", "atomic")
    operation.align = int(line.after("align") or 1)
    if operation.opcode == "load":
        operation.type = line.type()
        line.expect(",")
        operation.operands = [line.operand()]
    else:
        value = line.operand()
        line.expect(",")
        operation.operands = [value, line.operand()]


def _alloca(line: Line, operation: Operation) -> None:
    operation.type, operation.pointee = types.POINTER, line.type()
    operation.align = int(line.after("align") or operation.pointee.align)
    counted = line.accept(",") and line.peek() != "align"
    operation.operands = [line.operand() if counted else Number(_I32, 1)]


def _element_pointer(line: Line, operation: Operation) -> None:
    operation.pointee = line.type()
    line.expect(",")
    _operands(line, operation)
    operation.type = operation.operands[0].type


def _phi(line: Line, operation: Operation) -> None:
    operation.type = line.type()
    while line.accept("["):
        operation.operands.append(line.value(operation.type))
        line.expect(",")
        operation.labels.append(line.next())
        line.expect("]")
        line.accept(",")


def _member(line: Line, operation: Operation) -> None:
    """`extractvalue` and `insertvalue`; the field's index becomes the last operand."""
    aggregate = line.operand()
    line.expect(",")
    operation.operands = [aggregate]
    if operation.opcode == "insertvalue":
        operation.operands.append(line.operand())
        line.expect(",")
    index = int(line.next())
    if line.peek():
        raise UnsupportedError("nested aggregates in registers are not supported")
    operation.operands.append(Number(_I32, index))
    inserts = operation.opcode == "insertvalue"
    operation.type = aggregate.type if inserts else aggregate.type.member(index)[0]


def _call(line: Line, operation: Operation) -> None:
    operation.type = line.type()
    callee = line.next()
    if callee == "(":
        raise UnsupportedError("calls with variable arguments are not supported")
    if not callee.startswith("@"):
        raise UnsupportedError("inline assembly and calls through pointers are not supported")
    operation.detail = symbol_name(callee)
    line.expect("(")
    if line.peek() != "metadata":
        operation.operands = line.items(line.operand, ")")


def _branch(line: Line, operation: Operation) -> None:
    if line.peek() != "label":
        operation.operands = [line.operand()]
    tokens = line.tokens
    operation.labels = [tokens[at + 1] for at, token in enumerate(tokens) if token == "label"]


def _return(line: Line, operation: Operation) -> None:
    if line.peek() not in ("void", ""):
        operation.operands = [line.operand()]


_BINARY = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv"
_CASTS = "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint inttoptr bitcast"
_READERS: dict[str, Callable[[Line, Operation], None]] = {
    **dict.fromkeys(_BINARY.split(), _binary),
    **dict.fromkeys(_CASTS.split(), _cast),
    **dict.fromkeys(("fneg", "freeze", "select"), _operands),
    **dict.fromkeys(("icmp", "fcmp"), _compare),
    **dict.fromkeys(("load", "store"), _access),
    **dict.fromkeys(("extractvalue", "insertvalue"), _member),
    **dict.fromkeys(("ret", "unreachable"), _return),
    "alloca": _alloca,
    "getelementptr": _element_pointer,
    "phi": _phi,
    "call": _call,
    "br": _branch,
}
