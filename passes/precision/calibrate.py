"""Runs sample inputs through the fp32 graph, and sums up what each product is given."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from mlir import ir

from rowcast.dialects.evaluate import Evaluator, Hook
from rowcast.dialects.read import Value
from rowcast.dialects.types import F32, Array
from rowcast.passes.precision.channels import seams, widened
from rowcast.passes.precision.extremes import expected_peak
from rowcast.passes.precision.products import products_of
from rowcast.passes.precision.table import Range, Table
from rowcast.support.errors import InputError, TrapError
from rowcast.support.precisions import Precision

DEFAULT_METHOD = "mse"
UNCLIPPED_METHOD = "headroom"
PERCENTILE = 99.99
BINS = 2048
LEVELS = 255
# One channel's peak rests on fewer values than the tensor's. Both were found by trials on small
# networks with normal, uniform and heavy-tailed inputs.
_LEAST_HEADROOM, _CHANNEL_HEADROOM = 2, 2
_LARGEST_GROWTH = math.log(1e6)

Progress: TypeAlias = Callable[[Sequence[Any], str, str], Iterable[Any]]
"""Wraps the items of long work, given what is being done and what an item is called."""


def no_progress(items: Sequence[Any], _doing: str, _unit: str) -> Iterable[Any]:
    return items


@dataclass(frozen=True)
class Sample:
    """The inputs of one call. A model's state is reset before the first call of a sequence."""

    inputs: Mapping[str, Array]
    starts_sequence: bool = False


def run_samples(
    module: ir.Module, samples: Iterable[Sample], hook: Hook | None = None
) -> Iterator[dict[str, Array]]:
    evaluator = Evaluator(module, hook)
    for number, sample in enumerate(samples):
        if sample.starts_sequence:
            evaluator.reset()
        try:
            yield evaluator.run(sample.inputs)
        except TrapError as error:
            raise InputError(f"calibration sample {number} stops the model: {error}") from None


class _Observer:
    """The extremes of one operand along its channels, and later its histogram."""

    def __init__(self, name: str, value: Value, axis: int | None) -> None:
        self.name, self.axis = name, axis
        self.seams = set() if axis is None else seams(value, axis)
        self.rows = 0
        self.low: Array | None = None
        self.high: Array | None = None
        self.counts = np.zeros(BINS)
        self.peaks: dict[int, float] = {}
        """The largest magnitude in each sample, by its number."""

    def see_extremes(self, array: Array, sample: int) -> None:
        others = tuple(axis for axis in range(array.ndim) if axis != self.axis)
        low, high = array.min(others, initial=0), array.max(others, initial=0)
        if not np.isfinite([low, high]).all():
            raise InputError(f"the calibration data gives layer {self.name!r} a NaN or an infinity")
        self.peaks[sample] = max(self.peaks.get(sample, 0), -low.min(), high.max())
        self.rows += array.size // np.size(low)
        self.low = low if self.low is None else np.minimum(self.low, low)
        self.high = high if self.high is None else np.maximum(self.high, high)

    @property
    def span(self) -> tuple[float, float]:
        assert self.low is not None and self.high is not None
        return float(self.low.min()), float(self.high.max())

    def see_histogram(self, array: Array, _sample: int) -> None:
        # Zero is always exact, and after a rectifier it would outweigh every other value.
        self.counts += np.histogram(array[array != 0].astype(np.float64), BINS, self.span)[0]

    def range(self, method: str, samples: int) -> Range:
        low, high = self.span
        room = channel_room = 1.0
        if method == UNCLIPPED_METHOD:
            room = self._headroom()
            channel_room = room * _CHANNEL_HEADROOM
        if self.counts.any():
            clipped = _percentiles if method == "percentile" else _least_error
            low, high = clipped(self.counts, np.linspace(low, high, BINS + 1))
        low, high = float(np.float32(low * room)), float(np.float32(high * room))
        if self.low is None or self.high is None or self.low.size == 1:
            return Range(low, high)
        # The rows of one sample resemble one another, so they count for less than samples do.
        evidence = math.sqrt(self.rows * samples)
        lows, highs = (
            widened(each * channel_room, self.seams, evidence) for each in (self.low, self.high)
        )
        return Range(low, high, lows if lows.any() else None, highs)

    def _headroom(self) -> float:
        """By how much unseen samples may pass the peak of these. It stays within fp32."""
        peaks = list(self.peaks.values())
        seen = float(max(peaks)) or 1
        is_limit = peaks.count(seen) > 1 + len(peaks) // 4
        room = 1.0
        if not is_limit and any(peaks):
            # Clipping does unbounded harm, so the tail is taken to be heavy: a power law.
            growth = expected_peak([math.log(peak / seen) for peak in peaks if peak])
            room = max(math.exp(min(growth, _LARGEST_GROWTH)), _LEAST_HEADROOM)
        return min(room, float(np.finfo(F32).max) / seen / (2 * _CHANNEL_HEADROOM))


def _percentiles(counts: Array, edges: Array) -> tuple[float, float]:
    """The range that leaves out the rarest values at each end."""
    shares, tail = np.cumsum(counts) / counts.sum(), 1 - PERCENTILE / 100
    first, last = np.searchsorted(shares, [tail, 1 - tail])
    return min(edges[first], 0), max(edges[min(last + 1, BINS)], 0)


def _least_error(counts: Array, edges: Array) -> tuple[float, float]:
    """The range with the least squared error, from clipping and from rounding together."""
    centres, shrinks = (edges[:-1] + edges[1:]) / 2, np.linspace(1, 0.1, 91)
    lows, highs = edges[0] * shrinks, edges[-1] * shrinks
    below = np.maximum(lows[:, None] - centres, 0) ** 2 @ counts
    above = np.maximum(centres - highs[:, None], 0) ** 2 @ counts
    rounding = ((highs - lows[:, None]) / LEVELS) ** 2 / 12 * counts.sum()
    row, column = np.unravel_index(np.argmin(below[:, None] + above + rounding), rounding.shape)
    return lows[row], highs[column]


def calibrate(
    module: ir.Module,
    samples: Sequence[Sample],
    method: str = DEFAULT_METHOD,
    progress: Progress = no_progress,
) -> Table:
    """A product that no sample reaches, such as one in a branch never taken, gets no entry."""
    observers: dict[tuple[str, int], _Observer] = {}
    watching: dict[Value, dict[int | None, _Observer]] = {}
    for product in products_of(module):
        for side, value in enumerate(product.op.operands):
            if product.gains_from(Precision.INT8) and product.weights(side) is None:
                axis = product.channel_axis(side)
                shared = watching.setdefault(value, {})
                observers[product.name, side] = shared.setdefault(
                    axis, _Observer(product.layer, value, axis)
                )

    def sweep(see: Callable[[_Observer, Array, int], None], doing: str) -> None:
        finished = 0

        def hook(value: Value, array: Array) -> None:
            for observer in watching.get(value, {}).values():
                see(observer, array, finished)

        for _ in run_samples(module, progress(samples, doing, "sample"), hook):
            finished += 1

    sweep(_Observer.see_extremes, "finding ranges")
    if method in ("percentile", "mse"):
        sweep(_Observer.see_histogram, "clipping ranges")
    ranges = {
        key: seen.range(method, len(samples))
        for key, seen in observers.items()
        if seen.low is not None
    }
    return Table(method, len(samples), ranges)
