"""Decides where values will be on entry to a block that has several predecessors.

The first predecessor to be emitted decides, and the others follow. At a loop, this is where
values that it does not use are spilled and constants that it does use are hoisted.
"""

from rowcast.targets.dsp.backend import convention
from rowcast.targets.dsp.backend.cfg import Loop
from rowcast.targets.dsp.backend.emit.issuer import Issuer
from rowcast.targets.dsp.backend.emit.liveness import Liveness, LoopNeeds
from rowcast.targets.dsp.backend.emit.prepare import SPARE_AT_JOINS
from rowcast.targets.dsp.backend.emit.registers import Locations
from rowcast.targets.dsp.backend.mir import FILES, Edge, Value, by_number

_ROOM_IN_INNER_LOOPS = {"r": 2, "v": 3, "m": 1}
_ROOM_IN_OUTER_LOOPS = {"r": 6, "v": 8, "m": 2}
"""Registers that hoisted constants leave to the scheduler."""


def choose_entry(issuer: Issuer, edge: Edge, loop: Loop | None, liveness: Liveness) -> Locations:
    """`loop` is the one that starts at the edge's target, if any does."""
    block, state = edge.target, issuer.file
    live = liveness.live_in[block]
    entry = Locations()
    for file in FILES:
        parameters = [each for each in block.parameters if each.file == file]
        resident = [each for each in state.held(file) if each in live or each in issuer.pinned]
        resident.sort(key=lambda value: issuer.next_use.get(value, 0))
        if loop:
            resident = _residents_of_loop(issuer, loop, liveness, file, resident)
        capacity = len(convention.ALLOCATABLE[file]) - SPARE_AT_JOINS[file] - len(parameters)
        _assign(issuer, edge, _first(resident, capacity), parameters, entry)
    entry.saved = {value for value in live if value in state.saved or value not in entry.registers}
    return entry


def _residents_of_loop(
    issuer: Issuer, loop: Loop, liveness: Liveness, file: str, held: list[Value]
) -> list[Value]:
    """The values of one file to keep in registers, the most deserving first."""
    needs, header = liveness.loops[loop], loop.header
    if needs.calls:
        return [value for value in held if issuer.file.where[value] in convention.PRESERVED]
    live = sorted((each for each in liveness.live_in[header] if each.file == file), key=by_number)
    used = [value for value in live if value in needs.used]
    constants = _constants(needs, file)
    if header.kernel:
        used, constants = used + constants, []
    # What the loop needs for itself, were everything that it does not use out of the way.
    unused = len(live) - sum(value in needs.used for value in live)
    room = len(convention.ALLOCATABLE[file]) - (needs.pressure[file] - unused)
    if room < 0 and not header.kernel:
        used = [value for value in used if value in held]
    idle = [value for value in held if value not in needs.used]
    variables = [value for value in idle if not value.recipe]
    if loop.children:
        margin = _ROOM_IN_OUTER_LOOPS[file]
        hoisted = _first(constants, room - margin - len(variables))
    else:
        margin = _ROOM_IN_INNER_LOOPS[file]
        hoisted = _first(constants, room - margin)
    room -= len(hoisted)
    variables = _first(variables, room)
    room -= len(variables) + (0 if header.kernel else margin)
    idle_constants = [value for value in idle if value.recipe]
    return used + hoisted + variables + _first(idle_constants, room)


def _first(values: list[Value], room: int) -> list[Value]:
    return values[: max(room, 0)]


def _constants(needs: LoopNeeds, file: str) -> list[Value]:
    """The most read first."""
    constants = (each for each in needs.constants if each.file == file)
    return sorted(constants, key=needs.constants.__getitem__, reverse=True)


def _assign(
    issuer: Issuer, edge: Edge, resident: list[Value], parameters: list[Value], entry: Locations
) -> None:
    """Values stay where they are, and a parameter takes over its argument's register if it can."""
    state, chosen = issuer.file, entry.registers
    arguments = dict(zip(edge.target.parameters, edge.arguments, strict=True))
    taken = set()
    for value in (*resident, *parameters):
        source = arguments.get(value, value)
        register = state.where.get(source) if isinstance(source, Value) else None
        if register is not None and register not in taken:
            chosen[value] = register
            taken.add(register)
    for value in (*parameters, *resident):
        if value not in chosen:
            spare = [each for each in convention.ALLOCATABLE[value.file] if each not in taken]
            empty = [register for register in spare if register not in state.holder]
            hint = issuer.hints.get(value)
            chosen[value] = hint if hint in empty else issuer.best_free(empty or spare, 0)
            taken.add(chosen[value])
