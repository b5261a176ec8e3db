"""What makes a bundle illegal. The assembler refuses such a bundle, and the core traps on it."""

from collections import Counter

from rowcast.intrinsics.assembly import Bundle
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Effect, Resource

_RESOURCES = {
    Resource.SCALAR: "scalar slots",
    Resource.BRANCH: "branches",
    Resource.DIVIDER: "dividers",
    Resource.MEMORY: "memory slots",
    Resource.STORE: "stores",
    Resource.MULTIPLY: "vector multiply slots",
    Resource.ALU: "vector ALU slots",
    Resource.VECTOR: "vector slots",
}


def broken_rule(bundle: Bundle, machine: Machine) -> str | None:
    """Why the bundle cannot issue on this machine, or None if it can."""
    opcodes = [instruction.opcode for instruction in bundle.instructions]
    if resource := machine.overused(opcodes):
        allowed = machine.capacity[resource]
        return f"the bundle needs more {_RESOURCES[resource]} than the {allowed} of {machine.name}"
    writes = Counter(register for entry in bundle.instructions for register in entry.writes())
    for register, count in writes.items():
        if count > 1:
            return f"the bundle writes {register} twice"
    loops = [opcode.name for opcode in opcodes if opcode.effect is Effect.LOOP]
    loops += [f"loop{level}" for level in bundle.ends_loops]
    if len(set(loops)) < len(loops):
        return "the bundle sets up a hardware loop that it also ends or sets up"
    if bundle.ends_loops and any(opcode.effect is Effect.CALL for opcode in opcodes):
        return "a call cannot end a hardware loop"
    return None
