"""Sets up the running of passes as the options ask: settings, dumps, timing and progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from os import PathLike
from pathlib import Path

from rowcast.driver.samples import sample_files
from rowcast.intrinsics.machine import load_machine
from rowcast.options import Options
from rowcast.passes.manager import PassRunner
from rowcast.passes.settings import Settings
from rowcast.support.errors import LimitError
from rowcast.support.file_guard import protect
from rowcast.support.terminal import StatusLine


def settings_of(options: Options) -> Settings:
    """For a host target the machine is the default one, which only the graph passes consult."""
    return Settings(
        machine=load_machine(options.target if options.is_dsp else Options.target),
        opt_level=options.opt_level,
        fusion=options.fusion,
        cross_scheduling=options.cross_scheduling,
        prefetch=options.prefetch,
        fp16_accumulate=options.fp16_accumulate,
        note=options.note,
    )


class Stages(PassRunner):
    """The runner of one compilation."""

    def __init__(self, options: Options) -> None:
        super().__init__(
            settings_of(options),
            options.dump_ir,
            options.print_ir_after,
            options.print_ir_after_change,
        )
        self.status = StatusLine()
        self._prints_ir = bool(options.print_ir_after or options.print_ir_after_change)
        self.is_watched = self._prints_ir or options.dump_ir is not None
        self.listings: dict[str, Callable[[], str]] = {}
        """By suffix, what gives the latest text in that language."""

    def record_text(self, name: str, suffix: str, text: str) -> None:
        self.listings[suffix] = lambda: text
        super().record_text(name, suffix, text)

    def timed(self, name: str) -> AbstractContextManager[None]:  # type: ignore[override]
        if not self._prints_ir:
            self.status.show(f"compiling: {name}")
        return super().timed(name)


@contextmanager
def watching(options: Options) -> Iterator[Stages]:
    # These are read after the first dump is written, or with some options not at all.
    protect(*options.routines)
    if isinstance(options.calibration, str | PathLike):
        protect(*sample_files(Path(options.calibration)))
    stages = Stages(options)
    try:
        yield stages
    except RecursionError as error:
        raise LimitError("the model is nested too deeply for the compiler's stack") from error
    finally:
        stages.status.clear()
    ran = dict(stages.timings)
    for name in options.print_ir_after:
        if name not in ran:
            options.note(f"no pass named {name!r} ran; these did: {', '.join(ran)}")
    if options.time_passes:
        print(stages.timing_report(), file=sys.stderr)
