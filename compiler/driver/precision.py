"""From the precision options, and the calibration data that they name, to the graph passes."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from mlir import ir

from rowcast.dialects.cursor import copy_of
from rowcast.driver.samples import holds_samples, read_samples
from rowcast.driver.signatures import signature_of
from rowcast.options import OptionError, Options
from rowcast.passes.graph import CLEAN_UP, graph_passes
from rowcast.passes.manager import Pass, PassRunner
from rowcast.passes.precision import PrecisionPlan, as_patterns, precision_pass, settle
from rowcast.passes.precision.calibrate import DEFAULT_METHOD, UNCLIPPED_METHOD
from rowcast.passes.precision.table import parse_table
from rowcast.passes.settings import Settings
from rowcast.runtime.interface import Interface
from rowcast.support.files import read_text
from rowcast.support.precisions import Precision
from rowcast.support.terminal import progress


def tensor_passes(module: ir.Module, options: Options, settings: Settings) -> list[Pass]:
    """Every pass between the front end and the target."""
    if options.keeps_precision and not options.layer_precision:
        if options.calibration is not None:
            options.note("--calibration has no effect without --precision or --max-error")
        return graph_passes(settings)
    return graph_passes(settings, precision_pass(plan_of(module, options, settings)))


def version_passes(whole: ir.Module, options: Options, settings: Settings) -> list[Pass]:
    """The same for each version of a model. They share the ranges that samples give the whole."""
    if options.calibration is None or options.keeps_precision:
        return tensor_passes(whole, options, settings)
    module, plan = copy_of(whole), plan_of(whole, options, settings)
    runner = PassRunner(settings)
    runner.run(module, CLEAN_UP)
    choices, table = settle(module, plan, settings.note)
    layers = as_patterns(module, choices) if plan.max_error else plan.layers
    fixed = replace(plan, layers=layers, table=table, max_error=None)
    fixed = replace(fixed, precision=Precision.FP32) if plan.max_error else fixed
    runner.run(module, [precision_pass(fixed)])  # This reports the error, or refuses it.
    return graph_passes(settings, precision_pass(replace(fixed, samples=())))


def plan_of(module: ir.Module, options: Options, settings: Settings) -> PrecisionPlan:
    source, table, samples = options.calibration, None, []
    if isinstance(source, str | PathLike) and not holds_samples(Path(source)):
        table = parse_table(read_text(source), str(source))
        if options.max_error is not None:
            raise OptionError(f"--max-error needs sample inputs, but {source} is a table")
        if options.calibration_method is not None:
            options.note(f"--calibration-method has no effect, as {source} is a table")
    elif source is not None:
        interface = Interface(signature_of(module))
        samples = read_samples(source, interface.signature.inputs, options)
        if any(port.sizes for port in interface.signature.ports):
            samples = [replace(each, inputs=interface.padded(each.inputs)) for each in samples]
    clips = options.max_error is None and options.precision != Precision.INT16
    default = DEFAULT_METHOD if clips else UNCLIPPED_METHOD
    return PrecisionPlan(
        Precision(options.precision),
        {pattern: Precision(name) for pattern, name in options.layer_precision.items()},
        table,
        samples,
        options.calibration_method or default,
        options.max_error,
        progress,
        weights_only=not settings.hardware.isa.multiplies_fp16,
        min_snr=options.min_snr,
        in_integers=not settings.hardware.isa.has_floats,
    )
