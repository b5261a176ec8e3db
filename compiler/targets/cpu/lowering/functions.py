"""Declares the functions of an object."""

from mlir import ir

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value

POINTER_BYTES = 8


def internal_function(top: Cursor, name: str, pointers: int) -> tuple[Cursor, list[Value]]:
    """A kernel: a cursor in it, and its arguments."""
    op = top.function(name, pointers, top.kernel_attributes(pointers))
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
    addresses = (cursor.moved(table, POINTER_BYTES * at) for at in range(count))
    return [cursor.value("llvm.load", [address], cursor.types.pointer) for address in addresses]
