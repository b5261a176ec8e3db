"""Reads and writes a port through any affine index, with nothing but data movement ops.

A view is a short list of steps that takes a port to a tensor with one axis for each counter. Run
backwards, the same steps take such a tensor to the port, combining what lands on one element.
Every tensor here has a leading axis of samples, which the steps leave alone.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from rowcast.dialects import build as b
from rowcast.dialects.dsp.movement import with_extent
from rowcast.dialects.types import Shape
from rowcast.frontends.nnl.affine import Affine
from rowcast.frontends.nnl.links import Access

SAMPLES = -1
"""The label of the leading axis."""


@dataclass(frozen=True)
class Labelled:
    """A tensor whose axes are labelled with counters."""

    tensor: b.Tensor
    labels: tuple[int, ...]

    def axes(self, labels: Iterable[int]) -> list[int]:
        return [self.labels.index(label) for label in labels]

    def extent(self, label: int) -> int:
        return self.tensor.shape[self.labels.index(label)] if label in self.labels else 1

    def arranged(self, labels: Sequence[int]) -> b.Tensor:
        """The tensor with these axes in this order. One that it lacks has size 1."""
        ordered = self.tensor.transpose(self.axes(key for key in labels if key in self.labels))
        return ordered.reshape([self.extent(label) for label in labels])

    def reduced(self, kind: str, keeping: Iterable[int]) -> "Labelled":
        kept = {SAMPLES, *keeping}
        tensor = b.reduce(self.tensor, kind, self.axes(set(self.labels) - kept))
        return Labelled(tensor, tuple(label for label in self.labels if label in kept))

    def without_samples(self) -> "Labelled":
        """Drops a leading axis of size 1."""
        return Labelled(b.squeeze(self.tensor, 0), self.labels[1:])


class _Step(Protocol):
    def read(self, x: b.Tensor) -> b.Tensor: ...

    def write(self, y: b.Tensor, kind: str, fill: float) -> b.Tensor: ...


@dataclass(frozen=True)
class _Reshape:
    before: Shape
    after: Shape

    def read(self, x: b.Tensor) -> b.Tensor:
        return x.reshape(x.shape[0], *self.after)

    def write(self, y: b.Tensor, kind: str, fill: float) -> b.Tensor:
        return y.reshape(y.shape[0], *self.before)


@dataclass(frozen=True)
class _Crop:
    """Takes `count` elements, `stride` apart, from an axis of `length`. May overhang its ends."""

    axis: int
    length: int
    start: int
    count: int
    stride: int = 1

    def read(self, x: b.Tensor) -> b.Tensor:
        before, after = max(-self.start, 0), max(self._stop - self.length, 0)
        padded = b.pad(x, self._along(x, before), self._along(x, after))
        return b.slice_axis(
            padded, self.axis, self.start + before, self._stop + before, self.stride
        )

    def write(self, y: b.Tensor, kind: str, fill: float) -> b.Tensor:
        low, high = self._along(y, self.start), self._along(y, self.length - self._stop)
        return b.pad(y, low, high, fill, self._along(y, self.stride - 1))

    @property
    def _stop(self) -> int:
        return self.start + (self.count - 1) * self.stride + 1

    def _along(self, x: b.Tensor, amount: int) -> Shape:
        return with_extent((0,) * x.ndim, self.axis, amount)


@dataclass(frozen=True)
class _Repeat:
    axis: int
    count: int

    def read(self, x: b.Tensor) -> b.Tensor:
        shape = (*x.shape[: self.axis], self.count, *x.shape[self.axis :])
        return b.broadcast_in_dim(x, shape, [i for i in range(len(shape)) if i != self.axis])

    def write(self, y: b.Tensor, kind: str, fill: float) -> b.Tensor:
        return b.reduce(y, kind, self.axis)


@dataclass(frozen=True)
class _Flip:
    axis: int

    def read(self, x: b.Tensor) -> b.Tensor:
        return b.flip(x, self.axis)

    def write(self, y: b.Tensor, kind: str, fill: float) -> b.Tensor:
        return b.flip(y, self.axis)


class View:
    """The elements of a port that `access` touches, with an axis for each of its counters."""

    def __init__(self, access: Access, counts: Mapping[int, int]) -> None:
        self._counts = counts
        self._steps: list[_Step] = [_Reshape(access.shape, access.sizes)]
        self._shape = access.sizes
        self._labels = [SAMPLES]
        for index in access.indices:
            self._split(index)

    @property
    def overlaps(self) -> bool:
        """Whether two points may touch one element."""
        return any(isinstance(step, _Repeat) for step in self._steps)

    def read(self, x: b.Tensor) -> Labelled:
        for step in self._steps:
            x = step.read(x)
        return Labelled(x, tuple(self._labels))

    def write(self, values: Labelled, kind: str = "add", fill: float = 0) -> b.Tensor:
        """The port, with `fill` where no point touches it."""
        y = b.broadcast_to(values.arranged(self._labels), (values.extent(SAMPLES), *self._shape))
        for step in reversed(self._steps):
            y = step.write(y, kind, fill)
        return y

    def _split(self, index: Affine) -> None:
        """Replaces the first axis that has no label with an axis for each counter of `index`."""
        start = index.bounds(self._counts)[0]
        slopes = {counter: abs(slope) for counter, slope in index.slopes.items()}
        if not slopes:
            self._crop(start, 1)
            self._reshape(1, ())
        while slopes:
            counter, start = self._peel(slopes, start)
            if index.slopes[counter] < 0:
                self._steps.append(_Flip(len(self._labels)))
            self._labels.append(counter)
            del slopes[counter]

    def _peel(self, slopes: Mapping[int, int], start: int) -> tuple[int, int]:
        """Gives one counter its axis. Returns it, and where the others start in the next axis."""
        counter = max(slopes, key=slopes.__getitem__)
        count, slope = self._counts[counter], slopes[counter]
        span = Affine(1, slopes).bounds(self._counts)[1]
        inner_span = span - slope * (count - 1)
        if len(slopes) == 1:
            self._crop(start, count, slope)
            return counter, 0
        if inner_span <= slope:
            inner_start = min(start % slope, slope - inner_span)
            self._crop(start - inner_start, count * slope)
            self._reshape(1, (count, slope))
            return counter, inner_start
        # The rows overlap. Copies of the span, laid end to end and cut into rows that are `slope`
        # longer, put element r * slope at the start of row r.
        counter = min(slopes, key=self._counts.__getitem__)
        count, slope = self._counts[counter], slopes[counter]
        self._crop(start, span)
        self._steps.append(_Repeat(len(self._labels), count))
        self._shape = self._replaced(0, (count,))
        self._reshape(2, (count * span,))
        self._crop(0, count * (span + slope))
        self._reshape(1, (count, span + slope))
        return counter, 0

    def _crop(self, start: int, count: int, stride: int = 1) -> None:
        axis = len(self._labels)
        self._steps.append(_Crop(axis, self._shape[axis - 1], start, count, stride))
        self._shape = self._replaced(1, (count,))

    def _reshape(self, axes: int, sizes: Shape) -> None:
        self._steps.append(_Reshape(self._shape, self._replaced(axes, sizes)))
        self._shape = self._replaced(axes, sizes)

    def _replaced(self, axes: int, sizes: Shape) -> Shape:
        done = len(self._labels) - 1
        return (*self._shape[:done], *sizes, *self._shape[done + axes :])
