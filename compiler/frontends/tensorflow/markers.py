"""Marks the nodes of a traced model whose meaning XLA would not keep.

XLA has no run-time errors, and some of its lowerings change results. A marker is a custom call
that takes such a node's inputs. XLA passes it through to the HLO, in the right loop or branch and
with every shape known, where a rule of `hlo/operators.py` gives it its meaning.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from rowcast.frontends.tensorflow.functions import (
    Edge,
    add_node,
    dtype_of,
    inputs_of,
    register_functions,
)
from rowcast.frontends.tensorflow.hlo.operators import CHECKS, REPLACEMENT, REPLACEMENTS, Operator
from rowcast.frontends.tensorflow.hlo.translator import CHECK
from rowcast.frontends.tensorflow.rewrites import clamp_shift, separate_ranges
from rowcast.frontends.tensorflow.source import GUARD
from rowcast.support.errors import UnsupportedError

# XLA gives these a list's capacity in place of its length.
_READS_WHOLE_LIST = ("TensorListStack", "TensorListLength", "TensorListConcatV2")


def with_markers(traced: Any) -> Any:
    """A `tf.function` for XLA that calls a marked copy of a concrete function."""
    definition = tf.compat.v1.GraphDef(library=traced.graph.as_graph_def().library)
    main = definition.library.function.add()
    main.CopyFrom(traced.function_def)
    main.attr.clear()
    for function in definition.library.function:
        _mark(function)
    register_functions(definition)
    dtypes = [output.dtype for output in traced.outputs]

    def call(*arguments: tf.Tensor) -> Any:
        operands = [*arguments, *traced.captured_inputs]
        return tf.raw_ops.StatefulPartitionedCall(args=operands, Tout=dtypes, f=main.signature.name)

    return tf.function(call, jit_compile=True, autograph=False)


def _mark(function: Any) -> None:
    nodes = {node.name: node for node in function.node_def}
    replaced: dict[str, str] = {}
    for node in nodes.values():
        if node.op == "Assert":
            _keep_text_only(node, nodes)
        if node.op in _READS_WHOLE_LIST and _has_grown(node.input[0], nodes):
            raise UnsupportedError(
                f"layer {node.name!r}: the length of a list that TensorListPushBack fills depends "
                "on the data; use a tf.TensorArray of a fixed size"
            )
        if node.op in CHECKS:
            _add_check(function, node)
        if node.op == "StridedSlice":
            separate_ranges(function, node, nodes)
        if node.op in ("LeftShift", "RightShift"):
            clamp_shift(function, node)
        if node.op in REPLACEMENTS:
            replaced |= _add_replacement(function, node)
    for node in function.node_def if replaced else ():
        if node.op != "Shape":  # A replacement asks for the shape of the old result.
            node.input[:] = [replaced.get(name, name) for name in node.input]
    for key, name in list(function.ret.items()):
        function.ret[key] = replaced.get(name, name)


def _has_grown(edge: str, nodes: dict[str, Any]) -> bool:
    """Whether a tensor list began empty. A loop's results stand in the order of its operands."""
    while node := nodes.get(edge.partition(":")[0]):
        if node.op == "EmptyTensorList":
            return True
        if node.op not in ("While", "StatelessWhile", "Identity", "TensorListPushBack"):
            return False
        edge = node.input[int(edge.rpartition(":")[2])]
    return False


def _keep_text_only(assertion: Any, nodes: dict[str, Any]) -> None:
    """Turns the constant strings that an Assert prints into its message, and drops the rest."""
    condition, *data = (name for name in assertion.input if not name.startswith("^"))
    sources = [nodes.get(name.split(":")[0]) for name in data]
    tensors = [node.attr["value"].tensor for node in sources if node and node.op == "Const"]
    texts = [text.strip() for tensor in tensors for text in tensor.string_val]
    # tf.debugging labels the values that it prints, such as "x (name:0) =".
    assertion.attr["_message"].s = b" ".join(t for t in texts if t and not t.endswith(b"="))
    assertion.input[1 : 1 + len(data)] = [condition]
    assertion.attr["T"].list.type[:] = [tf.bool.as_datatype_enum]


def _add_check(function: Any, node: Any) -> None:
    """The node waits for its check, so a node that TensorFlow prunes is not checked either."""
    inputs = inputs_of(node)
    if any(edge.dtype == tf.string for edge in inputs):
        return
    controls = [name.removeprefix("^") for name in node.input if name.startswith("^")]
    guards = [Edge(f"{name}:output:0", tf.bool) for name in controls if GUARD in name]
    operands = [_as_numbers(function, node, edge) for edge in inputs] + guards
    operator = Operator(node.op, plain_attributes(node), bool(guards))
    marker = _add_marker(function, node, CHECK, operator, operands, tf.bool)
    node.input.append(f"^{marker.name.split(':')[0]}")


def _add_replacement(function: Any, node: Any) -> dict[str, str]:
    """Gives the new name of the node's result. The node itself stays, to tell the shape.

    A custom call must state its shape, which only XLA knows. So it states that of a scalar, and
    is broadcast.
    """
    (output,) = op_def_registry.get(node.op).output_arg
    old = Edge(f"{node.name}:{output.name}:0", dtype_of(node, output))
    shape = add_node(function, node, "Shape", [old], tf.int32, T=old.dtype, out_type=tf.int32)
    operator = Operator(node.op, plain_attributes(node))
    marker = _add_marker(
        function, node, REPLACEMENT, operator, [shape, *inputs_of(node)], old.dtype
    )
    types = {"T": old.dtype, "Tidx": tf.int32}
    return {
        old.name: add_node(function, node, "BroadcastTo", [marker, shape], old.dtype, **types).name
    }


def _as_numbers(function: Any, node: Any, edge: Edge) -> Edge:
    """A tensor list or array as its length, and a variable as its value."""
    if edge.dtype == tf.variant:
        return add_node(function, node, "TensorListLength", [edge], tf.int32)
    if edge.dtype != tf.resource:
        return edge
    if node.op.startswith("TensorArray"):
        return add_node(function, node, "TensorArraySizeV3", [edge, inputs_of(node)[-1]], tf.int32)
    dtype = tf.as_dtype(node.attr["dtype" if "dtype" in node.attr else "T"].type)
    return add_node(function, node, "ReadVariableOp", [edge], dtype, dtype=dtype)


def plain_attributes(node: Any) -> dict[str, Any]:
    """Those that are numbers, booleans, text or lists of numbers."""
    plain: dict[str, Any] = {}
    for key, value in sorted(node.attr.items()):
        match value.WhichOneof("value"):
            case "i" | "b" | "f" as field:
                plain[key] = getattr(value, field)
            case "s":
                plain[key.removeprefix("_")] = value.s.decode(errors="replace")
            case "list":
                plain[key] = [*value.list.i, *value.list.f]
    return plain


def _add_marker(
    function: Any, node: Any, target: str, operator: Operator, inputs: list[Edge], dtype: tf.DType
) -> Edge:
    marker = add_node(function, node, "XlaCustomCall", inputs, dtype, dtype=dtype)
    attributes = function.node_def[-1].attr
    attributes["T"].list.type[:] = [edge.dtype.as_datatype_enum for edge in inputs]
    attributes["target_name"].s = target.encode()
    attributes["backend_config"].s = operator.serialized()
    attributes["shape"].shape.SetInParent()
    return marker
