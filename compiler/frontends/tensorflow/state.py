"""Finds the nodes of a graph that use, and that assign, each variable or table."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from rowcast.frontends.tensorflow.replay import is_write, node_name
from rowcast.frontends.tensorflow.substitutes.tables import TABLE_WRITERS

_FORWARDS_FIRST = {"Identity", "RefIdentity", "Enter", "RefEnter", "Switch", "RefSwitch"}
_FORWARDS_EACH = {"IdentityN", "While", "StatelessWhile"}


def sources_used(node: Any, nodes: Mapping[str, Any]) -> set[str]:
    """The nodes, or a function's arguments, from which the operands come."""
    operands = () if node.op in _FORWARDS_FIRST else _operands(node)
    return {_source(name, nodes) for name in operands}


def sources_assigned(node: Any, nodes: Mapping[str, Any], functions: Mapping[str, Any]) -> set[str]:
    """Those of `sources_used` that the node may assign, itself or in a function that it calls."""
    operands, assigned = _operands(node), []
    if (is_write(node) or node.op in TABLE_WRITERS) and (schema := op_def_registry.get(node.op)):
        assigned = [
            name
            for argument, name in zip(schema.input_arg, operands, strict=False)
            if argument.is_ref or argument.type == tf.resource.as_datatype_enum
        ]
    called = [each.name for value in node.attr.values() for each in (value.func, *value.list.func)]
    for callee in functions.keys() & {node.op, *called}:
        body = {inner.name: inner for inner in functions[callee].node_def}
        others = {name: function for name, function in functions.items() if name != callee}
        inside = {name for inner in body.values() for name in sources_assigned(inner, body, others)}
        # The arguments are the last operands: a conditional's predicate comes before them.
        pairs = zip(functions[callee].signature.input_arg[::-1], operands[::-1], strict=False)
        assigned += [name for argument, name in pairs if argument.name in inside]
    return {_source(name, nodes) for name in assigned}


def _operands(node: Any) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def _source(tensor: str, nodes: Mapping[str, Any]) -> str:
    """Follows a handle back through the nodes that only pass it on."""
    for _ in nodes:  # A damaged graph may have a cycle.
        node = nodes.get(node_name(tensor))
        if node is None or node.op not in _FORWARDS_FIRST | _FORWARDS_EACH:
            break
        is_indexed = node.op in _FORWARDS_EACH and ":" in tensor
        tensor = node.input[int(tensor.rpartition(":")[2]) if is_indexed else 0]
    return node_name(tensor)
