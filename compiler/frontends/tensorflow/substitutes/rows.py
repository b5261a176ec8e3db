"""Tensors whose number of rows depends on the data, such as the entries of a sparse tensor.

Such a tensor has a row for each that it might hold, and a flag for each that it does. Rows never
move, so the indices of a sparse tensor stay constants. An operator that would notice the difference
has no rule here, and is refused.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from rowcast.frontends.operator_table import OperatorTable
from rowcast.frontends.tensorflow.replay import create, static_value

Substitute = Callable[..., list[Any] | None]
"""Takes a NodeDef and its operands, and gives its results, or None to leave the node to XLA."""
SUBSTITUTES, ON_ROWS = OperatorTable[Substitute](), OperatorTable[Substitute]()
"""The second is for nodes with a `Selection` among their operands."""
substitute, on_rows = SUBSTITUTES.register, ON_ROWS.register

_ELEMENTWISE = """Abs Add AddV2 Bucketize Cast DivNoNan Equal Exp FloorDiv FloorMod Greater
    GreaterEqual Less LessEqual LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual
    OnesLike Pow RealDiv Relu Rsqrt Select SelectV2 Sigmoid Sqrt Square Sub Tanh ZerosLike"""
_NEUTRAL = {"All": True, "Any": False, "Sum": 0}
_UNIQUE = "Unique of "
"""In a layout, before the operand's name: which rows repeat depends on its values."""


