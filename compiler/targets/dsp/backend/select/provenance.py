"""Finds the variable or argument from which each pointer of a function is derived."""

from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.mir import LOCALS

_DERIVED_FROM = {
    "getelementptr": slice(0, 1),
    "bitcast": slice(0, 1),
    "freeze": slice(0, 1),
    "select": slice(1, 3),
    "phi": slice(None),
}


def pointer_targets(function: ir.Function) -> dict[str, str | None]:
    """For each local pointer a symbol, an `%argument`, or None if it may be several or any."""
    targets: dict[str, str | None] = {
        parameter.value.name: LOCALS if parameter.by_value else parameter.value.name
        for parameter in function.parameters
    }
    users: dict[str, list[str]] = {}
    waiting = list(targets)

    def meet(name: str, target: str | None) -> None:
        if name not in targets or targets[name] not in (None, target):
            targets[name] = None if name in targets else target
            waiting.append(name)

    for block in function.blocks.values():
        for operation in block:
            if operation.type.kind != "ptr":
                continue
            if operation.opcode not in _DERIVED_FROM:
                meet(operation.result, LOCALS if operation.opcode == "alloca" else None)
                continue
            for source in operation.operands[_DERIVED_FROM[operation.opcode]]:
                if isinstance(source, ir.Local):
                    users.setdefault(source.name, []).append(operation.result)
                else:
                    meet(operation.result, target_of_constant(source))
    while waiting:
        name = waiting.pop()
        for user in users.get(name, ()):
            meet(user, targets[name])
    return targets


def target_of_constant(pointer: ir.Value) -> str | None:
    return pointer.symbol if isinstance(pointer, ir.Address) else None
