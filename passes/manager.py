"""Runs passes in order: verifies the result, and dumps, prints and times them on request."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any

from mlir import ir
from mlir.passmanager import PassManager

from rowcast.dialects.structure import is_graph
from rowcast.dialects.verify import VerificationError, verify
from rowcast.passes.dump_folder import DumpFolder
from rowcast.passes.dumps import module_text
from rowcast.passes.provenance import Listing, Provenance
from rowcast.passes.settings import Settings
from rowcast.support.terminal import StatusLine

VERIFY_EACH = "ROWCAST_VERIFY_EACH"
"""An environment variable: verify the module each time that it changes."""

Observer = Callable[[str, ir.Module], None]

# Each branch splits its block. With rollback, MLIR would log a move of every op after each branch.
SCF_TO_CF = "convert-scf-to-cf{allow-pattern-rollback=false}"


@dataclass(frozen=True)
class Pass:
    """A named change, made in place by `run(module, settings)`."""

    name: str
    summary: str
    run: Callable[[Any, Settings], None]
    after: str = "fold"
    """Of a plug-in's pass: the pass that it follows."""
    form: Callable[[ir.Module], AbstractContextManager[Any]] = nullcontext
    """Opens the module in the form that `run` takes, and writes it back afterwards."""


def upstream_pass(name: str, summary: str, pipeline: str) -> Pass:
    """A pass that runs MLIR's own, given as they are to `mlir-opt --pass-pipeline`."""

    def run(module: ir.Module, _settings: Settings) -> None:
        manager = PassManager.parse(f"builtin.module({pipeline})", module.context)
        manager.enable_verifier(False)
        manager.run(module.operation)

    return Pass(name, summary, run)


class PassRunner:
    """Takes one compilation through its stages, which it numbers."""

    def __init__(
        self,
        settings: Settings,
        dump_dir: str | PathLike[str] | None = None,
        print_after: Collection[str] = (),
        print_after_change: bool = False,
        observer: Observer | None = None,
        added: Sequence[Pass] = (),
    ) -> None:
        """`added` holds the passes of plug-ins."""
        self.settings, self.added = settings, added
        self.timings: list[tuple[str, float]] = []
        self.status = StatusLine()
        self.provenance: Provenance | None = None
        """Set once the lowering begins."""
        self.listings: dict[str, Callable[[], str]] = {}
        """By suffix, what gives the latest text in that language."""
        self._folder = None if dump_dir is None else DumpFolder(Path(dump_dir))
        self._print_after, self._print_after_change = print_after, print_after_change
        self._prints = bool(print_after or print_after_change)
        self._observer = observer
        self._previous_text = ""
        self.is_watched = bool(self._prints or dump_dir or observer)
        self._verifies_each = self.is_watched or bool(os.getenv(VERIFY_EACH))

    def expect_many_stages(self) -> None:
        """So that the dumps still sort in their order."""
        if self._folder is not None:
            self._folder.digits = 4

    def with_added(self, passes: Iterable[Pass]) -> list[Pass]:
        """Each pass, followed by those that plug-ins put after it."""
        return [
            each
            for step in passes
            for each in (step, *self.with_added(p for p in self.added if p.after == step.name))
        ]

    def run(self, module: ir.Module, passes: Iterable[Pass]) -> None:
        """Unless someone watches, passes that follow each other in one form stay in it, and the
        module is verified only after the last."""

        def form(step: Pass) -> object:
            return step if self.is_watched or step.form is nullcontext else step.form

        batches = [list(group) for _, group in groupby(passes, form)]
        for batch in batches:
            self._run_batch(module, batch)
            if self._verifies_each or batch is batches[-1]:
                self.record(batch[-1].name, module)

    def _run_batch(self, module: ir.Module, batch: Sequence[Pass]) -> None:
        with module.context, ir.Location.unknown(), ExitStack() as stack:
            with self.timed(batch[0].name):
                subject = stack.enter_context(batch[0].form(module))
            for step in batch:
                with self.timed(step.name):
                    step.run(subject, self.settings)
                if self.provenance:
                    self.provenance = self.provenance.after(step.name)
            with self.timed(batch[-1].name):
                stack.close()

    def record(self, name: str, module: ir.Module) -> None:
        """Close a stage that made or changed a module. Bad IR is dumped before it is refused."""
        if self._folder is not None:
            self._folder.write_module(name, module, None if is_graph(module) else self.provenance)
        if self._may_print(name):
            self._print(name, "//", module_text(module))
        with self.timed("verify"):
            try:
                verify(module)
            except VerificationError as error:
                raise VerificationError(f"the IR is invalid after {name}: {error}") from None
        if self._observer is not None:
            self._observer(name, module)

    def record_listing(self, listing: Listing) -> None:
        """Close a stage whose result is text, such as LLVM IR or assembly."""
        self.listings[listing.suffix] = lambda: listing.text
        if self._folder is not None:
            self._folder.write_listing(listing, self.provenance)
        if self._may_print(listing.stage):
            self._print(listing.stage, ";", listing.text)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        if not self._prints:
            self.status.show(f"compiling: {name}")
        start = time.process_time()
        try:
            yield
        finally:
            self.timings.append((name, time.process_time() - start))

    def timing_report(self) -> str:
        """CPU time by stage, in the order of first use."""
        totals: dict[str, float] = {}
        for name, seconds in self.timings:
            totals[name] = totals.get(name, 0.0) + seconds
        overall = sum(totals.values())
        rows = [*totals.items(), ("total", overall)]
        lines = [f"{t:8.3f} {t / (overall or 1):7.1%}  {name}" for name, t in rows]
        return "\n".join([" seconds   share  stage", *lines])

    def _may_print(self, name: str) -> bool:
        return self._print_after_change or name in self._print_after

    def _print(self, name: str, comment: str, text: str) -> None:
        if name in self._print_after or text != self._previous_text:
            header = f"{comment} -----// IR Dump After {name} //----- //"
            print(header, text.rstrip(), "", sep="\n", file=sys.stderr)
        self._previous_text = text
