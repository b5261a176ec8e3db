"""The cores, as the lowering sees them."""

from dataclasses import replace
from math import prod

from rowcast.passes.hardware.isa import BYTE_DOTS, StepLatencies, VectorISA
from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.generate import Generator
from rowcast.targets.cortex_m.cost import HeliumCostModel, ThumbCostModel
from rowcast.targets.cortex_m.dot_products import DotProductGenerator
from rowcast.targets.cortex_m.helium import HeliumInstructions, HeliumUnit
from rowcast.targets.cortex_m.thumb import ThumbInstructions, ThumbWithoutRounding
from rowcast.targets.firmware.core import FirmwareCore
from rowcast.targets.native.lowering.kernels import InOrder
from rowcast.targets.native.lowering.unit import Context

_WORD_BYTES = 4
_SCALAR = VectorISA(
    lanes=1,
    registers=0,
    multipliers=1,
    latencies=StepLatencies(float=1, multiply=1, integer=1),
    dots=BYTE_DOTS,
    native_functions=frozenset({"dsp.divide", "dsp.sqrt", "dsp.rsqrt"}),
)


class ScalarCore(FirmwareCore):
    prices = ThumbCostModel

    def __init__(self, rounds: bool) -> None:
        super().__init__(_SCALAR, _WORD_BYTES)
        self.scalar_instructions = ThumbInstructions if rounds else ThumbWithoutRounding


class HeliumCore(FirmwareCore):
    prices, scalar_instructions = HeliumCostModel, ThumbInstructions
    margin_bytes, negates_counts = 16, True

    def __init__(self) -> None:
        super().__init__(replace(_SCALAR, lanes=4, registers=8), _WORD_BYTES)

    def width_of(self, nest: Nest) -> int:
        is_wide = prod(nest.mapped.widths) > self.isa.lanes
        return super().width_of(nest) * (nest.move_width if is_wide else 1)

    def generator(self, nest: Nest, context: Context) -> Generator:
        if not nest.mapped.lane_order:
            return super().generator(nest, context)
        unit = HeliumUnit(nest, replace(context, instructions=HeliumInstructions))
        has_dot = any(node.op == "dot" for node in nest.body)
        return (DotProductGenerator if has_dot else InOrder)(unit, spare_registers=0)
