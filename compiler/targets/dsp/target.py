"""The simulated DSP, as any machine file describes it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rowcast.intrinsics.linker import CodeOverflow, SramOverflow
from rowcast.intrinsics.machine import load_machine, machine_from_dict, machine_names
from rowcast.intrinsics.objects import HostObject, Object
from rowcast.intrinsics.signature import Signature
from rowcast.options import Options, StrPath
from rowcast.runtime.program import Program
from rowcast.support.errors import FormatError, LimitError, MemoryBoundError
from rowcast.targets.base import Target

if TYPE_CHECKING:
    from mlir import ir

    from rowcast.passes.hardware import Hardware
    from rowcast.passes.manager import Pass, PassRunner
    from rowcast.passes.provenance import Listing

# The lowering runs again if tiles or code do not fit, and each time that the stack's size changes.
_ATTEMPTS = 5
_KIB = 1024


class DspTarget(Target):
    kind = "dsp"
    own_options = ("library", "routines", "memory")
    counts_work = True
    has_machine_file = True

    def __init__(self, options: Options, pinned: Mapping[str, Any]) -> None:
        super().__init__(options, pinned)
        self.machine = (
            machine_from_dict(pinned, "the dump's machine")
            if pinned
            else load_machine(options.target)
        )
        self._sram_bytes = self.machine.sram_bytes
        if not pinned and options.memory is not None and options.memory < self._sram_bytes:
            usable = options.memory - options.memory % self.machine.vector_bytes
            self.machine = replace(self.machine, sram_bytes=max(usable, self.machine.vector_bytes))

    @classmethod
    def names(cls) -> Sequence[str]:
        return machine_names()

    @classmethod
    def claims(cls, name: StrPath) -> bool:
        return bool(Path(name).suffix) or os.path.lexists(name)

    @classmethod
    def describe(cls, name: StrPath) -> dict[str, Any]:
        return load_machine(name).to_dict()

    @classmethod
    def load(cls, stored: Object | HostObject) -> Program:
        from rowcast.targets.dsp.program import DspProgram

        if not isinstance(stored, Object):
            raise FormatError("the object is damaged; compile it again")
        return DspProgram(stored)

    def pin(self) -> dict[str, Any]:
        return self.machine.to_dict()

    def hardware(self) -> "Hardware":
        from rowcast.targets.dsp.lowering.hardware import DspHardware

        return DspHardware(self.machine)

    def passes(self) -> list["Pass"]:
        if self.options.library:
            from rowcast.targets.dsp.library import library_passes

            return library_passes(self.machine, self.options.routines)
        from rowcast.targets.dsp.lowering.pipeline import dsp_passes

        return dsp_passes(self.machine)

    def translate(self, module: "ir.Module", signature: Signature) -> "Listing":
        from rowcast.targets.dsp.lowering.translate import to_llvm_ir

        return to_llvm_ir(module, signature)

    def assemble(self, listing: "Listing", runner: "PassRunner") -> Program:
        from rowcast.targets.dsp.compile import make_object

        return self.load(make_object(listing, self.machine, self.options, runner))

    def compile(
        self,
        module: "ir.Module",
        signature: Signature,
        passes: Sequence["Pass"],
        runner: "PassRunner",
    ) -> Program:
        from rowcast.dialects.cursor import copy_of

        if self.machine.sram_bytes == self._sram_bytes:
            return self._with_reruns(module, signature, passes, runner)
        try:
            return self._with_reruns(copy_of(module), signature, passes, runner)
        except LimitError as error:
            least = self._least_memory(module, signature, passes, runner)
            raise MemoryBoundError(
                f"the model does not fit --memory {self.options.memory:,}; the least that would "
                f"do is --memory {least // _KIB}K",
                least,
            ) from error

    def _least_memory(
        self,
        module: "ir.Module",
        signature: Signature,
        passes: Sequence["Pass"],
        runner: "PassRunner",
    ) -> int:
        """By bisection, in whole KiB. If not even the whole SRAM would do, that is the error."""
        from rowcast.dialects.cursor import copy_of
        from rowcast.passes.manager import PassRunner

        def attempt(memory: int) -> None:
            target = DspTarget(replace(self.options.quietly(), memory=memory), {})
            own = {step.name: step for step in target.passes()}
            anew = replace(runner.settings, stack_bytes=None, is_cramped=False)
            settings = replace(anew, hardware=target.hardware())
            quiet = PassRunner(replace(settings, note=target.options.note))
            target._with_reruns(
                copy_of(module), signature, [own.get(p.name, p) for p in passes], quiet
            )

        low, high = self.machine.sram_bytes // _KIB, -(-self._sram_bytes // _KIB)
        attempt(high * _KIB)
        while high - low > 1:
            middle = min((low + high) // 2, 2 * low + 1)
            try:
                attempt(middle * _KIB)
                high = middle
            except LimitError:
                low = middle
        return high * _KIB

    def _with_reruns(
        self,
        module: "ir.Module",
        signature: Signature,
        passes: Sequence["Pass"],
        runner: "PassRunner",
    ) -> Program:
        """Memory is placed before tiles and stack are known, so large ones need a rerun."""
        from rowcast.dialects.cursor import copy_of
        from rowcast.passes.memory.arena import TileOverflow

        start = runner.provenance
        for _ in range(_ATTEMPTS - 1):
            try:
                return super().compile(copy_of(module), signature, passes, runner)
            except TileOverflow:
                if runner.settings.is_cramped:
                    raise
                runner.settings = replace(runner.settings, is_cramped=True)
            except CodeOverflow:
                if runner.settings.needs_short_code:
                    raise
                runner.settings = replace(runner.settings, needs_short_code=True)
            except SramOverflow as overflow:
                if overflow.stack_bytes <= (runner.settings.stack_bytes or 0):
                    raise
                runner.settings = replace(runner.settings, stack_bytes=overflow.stack_bytes)
                start = start and replace(start, stack_bytes=overflow.stack_bytes)
            runner.provenance = start
        return super().compile(module, signature, passes, runner)


TARGET = DspTarget
