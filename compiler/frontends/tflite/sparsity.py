"""Expands a sparse tensor. Each level of its format is dense or compressed, as rows are in CSR."""

import math
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from rowcast.dialects.types import Array, Shape


def stored_positions(sparsity: Any, shape: Shape) -> Array:
    """Where each stored value lies in the flat tensor. The levels past the rank are of blocks."""
    columns: list[Array] = []
    count = 1
    for level in sparsity.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            if not 0 <= count * level.denseSize <= math.prod(shape):
                raise ValueError("a sparse tensor has more values than elements")
            lengths, own = (
                np.full(count, level.denseSize),
                np.tile(np.arange(level.denseSize), count),
            )
        else:
            ends = np.asarray(level.arraySegments.values, np.int64)
            lengths, own = np.diff(ends), np.asarray(level.arrayIndices.values, np.int64)
            if lengths.size != count or lengths.sum() != own.size:
                raise ValueError("the segments of a sparse tensor do not fit its indices")
        columns, count = [*(column.repeat(lengths) for column in columns), own], own.size

    levels = sorted(zip(sparsity.traversalOrder, range(len(columns)), strict=True))
    indices = [columns[level] for _, level in levels[: len(shape)]]
    blocked = () if sparsity.blockMap is None else sparsity.blockMap
    for axis, (_, level) in zip(blocked, levels[len(shape) :], strict=True):
        indices[axis] = indices[axis] * sparsity.dimMetadata[level].denseSize + columns[level]
    return np.asarray(np.ravel_multi_index(tuple(indices), shape))
