"""The back end's stages, in order."""

import gc
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rowcast.intrinsics.assembly import Bundle, Unit
from rowcast.intrinsics.machine import PROGRAM_BUNDLES, Machine
from rowcast.intrinsics.printer import format_unit
from rowcast.support.collector import collector_paused
from rowcast.support.errors import UnsupportedError
from rowcast.support.isolated_parse import try_isolated
from rowcast.targets.dsp.backend.cfg import split_at_layers
from rowcast.targets.dsp.backend.check.allocation import check_allocation
from rowcast.targets.dsp.backend.check.schedule import check_bundles, check_schedule
from rowcast.targets.dsp.backend.emit.allocate import allocate
from rowcast.targets.dsp.backend.emit.layout import Layout
from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.llvm.optimize import optimize
from rowcast.targets.dsp.backend.llvm.reader import read_module
from rowcast.targets.dsp.backend.loops.optimize import find_counted_loops, overlap_iterations
from rowcast.targets.dsp.backend.mir import Function
from rowcast.targets.dsp.backend.mir_printer import format_functions
from rowcast.targets.dsp.backend.prices import price_code
from rowcast.targets.dsp.backend.select.data import ConstantPool, select_global
from rowcast.targets.dsp.backend.select.function import select_function
from rowcast.targets.dsp.backend.simplify import simplify
from rowcast.targets.dsp.backend.slots import slots_of
from rowcast.targets.dsp.backend.stack import deepest_stack

Dump = Callable[[str, str], None]
"""Takes a stage's file name, such as `select.mir`, and its text."""

_RUNTIME = Path(__file__).parent / "select" / "runtime.ll"


def compile_llvm(
    text: str,
    machine: Machine,
    *,
    name: str = "module",
    dump: Dump | None = None,
    pipeline: bool = True,
    check: bool = False,
    foreign: bool = False,
    mixes_layers: bool = True,
) -> Unit:
    """Compiles a module of LLVM IR.

    `name` is for messages. Without `pipeline`, no loop is unrolled or pipelined. With `check`,
    independent checkers go over the allocation and the schedules. `foreign` is for text that may
    be damaged: at the cost of starting a process, an abort of LLVM becomes an error.
    Without `mixes_layers`, a bundle holds the instructions of one layer alone.
    """
    if foreign:
        try_isolated(optimize, text, name)
    optimized = optimize(text, name)
    if dump:
        dump("llvm-opt.ll", optimized)
    with collector_paused():
        module = read_module(optimized, name)
        generate = partial(_generate, module, machine, dump, check, mixes_layers)
        unit = generate(pipeline)
        if pipeline and sum(isinstance(item, Bundle) for item in unit.text) > PROGRAM_BUNDLES:
            # Slower code that fits the program memory is better than none.
            unit.text.clear()
            gc.collect()
            unit = generate(pipeline=False)
    if check:
        check_bundles(unit, machine)
    if dump:
        dump("schedule.s", format_unit(Unit(unit.text, [], unit.exports, unit.stack_bytes)))
    return unit


def _generate(
    module: ir.Module,
    machine: Machine,
    dump: Dump | None,
    check: bool,
    mixes_layers: bool,
    pipeline: bool,
) -> Unit:
    def show(stage: str) -> None:
        if dump:
            dump(stage, format_functions(functions))

    pool = ConstantPool()
    try:
        functions = _select(module, machine, pool)
        unit = _unit_with_data(module, machine, pool)
    except UnsupportedError as error:
        raise UnsupportedError(f"{module.name}: {error}") from None
    show("select.mir")

    for function in functions:
        find_counted_loops(function)
    show("count-loops.mir")

    slots, prices = slots_of(machine), price_code(functions)
    if pipeline and not machine.serial:
        for function in functions:
            overlap_iterations(function, slots, prices[function.name])
    show("pipeline.mir")

    frame_bytes = {}
    for function in functions:
        if not mixes_layers:
            split_at_layers(function)
        price = math.inf if machine.serial else prices[function.name]
        allocation = allocate(function, slots, price)
        if check:
            check_allocation(allocation)
            check_schedule(allocation, machine)
        layout = Layout(allocation, machine)
        unit.text += layout.text()
        frame_bytes[function.name] = layout.frame_bytes
    unit.stack_bytes = deepest_stack(functions, frame_bytes, machine)
    return unit


def _select(module: ir.Module, machine: Machine, pool: ConstantPool) -> list[Function]:
    """The module's functions, and the routines of the C library that they call."""
    functions = [select_function(each, machine, pool) for each in module.functions.values()]
    called = {callee for function in functions for callee in function.callees()}
    if missing := called - module.functions.keys():
        source = _RUNTIME.read_text()
        for routine in read_module(optimize(source, "runtime"), "runtime").functions.values():
            if routine.name in missing:
                functions.append(select_function(routine, machine, pool))
    for function in functions:
        simplify(function)
    return functions


def _unit_with_data(module: ir.Module, machine: Machine, pool: ConstantPool) -> Unit:
    defined = [each for each in module.globals.values() if each.initializer is not None]
    data = [*pool.data.values(), *(select_global(each, machine) for each in defined)]
    exports = {each.name for each in defined if not each.internal}
    exports |= {each.name for each in module.functions.values() if not each.internal}
    return Unit(data=data, exports=exports, name=module.name)
