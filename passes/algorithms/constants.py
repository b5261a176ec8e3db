"""Products with a constant matrix, of which only some rows matter."""

from collections.abc import Callable
from math import prod

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32, I32, Array
from rowcast.passes.graph.match import splat_of, unbroadcast
from rowcast.passes.settings import Settings

_BAND_WIDTHS, _MOST_BANDS = (8, 16, 32, 64, 128, 256), 16
# The cycles of one more kernel, and those of joining the bands, for each vector of results.
_KERNEL_CYCLES, _JOINING_CYCLES = 80, 4
# Estimates are rough, so bands must take no more than this share of the whole product's time.
_WORTH_IT = 0.7


def as_matrix_product(op: Op) -> tuple[Callable[[], Tensor], Array] | None:
    """What builds the rows [..., K] of a product, and its constant [K, N]."""
    weights = read.constant_of(op.operands[1])
    if op.name != "dsp.dot_general" or weights is None or weights.ndim != 2:
        return None
    left, right = (read.attribute(op, f"{side}_contracting") for side in ("lhs", "rhs"))
    if len(left) != 1 or read.attribute(op, "lhs_batching"):
        return None
    return lambda: build.moveaxis(Tensor.of(op.operands[0]), left[0], -1), np.moveaxis(
        weights, right[0], 0
    )


def as_lookup(op: Op, _settings: Settings) -> Tensor | None:
    """one_hot(i) @ w = w[i], or 0 where i is out of range."""
    product = as_matrix_product(op)
    if (
        product is None
        or product[1].dtype != read.dtype_of(op.result)
        or not np.isfinite(product[1]).all()
    ):
        return None
    (axis,) = read.attribute(op, "lhs_contracting")
    if (index := _hot_index(op.operands[0], axis)) is None:
        return None
    table = product[1]
    rows = build.take(build.constant(table), build.clip(index, 0, len(table) - 1), 0)
    found = build.where(((index >= 0) & (index < len(table)))[..., None], rows, 0)
    return build.broadcast_to(found, read.shape_of(op.result))


def _hot_index(value: Value, axis: int) -> Tensor | None:
    """The i of `i == iota` along an axis, if the value is that as 1 and 0."""
    op = read.producer(value, "dsp.select", "dsp.convert")
    if op is None or [splat_of(each) for each in op.operands[1:]] not in ([], [1, 0]):
        return None
    test = read.producer(op.operands[0], "dsp.compare")
    if (
        test is None
        or read.attribute(test, "direction") != "EQ"
        or read.dtype_of(test.operands[0]) != I32
    ):
        return None
    for ramp, other in (test.operands, list(test.operands)[::-1]):
        if _counts_along(ramp, axis) and (index := unbroadcast(other)).shape[axis] == 1:
            return build.squeeze(index, axis)
    return None


def _counts_along(value: Value, axis: int) -> bool:
    if iota := read.producer(value, "dsp.iota"):
        return bool(read.attribute(iota, "dimension") == axis)
    array, size = read.constant_of(value), read.shape_of(value)[axis]
    if array is None or (array := compact(array)).size != size or array.shape[axis] != size:
        return False
    return bool((array.ravel() == np.arange(size)).all())


def by_bands(op: Op, settings: Settings) -> Tensor | None:
    """Each band of columns takes only the rows from its first that is not all zeros to its last."""
    product = as_matrix_product(op)
    if product is None or product[1].dtype.kind != "f" or read.dtype_of(op.result) != F32:
        return None
    rows_of, matrix = product
    if 2 * np.count_nonzero(matrix) > matrix.size or not matrix.any():
        return None
    hardware, (depth, columns) = settings.hardware, matrix.shape
    rows, lanes = prod(read.shape_of(op.result)) // int(columns), hardware.isa.lanes

    def cycles(terms: int, width: int) -> float:
        vectors: int = -(-rows * width // lanes)
        return (
            terms * (vectors + width * matrix.itemsize * hardware.memory.cycles_per_byte)
            + _KERNEL_CYCLES
        )

    def total(bands: list[tuple[slice, slice]]) -> float:
        each = (cycles(terms.stop - terms.start, band.stop - band.start) for terms, band in bands)
        return sum(each) + _JOINING_CYCLES * rows * int(columns) / lanes

    widths = (width for width in _BAND_WIDTHS if width * _MOST_BANDS >= columns)
    best = min((_bands(matrix, width) for width in widths), key=total, default=None)
    if best is None or total(best) > _WORTH_IT * cycles(depth, columns):
        return None
    return _joined(rows_of(), matrix, best)


def _joined(x: Tensor, matrix: Array, bands: list[tuple[slice, slice]]) -> Tensor:
    parts = [build.matmul(x[..., terms], matrix[terms, band], F32) for terms, band in bands]
    return build.concatenate(parts, -1)


def _bands(matrix: Array, width: int) -> list[tuple[slice, slice]]:
    found = []
    for start in range(0, matrix.shape[1], width):
        band = slice(start, min(start + width, matrix.shape[1]))
        used = np.flatnonzero(matrix[:, band].any(1)).tolist()
        found.append((slice(used[0], used[-1] + 1) if used else slice(0, 0), band))
    return found
