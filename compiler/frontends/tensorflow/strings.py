"""Finds where to cut a graph so that an input of strings stays on the host."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def cuts_behind(source: Any, operations: Sequence[Any]) -> list[Any]:
    """The first tensors that carry all of `source`, past the last operation that reads text.

    A sparse tensor cannot be a port, so behind one the cut is at a single, dense tensor.
    `operations` are those that the outputs need, in order.
    """
    needed, reached, behind = set(operations), {source}, []
    for op in operations:
        if not reached.isdisjoint(op.inputs):
            behind.append(op)
            reached.update(op.outputs)
    is_sparse = any(op.type == "Where" for op in behind)
    on_host = {op for op in behind if _reads_text(op) or op.type.startswith(("Where", "Sparse"))}
    live = [source]
    for op in behind:
        if not on_host and (not is_sparse or (len(live) == 1 and _has_shape(live[0]))):
            break
        on_host.discard(op)
        needed.discard(op)
        live = [x for x in (*live, *op.outputs) if not needed.isdisjoint(x.consumers())]
    return live


def _reads_text(op: Any) -> bool:
    return any(x.dtype == tf.string and x.op.type != "Const" for x in op.inputs)


def _has_shape(tensor: Any) -> bool:
    return tensor.shape.rank is not None and bool(tensor.shape[1:].is_fully_defined())
