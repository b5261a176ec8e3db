"""Charging cycles to layers, and recording why the core stops."""

from rowcast.dsp_sim.core.records import Core, Plan, Stall, Status

STALL_KINDS = len(Stall)


def stall_until(core: Core, cycle: int, cause: int) -> None:
    if cycle > core.now:
        core.stalls[core.layer * STALL_KINDS + cause] += cycle - core.now
        core.now = cycle


def stop(core: Core, status: int, value: int, detail: int) -> None:
    """End the run after this bundle. Its first fault is the one reported."""
    if core.status <= Status.RETURNED:
        core.status = status
        core.fault_cycle = core.now
        core.fault_value = value
        core.fault_detail = detail


def enter_layer(core: Core, layer: int) -> None:
    core.layer = layer
    if core.layer_changes < core.log_capacity:
        moment = core.layer_log[core.layer_changes]
        moment.number = layer
        moment.cycle = core.now
    core.layer_changes += 1


def charge(core: Core, plan: Plan, cycles: int) -> None:
    counters = core.counters[core.layer]
    counters.cycles += cycles
    counters.bundles += 1
    counters.instructions += plan.instructions
    counters.scalar += plan.scalar
    counters.memory += plan.memory
    counters.multiply += plan.multiply
    counters.alu += plan.alu
    counters.multiplies += plan.multiplies
    counters.macs += plan.macs
