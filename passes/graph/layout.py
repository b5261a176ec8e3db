"""Moves transposes and reshapes out from between the ops that compute.

A channels-first model arrives with each convolution between two transposes. Each view is pushed
past its users until it meets its inverse, so the tensors between products stay in the products'
own layout, and an elementwise tail follows its product directly.
"""

import math

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import ELEMENTWISE
from rowcast.dialects.dsp.movement import with_extent
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import Shape
from rowcast.passes.graph import simplify
from rowcast.passes.graph.concatenation import is_root, leaves_of
from rowcast.passes.graph.match import (
    PRODUCTS,
    REARRANGEMENTS,
    inverse,
    is_only_returned,
    is_spread,
    rebuilt,
    reshape_groups,
    sole_producer,
)
from rowcast.passes.graph.views import reshape_spread, stored_after_reshape
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import Replacement, pattern, rewrite_and_clean
from rowcast.passes.settings import Settings

_KEEP_LAYOUT = ELEMENTWISE | {
    f"dsp.{name}" for name in ("pad", "concatenate", "slice", "reverse", "reduce_window")
}
_SEARCH = 32
_NEUTRAL = {"low": 0, "high": 0, "interior": 0, "window": 1, "strides": 1, "dilations": 1}
"""For each per-axis attribute, the value that leaves an axis alone."""


def _unviewed(value: Value) -> Value:
    while view := read.producer(value, *REARRANGEMENTS):
        value = view.operands[0]
    return value


def _distance_to_product(value: Value) -> float:
    """How many ops, views apart, lie between a value and the nearest product before it."""
    pending = [(value, 0)]
    for current, distance in pending:
        op = read.producer(_unviewed(current))
        if op is not None and op.name in PRODUCTS:
            return distance
        if op is not None and op.name in _KEEP_LAYOUT and len(pending) < _SEARCH:
            pending += [
                (operand, distance + 1) for operand in op.operands if not is_spread(operand)
            ]
    return math.inf


def _leading_view(operands: list[Value]) -> Op | None:
    """The view whose source sets an op's layout: that of the operand nearest to a product.

    Sinking a view changes no distance, so the same operand leads afterwards, and the views put
    on the others are never sunk in turn.
    """
    solid = [operand for operand in operands if not is_spread(operand)]
    views = [read.producer(operand, *REARRANGEMENTS) for operand in solid]
    if not any(views):
        return None
    if len(solid) == 1:
        return views[0]
    distances = [_distance_to_product(operand) for operand in solid]
    if min(distances) == math.inf and not all(views):
        return None
    return views[distances.index(min(distances))]


def source_axes(view: Op) -> dict[int, int]:
    """For each axis of a view that is one whole axis of its source, that axis."""
    if view.name == "dsp.transpose":
        return dict(enumerate(read.attribute(view, "permutation")))
    groups = reshape_groups(read.shape_of(view.operands[0]), read.shape_of(view.result))
    return {new[0]: old[0] for old, new in groups if len(old + new) == 2}


def _can_undo(view: Op, value: Value, shape: Shape) -> bool:
    """Whether a value can be seen in the layout of a view's source, as `shape`, without a copy."""
    if view.name == "dsp.transpose":
        return True
    if is_spread(value):
        return stored_after_reshape(value, shape) is not None
    while reshape := read.producer(value, "dsp.reshape"):
        value = reshape.operands[0]
    is_dense = read.producer(value, "dsp.transpose", "dsp.slice", "dsp.reverse") is None
    return is_dense or all(len(old) == 1 for old, _ in reshape_groups(read.shape_of(value), shape))


def _undone(view: Op, value: Value, shape: Shape) -> Tensor:
    if value == view.result:
        return Tensor.of(view.operands[0])
    if view.name == "dsp.transpose":
        return build.transpose(value, inverse(read.attribute(view, "permutation")))
    stored = stored_after_reshape(value, shape) if is_spread(value) else None
    return build.reshape(value, shape) if stored is None else reshape_spread(value, stored, shape)


def _redone(view: Op, result: Tensor, op: Op) -> Tensor:
    if view.name == "dsp.transpose":
        return rebuilt(view, result)
    return result.reshape(read.shape_of(op.result))


@pattern(*ELEMENTWISE)
def sink_through_elementwise(op: Op) -> Replacement | None:
    """f(view(a), b) = view(f(a, inverse(b)))."""
    view = _leading_view(list(op.operands))
    if view is None:
        return None
    shape = read.shape_of(view.operands[0])
    if not all(_can_undo(view, operand, shape) for operand in op.operands):
        return None
    return _redone(view, rebuilt(op, *(_undone(view, x, shape) for x in op.operands)), op)


