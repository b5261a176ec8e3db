"""The back end's stages, in order."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from rowcast.backend.check.allocation import check_allocation
from rowcast.backend.check.schedule import check_bundles, check_schedule
from rowcast.backend.emit.allocate import allocate
from rowcast.backend.emit.layout import Layout
from rowcast.backend.llvm import ir
from rowcast.backend.llvm.optimize import optimize
from rowcast.backend.llvm.reader import read_module
from rowcast.backend.loops.optimize import find_counted_loops, overlap_iterations
from rowcast.backend.mir import Function
from rowcast.backend.mir_printer import format_functions
from rowcast.backend.prices import price_code
from rowcast.backend.select.data import ConstantPool, select_global
from rowcast.backend.select.function import select_function
from rowcast.backend.simplify import simplify
from rowcast.backend.slots import slots_of
from rowcast.backend.stack import deepest_stack
from rowcast.intrinsics.assembly import Bundle, Datum, Symbol, Unit
from rowcast.intrinsics.errors import UnsupportedError
from rowcast.intrinsics.machine import PROGRAM_BUNDLES, Machine
from rowcast.intrinsics.opcode import Effect
from rowcast.intrinsics.printer import format_unit

Dump = Callable[[str, str], None]
"""Takes a stage's file name, such as `select.mir`, and its text."""

_RUNTIME = Path(__file__).parent / "select" / "runtime.ll"


def compile_llvm(
    text: str,
    machine: Machine,
    *,
    name: str = "module",
    data: Sequence[Datum] = (),
    dump: Dump | None = None,
    pipeline: bool = True,
    check: bool = False,
) -> Unit:
    """Compiles a module of LLVM IR.

    `name` is for messages, and `data` defines the module's `external` globals. Without
    `pipeline`, no loop is unrolled or pipelined. With `check`, independent checkers go over the
    allocation and the schedules.
    """

    def show(stage: str, render: Callable[[], str]) -> None:
        if dump:
            dump(stage, render())

    optimized = optimize(text, name)
    show("llvm-opt.ll", lambda: optimized)
    module, pool = read_module(optimized, name), ConstantPool()
    try:
        functions = _select(module, machine, pool)
        unit = _unit_with_data(module, machine, [*data, *pool.data.values()], name)
    except UnsupportedError as error:
        raise UnsupportedError(f"{name}: {error}") from None
    show("select.mir", lambda: format_functions(functions))

    for function in functions:
        find_counted_loops(function)
    show("count-loops.mir", lambda: format_functions(functions))

    slots, prices = slots_of(machine), price_code(functions)
    for function in functions if pipeline and not machine.serial else ():
        overlap_iterations(function, slots, prices[function.name])
    show("pipeline.mir", lambda: format_functions(functions))

    layouts = {}
    for function in functions:
        allocation = allocate(
            function, slots, math.inf if machine.serial else prices[function.name]
        )
        if check:
            check_allocation(allocation)
            check_schedule(allocation, machine)
        layouts[function.name] = Layout(allocation, machine)
        unit.text += layouts[function.name].text()
    if pipeline and sum(isinstance(item, Bundle) for item in unit.text) > PROGRAM_BUNDLES:
        # Slower code that fits the program memory is better than none.
        return compile_llvm(
            text, machine, name=name, data=data, dump=dump, pipeline=False, check=check
        )
    unit.stack_bytes = deepest_stack(layouts, machine)
    if check:
        check_bundles(unit, machine)
    show("schedule.s", lambda: format_unit(Unit(unit.text, [], unit.exports, unit.stack_bytes)))
    return unit


def _select(module: ir.Module, machine: Machine, pool: ConstantPool) -> list[Function]:
    """The module's functions, and the routines of the C library that they call."""
    functions = [select_function(each, machine, pool) for each in module.functions.values()]
    missing = {
        op.inputs[0]
        for function in functions
        for block in function.blocks
        for op in block.ops
        if op.opcode.effect is Effect.CALL
    } - {Symbol(name) for name in module.functions}
    if missing:
        source = _RUNTIME.read_text()
        for routine in read_module(optimize(source, "runtime"), "runtime").functions.values():
            if Symbol(routine.name) in missing:
                functions.append(select_function(routine, machine, pool))
    for function in functions:
        simplify(function)
    return functions


def _unit_with_data(module: ir.Module, machine: Machine, data: list[Datum], name: str) -> Unit:
    defined = [each for each in module.globals.values() if each.initializer is not None]
    unit = Unit(name=name, data=[*data, *(select_global(each, machine) for each in defined)])
    unit.exports = {datum.name for datum in data if not datum.name.startswith(".L")}
    unit.exports |= {each.name for each in defined if not each.internal}
    unit.exports |= {each.name for each in module.functions.values() if not each.internal}
    return unit
