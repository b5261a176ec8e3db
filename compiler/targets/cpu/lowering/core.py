"""A processor's core, as the shared passes see it."""

from collections.abc import Sequence

from rowcast.passes.hardware import Hardware
from rowcast.passes.hardware.isa import BYTE_DOTS, StepLatencies, VectorISA
from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.plan.nest import Nest
from rowcast.targets.cpu.lowering.cost import OutOfOrderCostModel

# The line and the caches that nearly every current core has at least.
MEMORY = MemoryModel(alignment=64, dram_bytes=1 << 62, cache_bytes=(32 << 10, 512 << 10))
# As on Skylake, Zen 3 and Neoverse N1.
_MULTIPLIERS, _LATENCIES = 2, StepLatencies(float=4, multiply=1, integer=1)
_NATIVE_FUNCTIONS = frozenset({"dsp.divide", "dsp.sqrt", "dsp.rsqrt"})


class Core(Hardware):
    def __init__(self, lanes: int, registers: int, threads: int = 1, vscale: int = 0) -> None:
        """On SVE, `vscale` is the vectors' length in units of 128 bits."""
        # Adding the products of pairs takes shuffles, which are slow on SVE.
        dots = frozenset() if vscale else BYTE_DOTS
        self.isa = VectorISA(
            lanes, registers, _MULTIPLIERS, _LATENCIES, dots, native_functions=_NATIVE_FUNCTIONS
        )
        self.memory, self.threads, self.vscale = MEMORY, threads, vscale

    def cost_model(self, nest: Nest, packable: Sequence[bool] = ()) -> OutOfOrderCostModel:
        return OutOfOrderCostModel(nest, packable, self.isa, is_scalable=self.vscale > 0)
