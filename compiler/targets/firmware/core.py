"""A small in-order core. By itself it is scalar, and a chip's folder adds its vector unit."""

from collections.abc import Sequence

from rowcast.passes.hardware.isa import VectorISA
from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Call, Plan
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.generate import Generator
from rowcast.targets.firmware.cost import InOrderCostModel
from rowcast.targets.native.lowering.core import Core
from rowcast.targets.native.lowering.instructions import PortableInstructions
from rowcast.targets.native.lowering.kernels import InOrder
from rowcast.targets.native.lowering.unit import Context, NativeUnit

# Half of a 32-bit address space.
_LARGEST_RAM = 1 << 31
# Flash and RAM are scarce, so a byte of either costs far more than the time to read it.
_CYCLES_PER_BYTE = 4


class FirmwareCore(Core):
    needs_alignment = True
    negates_counts = False
    """Whether vectors shift right by shifting left by less than 0."""
    scalar_instructions: type[PortableInstructions]
    prices: type[InOrderCostModel]

    def __init__(self, isa: VectorISA, alignment: int) -> None:
        self.isa, self.memory = isa, MemoryModel(alignment, _LARGEST_RAM, _CYCLES_PER_BYTE)

    def cost_model(self, nest: Nest, packable: Sequence[bool] = ()) -> InOrderCostModel:
        return self.prices(nest, packable, self.isa)

    def width_of(self, nest: Nest) -> int:
        return self.isa.lanes if nest.mapped.lane_order else 1

    def review(self, plan: Plan, settings: Settings) -> None:
        """Tell the user what the core does badly."""

    def prepared(self, call: Call, nest: Nest) -> Nest:
        """A vector kernel, with its constants as the instructions want them."""
        return nest

    def generator(self, nest: Nest, context: Context) -> Generator:
        """`context` has the scalar instructions."""
        return InOrder(NativeUnit(nest, context), spare_registers=0)
