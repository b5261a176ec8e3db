"""How much stack a module needs."""

import graphlib

from rowcast.backend.emit.layout import Layout
from rowcast.intrinsics.machine import Machine

_SHARE_FOR_RECURSION = 8
"""Recursion has no depth that can be known, so it is given one part in this many of SRAM."""


def deepest_stack(layouts: dict[str, Layout], machine: Machine) -> int:
    """The bytes of the deepest chain of calls among these functions."""
    calls = {
        name: [callee for callee in layout.callees if callee in layouts]
        for name, layout in layouts.items()
    }
    depths: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(calls).static_order():
            below = max((depths[callee] for callee in calls[name]), default=0)
            depths[name] = layouts[name].frame_bytes + below
    except graphlib.CycleError:
        frames = sum(layout.frame_bytes for layout in layouts.values())
        return frames + machine.sram_bytes // _SHARE_FOR_RECURSION
    return max(depths.values(), default=0)
