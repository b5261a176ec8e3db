"""Sets up the running of passes as the options ask: settings, dumps, timing and progress."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from mlir import ir

from rowcast.driver.plugins import load_plugins
from rowcast.driver.precision import plan_of
from rowcast.driver.samples import sample_files
from rowcast.passes.graph import graph_passes
from rowcast.passes.manager import Pass, PassRunner
from rowcast.passes.precision import PrecisionPlan, precision_pass
from rowcast.passes.settings import Settings
from rowcast.support.collector import collector_paused
from rowcast.support.errors import LimitError
from rowcast.support.file_guard import protect
from rowcast.targets.base import Target


def settings_of(target: Target) -> Settings:
    options = target.options
    return Settings(
        target.hardware(),
        opt_level=options.opt_level,
        fusion=options.fusion,
        fast_algorithms=options.fast_algorithms,
        cross_scheduling=options.cross_scheduling,
        prefetch=options.prefetch,
        fp16_accumulate=options.fp16_accumulate,
        note=options.note,
    )


@contextmanager
def watching(target: Target) -> Iterator[PassRunner]:
    options = target.options
    # These are read after the first dump is written, or with some options not at all.
    protect(*options.routines)
    if isinstance(options.calibration, str | PathLike):
        protect(*sample_files(Path(options.calibration)))
    plugins = load_plugins(options.plugins)
    runner = PassRunner(
        settings_of(target),
        options.dump_ir,
        options.print_ir_after,
        options.print_ir_after_change,
        added=plugins.passes,
    )
    if plugins.passes:
        plugins.check_places(all_passes(target, runner.settings))
    try:
        with collector_paused():
            yield runner
    except RecursionError as error:
        raise LimitError("the model is nested too deeply for the compiler's stack") from error
    finally:
        runner.status.clear()
    ran = dict(runner.timings)
    for name in options.print_ir_after:
        if name not in ran:
            options.note(f"no pass named {name!r} ran; these did: {', '.join(ran)}")
    if options.time_passes:
        print(runner.timing_report(), file=sys.stderr)


def all_passes(target: Target, settings: Settings) -> list[Pass]:
    """In the order of a compilation, whatever the level of optimisation."""

    def choose_precisions(module: ir.Module, settings: Settings) -> None:
        precision_pass(plan_of(module, target.options, settings)).run(module, settings)

    precision = replace(precision_pass(PrecisionPlan()), run=choose_precisions)
    levels = (graph_passes(replace(settings, opt_level=level), precision) for level in (2, 0))
    by_name = {step.name: step for passes in levels for step in passes}
    return [*by_name.values(), *target.passes()]
