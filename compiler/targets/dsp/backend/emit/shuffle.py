"""Brings many values into given registers at once, as an edge, a call or a return needs."""

from collections.abc import Collection

from rowcast.targets.dsp.backend.emit.issuer import Issuer
from rowcast.targets.dsp.backend.mir import FILES, Value


def shuffle(
    issuer: Issuer,
    targets: dict[int, Value],
    live: set[Value],
    saved: Collection[Value] = (),
    operands: Collection[Value] = (),
) -> None:
    """Afterwards each target register holds its value, the `saved` values are in their slots,
    the `operands` are in registers, and the `live` values are somewhere."""
    targets = dict(targets)
    for file in FILES:
        for value in saved:
            if value.file == file:
                issuer.save(value)
        _place_operands(issuer, targets, [value for value in operands if value.file == file])
        own = {register: value for register, value in targets.items() if value.file == file}
        _clear_the_way(issuer, file, own, live)
        _fill(issuer, file, own)


def _place_operands(issuer: Issuer, targets: dict[int, Value], operands: list[Value]) -> None:
    state = issuer.file
    for value in operands:
        if value not in targets.values() and state.where.get(value) not in (None, *targets):
            targets[state.where[value]] = value
    for value in operands:
        if value not in targets.values():
            held = [state.where[each] for each in state.held(value.file)]
            spare = next(each for each in (*state.free[value.file], *held) if each not in targets)
            targets[spare] = value


def _clear_the_way(issuer: Issuer, file: str, targets: dict[int, Value], live: set[Value]) -> None:
    """Drops what is dead, and moves what merely stays alive out of the target registers."""
    state, sources = issuer.file, set(targets.values())
    for value in state.held(file):
        if value not in sources and value not in live:
            state.unbind(value)
    for value in state.held(file):
        if value not in sources and state.where[value] in targets:
            spare = [register for register in state.free[file] if register not in targets]
            if spare and not value.recipe:
                issuer.move(value, issuer.best_free(spare, 0))
            else:
                issuer.evict(value)


def _fill(issuer: Issuer, file: str, targets: dict[int, Value]) -> None:
    """A value that several registers want goes to one of them, and is copied to the others."""
    state = issuer.file
    homes: dict[Value, int] = {}
    for register, value in targets.items():
        if value not in homes or state.where.get(value) == register:
            homes[value] = register
    moving = [value for value, home in homes.items() if state.where.get(value, home) != home]
    while moving:
        unblocked = [value for value in moving if homes[value] not in state.holder]
        for value in unblocked:
            issuer.move(value, homes[value])
            moving.remove(value)
        if not unblocked:
            _break_cycle(issuer, moving)
    for value, home in homes.items():
        if value not in state.where:
            issuer.restore(value, target=home)
    stand_ins = []
    for register, value in targets.items():
        if homes[value] != register:
            stand_ins.append(Value(file))
            if value.recipe:
                issuer.restore(value, target=register, into=stand_ins[-1])
            else:
                issuer.move(value, register, into=stand_ins[-1])
    for stand_in in stand_ins:
        state.unbind(stand_in)


def _break_cycle(issuer: Issuer, moving: list[Value]) -> None:
    value = moving[0]
    if free := issuer.file.free[value.file]:
        issuer.move(value, issuer.best_free(free, 0))
    else:
        issuer.evict(value)
        moving.remove(value)
