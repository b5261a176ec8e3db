"""Gathers and scatters: kernels with a run-time index in an address."""

from math import prod

import numpy as np

from rowcast.dialects.types import BOOL, I32, U32, DType
from rowcast.passes.kernels.lazy_tensor import LazyTensor, splat, viewing
from rowcast.passes.kernels.padding import cut
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Access, Lookup, Nest
from rowcast.passes.plan.steps import Call, View, constant_buffer

# Constant indices that fall into few enough even runs are copied a run at a time.
_MOST_RUNS, _ROWS_WORTH_A_RUN = 64, 16


def clamped(storage: Storage, indices: LazyTensor, last: int) -> LazyTensor:
    """The indices, held between 0 and `last`, as a row-major view."""
    if indices.is_constant:
        values = np.clip(indices.array(), 0, last)
        return viewing(View(constant_buffer(values)), I32, indices.shape)
    for op, bound in (("maximum", 0), ("minimum", last)):
        indices = storage.apply(op, [indices, splat(bound, I32, indices.shape)], I32)
    return storage.dense(indices)


def gather(storage: Storage, table: LazyTensor, indices: LazyTensor, axis: int) -> LazyTensor:
    """Rows are taken in the order in which the table lies, so it need not be transposed."""
    order = table.memory_order()
    stored = storage.dense(table.transposed(order))
    at = order.index(axis)
    before, rows, after = stored.shape[:at], stored.shape[at], stored.shape[at + 1 :]
    count, width = prod(indices.shape), prod(after)
    index = clamped(storage, indices, rows - 1)
    result = storage.allocate([*before, *indices.shape, *after], table.dtype)

    runs = _even_runs(index.array().ravel().tolist()) if index.is_constant else []
    if 0 < len(runs) <= min(_MOST_RUNS, prod(before) * count // _ROWS_WORTH_A_RUN):
        flat = viewing(result.leaves[0].view, table.dtype, [*before, count, *after])
        for position, length, first, step in runs:
            taken = cut(storage, stored, at, first, length, step)
            storage.write(taken, cut(storage, flat, at, position, length))
    else:
        operands = (
            Access(I32, (0, 1, 0)),
            Access(table.dtype, (rows * width, 0, 1), Lookup(0, width)),
            Access(table.dtype, (count * width, width, 1)),
        )
        nest = Nest((prod(before), count, width), 3, operands, (Node("read", (), table.dtype, 1),))
        _run(storage, nest, [index, stored, result])

    # Each of the table's dimensions, as the dimensions of the result that stand for it.
    added = len(indices.shape) - 1
    places = [[place + added * (place > at)] for place in range(len(order))]
    places[at] = list(range(at, at + added + 1))
    return result.transposed([dim for old in range(len(order)) for dim in places[order.index(old)]])


def scatter(
    storage: Storage, base: LazyTensor, indices: LazyTensor, updates: LazyTensor, combine: str
) -> LazyTensor:
    """Rows out of range land in one spare row, which is then cut off."""
    rows, width, dtype = base.shape[0], prod(base.shape[1:]), base.dtype
    whole = storage.allocate([rows + 1, *base.shape[1:]], dtype)
    result = cut(storage, whole, 0, 0, rows)
    storage.write(base, result)

    # As unsigned numbers, negative indices are too large as well.
    unsigned = storage.apply("bitcast_convert", [indices], U32)
    limited = storage.apply("minimum", [unsigned, splat(rows, U32, indices.shape)], U32)
    index = storage.dense(storage.apply("bitcast_convert", [limited], I32))

    operands = (
        Access(I32, (1, 0)),
        Access(dtype, (width, 1)),
        Access(dtype, (0, 1), Lookup(0, width)),
    )
    body: tuple[Node, ...] = (Node("read", (), dtype, 1),)
    if combine != "replace":
        body = (
            *body,
            Node("read", (), dtype, 2),
            Node(combining_op(combine, dtype), (1, 0), dtype),
        )
    nest = Nest((indices.shape[0], width), 2, operands, body)
    _run(storage, nest, [index, storage.dense(updates), whole])
    return result


def combining_op(combine: str, dtype: DType) -> str:
    return {"add": "or", "maximum": "or"}.get(combine, "and") if dtype == BOOL else combine


def _even_runs(indices: list[int]) -> list[tuple[int, int, int, int]]:
    """The indices as stretches with a constant step: position, length, first index and step."""
    runs, start = [], 0
    while start < len(indices):
        stop = min(start + 2, len(indices))
        step = indices[stop - 1] - indices[start]
        while stop < len(indices) and indices[stop] - indices[stop - 1] == step:
            stop += 1
        if stop - start == 2 and step != 1:
            stop -= 1
        runs.append((start, stop - start, indices[start], step))
        start = stop
    return runs


def _run(storage: Storage, nest: Nest, operands: list[LazyTensor]) -> None:
    if all(nest.extents):
        views = tuple(operand.leaves[0].view for operand in operands)
        storage.steps.append(Call(nest, views, storage.layer))
