"""Finds a fast mix of precisions whose error is within a bound.

Each product is tried alone at each precision. The steps down (fp32 to fp16, fp16 to int8) are
ranked by the error that they add for the work that they save, and taken in that order for as long
as the whole graph, rewritten as it will be compiled, stays within the bound.

Ranges fit the samples that they were taken from, so each mix is also tried on either half of the
samples with the ranges of the other, and those errors are extrapolated to many more samples.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.types import F32, Array
from rowcast.intrinsics.errors import InputError, TrapError
from rowcast.passes.precision.calibrate import Progress, Sample, run_samples
from rowcast.passes.precision.choose import apply_choices, narrow_products, obstacle
from rowcast.passes.precision.error import relative_errors
from rowcast.passes.precision.extremes import expected_peak
from rowcast.passes.precision.products import products_of
from rowcast.passes.precision.table import Table

MARGIN = 0.9
"""The share of the bound that the search spends: compiled code rounds in another order."""
UNSEEN = 1.5
"""How many times the bound the error may be on samples that the search has not seen."""

Outputs: TypeAlias = list[dict[str, Array]]

_COST = {"fp32": 1.0, "fp16": 0.5, "int8": 0.25}
_RANKING_SAMPLES = 8
_RETRIES = 8


@dataclass(frozen=True)
class Step:
    name: str
    precision: str
    price: float
    """Squared error added, for each multiply-accumulate saved."""


def copy_of(module: ir.Module) -> ir.Module:
    """A copy in the same context, which shares the constants."""
    copy = ir.Module.create(module.operation.location)
    for op in read.ops_in(module.body):
        op.clone(ir.InsertionPoint(copy.body))
    return copy


class Trials:
    """Measures mixes against the fp32 graph, on some samples and with one table."""

    def __init__(
        self, module: ir.Module, samples: Sequence[Sample], table: Table, weights_only: bool
    ) -> None:
        self.module, self.samples, self.table = module, samples, table
        self.weights_only = weights_only
        self.expected = list(run_samples(module, samples))

    def outputs(self, choices: Mapping[str, str], is_rough: bool = False) -> Outputs | None:
        """None if the mix stops the program. A rough trial takes few samples, and no tidying."""
        trial = copy_of(self.module)
        rewrite = narrow_products if is_rough else apply_choices
        try:
            rewrite(trial, choices, self.table, self.weights_only)
            return list(run_samples(trial, self.samples[: _RANKING_SAMPLES if is_rough else None]))
        except (InputError, TrapError):
            return None

    def error(self, choices: Mapping[str, str], is_rough: bool = False) -> float:
        return float(_errors(self.outputs(choices, is_rough), self.expected).max())


def held_out(trials: Trials, calibrated: Callable[[Sequence[Sample]], Table]) -> list[Trials]:
    """Each half of the samples, with the ranges of the other half."""
    middle = len(trials.samples) // 2
    halves = trials.samples[:middle], trials.samples[middle:]
    folds = []
    for tried, others in (halves, halves[::-1]):
        table = calibrated(others)
        # Only the tried half may reach some branch.
        table = replace(table, ranges={**trials.table.ranges, **table.ranges})
        folds.append(Trials(trials.module, tried, table, trials.weights_only))
    return folds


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


def _holds_on_unseen(folds: Sequence[Trials], choices: Mapping[str, str], bound: float) -> bool:
    outputs: Outputs = []
    for fold in folds:
        if (found := fold.outputs(choices)) is None:
            return False
        outputs += found
    errors = _errors(outputs, [call for fold in folds for call in fold.expected])
    return bool(errors.max() <= bound and expected_peak(errors) <= UNSEEN * bound)


def _ranked(
    trials: Trials, fixed: Mapping[str, str], ladder: Sequence[str], progress: Progress
) -> list[Step]:
    products = products_of(trials.module)
    free = [product for product in products if product.can_narrow and product.name not in fixed]
    steps = []
    for product in progress(free, "trying each layer", "layer"):
        spent, cost = 0.0, _COST["fp32"]
        for precision in ladder:
            is_idle = precision == "fp16" and read.dtype_of(product.op.result) != F32
            if is_idle or obstacle(product, precision, trials.table):
                continue
            squared = min(trials.error({product.name: precision}, is_rough=True), 1e6) ** 2
            price = max(squared - spent, 0) / (product.macs * (cost - _COST[precision]))
            steps.append(Step(product.name, precision, price))
            spent, cost = squared, _COST[precision]
    return sorted(steps, key=lambda step: step.price)


def _mix(fixed: Mapping[str, str], steps: Sequence[Step]) -> dict[str, str]:
    choices = dict(fixed)
    for step in steps:
        if _COST[step.precision] < _COST[choices.get(step.name, "fp32")]:
            choices[step.name] = step.precision
    return choices


def search(
    trials: Trials,
    folds: Sequence[Trials],
    fixed: Mapping[str, str],
    ladder: Sequence[str],
    bound: float,
    progress: Progress,
) -> tuple[dict[str, str], float]:
    """A mix and its error. Products in `fixed` stay as they are; others may go down the ladder."""
    error = trials.error(fixed)
    if error > bound:
        raise InputError(
            f"--layer-precision alone gives an error of {error:.3g}, above --max-error {bound:g}"
        )
    if not _holds_on_unseen(folds, fixed, bound):
        raise InputError(
            f"--layer-precision alone would pass --max-error {bound:g} on other samples than these"
        )
    taken: list[Step] = []
    pending = _ranked(trials, fixed, ladder, progress)
    for _ in progress(range(_RETRIES), "mixing precisions", "round"):
        # Bisect for the longest run of steps that fits, then pass over the one that ends it.
        fits, fails = 0, len(pending) + 1
        count = len(pending) if not taken else 1
        while pending and fails - fits > 1:
            mix = _mix(fixed, taken + pending[:count])
            found = trials.error(mix)
            if found <= MARGIN * bound and _holds_on_unseen(folds, mix, MARGIN * bound):
                fits, error = count, found
            else:
                fails = count
            count = (fits + fails) // 2
        taken, pending = taken + pending[:fits], pending[fits + 1 :]
    return _mix(fixed, taken), error
