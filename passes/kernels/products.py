"""Products, convolutions and pooling as lazy tensors.

Each broadcasts or windows its operands over one joint shape, multiplies them, and reduces the
trailing dimensions. Neither step touches memory, so there is no im2col copy.

Narrow operands reach the multiplier a 32-bit word at a time, so their innermost contracted
dimension is first padded to whole words and made contiguous.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from rowcast.dialects.types import DType
from rowcast.passes.kernels.lazy_tensor import LazyTensor, aligned, applied, splat, viewing
from rowcast.passes.kernels.padding import Padding, pad
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.plan.steps import View, constant_buffer

# A run-time right operand is transposed into rows once this many rows and columns share it.
_REUSE_WORTH_A_TRANSPOSE = 4
# Fewer channels than fill this many words are not padded: they join the taps of a row instead.
_WORDS_WORTH_PADDING = 2
# With this many, putting each word together once is cheaper than doing so at each use.
_FILTERS_WORTH_A_COPY = 32


@dataclass(frozen=True)
class Window:
    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]


@dataclass(frozen=True)
class DotSide:
    operand: LazyTensor
    batching: Sequence[int]
    contracting: Sequence[int]

    def arranged(self) -> LazyTensor:
        """The operand as [batch..., free..., contracted...]."""
        named = [*self.batching, *self.contracting]
        free = [dim for dim in range(len(self.operand.shape)) if dim not in named]
        return self.operand.transposed([*self.batching, *free, *self.contracting])


def dot(storage: Storage, left: DotSide, right: DotSide, dtype: DType) -> LazyTensor:
    batch, depth = len(left.batching), len(left.contracting)
    lhs, rhs = left.arranged(), right.arranged()
    rows = lhs.shape[batch : len(lhs.shape) - depth]
    columns = rhs.shape[batch : len(rhs.shape) - depth]
    in_words = depth > 0 and max(lhs.dtype.itemsize, rhs.dtype.itemsize) < dtype.itemsize
    if in_words:
        lhs, rhs = _in_words(storage, lhs), _in_words(storage, rhs)
        depth += 1
    lhs = storage.view(lhs)
    if not rhs.is_constant and min(prod(rows), prod(columns)) >= _REUSE_WORTH_A_TRANSPOSE:
        rhs = _in_rows(storage, rhs, range(batch, batch + len(columns)), in_words)
    rhs = storage.view(rhs)

    result = (*lhs.shape[:batch], *rows, *columns)
    shape = (*result, *lhs.shape[len(lhs.shape) - depth :])
    contracted = range(len(result), len(shape))
    first_column = batch + len(rows)
    lhs_dims = [*range(first_column), *contracted]
    rhs_dims = [*range(batch), *range(first_column, len(shape))]
    if not aligned([lhs.broadcast(shape, lhs_dims), rhs.broadcast(shape, rhs_dims)]):
        lhs = storage.dense(lhs)
    return _contract(lhs.broadcast(shape, lhs_dims), rhs.broadcast(shape, rhs_dims), depth, dtype)


def convolution(
    storage: Storage,
    image: LazyTensor,
    weights: LazyTensor,
    window: Window,
    groups: int,
    dtype: DType,
) -> LazyTensor:
    """`image` is padded already: [N, spatial..., C] with [spatial..., C/groups, F]."""
    spatial = len(window.sizes)
    channels, filters = weights.shape[-2], weights.shape[-1] // groups
    widest = max(image.dtype.itemsize, weights.dtype.itemsize)
    per_word = 4 // widest if widest < dtype.itemsize else 1
    if groups == 1 and channels % per_word and channels > per_word * _WORDS_WORTH_PADDING:
        image = storage.dense(_pad_to_words(storage, image, len(image.shape) - 1))
        weights = _pad_to_words(storage, weights, len(weights.shape) - 2)
        channels = weights.shape[-2]
    elif groups == 1 and channels < per_word and filters >= _FILTERS_WORTH_A_COPY:
        image, weights, window = _with_taps_joined(storage, image, weights, window)
        channels = weights.shape[-2]
    elif per_word > 1 and channels > 1:
        image = storage.dense(image)

    patches = windows(storage, storage.view(image), window, first=1)
    pixels = patches.shape[: 1 + spatial]
    kernel = list(range(2 + spatial, 2 + 2 * spatial))
    # [N, pixel..., group, tap..., channel]
    patches = storage.reshaped(patches, [*pixels, groups, channels, *window.sizes])
    patches = patches.transposed([*range(2 + spatial), *(dim + 1 for dim in kernel), 2 + spatial])
    # [group, filter, tap..., channel]
    weights = storage.reshaped(storage.dense(weights), [*window.sizes, channels, groups, filters])
    weights = weights.transposed([spatial + 1, spatial + 2, *range(spatial + 1)])

    shape = [*pixels, groups, filters, *window.sizes, channels]
    lhs = patches.broadcast(shape, [dim for dim in range(len(shape)) if dim != 2 + spatial])
    rhs = weights.broadcast(shape, range(1 + spatial, len(shape)))
    result = _contract(lhs, rhs, spatial + 1, dtype)
    return storage.reshaped(result, [*pixels, groups * filters])


def windows(storage: Storage, view: LazyTensor, window: Window, first: int = 0) -> LazyTensor:
    """Slide a window over the dimensions from `first` on. Its taps become trailing dimensions."""
    rank, count = len(view.shape), len(window.sizes)

    def slide(tensor: LazyTensor) -> LazyTensor | None:
        for at in reversed(range(count)):
            size, stride, dilation = window.sizes[at], window.strides[at], window.dilations[at]
            places = (tensor.shape[first + at] - (size - 1) * dilation - 1) // stride + 1
            slid = tensor.windowed(first + at, 0, [(places, stride), (size, dilation)])
            if slid is None:
                return None
            tensor = slid
        taps = [first + 2 * at + 1 for at in range(count)]
        return tensor.transposed([*(dim for dim in range(rank + count) if dim not in taps), *taps])

    return storage.moved(view, slide)


def _contract(lhs: LazyTensor, rhs: LazyTensor, depth: int, dtype: DType) -> LazyTensor:
    factors = [
        factor if factor.dtype == dtype else applied("convert", [factor], dtype) or factor
        for factor in (lhs, rhs)
    ]
    product = applied("multiply", factors, dtype)
    assert product is not None, "the operands are views with matching axes"
    rank = len(product.shape)
    return product.accumulated("add", range(rank - depth, rank)).in_row_major()


def _in_rows(storage: Storage, rhs: LazyTensor, columns: range, in_words: bool) -> LazyTensor:
    """The right operand with its columns contiguous, as the row-broadcast product loads them."""
    if rhs.reduced:
        rhs = storage.store(rhs)
    rank = len(rhs.shape)
    word = [rank - 1] if in_words else []
    unit = rhs.shape[-1] if in_words else 1
    runs = rhs.runs()
    if rhs.is_view and any(
        rhs.leaves[0].strides[axis] == unit for dim in columns for axis in runs[dim]
    ):
        return rhs
    order = [*(dim for dim in range(rank) if dim not in (*columns, *word)), *columns, *word]
    rows = storage.allocate(rhs.shape, rhs.dtype, order)
    storage.write(rhs, rows)
    return rows


def _in_words(storage: Storage, operand: LazyTensor) -> LazyTensor:
    """Split the last dimension into [words, elements of a word]."""
    per_word = 4 // operand.dtype.itemsize
    padded = _pad_to_words(storage, operand, len(operand.shape) - 1)
    if padded.is_view and not padded.is_constant and not _walks_words(padded):
        padded = storage.dense(padded)
    shape = [*padded.shape[:-1], padded.shape[-1] // per_word, per_word]
    return storage.reshaped(padded.in_row_major(), shape)


def _walks_words(view: LazyTensor) -> bool:
    leaf = view.leaves[0]
    *outer, inner = leaf.strides
    per_word = 4 // leaf.dtype.itemsize
    whole = view.axes[-1] % per_word == 0 and all(stride % per_word == 0 for stride in outer)
    return inner == 1 and whole and leaf.view.is_aligned(4)


def _pad_to_words(storage: Storage, operand: LazyTensor, dim: int) -> LazyTensor:
    high = [0] * len(operand.shape)
    high[dim] = -operand.shape[dim] % (4 // operand.dtype.itemsize)
    if not high[dim]:
        return operand
    if operand.is_constant:
        padded = np.pad(operand.array(), [(0, amount) for amount in high])
        return viewing(View(constant_buffer(padded)), operand.dtype, padded.shape)
    padding = Padding.around([0] * len(high), high)
    return pad(storage, operand.in_row_major(), splat(0, operand.dtype, ()), padding)


def _with_taps_joined(
    storage: Storage, image: LazyTensor, weights: LazyTensor, window: Window
) -> tuple[LazyTensor, LazyTensor, Window]:
    """Copy the taps of the last axis beside the channels, in whole words.

    That axis becomes the slowest, so the words of the other taps follow each other.
    """
    rank, (channels, filters) = len(image.shape), weights.shape[-2:]
    last = Window(window.sizes[-1:], window.strides[-1:], window.dilations[-1:])
    patches = windows(storage, storage.view(image), last, first=rank - 2)
    order = [0, rank - 2, *range(1, rank - 2), rank - 1]
    patches = patches.transposed([*order[:-1], rank, rank - 1])
    channels *= window.sizes[-1]
    image = storage.reshaped(patches, [*patches.shape[:-2], channels])
    image = storage.dense(_pad_to_words(storage, image, rank - 1))
    weights = storage.reshaped(weights, [*window.sizes[:-1], 1, channels, filters])
    window = Window(*([*each[:-1], 1] for each in (window.sizes, window.strides, window.dilations)))
    image = image.transposed([order.index(axis) for axis in range(rank)])
    return image, _pad_to_words(storage, weights, rank - 2), window
