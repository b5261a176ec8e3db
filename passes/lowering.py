"""The passes from a tensor graph to the LLVM dialect, in order."""

from rowcast.passes.kernels.form import FORM_KERNELS
from rowcast.passes.llvm.convert import CONVERT_TO_LLVM
from rowcast.passes.llvm.entry import LOWER_MAIN
from rowcast.passes.manager import Pass
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.memory.dma import PLAN_DMA
from rowcast.passes.memory.place import PLACE_BUFFERS
from rowcast.passes.memory.tile import TILE
from rowcast.passes.memory.waits import INSERT_WAITS
from rowcast.passes.vector.choose import CHOOSE_LANES, PACK_WEIGHTS
from rowcast.passes.vector.row_broadcast import ROW_BROADCAST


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
