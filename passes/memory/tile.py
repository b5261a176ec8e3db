"""`tile`: cuts each kernel with operands in DRAM into tiles, which pass through SRAM.

It writes the plain order: load, call, store. The inner tile loops are unrolled, so that `plan-dma`
can overlap their transfers by moving steps, with the same code that prefetches across kernels.
"""

from dataclasses import dataclass, replace
from functools import cache
from math import prod

from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.memory.arena import Arena, TileOverflow, Timeline, shared_sram
from rowcast.passes.memory.footprint import as_transfers, footprint
from rowcast.passes.memory.partial_totals import piece_of, totals_of
from rowcast.passes.memory.tile_sizes import Staging, Tiling, choose_tiling, depth_of
from rowcast.passes.plan.nest import Access, Nest
from rowcast.passes.plan.steps import (
    Buffer,
    Call,
    For,
    Plan,
    Role,
    Scalar,
    Space,
    Step,
    Transfer,
    View,
)
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.search import best_block
from rowcast.support.integers import ceil_div

# The share of the free SRAM that tiles may take: addresses do not pack perfectly.
_FILL = 0.94
# The fewest tiles of which one is transferred while another is computed.
_IN_A_ROW_IF_SHORT = 2


def tile(plan: Plan, settings: Settings) -> None:
    if not settings.hardware.memory.is_flat:
        plan.replace_nests(_Stager(plan, settings).steps)


TILE = plan_pass(
    "tile", "Cut kernels into tiles that fit in SRAM, and transfer their operands.", tile
)


