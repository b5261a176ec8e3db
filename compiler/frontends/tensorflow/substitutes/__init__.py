"""Traces a model again, with operators that XLA has in place of those that it lacks."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from rowcast.frontends.refusals import Refusals
from rowcast.frontends.tensorflow.functions import inlined, register_functions
from rowcast.frontends.tensorflow.hlo.movement import DYNAMIC_SHAPE
from rowcast.frontends.tensorflow.replay import Replay
from rowcast.frontends.tensorflow.substitutes import marked, sparse, tables
from rowcast.frontends.tensorflow.substitutes.rows import (
    ON_ROWS,
    SUBSTITUTES,
    NeedsTrueSize,
    Selection,
)
from rowcast.support.errors import UnsupportedError

__all__ = ["ON_ROWS", "SUBSTITUTES", "marked", "sparse", "substituted", "tables"]


class _Stop(Exception):
    pass


def substituted(traced: Any, layer_name: Callable[[str], str], refusals: Refusals) -> Any:
    """A concrete function like `traced`. Failing that, it adds a refusal and gives `traced`."""
    definition = traced.graph.as_graph_def()
    bodies = [definition.node, *(function.node_def for function in definition.library.function)]
    used = {node.op for body in bodies for node in body}
    if used.isdisjoint(SUBSTITUTES) or not used.isdisjoint(tables.TABLE_WRITERS):
        return traced
    flat = inlined(traced)
    register_functions(flat)
    nodes, names = {node.name: node for node in flat.node}, [port.name for port in traced.inputs]

    def refuse(name: str, reason: str) -> _Stop:
        refusals.add(layer_name(name), reason)
        return _Stop()

    def substitute(node: Any, operands: list[Any]) -> list[Any] | None:
        selections = [operand for operand in operands if isinstance(operand, Selection)]
        rule = (ON_ROWS.get(node.op) if selections else None) or SUBSTITUTES.get(node.op)
        try:
            if selections and node.op not in ON_ROWS:
                raise NeedsTrueSize
            if rule is None:
                return None
            with tf.compat.v1.get_default_graph().name_scope(f"{node.name}/"):
                results: list[Any] | None = rule(node, *operands)
                return results
        except NeedsTrueSize:
            if not selections:
                return None
            raise refuse(selections[0].origin, f"{DYNAMIC_SHAPE} (for {node.op})") from None
        except UnsupportedError as error:
            raise refuse(node.name, str(error)) from None

    def main(*arguments: tf.Tensor) -> list[tf.Tensor]:
        given = dict(zip(names, [*arguments, *traced.captured_inputs], strict=True))
        replay = Replay(nodes, flat.library, given, substitute)
        results = replay.results(port.name for port in traced.outputs)
        for result in results:
            if isinstance(result, Selection):
                raise refuse(result.origin, DYNAMIC_SHAPE)
        return results

    specs = traced.structured_input_signature[0]
    try:
        return tf.function(main, jit_compile=True, autograph=False).get_concrete_function(*specs)
    except _Stop:
        return traced
