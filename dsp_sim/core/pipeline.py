"""Issuing bundles: interlocks, branches and hardware loops."""

from rowcast.dsp_sim.core.accounts import charge, enter_layer, stall_until, stop
from rowcast.dsp_sim.core.dma import wait_for_room
from rowcast.dsp_sim.core.memory import check_stack, stack_pointer
from rowcast.dsp_sim.core.primitives import execute
from rowcast.dsp_sim.core.records import CAUSE_BITS, EXIT, Core, Plan, Site, Stall, Status
from rowcast.intrinsics.machine import HARDWARE_LOOPS

NOT_TAKEN = -1


def run(core: Core) -> None:
    """Issue bundles until the program stops, or the fuel runs out and the host gets a turn."""
    while core.fuel > 0 and core.status == Status.RUNNING:
        core.fuel -= 1
        core.issued += 1
        following = issue(core, core.sites[core.pc])
        if core.status == Status.RETURNED:
            finish(core)
        elif following >= core.site_count:
            stop(core, Status.OUTSIDE_PROGRAM, following, 0)
        # On a serial machine a bundle may take no time, so bundles count against the limit too.
        if max(core.now, core.issued >> 1) > core.cycle_limit:
            stop(core, Status.CYCLE_LIMIT, 0, 0)
        if core.status == Status.RUNNING:
            core.pc = following


def issue(core: Core, site: Site) -> int:
    """Carry out one bundle, and give the number of the next."""
    plan = site.plan
    began = core.now
    layer = core.owning_layer if core.owning_layer else site.layer
    if layer != core.layer:
        enter_layer(core, layer)
    if plan.illegal:
        stop(core, Status.ILLEGAL_BUNDLE, 0, 0)
        return 0

    wait_for_operands(core, plan)
    if plan.transfers:
        wait_for_room(core, plan.transfers)
    core.branch_target = NOT_TAKEN
    stack = stack_pointer(core)
    step = plan.operations
    while step < plan.end:
        step = execute(core, step, site.text)
    if plan.moves_stack:
        check_stack(core, stack)
    if core.tracing:
        core.trace[core.traced].number = core.pc
        core.trace[core.traced].cycle = core.now
        core.traced += 1
    if core.dram_stall:
        stall_until(core, core.now + core.dram_stall, Stall.DRAM)
        core.dram_stall = 0
    mark_results(core, plan)
    core.now += plan.cycles

    following = core.branch_target
    if following != NOT_TAKEN:
        stall_until(core, core.now + core.branch_penalty, Stall.BRANCH)
    elif plan.ends_loops:
        following = end_loops(core, plan.ends_loops)
    else:
        following = core.pc + 1
    site.issues += 1
    site.cycles += core.now - began
    charge(core, plan, core.now - began)
    return following


def wait_for_operands(core: Core, plan: Plan) -> None:
    latest = 0
    step = plan.reads
    while step < plan.writes:
        latest = max(latest, core.ready[core.steps[step]])
        step += 1
    stall_until(core, latest >> CAUSE_BITS, latest & ((1 << CAUSE_BITS) - 1))


def mark_results(core: Core, plan: Plan) -> None:
    ready = core.ready
    steps = core.steps
    issued = core.now << CAUSE_BITS
    step = plan.writes
    while step < plan.operations:
        ready[steps[step]] = max(ready[steps[step]], issued + steps[step + 1])
        step += 2


def end_loops(core: Core, levels: int) -> int:
    for level in range(HARDWARE_LOOPS):
        loop = core.loops[level]
        if levels >> level & 1 and loop.count > 1:
            loop.count -= 1
            return loop.start
    return core.pc + 1


def finish(core: Core) -> None:
    """The run lasts until its last transfer ends, which that transfer's layer pays for."""
    remaining = core.dma_end - core.now
    if remaining > 0:
        if core.last_transfer_layer != core.layer:
            enter_layer(core, core.last_transfer_layer)
        stall_until(core, core.dma_end, Stall.DMA_WAIT)
        core.counters[core.layer].cycles += remaining
        core.sites[core.pc].cycles += remaining


# The table's control instructions call the functions below.


def jump(core: Core, target: int) -> None:
    core.branch_target = target


def call(core: Core, target: int) -> int:
    core.branch_target = target
    core.call_depth += 1
    if not core.owning_layer:
        core.owning_layer = core.layer
        core.owning_depth = core.call_depth
    return core.pc + 1


def return_to(core: Core, target: int) -> None:
    core.branch_target = target
    if core.call_depth == core.owning_depth:
        core.owning_layer = 0
    core.call_depth -= 1
    if target == EXIT:
        stop(core, Status.RETURNED, 0, 0)


def start_loop(core: Core, level: int, start: int, count: int) -> None:
    core.loops[level].start = start
    core.loops[level].count = count


def take_overflow(core: Core) -> int:
    flag = core.overflow
    core.overflow = 0
    return flag


def trap(core: Core, code: int) -> None:
    stop(core, Status.TRAP_INSTRUCTION, code, 0)
