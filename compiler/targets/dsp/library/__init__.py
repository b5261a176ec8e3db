"""`--library`: a build that calls the handwritten routines of asm/, an operator at a time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlir import ir

from rowcast.intrinsics.assembly import Unit
from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.plan_ir import editing, write_plan
from rowcast.passes.manager import Pass
from rowcast.passes.memory.place import PLACE_BUFFERS
from rowcast.passes.settings import Settings
from rowcast.targets.dsp.library import linking
from rowcast.targets.dsp.library.binding import Pending, complete
from rowcast.targets.dsp.library.builder import LibraryFormer
from rowcast.targets.dsp.library.placement import Placement, set_aside_parameters
from rowcast.targets.dsp.library.ports import copy_small_ports
from rowcast.targets.dsp.lowering.pipeline import dsp_passes


class Library:
    """One build. Its two passes share the calls, which the IR holds only by name."""

    def __init__(self, machine: Machine, own_files: Sequence[Path] = ()) -> None:
        linking.check_machine(machine)
        self.machine = machine
        self.compiled_layers: list[str] = []
        """The layers for which some kernel had to be compiled."""
        self._own = [linking.assemble_own(path, machine) for path in own_files]
        self._calls: list[Pending] = []
        self._symbols: set[str] = set()

    def passes(self) -> list[Pass]:
        """The compiler's lowering, with calls in place of the kernels that have routines."""
        form = Pass("form-calls", "Call a routine for each operator that has one.", self._form)
        passes = dsp_passes(form)
        completion = Pass("complete-calls", "Place weights, and tile each call.", self._complete)
        passes.insert(passes.index(PLACE_BUFFERS) + 1, completion)
        return passes

    def units(self) -> list[Unit]:
        """The routines that the program calls, to be linked with it."""
        return linking.units_for(self._symbols, self.machine, self._own)

    def _form(self, module: ir.Module, settings: Settings) -> None:
        own = {name for unit in self._own for name in unit.exports}
        former = LibraryFormer(module, settings, own)
        plan = former.plan()
        if not self.machine.flat_memory:
            copy_small_ports(plan, self.machine)
        calls = former.storage.calls
        self._calls = [calls[run] for run in plan.runs() if run in calls]
        self.compiled_layers = sorted({run.layer for run in plan.runs() if run not in calls})
        plan.steps.append(set_aside_parameters(self._calls, self.machine))
        write_plan(module, plan)

    def _complete(self, module: ir.Module, settings: Settings) -> None:
        with editing(module) as plan:
            plan.steps.pop()  # the room that was set aside for parameters
            runs = [run for run in plan.runs() if isinstance(run.kernel, str)]
            # The plan has been through the IR, so its runs are new objects, in the same order.
            pending = [replace(call, run=run) for run, call in zip(runs, self._calls, strict=True)]
            self._symbols = complete(Placement(plan, pending, settings).decide())
