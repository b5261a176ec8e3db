"""A core with caches that runs out of order, as the shared passes see it."""

from collections.abc import Sequence

from rowcast.passes.hardware.isa import BYTE_DOTS, StepLatencies, VectorISA
from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.plan.nest import Nest
from rowcast.targets.cpu.lowering.cost import OutOfOrderCostModel
from rowcast.targets.cpu.lowering.dots import instructions_for
from rowcast.targets.cpu.processor import vector_registers
from rowcast.targets.native.lowering.core import Core
from rowcast.targets.native.lowering.instructions import PortableInstructions
from rowcast.targets.native.processor import Processor

# The line and the caches that nearly every current core has at least.
_MEMORY = MemoryModel(
    alignment=64, dram_bytes=1 << 62, cycles_per_byte=0.1, cache_bytes=(32 << 10, 512 << 10)
)
# As on Skylake, Zen 3 and Neoverse N1.
_MULTIPLIERS, _LATENCIES = 2, StepLatencies(float=4, multiply=1, integer=1)
_NATIVE_FUNCTIONS = frozenset({"dsp.divide", "dsp.sqrt", "dsp.rsqrt"})


class CpuCore(Core):
    def __init__(self, processor: Processor, threads: int = 1) -> None:
        self.processor, self.threads, self.vscale = processor, threads, processor.sve_bits // 128
        self.instructions = instructions_for(processor)
        # Adding the products of pairs takes shuffles, which are slow on scalable vectors.
        is_scalable = self.vscale or processor.architecture == "riscv64"
        self.isa = VectorISA(
            *vector_registers(processor),
            _MULTIPLIERS,
            _LATENCIES,
            frozenset() if is_scalable else BYTE_DOTS,
            native_functions=_NATIVE_FUNCTIONS,
        )
        self.memory = _MEMORY

    def cost_model(self, nest: Nest, packable: Sequence[bool] = ()) -> OutOfOrderCostModel:
        has_dots = self.instructions is not PortableInstructions
        return OutOfOrderCostModel(nest, packable, self.isa, self.vscale > 0, has_dots)

    def needs_runtime(self, text: str) -> bool:
        return self.processor.architecture == "x86_64" and not self.processor.having(["f16c"])
