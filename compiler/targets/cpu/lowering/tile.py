"""`tile` for a processor: orders a product's loops so that what it reads again is in a cache.

    for each tile of rows:          its inputs stay in the second-level cache
        for each panel:             the weights of one register block, contiguous
            for each block of rows:
                the register block

Weights that fit the first-level cache are simply read again for each block of rows.
"""

from dataclasses import replace
from math import prod

from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.kernels.packing import packable
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Access, Nest, row_major
from rowcast.passes.plan.steps import Buffer, Call, Plan, Role, Step, View
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.choose import Mapper
from rowcast.targets.native.lowering.cutting import block_size, moved, nest_of, split, trips
from rowcast.targets.native.lowering.pack import layout_order

# A run-time operand is copied into panels if this many blocks of rows will read it.
_READS_WORTH_A_COPY = 8


def tile(plan: Plan, settings: Settings) -> None:
    if settings.opt_level == 2:
        mapper = Mapper(settings)
        plan.replace_nests(lambda call, _: _tiled(call, mapper, settings.hardware.memory))


def _tiled(step: Call, mapper: Mapper, memory: MemoryModel) -> list[Step]:
    if nest_of(step).word > 1 or (weights := _weights(step, memory)) is None:
        return [step]
    nest = nest_of(step)
    columns = [
        loop
        for loop in nest.parallel_loops
        if loop in nest.walks(weights) and block_size(nest, loop) > 1
    ]
    if len(columns) != 1:
        return [step]
    (loop,) = columns
    call, rest = step, None
    if trips(nest, loop) > 1:
        call, rest = split(step, loop, block_size(nest, loop))

    steps: list[Step] = []
    if not packable(nest, step)[weights]:
        copy, call = _staged(call, weights, mapper)
        steps.append(copy)
    steps += _in_cache_order(call, weights, loop, memory) if trips(nest, loop) > 1 else [call]
    if rest:
        steps += _tiled(replace(rest, kernel=mapper.mapped(nest_of(rest), rest)), mapper, memory)
    return steps


def _weights(call: Call, memory: MemoryModel) -> int | None:
    """The operand to lay out in panels: a constant, or else one that is worth copying."""
    nest = nest_of(call)
    constants = packable(nest, call)
    in_lanes = [
        operand
        for operand in sorted(nest.term_operands)
        if nest.walks(operand) & set(nest.mapped.lane_order)
        and nest.walks(operand) & set(nest.reduced_loops)
    ]
    for operand in in_lanes:
        if constants[operand]:
            return operand
    for operand in in_lanes:
        size = _bytes_read(nest, operand)
        reads = prod(trips(nest, loop) for loop in _rows(nest, operand))
        overlaps = prod(nest.extents[loop] for loop in nest.walks(operand)) * 4 > size
        if size > memory.cache_bytes[0] and reads >= _READS_WORTH_A_COPY and not overlaps:
            return operand
    return None


def _rows(nest: Nest, weights: int) -> list[int]:
    """The parallel loops that read the same weights again."""
    walked = nest.walks(weights)
    return [loop for loop in nest.parallel_loops if loop not in walked and nest.extents[loop] > 1]


def _bytes_read(nest: Nest, operand: int, first_loop: int = 0) -> int:
    """About how much of an operand the loops from `first_loop` inward read."""
    access = nest.operands[operand]
    walked = [loop for loop in nest.walks(operand) if loop >= first_loop]
    span = 1 + sum(abs(access.strides[loop]) * (nest.extents[loop] - 1) for loop in walked)
    return min(span, prod(nest.extents[loop] for loop in walked)) * access.dtype.itemsize


def _in_cache_order(call: Call, weights: int, panels: int, memory: MemoryModel) -> list[Call]:
    nest = nest_of(call)
    rows = _rows(nest, weights)
    inputs = nest.term_operands - {weights}
    if (
        not rows
        or rows[0] > panels
        or any(panels in nest.walks(operand) for operand in inputs)
        or _bytes_read(nest, weights, rows[0]) <= memory.cache_bytes[0] // 2
    ):
        return [call]

    room = memory.cache_bytes[1] // 2
    for loop in rows:
        whole = sum(_bytes_read(nest, operand, loop) for operand in inputs)
        if whole <= room or loop > panels:
            return [moved(call, panels, min(loop, panels))]
        blocks = trips(nest, loop) * room // whole
        if blocks > 1:
            tiles, rest = split(call, loop, blocks * block_size(nest, loop))
            last = [moved(rest, panels, loop)] if rest else []
            return [moved(tiles, panels + 1, loop + 1), *last]
    return [call]


def _staged(call: Call, operand: int, mapper: Mapper) -> tuple[Call, Call]:
    """A call that copies an operand into panels, and the product that reads them."""
    nest = nest_of(call)
    access = nest.operands[operand]
    order = [loop for loop in layout_order(nest) if access.strides[loop]]
    extents = tuple(nest.extents[loop] for loop in order)
    dense = dict(zip(order, row_major(extents), strict=True))
    panels = View(Buffer(Role.STAGING, access.dtype, prod(extents)))

    operands = (
        Access(access.dtype, tuple(access.strides[loop] for loop in order)),
        Access(access.dtype, row_major(extents)),
    )
    copying = Nest(extents, len(extents), operands, (Node("read", (), access.dtype, 0),))
    copy = Call(copying, (call.views[operand], panels), call.layer)
    copy.kernel = mapper.mapped(copying, copy)

    strides = tuple(dense.get(loop, 0) for loop in range(len(nest.extents)))
    views = (*call.views[:operand], panels, *call.views[operand + 1 :])
    return copy, Call(nest.with_operand(operand, Access(access.dtype, strides)), views, call.layer)
