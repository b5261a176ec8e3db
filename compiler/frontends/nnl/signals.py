"""Values at ports. Steps and batch share one leading axis of samples, with the steps outermost."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from rowcast.dialects import build as b


class Span(NamedTuple):
    """How many steps and how many items of the batch a value tells apart: all of them, or 1."""

    steps: int = 1
    batch: int = 1

    @property
    def samples(self) -> int:
        return self.steps * self.batch


@dataclass(frozen=True)
class Signal:
    tensor: b.Tensor
    span: Span

    @staticmethod
    def of_grid(grid: b.Tensor) -> "Signal":
        return Signal(grid.reshape(-1, *grid.shape[2:]), Span(*grid.shape[:2]))

    @staticmethod
    def of_host(value: b.Tensor) -> "Signal":
        """From [batch, steps, ...], the order of inputs and outputs."""
        return Signal.of_grid(_swapped(value))

    def grid(self) -> b.Tensor:
        """[steps, batch, ...]."""
        return self.tensor.reshape(*self.span, *self.tensor.shape[1:])

    def for_host(self) -> b.Tensor:
        return _swapped(self.grid())

    def widened(self, span: Span) -> "Signal":
        if span == self.span:
            return self
        return Signal.of_grid(b.broadcast_to(self.grid(), (*span, *self.tensor.shape[1:])))

    def operand(self, span: Span) -> b.Tensor:
        """A value that all samples share stays single, so that a weight is still one matrix."""
        return self.tensor if self.span.samples == 1 else self.widened(span).tensor

    def at(self, index: int | b.Tensor) -> "Signal":
        """The value at one step, counted from 0."""
        if self.span.steps == 1:
            return self
        if isinstance(index, int):
            return Signal.of_grid(self.grid()[index : index + 1])
        return Signal.of_grid(b.dynamic_slice(self.grid(), index, 1))

    def shifted(self, offset: int, steps: int) -> "Signal":
        """At each step t, the value of step t + offset, or 0 if there is no such step."""
        grid = self.widened(Span(steps, self.span.batch)).grid()
        if abs(offset) >= steps:
            return Signal.of_grid(b.zeros(grid.shape))
        rest = [0] * (grid.ndim - 1)
        return Signal.of_grid(b.pad(grid, [-offset, *rest], [offset, *rest]))


def common_span(signals: Collection[Signal]) -> Span:
    return Span(*map(max, zip(*(signal.span for signal in signals), strict=True)))


def added(signals: Collection[Signal], shape: tuple[int, ...]) -> Signal:
    """The sum of the signals that meet at a port of that shape."""
    span = common_span(signals)
    first, *others = (signal.operand(span).reshape(-1, *shape) for signal in signals)
    return Signal(sum(others, first), span)


def _swapped(grid: b.Tensor) -> b.Tensor:
    if 1 in grid.shape[:2]:
        return grid.reshape(grid.shape[1], grid.shape[0], *grid.shape[2:])
    return b.swapaxes(grid, 0, 1)
