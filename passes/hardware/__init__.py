"""What the shared passes know of a target: its vector unit, its memory and its prices."""

from collections.abc import Sequence

from rowcast.passes.hardware.cost import CostModel
from rowcast.passes.hardware.isa import VectorISA
from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.plan.nest import Nest


class Hardware:
    isa: VectorISA
    memory: MemoryModel

    def cost_model(self, nest: Nest, packable: Sequence[bool] = ()) -> CostModel:
        """Only a target that runs `choose-lanes` needs one."""
        raise NotImplementedError
