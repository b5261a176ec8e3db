"""The core, as the lowering sees it."""

from dataclasses import replace

import numpy as np

from rowcast.dialects.types import I32
from rowcast.passes.hardware.isa import BYTE_DOTS, StepLatencies, VectorISA
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Call, Plan
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.generate import Generator
from rowcast.targets.firmware.constants import content_of, set_content
from rowcast.targets.firmware.core import FirmwareCore
from rowcast.targets.hexagon.cost import HexagonCostModel, computes_floats
from rowcast.targets.hexagon.hvx import HvxInstructions, HvxUnit
from rowcast.targets.hexagon.products import HvxGenerator
from rowcast.targets.hexagon.routing import VECTOR_BYTES
from rowcast.targets.hexagon.scalar import ScalarInstructions
from rowcast.targets.native.lowering.unit import Context

_ISA = VectorISA(
    lanes=VECTOR_BYTES // 4,
    registers=32,
    multipliers=1,
    latencies=StepLatencies(float=2, multiply=1, integer=1),
    dots=BYTE_DOTS,
    has_floats=False,
)
_LAYERS_NAMED = 3


class HexagonCore(FirmwareCore):
    prices, scalar_instructions = HexagonCostModel, ScalarInstructions
    margin_bytes = 2 * VECTOR_BYTES

    def __init__(self) -> None:
        super().__init__(_ISA, VECTOR_BYTES)

    def needs_runtime(self, text: str) -> bool:
        return "half" in text

    def review(self, plan: Plan, settings: Settings) -> None:
        slow = {call.layer: None for call, nest in plan.nests() if computes_floats(nest)}
        if slow:
            names = ", ".join(map(repr, list(slow)[:_LAYERS_NAMED]))
            more = f" and {len(slow) - _LAYERS_NAMED} more" * (len(slow) > _LAYERS_NAMED)
            settings.note(f"these layers compute in floats, so on the scalar unit: {names}{more}")

    def prepared(self, call: Call, nest: Nest) -> Nest:
        """Store narrow constants in whole lanes, as it takes two permutes to widen a vector."""
        for at, access in enumerate(nest.operands):
            content, is_word = (
                content_of(call.views[at]),
                nest.word > 1 and at in nest.term_operands,
            )
            if access.packed and access.dtype.kind in "iu" and content is not None and not is_word:
                set_content(call, at, content.view(access.dtype).astype(np.int32))
                nest = nest.with_operand(at, replace(access, dtype=I32))
        return nest

    def generator(self, nest: Nest, context: Context) -> Generator:
        if not nest.mapped.lane_order:
            return super().generator(nest, context)
        return HvxGenerator(HvxUnit(nest, replace(context, instructions=HvxInstructions)))
