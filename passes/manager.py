"""Runs passes in order: verifies after each, and dumps, prints and times them on request."""

import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from mlir import ir
from mlir.passmanager import PassManager

from rowcast.dialects.verify import VerificationError, verify
from rowcast.passes.dump_folder import DumpFolder
from rowcast.passes.dumps import module_text
from rowcast.passes.settings import Settings

Observer = Callable[[str, ir.Module], None]

# Each branch splits its block. With rollback, MLIR would log a move of every op after each branch.
SCF_TO_CF = "convert-scf-to-cf{allow-pattern-rollback=false}"


@dataclass(frozen=True)
class Pass:
    """A named change to a module, made in place."""

    name: str
    summary: str
    run: Callable[[ir.Module, Settings], None]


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
    ) -> None:
        self.settings = settings
        self.timings: list[tuple[str, float]] = []
        self._folder = None if dump_dir is None else DumpFolder(Path(dump_dir))
        self._print_after = print_after
        self._print_after_change = print_after_change
        self._observer = observer
        self._previous_text = ""

    def run(self, module: ir.Module, passes: Iterable[Pass]) -> None:
        for step in passes:
            with self.timed(step.name), module.context, ir.Location.unknown():
                step.run(module, self.settings)
            self.record(step.name, module)

    def record(self, name: str, module: ir.Module) -> None:
        """Close a stage that made or changed a module. Bad IR is dumped before it is refused."""
        if self._folder is not None:
            self._folder.write_module(name, module)
        if self._may_print(name):
            self._print(name, "//", module_text(module))
        with self.timed("verify"):
            try:
                verify(module)
            except VerificationError as error:
                raise VerificationError(f"the IR is invalid after {name}: {error}") from None
        if self._observer is not None:
            self._observer(name, module)

    def record_text(self, name: str, suffix: str, text: str) -> None:
        """Close a stage whose result is text, such as LLVM IR or assembly."""
        if self._folder is not None:
            self._folder.write_text(name, suffix, text)
        if self._may_print(name):
            self._print(name, "//" if suffix == ".mlir" else ";", text)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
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
