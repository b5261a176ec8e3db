"""The passes from a tensor graph to the LLVM dialect, in order."""

from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.manager import Pass
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.memory.dma import PLAN_DMA
from rowcast.passes.memory.place import PLACE_BUFFERS
from rowcast.passes.memory.tile import TILE
from rowcast.passes.memory.waits import INSERT_WAITS
from rowcast.passes.vectorize.choose import CHOOSE_LANES, PACK_WEIGHTS
from rowcast.passes.vectorize.row_broadcast import ROW_BROADCAST
from rowcast.targets.dsp.lowering.convert import CONVERT_TO_LLVM
from rowcast.targets.dsp.lowering.entry import LOWER_MAIN


def dsp_passes(form: Pass = FORM_KERNELS) -> list[Pass]:
    """`form` makes the kernels; the library has one that calls its routines instead."""
    return [
        form,
        EXPAND_MATH,
        CHOOSE_LANES,
        PACK_WEIGHTS,
        PLACE_BUFFERS,
        TILE,
        ROW_BROADCAST,
        PLAN_DMA,
        INSERT_WAITS,
        LOWER_MAIN,
        CONVERT_TO_LLVM,
    ]
