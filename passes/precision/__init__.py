"""Precisions, as rewrites of the graph: narrow operands around products with wide results."""

import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from mlir import ir

from rowcast.passes.manager import Pass
from rowcast.passes.precision.calibrate import (
    DEFAULT_METHOD,
    Progress,
    Sample,
    calibrate,
    no_progress,
    run_samples,
)
from rowcast.passes.precision.choose import apply_choices, choose
from rowcast.passes.precision.fixed_point import to_fixed_point
from rowcast.passes.precision.products import match_layers, products_of
from rowcast.passes.precision.schemes import with_schemes
from rowcast.passes.precision.search import search
from rowcast.passes.precision.state import narrow_state
from rowcast.passes.precision.table import Table
from rowcast.passes.precision.trials import FEWEST_TO_HOLD_OUT, Outputs, Trials, Unseen, snr
from rowcast.passes.precision.weights_only import narrow_tables
from rowcast.passes.settings import Settings
from rowcast.support.errors import InputError
from rowcast.support.precisions import MIN_SNR, Precision

_CHECKED_SAMPLES, _LAYERS_NAMED = 32, 8


@dataclass(frozen=True)
class PrecisionPlan:
    """What the user asks for. int8 needs a table or samples, and `max_error` needs samples."""

    precision: Precision = Precision.FP32
    layers: Mapping[str, Precision] = field(default_factory=dict)
    table: Table | None = None
    samples: Sequence[Sample] = ()
    method: str = DEFAULT_METHOD
    max_error: float | None = None
    progress: Progress = no_progress
    weights_only: bool = False
    """fp16 leaves run-time operands in fp32, for a target on which rounding them saves no time."""
    min_snr: float = MIN_SNR
    in_integers: bool = False
    """int8 uses no floats between its products, for a target whose vectors have none."""


def measured_table(module: ir.Module, plan: PrecisionPlan, for_bytes: bool = False) -> Table:
    table = calibrate(module, plan.samples, plan.method, plan.progress)
    may_search = plan.max_error is not None and len(plan.samples) >= FEWEST_TO_HOLD_OUT
    if for_bytes or may_search or Precision.INT8 in (plan.precision, *plan.layers.values()):
        return with_schemes(module, plan.samples, table, plan.progress)
    return table


def settle(
    module: ir.Module, plan: PrecisionPlan, note: Callable[[str], None]
) -> tuple[dict[str, Precision], Table | None]:
    """The precision of each product that is to change, and the ranges to go with them."""
    named = match_layers(products_of(module), plan.layers)
    table = plan.table
    if table is None and plan.samples:
        table = measured_table(module, plan)
    if table and plan.in_integers:
        table = replace(table, schemes={})
    if plan.max_error is None or table is None:
        return choose(module, plan.precision, plan.layers, table, note), table
    fixed = dict.fromkeys(named, Precision.FP32) | choose(
        module, Precision.FP32, plan.layers, table, note
    )
    ladder = (
        (Precision.FP16,) if plan.precision == Precision.FP16 else (Precision.FP16, Precision.INT8)
    )
    trials = Trials(module, plan.samples, table, plan.weights_only)
    unseen = Unseen(trials, partial(calibrate, module, method=plan.method))
    if Precision.INT8 in ladder and len(plan.samples) < FEWEST_TO_HOLD_OUT:
        ladder = (Precision.FP16,)
        note(f"--max-error tries int8 only with {FEWEST_TO_HOLD_OUT} samples or more")
    mix, error = search(trials, unseen, fixed, ladder, plan.max_error, plan.progress)
    choices: dict[str, Precision] = {
        name: precision for name, precision in mix.items() if precision != Precision.FP32
    }
    flags = [
        f"--layer-precision {shlex.quote(f'{pattern}={precision}')}"
        for pattern, precision in as_patterns(module, choices).items()
    ]
    note(
        f"--max-error {plan.max_error:g}: this mix has an error of {error:.3g} on the samples. "
        "To get it without the search, keep --calibration and pass\n  "
        + " \\\n  ".join([f"--precision fp32 --calibration-method {plan.method}", *flags])
    )
    return choices, table


def as_patterns(module: ir.Module, choices: Mapping[str, Precision]) -> dict[str, Precision]:
    """Layer patterns that, over a default of fp32, give exactly these choices."""
    patterns: dict[str, Precision] = {}
    for product in products_of(module):
        # A layer's first product has the layer's name, which also selects its later products.
        precision = choices.get(product.name, Precision.FP32)
        if precision != patterns.get(product.layer, Precision.FP32):
            patterns[product.name] = precision
    return patterns


def _check_result(
    module: ir.Module, expected: Outputs, choices: Mapping[str, Precision], plan: PrecisionPlan
) -> str:
    """What to tell the user of the rewritten graph's error. Refuses one that is useless."""
    reached = snr(list(run_samples(module, plan.samples[:_CHECKED_SAMPLES])), expected)
    if reached is None:
        return "the model has no float output on which to measure the error of its precisions"
    report = f"on the samples, the outputs are {reached:.1f} dB above their error against fp32"
    if reached >= plan.min_snr:
        return report
    narrowest = min(choices.values(), key=lambda each: (each.activation_bits, each.weight_bits))
    names = [repr(name) for name, precision in choices.items() if precision == narrowest]
    listed = ", ".join(names[:_LAYERS_NAMED]) + ", ..." * (len(names) > _LAYERS_NAMED)
    raise InputError(
        f"{report}, which is too little; the layers in {narrowest} are {listed}. Let --max-error "
        f"find a mix, or widen some with --layer-precision, or accept this with --min-snr "
        f"{math.floor(max(reached, -999))}"
    )


def precision_pass(plan: PrecisionPlan) -> Pass:
    def run(module: ir.Module, settings: Settings) -> None:
        choices, table = settle(module, plan, settings.note)
        is_checked = (
            plan.samples and plan.max_error is None and set(choices.values()) - {Precision.FP16}
        )
        expected = list(run_samples(module, plan.samples[:_CHECKED_SAMPLES])) if is_checked else []
        if plan.precision.weight_bits < plan.precision.activation_bits == 32:
            narrow_tables(module, plan.precision.weight_bits)
        apply_choices(module, choices, table, plan.weights_only)
        narrow_state(module)
        if plan.in_integers and Precision.INT8 in choices.values():
            to_fixed_point(module)
        if expected:
            settings.note(_check_result(module, expected, choices, plan))

    return Pass("precision", "Give products narrower operands, as the options ask.", run)