def _is_mostly_in_place(op: Op, leaves: list[Value]) -> bool:
    """Whether a concatenation is an output, half of which has that layout already: a cache."""
    if not is_only_returned(op.result):
        return False
    plain = [leaf for leaf in leaves if _distance_to_product(leaf) == math.inf]
    return 2 * sum(read.type_of(leaf).size for leaf in plain) >= read.type_of(op.result).size


@pattern("dsp.concatenate")
def sink_through_concatenation(op: Op) -> Replacement | None:
    """concatenate(view(a), b) = view(concatenate(a, inverse(b)))."""
    leaves = leaves_of(op) if is_root(op) else []
    view, axis = _leading_view(leaves), read.attribute(op, "dimension")
    target = None if view is None else source_axes(view).get(axis)
    if view is None or target is None or _is_mostly_in_place(op, leaves):
        return None
    source = read.shape_of(view.operands[0])
    parts = [(leaf, with_extent(source, target, read.shape_of(leaf)[axis])) for leaf in leaves]
    if not all(_can_undo(view, *part) for part in parts):
        return None
    return _redone(view, build.concatenate([_undone(view, *part) for part in parts], target), op)


def _moved_attributes(op: Op, places: dict[int, int], rank: int) -> dict[str, list[int]] | None:
    """An op's per-axis attributes with axis i at `places[i]`. Other axes must be left alone."""
    moved = {}
    for name, values in read.parameters(op).items():
        if name in _NEUTRAL:
            unplaced = (item for axis, item in enumerate(values) if axis not in places)
            if any(item != _NEUTRAL[name] for item in unplaced):
                return None
            at_place = {place: values[axis] for axis, place in places.items()}
            moved[name] = [at_place.get(axis, _NEUTRAL[name]) for axis in range(rank)]
        elif name == "dimensions":
            if any(axis not in places for axis in values):
                return None
            moved[name] = sorted(places[axis] for axis in values)
    return moved


@pattern("dsp.pad", "dsp.reduce_window", "dsp.reverse")
def sink_through_window(op: Op) -> Replacement | None:
    """f(view(x)) = view(f(x)), where f works only on axes that the view keeps whole."""
    source, *rest = op.operands
    view = read.producer(source, *REARRANGEMENTS)
    if view is None:
        return None
    moved = _moved_attributes(op, source_axes(view), len(read.shape_of(view.operands[0])))
    if moved is None:
        return None
    return _redone(view, rebuilt(op, view.operands[0], *rest, **moved), op)


@pattern("dsp.reduce")
def sink_through_reduction(op: Op) -> Replacement | None:
    """sum(view(x)) = view(sum(x)), unless a reshape mixes reduced axes with kept ones."""
    view = read.producer(op.operands[0], *REARRANGEMENTS)
    if view is None:
        return None
    source, reduced = view.operands[0], read.attribute(op, "dimensions")
    kind = read.attribute(op, "kind")
    if view.name == "dsp.transpose":
        permutation = read.attribute(view, "permutation")
        kept = [place for axis, place in enumerate(permutation) if axis not in reduced]
        result = build.reduce(source, kind, [permutation[axis] for axis in reduced])
        return build.transpose(result, inverse(inverse(kept)))
    groups = reshape_groups(read.shape_of(source), read.shape_of(view.result))
    if any(len({axis in reduced for axis in new}) > 1 for _, new in groups):
        return None
    axes = [axis for old, new in groups if new[0] in reduced for axis in old]
    return _redone(view, build.reduce(source, kind, axes), op)


@pattern("dsp.transpose")
def hoist_above_padding(op: Op) -> Replacement | None:
    """Padding that no view came through takes the layout of the convolution that reads it."""
    padding = sole_producer(op.operands[0], "dsp.pad")
    if padding is None or any(user.name != "dsp.convolution" for user in read.users(op.result)):
        return None
    places = dict(enumerate(inverse(read.attribute(op, "permutation"))))
    source, fill = padding.operands
    moved = _moved_attributes(padding, places, len(places))
    return None if moved is None else rebuilt(padding, rebuilt(op, source), fill, **moved)


SINKING = (
    sink_through_elementwise,
    sink_through_concatenation,
    sink_through_window,
    sink_through_reduction,
)


def _lay_out(module: ir.Module, _settings: Settings) -> None:
    rewrite_and_clean(module, (*simplify.PATTERNS, *SINKING))
    rewrite_and_clean(module, (hoist_above_padding,))


LAYOUT = Pass("layout", "Sink transposes and reshapes until they cancel.", _lay_out)