class _Stager:
    """Decides which operands of a call pass through SRAM, and in tiles of what size."""

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self.settings, self.memory = settings, settings.hardware.memory
        self.timeline, self.sram = Timeline(plan), shared_sram(plan, settings)
        self.arena = Arena(self.timeline, self.memory, Space.SRAM)
        self._tiling = cache(self._choose_tiling)

    def steps(self, call: Call, nest: Nest) -> list[Step]:
        in_dram = [at for at, view in enumerate(call.views) if view.buffer.space is Space.DRAM]
        if len(in_dram) == 1 and (
            direct := as_transfers(nest, call.views, call.layer, self.memory)
        ):
            return direct
        for at in in_dram:
            if nest.operands[at].lookup:
                call.kernel = nest = nest.with_operand(at, replace(nest.operands[at], in_dram=True))
        staged = tuple(at for at in in_dram if not nest.operands[at].in_dram)
        if not staged:
            return _completed(call)
        staging = Staging(staged, tuple(at for at in staged if call.views[at].is_constant))
        room = max(map(len, self.arena.gaps([self.timeline.moment[call]], self.sram)), default=0)
        nest, tiling = self._tiling(nest, staging, room)
        if tiling is None:
            raise TileOverflow(
                f"layer {call.layer!r}: not even its smallest tile fits in the {room:,} free "
                f"bytes of SRAM; use a machine with more"
            )
        return _Tiler(nest, call, staged, tiling, self.memory).steps()

    def _choose_tiling(self, nest: Nest, staging: Staging, room: int) -> tuple[Nest, Tiling | None]:
        """The tiling, and the nest with the register block that suits its tiles."""
        settings = self.settings
        tables = min(settings.hardware.cost_model(nest).table_bytes(nest.mapped), room // 4)
        tiling = choose_tiling(nest, staging, max(1, int(room * _FILL) - tables), settings)
        # Short of room, tiles may take all of it, and have no second buffer.
        blocking = replace(settings, opt_level=1)
        tiling = tiling or choose_tiling(nest, staging, max(1, room), blocking)
        tiling = tiling or choose_tiling(nest, staging, max(1, room), blocking, fill_lanes=False)
        if tiling and tiling.order and settings.opt_level == 2:
            model = settings.hardware.cost_model(replace(nest, extents=tiling.extents))
            nest = replace(nest, mapping=best_block(model, nest.mapped)[1])
        if tiling and settings.needs_short_code:
            tiling = replace(tiling, in_a_row=_IN_A_ROW_IF_SHORT)
        return nest, tiling


@dataclass(frozen=True)
class _Tile:
    """A nest on its way to being one tile, and where its operands begin."""

    nest: Nest
    views: tuple[View, ...]
    opens: bool = True
    """Whether it holds the first terms of its results."""
    closes: bool = True
    partial: View | None = None
    """The totals so far, when the reduction is cut."""

    def with_view(self, operand: int, view: View) -> "_Tile":
        return replace(self, views=(*self.views[:operand], view, *self.views[operand + 1 :]))


class _Tiler:
    def __init__(
        self, nest: Nest, call: Call, staged: tuple[int, ...], tiling: Tiling, memory: MemoryModel
    ) -> None:
        self.nest, self.call, self.tiling, self.memory = nest, call, tiling, memory
        self.depths = {operand: depth_of(nest, operand, tiling.order) for operand in staged}

    def steps(self) -> list[Step]:
        return self._level(_Tile(self.nest, self.call.views), 0)

    def _level(self, tile: _Tile, depth: int) -> list[Step]:
        """Stage the operands that inner tile loops do not move, around those loops."""
        layer, order, output = self.call.layer, self.tiling.order, len(tile.views) - 1
        before: list[Step] = []
        after: list[Step] = []
        for operand in (at for at, level in self.depths.items() if level == depth):
            if operand == output and (
                direct := as_transfers(tile.nest, tile.views, layer, self.memory)
            ):
                return before + direct
            part = footprint(tile.nest, operand, tile.nest.extents, self.memory)
            staged = _staging(part.access, part.nbytes)
            if operand != output or self.nest.reads_output:
                before += part.load(staged, tile.views[operand], layer)
            if operand == output:
                after = part.store(staged, tile.views[operand], layer)
            tile = replace(tile, nest=tile.nest.with_operand(operand, part.access))
            tile = tile.with_view(operand, staged.moved(part.staged_origin))
        if depth == len(order):
            return [*before, *_completed(_run(tile, layer)), *after]
        if order[depth] >= self.nest.parallel and tile.partial is None:
            totals = totals_of(tile.nest)
            count = prod(tile.nest.extents[: tile.nest.parallel])
            tile = replace(tile, partial=_staging(totals, count * totals.dtype.itemsize))
        return before + self._loop(tile, depth) + after

    def _pieces(self, loop: int) -> int:
        return ceil_div(self.nest.extents[loop], self.tiling.extents[loop])

    def _loop(self, tile: _Tile, depth: int) -> list[Step]:
        loop = self.tiling.order[depth]
        extent, size = self.nest.extents[loop], self.tiling.extents[loop]
        count, reduced = self._pieces(loop), loop >= self.nest.parallel

        def piece(number: int, counter: Scalar | None = None, stride: int = 0) -> list[Step]:
            views = []
            for operand, view in enumerate(tile.views):
                step = tile.nest.bytes_along(operand, loop, size)
                view = view.moved(number * step)
                views.append(view.stepped(counter, stride * step) if counter else view)
            extents = list(tile.nest.extents)
            extents[loop] = min(size, extent - number * size)
            part = replace(
                tile, nest=replace(tile.nest, extents=tuple(extents)), views=tuple(views)
            )
            if reduced:
                part = replace(
                    part,
                    opens=tile.opens and number == 0,
                    closes=tile.closes and number == count - 1,
                )
            return self._level(part, depth + 1)

        inner = prod(map(self._pieces, self.tiling.order[depth + 1 :]))
        in_a_row = self.tiling.in_a_row
        # The pieces that are all alike: not a short last one, nor the two ends of a reduction.
        first, stop = (1, count - 1) if reduced else (0, extent // size)
        group = max(1, in_a_row // inner)
        trips = (stop - first) // group if count * inner > in_a_row else 0
        if trips < 2:
            return [step for number in range(count) for step in piece(number)]
        counter = Scalar(trips)
        body = [step for at in range(group) for step in piece(first + at, counter, group)]
        return [
            *(step for number in range(first) for step in piece(number)),
            For(counter, body, self.call.layer),
            *(step for number in range(first + trips * group, count) for step in piece(number)),
        ]


def _completed(call: Call) -> list[Step]:
    """A kernel that queues transfers is followed by an empty one, for which others can wait."""
    if isinstance(call.kernel, Nest) and call.kernel.fetches_rows:
        table = call.views[call.kernel.body[0].operand]
        return [call, Transfer(call.views[-1], table, 0, (), call.layer)]
    return [call]


def _staging(access: Access, nbytes: int) -> View:
    return View(
        Buffer(Role.STAGING, access.dtype, nbytes // access.dtype.itemsize, space=Space.SRAM)
    )


def _run(tile: _Tile, layer: str) -> Call:
    if tile.partial is None:
        return Call(tile.nest, tile.views, layer)
    views = (*tile.views, tile.partial)
    piece, operands = piece_of(tile.nest, tile.opens, tile.closes)
    return Call(piece, tuple(views[at] for at in operands), layer)
