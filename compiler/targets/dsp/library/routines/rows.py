"""The routines that work along rows."""

from dataclasses import dataclass

from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.library.call import (
    ONCE,
    OUT,
    A,
    Code,
    LoopRole,
    Routine,
    RoutineLoop,
    Tile,
    gains,
    merged,
)

_GROUP = 4
# Cycles for the rows that go together: fixed, and for each of their vectors.
_CYCLES = {
    "dot_f32": (48, 5),
    "softmax_f32": (90, 80),
    "layer_norm_f32": (105, 46),
    "softmax_s8": (70, 90),
}
_REDUCTION_CYCLES = (42, 4)
_CALL_CYCLES = 12


@dataclass(frozen=True)
class ByRows(Routine):
    """The loop in the lanes runs along a row, and is never cut."""

    symbol: str
    constants: tuple[int, ...] = (0, 0)
    """The words LOW and HIGH."""

    def encode(self, tile: Tile) -> Code | None:
        (length,) = tile.of_kind(LoopRole.LANE)
        loops = sorted(merged(tile.of_kind(LoopRole.PARALLEL)), key=lambda loop: -loop.extent)
        rows = next((loop for loop in loops if self._may_be_rows(loop, length)), None)
        sweeps, *more = [loop for loop in loops if loop is not rows] or [ONCE]
        if more:
            return None
        rows = rows or RoutineLoop(1, (0, 0, self._bias_step, 0))
        groups = ceil_div(rows.extent, _GROUP)
        (gain,) = gains([rows._replace(extent=groups * _GROUP), sweeps])
        rest, head = divmod(length.extent - 1, tile.machine.lanes)
        words = [
            *(4 * (head + 1), rest, rows.extent, rows.strides[A], rows.strides[OUT]),
            *(*self.constants, sweeps.extent, *gain),
        ]
        fixed, each = _CYCLES.get(self.symbol, _REDUCTION_CYCLES)
        group = fixed + each * (rest + 1)
        return Code(self.symbol, words, _CALL_CYCLES + sweeps.extent * groups * group)

    @property
    def _bias_step(self) -> int:
        return 4 if self.symbol == "dot_f32" else 0

    def _may_be_rows(self, loop: RoutineLoop, length: RoutineLoop) -> bool:
        """Rows share b. If each gives one number, those and their biases lie side by side."""
        _, b, c, out = loop.strides
        return b == 0 and c == self._bias_step and (out == 4 or bool(length.strides[OUT]))


@dataclass(frozen=True)
class ByteSoftmax(Routine):
    """The routine of softmax_s8.s. Its table is one element of b."""

    symbol: str = "softmax_s8"

    def encode(self, tile: Tile) -> Code | None:
        (length,) = tile.of_kind(LoopRole.LANE)
        rows, *more = merged(tile.of_kind(LoopRole.PARALLEL)) or [ONCE]
        fixed, each = _CYCLES[self.symbol]
        row = fixed + each * ceil_div(length.extent, tile.machine.lanes)
        words = [length.extent, rows.extent, rows.strides[A], rows.strides[OUT]]
        return None if more else Code(self.symbol, words, _CALL_CYCLES + rows.extent * row)
