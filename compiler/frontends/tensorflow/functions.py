"""Edits a GraphDef's functions, and adds them to those that TensorFlow can call."""

import itertools
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import convert_to_constants, op_def_registry

from rowcast.frontends.tensorflow.source import HIDDEN_SCOPE

_serials = itertools.count()


@dataclass(frozen=True)
class Edge:
    """A tensor inside a FunctionDef."""

    name: str
    dtype: tf.DType


def register_functions(definition: Any) -> None:
    """TensorFlow has one table of functions for the process, and files reuse names: rename."""
    library, serial = definition.library, next(_serials)
    names = {f.signature.name: f"{f.signature.name}_rowcast{serial}" for f in library.function}
    del library.gradient[:]
    for function in library.function:
        function.signature.name = names[function.signature.name]
    for node in itertools.chain(definition.node, *(f.node_def for f in library.function)):
        node.op = names.get(node.op, node.op)
        for value in node.attr.values():
            for called in (value.func, *value.list.func):
                if called.name in names:
                    called.name = names[called.name]
    for function in library.function:
        context.context().add_function_def(function)


def inlined(function: Any) -> Any:
    """A concrete function's GraphDef, with the bodies of its calls in their place."""
    return convert_to_constants._run_inline_graph_optimization(
        function, lower_control_flow=False, aggressive_inlining=True
    )


def inputs_of(node: Any) -> list[Edge]:
    """Those that come before any list of tensors."""
    arguments = zip(op_def_registry.get(node.op).input_arg, node.input, strict=False)
    return [
        Edge(name, dtype_of(node, argument))
        for argument, name in arguments
        if not argument.type_list_attr
    ]


def dtype_of(node: Any, argument: Any) -> tf.DType:
    if argument.type_attr in node.attr:
        return tf.as_dtype(node.attr[argument.type_attr].type)
    defaults = {item.name: item.default_value.type for item in op_def_registry.get(node.op).attr}
    return tf.as_dtype(argument.type or defaults[argument.type_attr])


def add_node(
    function: Any, owner: Any, op: str, inputs: list[Edge], result: tf.DType, **types: tf.DType
) -> Edge:
    """A node with one result, which counts as part of its owner's layer."""
    name = f"{owner.name}/{HIDDEN_SCOPE}_{len(function.node_def)}"
    node = function.node_def.add(name=name, op=op, input=[edge.name for edge in inputs])
    for key, dtype in types.items():
        node.attr[key].type = dtype.as_datatype_enum
    return Edge(f"{name}:{op_def_registry.get(op).output_arg[0].name}:0", result)
