"""`--library`: a build that calls the handwritten routines of asm/, an operator at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mlir import ir

from rowcast.dialects.cursor import Cursor
from rowcast.intrinsics.machine import Machine
from rowcast.options import StrPath
from rowcast.passes.kernels.plan_ir import editing, write_plan
from rowcast.passes.manager import Pass, PassRunner
from rowcast.passes.settings import Settings
from rowcast.targets.dsp.library import linking
from rowcast.targets.dsp.library.binding import complete
from rowcast.targets.dsp.library.builder import LibraryBuilder
from rowcast.targets.dsp.library.carried import update_in_place
from rowcast.targets.dsp.library.placement import Placement, set_aside_parameters
from rowcast.targets.dsp.library.ports import copy_small_ports
from rowcast.targets.dsp.lowering.entry import COMPILED, ROUTINES
from rowcast.targets.dsp.lowering.pipeline import after_placement, up_to_placement


def library_passes(machine: Machine, own_files: Sequence[StrPath]) -> list[Pass]:
    """The compiler's lowering, with calls in place of the kernels that have routines."""
    linking.check_machine(machine)
    own = {name for path in own_files for name in linking.assemble_own(path, machine).exports}
    form = Pass(
        "form-calls",
        "Call a routine for each operator that has one, place the buffers, and tile each call.",
        partial(_form_calls, machine, own),
    )
    return [form, *after_placement(machine)]


def _form_calls(machine: Machine, own: set[str], module: ir.Module, settings: Settings) -> None:
    """It is one pass, as a call has no parameters for the IR until its buffers are placed."""
    builder = LibraryBuilder(module, machine, settings, own)
    plan, routines = builder.plan(), builder.storage.calls
    update_in_place(plan, routines)
    if not machine.flat_memory:
        copy_small_ports(plan, machine)
    pending = [routines[call] for call in plan.calls() if call in routines]
    compiled = sorted({call.layer for call in plan.calls() if call not in routines})
    plan.steps.append(set_aside_parameters(pending, machine))
    write_plan(plan)

    PassRunner(settings).run(module, up_to_placement(machine))
    with editing(module) as plan:
        plan.steps.pop()  # the room that was set aside for parameters
        calls = [call for call in plan.calls() if isinstance(call.kernel, str)]
        # The plan has been through the IR, so its calls are new objects, in the same order.
        pending = [replace(each, step=call) for call, each in zip(calls, pending, strict=True)]
        symbols = complete(Placement(plan, pending, machine, settings).decide())
    for key, names in ((COMPILED, compiled), (ROUTINES, sorted(symbols))):
        module.operation.attributes[key] = Cursor.at_end_of(module).strings(names)
