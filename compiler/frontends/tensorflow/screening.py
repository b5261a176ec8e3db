"""Explains why a graph did not compile: lists every node that cannot, with the way out."""

import re
from collections.abc import Callable, Container, Iterator
from functools import cache
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels

from rowcast.frontends.refusals import Refusals
from rowcast.frontends.tensorflow.hlo.movement import DYNAMIC_SHAPE

_REASONS = {
    r"(Eager)?PyFunc(Stateless)?": "it calls Python code, which never runs here",
    r"Random.*|TruncatedNormal|Multinomial": (
        "it draws random numbers; export the model for inference, or pass --noise-inputs"
    ),
    r"Where|Unique.*|DynamicPartition|NonMaxSuppression(V[235])?|(Dense)?Bincount": DYNAMIC_SHAPE,
    r".*HashTable.*|LookupTable.*": (
        "a table compiles if its keys are integers, the model does not change it, and it is read "
        "outside loops and branches; cut the graph after this one"
    ),
    r"Decode(Wav|Jpeg|Png|Image|Raw)": "this decoder runs on a host only; cut the graph after it",
}
_NEED_NO_KERNEL = re.compile(
    r"Placeholder.*|Const|Enter|Exit|Merge|Switch|NextIteration|LoopCond|(Ref)?Identity|NoOp|Assert"
)
_STRING = tf.string.as_datatype_enum


@cache
def _has_xla_kernel(op: str) -> bool:
    _register_xla_kernels()
    found = kernels.get_registered_kernels_for_op(op).kernel
    return any(kernel.device_type == "XLA_CPU_JIT" for kernel in found)


@cache
def _register_xla_kernels() -> None:
    """TensorFlow does so at its first compilation."""
    with tf.init_scope():
        trivial = tf.function(lambda x: -x, jit_compile=True, autograph=False)
        trivial.experimental_get_compiler_ir(tf.zeros(1))()


def refusal_for(node: Any) -> str | None:
    """Why a node cannot be compiled, or None if its operator is no obstacle."""
    for pattern, reason in _REASONS.items():
        if re.fullmatch(pattern, node.op):
            return reason
    if _NEED_NO_KERNEL.fullmatch(node.op):
        return None
    if "String" in node.op or any(value.type == _STRING for value in node.attr.values()):
        return "strings are not supported; cut the graph where the values are numbers"
    if not _has_xla_kernel(node.op):
        return f"the operator {node.op} is not supported"
    return None


def screen(
    graph_def: Any,
    layer_name: Callable[[str], str],
    refusals: Refusals,
    spared: Container[str] = (),
) -> None:
    """Adds each obstacle in a traced graph, and in the functions that it calls."""
    library = {function.signature.name for function in graph_def.library.function}
    for name, node in all_nodes(graph_def):
        if node.op not in library and node.op not in spared and (reason := refusal_for(node)):
            refusals.add(layer_name(name), reason)


def all_nodes(graph_def: Any) -> Iterator[tuple[str, Any]]:
    """Those of a graph and of the functions that it calls, each with its scoped name."""
    library = {function.signature.name: function for function in graph_def.library.function}
    return _all_nodes(graph_def.node, library, "", set())


def _all_nodes(
    nodes: Any, library: dict[str, Any], scope: str, seen: set[str]
) -> Iterator[tuple[str, Any]]:
    for node in nodes:
        yield scope + node.name, node
        attributes = [node.attr[key] for key in sorted(node.attr)]
        called = [
            function.name for value in attributes for function in (value.func, *value.list.func)
        ]
        for name in (node.op, *called):
            if name in library and name not in seen:
                seen.add(name)
                inner = f"{scope}{node.name}/"
                yield from _all_nodes(library[name].node_def, library, inner, seen)
