"""Declares the functions of an object."""

from collections.abc import Sequence

from mlir import ir

from rowcast.dialects.read import Value
from rowcast.passes.kernels.emit import Cursor


def internal_function(top: Cursor, name: str, pointers: int) -> tuple[Cursor, list[Value]]:
    """A kernel: a cursor in it, and its arguments. What it writes, no other argument reads."""
    context = top.types.context
    distinct = ir.Attribute.parse("{llvm.noalias}", context)
    attributes = {
        "arg_attrs": ir.ArrayAttr.get([distinct] * pointers, context),
        "llvm.linkage": ir.Attribute.parse("#llvm.linkage<internal>", context),
    }
    return top.enter(top.function(name, pointers, attributes), 0, [top.types.pointer] * pointers)


def function(
    top: Cursor, name: str, pointers: int, result: ir.Type, linkage: str = "external"
) -> tuple[Cursor, list[Value]]:
    """A function that C can call: a cursor in it, and its arguments."""
    context = top.types.context
    arguments = [top.types.pointer] * pointers
    attributes = {
        "sym_name": name,
        "function_type": ir.TypeAttr.get(
            ir.FunctionType.get(arguments, [result], context), context
        ),
        "llvm.linkage": ir.Attribute.parse(f"#llvm.linkage<{linkage}>", context),
    }
    return top.enter(top.op("func.func", attributes=attributes, regions=1), 0, arguments)


def call(
    cursor: Cursor, name: str, operands: Sequence[Value], results: Sequence[ir.Type] = ()
) -> list[Value]:
    return list(cursor.op("func.call", operands, results, {"callee": cursor.symbol(name)}).results)


def pointers_from(cursor: Cursor, table: Value, count: int) -> list[Value]:
    """Load an array of pointers."""
    kind = cursor.types.pointer
    return [cursor.value("llvm.load", [cursor.moved(table, 8 * at)], kind) for at in range(count)]
