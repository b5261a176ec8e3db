"""Compile and run a model at every point of a grid of machine settings and precisions.

A point at which the model does not compile is a row with the reason.
"""

import argparse
import json
import math
import os
import signal
import tempfile
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing import active_children, get_context
from pathlib import Path

from rowcast.commands.flag_types import positive
from rowcast.commands.grid import Settings, check_precision_is_open, grid_of, options_at
from rowcast.commands.input_flags import add_input_arguments, read_inputs
from rowcast.commands.measuring import (
    add_format_arguments,
    add_timing_arguments,
    compile_to_measure,
    first_frame,
    read_timing,
)
from rowcast.commands.model_flags import NamedValues, add_model_arguments, read_options
from rowcast.commands.output import own_name
from rowcast.options import OptionError, Options
from rowcast.reports.sweep import Point, Sweep
from rowcast.reports.sweep_page import sweep_page
from rowcast.runtime.program import Tensors
from rowcast.support.errors import LimitError, RowcastError
from rowcast.support.file_guard import claim, guarding, protect
from rowcast.support.files import write_file
from rowcast.support.terminal import print_note, printable, progress
from rowcast.verification import metrics


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--set",
        dest="axes",
        action=NamedValues,
        required=True,
        metavar="KEY=A,B",
        help="the values of `precision`, or of a machine's key such as sram_bytes or dma.latency",
    )
    add("--jobs", type=positive, metavar="N", help="points at a time; one for each core by default")
    add("--html", type=Path, metavar="FILE", help="also write a plot of cycles against SRAM")
    add_format_arguments(parser)
    add_input_arguments(parser)
    add_timing_arguments(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    claim(args.html)
    if replace(options.quietly(), note=options.note) != options:
        raise OptionError("a sweep shows no IR or passes; compile one point to watch it")
    if args.clock and "clock" in args.axes:
        raise OptionError("--clock would override --set clock; leave one of them out")
    if "precision" in args.axes:
        check_precision_is_open(args.model, args.entry, options)
    grid = grid_of(args.axes, options)
    with tempfile.TemporaryDirectory() as folder, _pool(args.jobs, len(grid)) as pool:
        each = [
            options_at(point, options, Path(folder, f"{at}.toml")) for at, point in enumerate(grid)
        ]
        futures = [pool.submit(_measure, args, *pair) for pair in zip(grid, each, strict=True)]
        outcomes = [future.result() for future in progress(futures, "sweeping", "point")]
    for note in dict.fromkeys(note for outcome in outcomes for note in outcome.notes):
        print_note(note)
    protect(*{path for outcome in outcomes for path in outcome.files})
    errors = [outcome.error for outcome in outcomes]
    if all(errors) and not any(isinstance(error, LimitError) for error in errors):
        raise RowcastError(str(errors[0]))
    sweep = Sweep(
        _with_accuracy(outcomes) if "precision" in args.axes else [x.point for x in outcomes]
    )
    if args.html:
        write_file(args.html, sweep_page(sweep, printable(own_name(args.model))))
    if args.json:
        print(json.dumps(sweep.to_list(), indent=2))
    else:
        print(sweep.to_csv().rstrip("\n") if args.csv else sweep.to_table())
    return 0


@dataclass
class _Outcome:
    """What a worker sends back."""

    point: Point
    outputs: Tensors = field(default_factory=dict)
    error: RowcastError | None = None
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """Those that it read, which the page must not overwrite."""


@contextmanager
def _pool(jobs: int | None, points: int) -> Iterator[ProcessPoolExecutor]:
    """The workers leave an interrupt to this process, which ends them."""
    workers = min(jobs or os.cpu_count() or 1, points)
    others = set(active_children())
    ignore_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(workers, get_context("spawn"), ignore_interrupts) as pool:
        try:
            yield pool
        except BaseException as error:
            for worker in set(active_children()) - others:
                worker.kill()
            if isinstance(error, BrokenExecutor):
                raise LimitError(
                    "a worker died, perhaps for want of memory; try --jobs 1"
                ) from None
            raise


def _measure(args: argparse.Namespace, settings: Settings, options: Options) -> _Outcome:
    outcome = _Outcome(Point(settings))
    with guarding() as guard:
        try:
            program = compile_to_measure(args.model, replace(options, note=outcome.notes.append))
            program = program.entry(args.entry)
            inputs = read_inputs(args, program.signature.inputs)
            outcome.outputs, report = program.measure(first_frame(inputs, outcome.notes.append))
            outcome.point = Point.of(settings, report, read_timing(args, program, inputs))
        except RowcastError as error:
            kind = LimitError if isinstance(error, LimitError) else RowcastError
            outcome.point, outcome.error = Point(settings, error=str(error)), kind(str(error))
    outcome.files = list(guard.inputs.values())
    return outcome


def _with_accuracy(outcomes: list[_Outcome]) -> list[Point]:
    """Against the first point in fp32, if there is one."""
    exact = (x.outputs for x in outcomes if x.outputs and x.point.settings["precision"] == "fp32")
    reference, points = next(exact, None), []
    for outcome in outcomes:
        differences = (
            metrics.compare([outcome.outputs], [reference]) if reference and outcome.outputs else []
        )
        snr = min((each.snr for each in differences), default=math.inf)
        is_shown = math.isfinite(snr) and outcome.point.settings["precision"] != "fp32"
        points.append(replace(outcome.point, snr=snr if is_shown else None))
    return points
