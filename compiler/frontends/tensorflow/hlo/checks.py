"""The values for which TensorFlow's CPU kernels raise an error. XLA would clamp or drop them.

A rule takes the operator's inputs, with a tensor list or array given as its length, and a variable
as its value.
"""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32, Shape
from rowcast.frontends.tensorflow.hlo.operators import Conditions, Operator, check

_UPDATES = ("Update", "Add", "Sub", "Min", "Max")


def _known(x: Tensor) -> int:
    """An input that XLA needs at compile time."""
    if x.array is None:
        b.refuse("a size or an axis depends on an input; fix that input with --const")
    return int(x.array.item())


def _known_shape(sizes: Tensor) -> Shape:
    return tuple(_known(sizes[axis]) for axis in range(sizes.size))


def _between(x: Tensor, low: int, high: int) -> Tensor:
    """low <= x <= high, where the bounds need not fit in the type of x."""
    limits = np.iinfo(x.dtype)
    if high < low:
        return b.full(x.shape, False)
    return (x >= max(low, limits.min)) & (x <= min(high, limits.max))


def _index(indices: Tensor, size: int) -> Conditions:
    yield _between(indices, 0, size - 1), f"an index is out of range for a size of {size}"


def _coordinates(operator: Operator, indices: Tensor, shape: Shape) -> Conditions:
    if operator.attributes.get("bad_indices_policy") != "IGNORE":
        for column in range(indices.shape[-1]):
            yield from _index(indices[..., column], shape[column])


@check("Gather", "GatherV2", "ResourceGather")
def _gather(operator: Operator, x: Tensor, indices: Tensor, *axis: Tensor) -> Conditions:
    batch_rank = operator.attributes.get("batch_dims", 0)
    first_unbatched = batch_rank + indices.ndim * (batch_rank < 0)
    return _index(indices, x.shape[_known(*axis) if axis else first_unbatched])


@check(*(f"ResourceScatter{kind}" for kind in (*_UPDATES, "Mul", "Div")))
def _scatter_rows(operator: Operator, x: Tensor, indices: Tensor, updates: Tensor) -> Conditions:
    yield from _index(indices, x.shape[0])
    if operator.name == "ResourceScatterDiv":
        yield from _division(operator, x, updates)


@check("GatherNd")
@check(
    *(f"{family}{kind}" for family in ("TensorScatter", "ResourceScatterNd") for kind in _UPDATES)
)
def _at_coordinates(operator: Operator, x: Tensor, indices: Tensor, *_: Tensor) -> Conditions:
    return _coordinates(operator, indices, x.shape)


@check("ScatterNd")
def _scatter_nd(operator: Operator, indices: Tensor, _: Tensor, shape: Tensor) -> Conditions:
    return _coordinates(operator, indices, _known_shape(shape))


@check("SparseToDense")
def _sparse_to_dense(operator: Operator, indices: Tensor, shape: Tensor, *_: Tensor) -> Conditions:
    sizes = _known_shape(shape)
    points = indices.reshape(indices.size // len(sizes), len(sizes))
    yield from _coordinates(operator, points, sizes)
    if operator.attributes.get("validate_indices", True):
        rising, before, after = b.constant(False), points[:-1], points[1:]
        for column in reversed(range(len(sizes))):
            first, second = before[:, column], after[:, column]
            rising = (first < second) | ((first == second) & rising)
        yield rising, "the indices are repeated or out of order"


@check("UnravelIndex")
def _unravel(_: Operator, indices: Tensor, sizes: Tensor) -> Conditions:
    yield indices < b.reduce(sizes, "multiply", 0), "an index is out of range"


@check("InvertPermutation")
def _permutation(_: Operator, x: Tensor) -> Conditions:
    yield from _index(x, x.size)
    counts = b.scatter(b.zeros(x.shape, I32), x.astype(I32), b.full(x.shape, 1, I32), "add")
    yield counts == 1, "an index is repeated"


@check("Slice")
def _slice(_: Operator, x: Tensor, starts: Tensor, sizes: Tensor) -> Conditions:
    """A size of -1 reaches to the end."""
    for axis, extent in enumerate(x.shape):
        start, size = starts[axis], sizes[axis]
        fits = _between(start, 0, extent) & (size >= -1) & (size <= extent - start)
        yield fits, f"a slice is out of range for a size of {extent}"


@check("StridedSlice")
def _strided_slice(operator: Operator, x: Tensor, starts: Tensor, *_: Tensor) -> Conditions:
    """A range is clamped, but a single index must exist."""

    def flagged(mask: str) -> list[int]:
        return [n for n in range(starts.size) if operator.attributes.get(mask, 0) >> n & 1]

    ellipses, new = flagged("ellipsis_mask"), flagged("new_axis_mask")
    entries = [n for n in range(starts.size) if n in ellipses or n not in new]
    for axis, entry in enumerate(entries):
        if entry in flagged("shrink_axis_mask") and entry not in ellipses:
            size = x.shape[axis - len(entries) if ellipses and ellipses[0] < entry else axis]
            message = f"an index is out of range for a size of {size}"
            yield _between(starts[entry], -size, size - 1), message


@check("TensorListGetItem", "TensorListGather", "TensorArrayReadV3", "TensorArrayGatherV3")
def _list_read(_: Operator, length: Tensor, indices: Tensor, *__: Tensor) -> Conditions:
    return _index(indices, _known(length))


@check("TensorListSetItem", "TensorArrayWriteV3", "TensorArrayScatterV3")
def _list_write(_: Operator, length: Tensor, indices: Tensor, *__: Tensor) -> Conditions:
    for holds, message in _index(indices, _known(length)):
        yield holds, f"{message}, and a TensorArray cannot grow"


@check(*(f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Min", "Max")))
def _segments(_: Operator, __: Tensor, ids: Tensor, count: Tensor) -> Conditions:
    """A negative id drops its row."""
    yield ids < _known(count), f"a segment id is out of range for {_known(count)} segments"


@check("Bincount", "DenseBincount")
def _bincount(_: Operator, values: Tensor, *__: Tensor) -> Conditions:
    yield values >= 0, "a value to count is negative"


@check("ReverseSequence")
def _reverse_sequence(operator: Operator, x: Tensor, lengths: Tensor) -> Conditions:
    size = x.shape[operator.attributes["seq_dim"]]
    yield _between(lengths, 0, size), f"a length is out of range for a size of {size}"


@check("SparseSoftmaxCrossEntropyWithLogits")
def _labels(_: Operator, logits: Tensor, labels: Tensor) -> Conditions:
    classes = logits.shape[-1]
    yield _between(labels, 0, classes - 1), f"a label is out of range for {classes} classes"


@check("Div", "FloorDiv", "TruncateDiv", "Mod", "FloorMod", "TruncateMod")
def _division(_: Operator, x: Tensor, divisor: Tensor) -> Conditions:
    if divisor.dtype.kind in "iu" and x.size:
        yield divisor != 0, "integer division by zero"


@check("Pow")
def _power(_: Operator, x: Tensor, exponent: Tensor) -> Conditions:
    if exponent.dtype.kind == "i" and x.size:
        yield exponent >= 0, "an integer is raised to a negative power"


@check("CheckNumerics")
def _numerics(operator: Operator, x: Tensor) -> Conditions:
    yield b.isfinite(x), f"a value is infinite or NaN: {operator.attributes['message']}"


@check("Assert")
def _assertion(operator: Operator, condition: Tensor) -> Conditions:
    yield condition, f"an assertion failed: {operator.attributes['message']}".removesuffix(": ")
