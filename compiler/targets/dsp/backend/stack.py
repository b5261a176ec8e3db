"""How much stack a module needs."""

import graphlib

from rowcast.intrinsics.machine import Machine
from rowcast.targets.dsp.backend.mir import Function

_SHARE_FOR_RECURSION = 8
"""Recursion has no depth that can be known, so it is given one part in this many of SRAM."""


def deepest_stack(functions: list[Function], frame_bytes: dict[str, int], machine: Machine) -> int:
    """The bytes of the deepest chain of calls among these functions."""
    calls = {
        function.name: [callee for callee in function.callees() if callee in frame_bytes]
        for function in functions
    }
    depths: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(calls).static_order():
            below = max((depths[callee] for callee in calls[name]), default=0)
            depths[name] = frame_bytes[name] + below
    except graphlib.CycleError:
        return sum(frame_bytes.values()) + machine.sram_bytes // _SHARE_FOR_RECURSION
    return max(depths.values(), default=0)
