"""Declares the functions of an object."""

from collections.abc import Container

from mlir import ir

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value


def internal_function(
    top: Cursor, name: str, pointers: int, overlapping: Container[int] = ()
) -> tuple[Cursor, list[Value]]:
    """A kernel: a cursor in it, and its arguments. Only the `overlapping` ones share memory."""
    promises = [
        top.parsed("{}" if at in overlapping else "{llvm.noalias}") for at in range(pointers)
    ]
    attributes = {"arg_attrs": ir.ArrayAttr.get(promises, top.context)}
    op = top.function(name, pointers, {**top.kernel_attributes(pointers), **attributes})
    return top.enter(op, 0, [top.types.pointer] * pointers)


def function(
    top: Cursor, name: str, pointers: int, result: ir.Type, linkage: str = "external"
) -> tuple[Cursor, list[Value]]:
    """A function that C can call: a cursor in it, and its arguments."""
    attributes = {
        "sym_name": name,
        "function_type": top.signature(pointers, [result]),
        "llvm.linkage": top.linkage(linkage),
    }
    op = top.op("func.func", attributes=attributes, regions=1)
    return top.enter(op, 0, [top.types.pointer] * pointers)


def pointers_from(cursor: Cursor, table: Value, count: int) -> list[Value]:
    """Load an array of pointers."""
    kind = cursor.types.pointer
    addresses = (element_of(cursor, table, at) for at in range(count))
    return [cursor.value("llvm.load", [address], kind) for address in addresses]


def element_of(cursor: Cursor, table: Value, position: int) -> Value:
    """An address in an array of pointers."""
    kind, index = cursor.types.pointer, ir.DenseI32ArrayAttr.get([position], cursor.context)
    return cursor.value(
        "llvm.getelementptr", [table], kind, rawConstantIndices=index, elem_type=kind
    )
