"""What the lowering asks of a real processor, beyond what the shared passes do."""

from math import prod

from rowcast.passes.hardware import Hardware
from rowcast.passes.plan.nest import Nest
from rowcast.support.integers import power_of_two_from


class Core(Hardware):
    vscale = 0
    """On SVE, the vectors' length in units of 128 bits."""
    needs_alignment = False
    """Whether the arguments must have the memory's alignment."""
    margin_bytes = 0
    """How far a load may reach past the workspace's or the weights' last element."""

    def width_of(self, nest: Nest) -> int:
        """A kernel's vectors are as long as its lanes need. LLVM fits them to the registers."""
        return power_of_two_from(prod(nest.mapped.widths))

    def needs_runtime(self, text: str) -> bool:
        """Whether LLVM would call the functions of `runtime.ll`, for this IR."""
        return False