class NeedsTrueSize(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Selection:
    kept: Any
    origin: str
    """The node that made the size depend on the data."""
    layout: tuple[str, ...] = ()
    """The operators after which the rows that are kept are not the true ones, in their order."""

    def align_with(self, other: "Selection") -> None:
        """Two tensors meet row by row only if they keep the same rows."""
        if (self.layout, self.kept.shape) != (other.layout, other.kept.shape):
            raise NeedsTrueSize
        if self.kept is not other.kept:
            message = "two sparse tensors have their entries in different places"
            tf.Assert(tf.reduce_all(self.kept == other.kept), [message])

    def holding(self, data: Any, segments: int | None = None) -> "Rows":
        return Rows(data, segments, kept=self.kept, origin=self.origin, layout=self.layout)


@dataclass(frozen=True)
class Rows(Selection):
    data: Any
    segments: int | None = None
    """The values, or those of the first column, are all of 0 up to this."""

    def filled(self, fill: Any) -> Any:
        """The data, with `fill` in the rows that are not kept."""
        flags = tf.reshape(self.kept, [-1, *[1] * (self.data.shape.rank - 1)])
        return tf.where(flags, self.data, tf.cast(fill, self.data.dtype))


@dataclass(frozen=True)
class Positions(Selection):
    """Indices into the rows of `among`. Each is that of its own row, so none is stored."""

    among: Selection


@dataclass(frozen=True)
class Extents(Selection):
    """A shape whose first extent is the number of rows."""

    rest: tuple[int, ...]


def as_rows(x: Any, node: Any) -> Rows:
    if isinstance(x, Rows):
        return x
    if isinstance(x, Selection) or not (x.shape.is_fully_defined() and x.shape.rank):
        raise NeedsTrueSize
    return Rows(x, kept=tf.constant(np.ones(x.shape[0], bool)), origin=node.name)


def known(x: Any) -> Any:
    if isinstance(x, Selection) or (value := static_value(x)) is None:
        raise NeedsTrueSize
    return value


@substitute("Where")
@on_rows("Where")
def _where(node: Any, flags: Any) -> list[Any]:
    if isinstance(flags, Rows) and flags.data.shape.rank == 1:
        kept = tf.cast(flags.filled(0), tf.bool)
        return [Positions(flags, kept=kept, origin=flags.origin, layout=flags.layout)]
    if isinstance(flags, Selection) or not flags.shape.is_fully_defined():
        raise NeedsTrueSize
    if (values := static_value(flags)) is not None:
        return [tf.constant(np.argwhere(values))]
    places = tf.constant(np.argwhere(np.ones(flags.shape.as_list(), bool)))
    return [Rows(places, kept=tf.reshape(tf.cast(flags, tf.bool), [-1]), origin=node.name)]


@substitute("Unique")
@on_rows("Unique")
def _unique(node: Any, x: Any) -> list[Any] | None:
    """Values that repeat stay. A lookup of each gives the same result as one of the distinct."""
    if not isinstance(x, Selection) and static_value(x) is not None:
        return None
    rows = as_rows(x, node)
    values = replace(rows, layout=(*rows.layout, f"{_UNIQUE}{rows.data.name}"), segments=None)
    return [values, Positions(values, kept=rows.kept, origin=rows.origin, layout=rows.layout)]


@on_rows(*_ELEMENTWISE.split())
def _elementwise(node: Any, *operands: Any) -> list[Any]:
    first, *others = [x for x in operands if isinstance(x, Selection)]
    if node.op == "Cast" and not isinstance(first, Rows):
        return [first]
    first = as_rows(first, node)
    for other in others:
        first.align_with(as_rows(other, node))
    for x in operands:
        rank = (x.data if isinstance(x, Rows) else x).shape.rank
        if (rank == first.data.shape.rank) != isinstance(x, Rows) or rank > first.data.shape.rank:
            raise NeedsTrueSize
    # An integer division must not stop the program for a row that is not there.
    divides = node.op in ("FloorDiv", "FloorMod", "Pow")
    data = [(x.filled(1) if divides else x.data) if isinstance(x, Rows) else x for x in operands]
    return [first.holding(create(node, data)[0], first.segments if node.op == "Cast" else None)]


def selected(node: Any, source: Any, indices: Any) -> Rows:
    """`source[indices]`."""
    if isinstance(indices, Positions):
        # Positions count only the rows that are kept, and a dense source keeps them all.
        if not isinstance(source, Selection) and not known(indices.among.kept).all():
            raise NeedsTrueSize
        indices.among.align_with(rows := as_rows(source, node))
        return indices.holding(rows.data)
    if isinstance(source, Selection):
        raise NeedsTrueSize
    rows = as_rows(indices, node)
    return rows.holding(tf.gather(source, rows.filled(0)))


@on_rows("Gather", "GatherV2", "ResourceGather")
def _gather(node: Any, source: Any, indices: Any, axis: Any = None) -> list[Any]:
    if node.attr["batch_dims"].i or (axis is not None and known(axis)):
        raise NeedsTrueSize
    if node.op == "ResourceGather":
        source = tf.raw_ops.ReadVariableOp(resource=source, dtype=node.attr["dtype"].type)
    return [selected(node, source, indices)]


@on_rows("GatherNd")
def _gather_nd(node: Any, source: Any, indices: Any) -> list[Any]:
    if isinstance(source, Selection) or isinstance(indices, Positions):
        return [selected(node, source, indices)]
    rows = as_rows(indices, node)
    is_constant = static_value(rows.data) is not None
    return [rows.holding(tf.gather_nd(source, rows.data if is_constant else rows.filled(0)))]


@on_rows("Reshape")
def _reshape(node: Any, x: Any, shape: Any) -> list[Any]:
    if isinstance(shape, Extents):
        shape.align_with(x := as_rows(x, node))
        sizes: Sequence[int] = (-1, *shape.rest)
    else:
        sizes = known(shape).tolist()
    if isinstance(x, Positions) and list(sizes) in ([-1], [-1, 1]):
        return [x]
    rows = as_rows(x, node)
    if list(sizes[:1]) != [-1] or np.prod(sizes[1:]) != rows.data.shape[1:].num_elements():
        raise NeedsTrueSize
    return [rows.holding(tf.reshape(rows.data, sizes))]


@on_rows("ExpandDims", "Squeeze")
def _change_rank(node: Any, x: Any, *axis: Any) -> list[Any]:
    axes = [int(known(axis[0]))] if axis else node.attr["squeeze_dims"].list.i
    rank = 2 if isinstance(x, Positions) else as_rows(x, node).data.shape.rank + len(axis)
    if not axes or any(each % rank == 0 for each in axes):
        raise NeedsTrueSize
    return [x if isinstance(x, Positions) else x.holding(create(node, [x.data, *axis])[0])]


@on_rows("StridedSlice")
def _slice(node: Any, x: Any, *bounds: Any) -> list[Any]:
    """It must leave the rows alone."""
    starts, _, steps = (known(bound).tolist() for bound in bounds)
    masks = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    is_set = {key: node.attr[f"{key}_mask"].i & 1 for key in masks}
    if is_set["ellipsis"] or is_set["new_axis"]:
        raise NeedsTrueSize
    if isinstance(x, Extents) and starts[0] > 0 and steps[0] > 0 and not is_set["begin"]:
        return create(node, [tf.constant([0, *x.rest], node.attr["T"].type), *bounds])
    if not (is_set["begin"] and is_set["end"] and steps[0] == 1) or is_set["shrink_axis"]:
        raise NeedsTrueSize
    rows = as_rows(x, node)
    is_first_column = starts[1:] == [0] and node.attr["shrink_axis_mask"].i == 2
    segments = rows.segments if is_first_column else None
    return [rows.holding(create(node, [rows.data, *bounds])[0], segments)]


@on_rows("Shape")
def _shape(node: Any, x: Any) -> list[Any]:
    rest = tuple(as_rows(x, node).data.shape[1:].as_list())
    return [Extents(rest, kept=x.kept, origin=x.origin, layout=x.layout)]


@on_rows("ConcatV2")
def _concatenate(node: Any, first: Any, *others: Any) -> list[Any]:
    if isinstance(first, Extents):
        added = (size for part in others[:-1] for size in known(part).tolist())
        return [replace(first, rest=(*first.rest, *added))]
    parts, axis = [as_rows(x, node) for x in (first, *others[:-1])], others[-1]
    if known(axis) % parts[0].data.shape.rank == 0:
        raise NeedsTrueSize
    for part in parts[1:]:
        parts[0].align_with(part)
    return [parts[0].holding(tf.concat([part.data for part in parts], axis))]


@on_rows("Fill")
def _fill(_: Any, shape: Any, value: Any) -> list[Any]:
    if not isinstance(shape, Extents):
        raise NeedsTrueSize
    return [shape.holding(tf.fill([*shape.kept.shape, *shape.rest], value))]


def each_once(x: Any, node: Any) -> Rows:
    """For an operator that counts or sums rows."""
    rows = as_rows(x, node)
    if any(step.startswith(_UNIQUE) for step in rows.layout):
        raise NeedsTrueSize
    return rows


@on_rows("Size")
def _size(node: Any, x: Any) -> list[Any]:
    rows, dtype = each_once(x, node), node.attr["out_type"].type or tf.int32
    return [tf.reduce_sum(tf.cast(rows.kept, dtype)) * rows.data.shape[1:].num_elements()]


@on_rows(*_NEUTRAL)
def _reduce(node: Any, x: Any, axes: Any) -> list[Any]:
    rows = as_rows(x, node)
    if (np.ravel(known(axes)) % rows.data.shape.rank).all():
        return [rows.holding(create(node, [rows.data, axes])[0])]
    return create(node, [each_once(x, node).filled(_NEUTRAL[node.op]), axes])


@on_rows("Assert", "If", "StatelessIf", "StringFormat")
def _assert(node: Any, *operands: Any) -> list[Any]:
    """The rows are only there to be printed, which a program does not do."""
    if node.op == "StringFormat":
        return [tf.constant(node.attr["template"].s)]
    if isinstance(operands[0], Selection) or not (
        node.op == "Assert" or "AssertGuard" in node.name
    ):
        raise NeedsTrueSize
    return create(
        node, [as_rows(x, node).data if isinstance(x, Selection) else x for x in operands]
    )
