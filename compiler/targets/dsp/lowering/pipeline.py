"""The passes from a tensor graph to the LLVM dialect, in order."""

from functools import partial

from rowcast.intrinsics.machine import Machine
from rowcast.passes.algorithms import FAST_ALGORITHMS
from rowcast.passes.groups.for_speed import GROUP_KERNELS
from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.kernels.packing import packing_pass
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.manager import Pass
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.memory.dma import PLAN_DMA
from rowcast.passes.memory.place import PLACE_BUFFERS
from rowcast.passes.memory.tile import TILE
from rowcast.passes.memory.waits import INSERT_WAITS
from rowcast.passes.vectorize.choose import CHOOSE_LANES
from rowcast.targets.dsp.lowering.access_patterns import packing_of
from rowcast.targets.dsp.lowering.convert import CONVERT_TO_LLVM
from rowcast.targets.dsp.lowering.entry import lower_main
from rowcast.targets.dsp.lowering.row_broadcast import row_broadcast


def dsp_passes(machine: Machine) -> list[Pass]:
    return [*FAST_ALGORITHMS, FORM_KERNELS, *up_to_placement(machine), *after_placement(machine)]


def up_to_placement(machine: Machine) -> list[Pass]:
    packing = packing_pass(
        "Transpose and pad constants into whole vectors, in lane order.",
        partial(packing_of, machine),
    )
    return [EXPAND_MATH, CHOOSE_LANES, GROUP_KERNELS, packing, PLACE_BUFFERS]


def after_placement(machine: Machine) -> list[Pass]:
    vector_code = plan_pass(
        "row-broadcast",
        "Lower kernels to loops of `vloadr`, `vload` and `vfmac`, with masked tails.",
        partial(row_broadcast, machine),
    )
    main = Pass(
        "lower-main",
        "Turn buffers into symbols, and transfers into DMA intrinsics.",
        partial(lower_main, machine),
    )
    return [TILE, vector_code, PLAN_DMA, INSERT_WAITS, main, CONVERT_TO_LLVM]
