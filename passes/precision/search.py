"""Finds a fast mix of precisions whose error is within a bound.

Each product is tried alone at each precision. The steps down (fp32 to fp16, fp16 to int8) are
ranked by the error that they add for the work that they save, and taken in that order for as long
as the whole graph, rewritten as it will be compiled, stays within the bound, on the samples
and on stand-ins for other inputs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rowcast.dialects import read
from rowcast.dialects.types import F32
from rowcast.passes.precision.calibrate import Progress
from rowcast.passes.precision.choose import obstacle
from rowcast.passes.precision.products import Product, products_of
from rowcast.passes.precision.table import Table
from rowcast.passes.precision.trials import Trials, Unseen
from rowcast.support.errors import InputError
from rowcast.support.precisions import Precision

MARGIN = 0.9
"""The share of the bound that the search spends: compiled code rounds in another order."""

_RETRIES = 8
_SLOW_PARTS = 8
"""Where trials are slow, the bisection stops at this share of the steps."""


@dataclass(frozen=True)
class Step:
    name: str
    precision: Precision
    price: float
    """Squared error added, for each multiply-accumulate saved."""


def _guessed_error(product: Product, precision: Precision, table: Table) -> float:
    """In place of a trial. It only has to order the steps."""
    is_coarse = precision == Precision.INT8 and product.name in table.schemes
    return precision.tolerance * (10 if is_coarse else 1)


def _ranked(
    trials: Trials, fixed: Mapping[str, Precision], ladder: Sequence[Precision], progress: Progress
) -> list[Step]:
    products = products_of(trials.module)
    free = [product for product in products if product.name not in fixed]
    steps = []
    for product in progress(free, "trying each layer", "layer"):
        spent, cost = 0.0, Precision.FP32.relative_time
        for precision in ladder:
            is_idle = precision == Precision.FP16 and read.dtype_of(product.op.result) != F32
            if (
                is_idle
                or not product.gains_from(precision)
                or obstacle(product, precision, trials.table)
            ):
                continue
            if trials.is_slow:
                squared = _guessed_error(product, precision, trials.table) ** 2
            else:
                squared = min(trials.error({product.name: precision}, is_rough=True), 1e6) ** 2
            price = max(squared - spent, 0) / (product.macs * (cost - precision.relative_time))
            steps.append(Step(product.name, precision, price))
            spent, cost = squared, precision.relative_time
    return sorted(steps, key=lambda step: step.price)


def _mix(fixed: Mapping[str, Precision], steps: Sequence[Step]) -> dict[str, Precision]:
    choices = dict(fixed)
    for step in steps:
        if step.precision.relative_time < choices.get(step.name, Precision.FP32).relative_time:
            choices[step.name] = step.precision
    return choices


def search(
    trials: Trials,
    unseen: Unseen,
    fixed: Mapping[str, Precision],
    ladder: Sequence[Precision],
    bound: float,
    progress: Progress,
) -> tuple[dict[str, Precision], float]:
    """A mix and its error. Products in `fixed` stay as they are; others may go down the ladder."""
    error = trials.error(fixed) if fixed else 0.0
    if error > bound:
        raise InputError(
            f"--layer-precision alone gives an error of {error:.3g}, above --max-error {bound:g}"
        )
    if fixed and not unseen.allows(fixed, bound):
        raise InputError(
            f"--layer-precision alone would pass --max-error {bound:g} on other samples than these"
        )
    taken: list[Step] = []
    pending = _ranked(trials, fixed, ladder, progress)
    for _ in progress(range(1 if trials.is_slow else _RETRIES), "mixing precisions", "round"):
        # Bisect for the longest run of steps that fits, then pass over the one that ends it.
        fits, fails = 0, len(pending) + 1
        count = len(pending) if not taken else 1
        while pending and fails - fits > (len(pending) // _SLOW_PARTS if trials.is_slow else 0) + 1:
            mix = _mix(fixed, taken + pending[:count])
            found = trials.error(mix)
            if found <= MARGIN * bound and unseen.allows(mix, MARGIN * bound):
                fits, error = count, found
            else:
                fails = count
            count = (fits + fails) // 2
        taken, pending = taken + pending[:fits], pending[fits + 1 :]
    return _mix(fixed, taken), error
