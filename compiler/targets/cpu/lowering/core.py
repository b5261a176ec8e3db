"""What the lowering knows of a processor's core."""

from dataclasses import dataclass, replace
from functools import cache

from rowcast.intrinsics.machine import Machine, load_machine

MULTIPLIERS, MULTIPLY_LATENCY = 2, 4
NEON_LANES = 4


@dataclass(frozen=True)
class Core:
    """The cache sizes are those that nearly every current core has at least."""

    lanes: int
    """The 32-bit lanes of a vector register."""
    registers: int
    threads: int = 1
    vscale: int = 0
    """On SVE, the vectors' length in units of 128 bits, which the entry point checks."""
    first_cache_bytes: int = 32 << 10
    second_cache_bytes: int = 512 << 10


@cache
def machine_with(lanes: int) -> Machine:
    """A core as the shared code generator wants it described, for vectors of this many lanes."""
    flat = load_machine("ideal")
    return replace(
        flat,
        vector_bits=32 * lanes,
        slots=replace(flat.slots, multiply=MULTIPLIERS),
        latencies=replace(flat.latencies, float=MULTIPLY_LATENCY, vector_integer=1),
    )
