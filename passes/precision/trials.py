"""Measures a mix of precisions against fp32, on the samples and on stand-ins for unseen inputs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from mlir import ir

from rowcast.dialects.cursor import copy_of
from rowcast.dialects.types import Array
from rowcast.passes.precision.calibrate import Sample, run_samples
from rowcast.passes.precision.choose import apply_choices, narrow_products
from rowcast.passes.precision.error import masks_in, relative_errors
from rowcast.passes.precision.extremes import expected_peak
from rowcast.passes.precision.products import products_of
from rowcast.passes.precision.table import Table
from rowcast.support.errors import InputError, TrapError
from rowcast.support.precisions import Precision

UNSEEN = 1.5
"""How many times the bound the error may be on samples that the search has not seen."""
FEWEST_TO_HOLD_OUT = 8
"""Fewer samples say too little of the ranges that other inputs will reach."""

_RANKING_SAMPLES = 8
# NumPy evaluates about five billion multiply-accumulates a second, with all that lies between.
_MOST_RANKING_MACS = 2e11

Outputs: TypeAlias = list[dict[str, Array]]


class Trials:
    """Measures mixes against the fp32 graph, on some samples and with one table."""

    def __init__(
        self, module: ir.Module, samples: Sequence[Sample], table: Table, weights_only: bool
    ) -> None:
        self.module, self.samples, self.table = module, samples, table
        self.weights_only = weights_only
        self.expected = list(run_samples(module, samples))
        costs = [product.macs for product in products_of(module)]
        self.is_slow = (
            sum(costs) * len(costs) * len(samples[:_RANKING_SAMPLES]) > _MOST_RANKING_MACS
        )
        """Whether trying each product by itself would take minutes."""

    def on(self, samples: Sequence[Sample], table: Table) -> "Trials":
        return Trials(self.module, samples, table, self.weights_only)

    def outputs(self, choices: Mapping[str, Precision], is_rough: bool = False) -> Outputs | None:
        """None if the mix stops the program. A rough trial takes few samples, and no tidying."""
        trial = copy_of(self.module)
        rewrite = narrow_products if is_rough else apply_choices
        try:
            rewrite(trial, choices, self.table, self.weights_only)
            return list(run_samples(trial, self.samples[: _RANKING_SAMPLES if is_rough else None]))
        except (InputError, TrapError):
            return None

    def error(self, choices: Mapping[str, Precision], is_rough: bool = False) -> float:
        return float(_errors(self.outputs(choices, is_rough), self.expected).max())


def snr(outputs: Outputs, expected: Outputs) -> float | None:
    """The signal-to-noise ratio of the worst float output, in dB. None if all are silent."""
    ratios = []
    for name in (name for name, array in expected[0].items() if array.dtype.kind == "f"):
        got, want = (
            np.stack([call[name] for call in calls]).astype(float) for calls in (outputs, expected)
        )
        counts = np.isfinite(want) & ~masks_in(want)
        noise = np.nan_to_num(np.square(got[counts] - want[counts]).sum(), nan=np.inf)
        if signal := np.square(want[counts]).sum():
            ratios.append(10 * (np.log10(signal) - np.log10(max(noise, signal * 1e-15))))
    return min(ratios, default=None)


def _errors(outputs: Outputs | None, expected: Outputs) -> Array:
    """For each sample, the worst error of any output."""
    if outputs is None:
        return np.array([np.inf])
    worst = np.zeros(len(outputs))
    for name in expected[0]:
        got, want = (
            np.stack([call[name] for call in calls[: len(outputs)]])
            for calls in (outputs, expected)
        )
        errors = relative_errors(got, want)
        worst = np.maximum(worst, errors.max(tuple(range(1, errors.ndim)), initial=0))
    return worst


class Unseen:
    """What the samples can say of other inputs from their distribution."""

    def __init__(self, trials: Trials, calibrated: Callable[[Sequence[Sample]], Table]) -> None:
        has_enough = len(trials.samples) >= FEWEST_TO_HOLD_OUT
        self._folds = _held_out(trials, calibrated) if has_enough else [trials]
        self._loud: Trials | None = None
        with suppress(InputError):  # A float that serves as an index cannot be amplified.
            self._loud = trials.on(_amplified(trials.samples), trials.table)

    def allows(self, choices: Mapping[str, Precision], bound: float) -> bool:
        outputs: Outputs = []
        for fold in self._folds:
            if (found := fold.outputs(choices)) is None:
                return False
            outputs += found
        errors = _errors(outputs, [call for fold in self._folds for call in fold.expected])
        if errors.max() > bound or expected_peak(errors) > UNSEEN * bound:
            return False
        return self._loud is None or self._loud.error(choices) <= UNSEEN * bound


def _held_out(trials: Trials, calibrated: Callable[[Sequence[Sample]], Table]) -> list[Trials]:
    """Each half of the samples, with the ranges of the other half. Those fit it less well."""
    middle = len(trials.samples) // 2
    halves = trials.samples[:middle], trials.samples[middle:]
    folds = []
    for tried, others in (halves, halves[::-1]):
        table = calibrated(others)
        # Only the tried half may reach some branch.
        folds.append(
            trials.on(tried, replace(trials.table, ranges={**trials.table.ranges, **table.ranges}))
        )
    return folds


def _amplified(samples: Sequence[Sample]) -> list[Sample]:
    """The loud half of the samples as loud as the loudest. Errors may grow faster than inputs."""
    inputs = [dict(sample.inputs) for sample in samples]
    for name, array in samples[0].inputs.items():
        if array.dtype.kind != "f" or not array.size:
            continue
        levels = np.array([np.linalg.norm(each[name].astype(np.float64)) for each in inputs])
        gains = levels.max() / np.maximum(levels, np.median(levels) or levels.max() or 1)
        for each, gain in zip(inputs, gains, strict=True):
            each[name] = np.asarray(each[name] * gain, array.dtype)
    return [replace(sample, inputs=each) for sample, each in zip(samples, inputs, strict=True)]
