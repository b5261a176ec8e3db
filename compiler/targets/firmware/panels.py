"""`tile` for a chip: splits off the register block, so that its constants are packed together.

One pointer then walks them in order, with the short offsets that a load can hold.
"""

from rowcast.passes.kernels.packing import packable
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Call, Step
from rowcast.targets.native.lowering.cutting import block_size, split, trips


def _in_panels(call: Call, nest: Nest) -> list[Step]:
    walked = [nest.walks(at) for at, is_packable in enumerate(packable(nest, call)) if is_packable]
    for loop in reversed(nest.parallel_loops):
        size = block_size(nest, loop)
        is_blocked = nest.mapped.block[loop] > 1 and trips(nest, loop) > 1
        if is_blocked and not nest.extents[loop] % size and any(loop in each for each in walked):
            return [split(call, loop, size)[0]]
    return [call]


TILE = plan_pass(
    "tile",
    "Cut products into panels of one register block.",
    lambda plan, _: plan.replace_nests(_in_panels),
)
