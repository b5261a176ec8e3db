"""Moves a model's small inputs and outputs between DRAM and SRAM from `main`, as firmware would.

Their transfers then wait out the DMA's latency together, and not each in a routine of its own.
"""

from collections import Counter

from rowcast.intrinsics.machine import Machine
from rowcast.passes.plan.steps import (
    Buffer,
    Plan,
    Role,
    Space,
    Transfer,
    View,
    buffers_of,
    redirect,
    views_of,
    walk,
    written_by,
)

# Shares of the SRAM: for a port that one call could stream itself, and for all the copies.
_SMALL_SHARE, _TOTAL_SHARE = 1 / 64, 1 / 8


def copy_small_ports(plan: Plan, machine: Machine) -> None:
    uses = Counter(view.buffer for step in walk(plan.steps) for view in views_of(step))
    room = machine.sram_bytes * _TOTAL_SHARE
    copies: dict[Buffer, Buffer] = {}
    for port in sorted(plan.ports, key=lambda port: port.nbytes):
        is_worth_it = uses[port] > 1 or port.nbytes <= machine.sram_bytes * _SMALL_SHARE
        if port.role is not Role.STATE and uses[port] and is_worth_it and port.nbytes <= room:
            copies[port] = Buffer(Role.TEMPORARY, port.dtype, port.count, space=Space.SRAM)
            room -= port.nbytes + 2 * machine.vector_bytes

    loads, stores, last_write = {}, {}, {}
    for at, step in enumerate(plan.steps):
        for port in buffers_of([step]):
            if port in copies and port.role is Role.INPUT and port not in loads:
                loads[port] = Transfer(View(copies[port]), View(port), port.nbytes, (), step.layer)
        for each in walk([step]):
            if (written := written_by(each)) and written in copies:
                source = View(copies[written])
                stores[written] = Transfer(View(written), source, written.nbytes, (), step.layer)
                last_write[written] = at
    redirect(list(walk(plan.steps)), copies)
    for port in sorted(stores, key=last_write.__getitem__, reverse=True):
        plan.steps.insert(last_write[port] + 1, stores[port])
    plan.steps[:0] = loads.values()
