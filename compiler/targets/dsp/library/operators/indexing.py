"""Embedding lookup, gathers at constant places, and the check of indices."""

from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.read import Op
from rowcast.dialects.types import F32, I32, U32
from rowcast.passes.graph.match import splat_of
from rowcast.passes.kernels.lazy_tensor import LazyTensor
from rowcast.passes.plan.nest import row_major
from rowcast.targets.dsp.library.call import LoopRole, RoutineLoop, float_word, merged
from rowcast.targets.dsp.library.operators.site import Operator, Site, operator, sole_user
from rowcast.targets.dsp.library.routines.lookup import AllBelow, Lookup
from rowcast.targets.dsp.library.storage import NoRoutineError, byte_strides, picking, request


def gather(op: Op) -> Operator | None:
    if op.name != "dsp.gather":
        return None
    axis, shape = read.attribute(op, "axis"), read.shape_of(op.result)

    def emit(site: Site) -> LazyTensor:
        storage = site.storage
        table, indices = (storage.dense(site.operand(value)) for value in op.operands)
        result = site.home(op.result, storage.allocate(shape, table.dtype))
        size, rank = table.dtype.itemsize, len(indices.shape)
        rows, width = table.shape[axis], prod(table.shape[axis + 1 :])
        in_table, in_result = row_major(table.shape, size), byte_strides(result)

        if indices.is_constant and (width, size) == (1, 4) and _is_dense(result, axis):
            before = [
                RoutineLoop(shape[at], (in_table[at], 0, 0, in_result[at])) for at in range(axis)
            ]
            places = np.clip(indices.array(), 0, rows - 1).ravel().tolist()
            with suppress(NoRoutineError):
                storage.add(picking(places, rows, before, table.leaves[0], result.leaves[0]))
                return result

        outside = [0] * (len(shape) - axis - rank)
        a = [*[0] * axis, *row_major(indices.shape, 4), *outside]
        b = [*in_table[:axis], *[0] * rank, *in_table[axis + 1 :]]
        loops = [
            RoutineLoop(shape[dim], (a[dim], b[dim], 0, in_result[dim]))
            for dim in range(len(shape))
        ]
        lane = RoutineLoop(1, (0, size, 0, size), LoopRole.LANE, storage.machine.lanes)
        leaves = indices.leaves[0], table.leaves[0], None, result.leaves[0]
        made = request(Lookup(rows, width * size), merged([*loops, lane]), *leaves)
        storage.add(replace(made, call=replace(made.call, sizes=(4, 0, 0, size))))
        return result

    return operator([op], emit, op)


def _is_dense(view: LazyTensor, first: int) -> bool:
    """Whether the dimensions from `first` on are one contiguous run."""
    wanted = row_major(view.shape, view.dtype.itemsize)
    sizes = zip(view.shape, byte_strides(view), wanted, strict=True)
    return all(size == 1 or stride == dense for size, stride, dense in list(sizes)[first:])


def range_check(op: Op) -> Operator | None:
    """A comparison that only checks read: unsigned numbers, or magnitudes, all under a limit."""
    if op.name != "dsp.compare" or read.attribute(op, "direction") != "LT":
        return None
    x, limit, ops = op.operands[0], splat_of(op.operands[1]), [op]
    while user := sole_user(ops[-1], "dsp.reshape", "dsp.reduce"):
        if user.name == "dsp.reduce" and read.attribute(user, "kind") != "and":
            return None
        ops.append(user)
    if limit is None or any(user.name != "dsp.check" for user in read.users(ops[-1].result)):
        return None
    if read.dtype_of(x) == F32 and read.producer(x, "dsp.abs") and limit > 0:
        # Floats that are not negative have the order of their bits, with NaN above them all.
        word = float_word(limit)
    elif read.dtype_of(x) == U32 and (cast := read.producer(x, "dsp.bitcast_convert")):
        x, word, ops = cast.operands[0], int(limit), [*ops, cast]
    else:
        return None

    def emit(site: Site) -> LazyTensor:
        storage = site.storage
        words, verdict = storage.dense(site.operand(x)), storage.allocate((), I32)
        loop = RoutineLoop(prod(words.shape), (4, 0, 0, 0), LoopRole.DEPTH, storage.machine.lanes)
        storage.add(request(AllBelow(word), [loop], words.leaves[0], None, None, verdict.leaves[0]))
        return verdict

    return operator(ops, emit, op)
