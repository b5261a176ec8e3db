"""What the memory of an object for the DSP holds, by kind."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

from rowcast.intrinsics.metadata import ARENA, Buffer, read_metadata
from rowcast.intrinsics.objects import Object
from rowcast.intrinsics.signature import Signature

Memory = Mapping[str, Mapping[str, int]]
"""For each kind of memory, the bytes of each kind of content."""


def memory_of(program: Object) -> Memory:
    """Each memory's kinds sum to its size; `other` is alignment, and what linked code brings."""
    signature = program.signature or Signature()
    kinds = {port.symbol: "ports" for port in (*signature.inputs, *signature.outputs)}
    kinds |= {port.symbol: "state" for port in signature.state}
    sram = dict.fromkeys(("weights", "activations", "tiles", "state", "ports"), 0)
    dram = dict.fromkeys(("weights", "activations", "state", "ports"), 0)
    for name, symbol in program.symbols.items():
        if symbol.section.startswith((".sram", ".dram")):
            kind = kinds.get(name, "activations" if symbol.section.endswith("bss") else "weights")
            (sram if symbol.section.startswith(".sram") else dram)[kind] += symbol.size
    buffers = read_metadata(signature).buffers
    if ARENA in program.symbols and any(buffer.is_tile for buffer in buffers):
        whole = _most_at_once([buffer for buffer in buffers if not buffer.is_tile])
        sram["tiles"] = max(program.symbols[ARENA].size - whole, 0)
        sram["activations"] -= sram["tiles"]
    return {
        "sram": sram
        | {"stack": program.stack_bytes, "other": program.sram_bytes - sum(sram.values())},
        "dram": dram | {"other": program.dram_bytes - sum(dram.values())},
    }


def _most_at_once(buffers: Sequence[Buffer]) -> int:
    """Layers are numbered in the order in which they run."""
    changes: Counter[int] = Counter()
    for buffer in buffers:
        changes[min(buffer.first_layer, buffer.last_layer)] += buffer.size
        changes[max(buffer.first_layer, buffer.last_layer) + 1] -= buffer.size
    highest = max((buffer.offset + buffer.size for buffer in buffers), default=0)
    return min(max(accumulate(changes[layer] for layer in sorted(changes)), default=0), highest)


def memory_lines(memory: Memory) -> list[str]:
    return [
        f"{name.upper() if name.endswith('ram') else name}: "
        + ", ".join(f"{kind} {size:,}" for kind, size in kinds.items() if size)
        for name, kinds in memory.items()
        if any(kinds.values())
    ]
