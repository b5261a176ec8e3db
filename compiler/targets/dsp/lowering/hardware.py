"""A machine file, as the shared passes see it."""

from collections.abc import Sequence

from rowcast.intrinsics.machine import DRAM_BYTES, Machine
from rowcast.passes.hardware import Hardware
from rowcast.passes.hardware.memory import DmaEngine, MemoryModel
from rowcast.passes.plan.nest import Nest
from rowcast.targets.dsp.lowering.cost import SlotCostModel
from rowcast.targets.dsp.lowering.instructions import isa_of


class DspHardware(Hardware):
    def __init__(self, machine: Machine) -> None:
        self.machine, self.isa = machine, isa_of(machine)
        dma = None if machine.flat_memory else DmaEngine(**vars(machine.dma))
        # About half of a transfer's time is hidden behind kernels.
        price = 0.5 / dma.bytes_per_cycle if dma else 0
        self.memory = MemoryModel(
            machine.vector_bytes, DRAM_BYTES, price, machine.sram_bytes, dma, loads_overrun=True
        )

    def cost_model(self, nest: Nest, packable: Sequence[bool] = ()) -> SlotCostModel:
        return SlotCostModel(nest, self.machine, packable)
