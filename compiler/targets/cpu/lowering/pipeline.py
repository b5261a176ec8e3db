"""The passes from a tensor graph to the LLVM dialect for a processor, in order."""

from functools import partial

from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.manager import Pass
from rowcast.passes.memory.workspace import PLAN_WORKSPACE
from rowcast.targets.cpu.lowering.choose import choose_lanes
from rowcast.targets.cpu.lowering.core import Core
from rowcast.targets.cpu.lowering.entry import lower_main
from rowcast.targets.cpu.lowering.kernels import row_broadcast
from rowcast.targets.cpu.lowering.math import EXPAND_HOST_MATH
from rowcast.targets.cpu.lowering.pack import pack_weights
from rowcast.targets.cpu.lowering.tile import tile
from rowcast.targets.cpu.lowering.translate import convert_to_llvm


def cpu_passes(core: Core, name: str) -> list[Pass]:
    """`name` begins the names of the object's functions."""
    return [
        FORM_KERNELS,
        EXPAND_HOST_MATH,
        Pass("choose-lanes", "Pick lanes and register blocks.", partial(choose_lanes, core)),
        Pass("tile", "Cut products into panels and cache tiles.", partial(tile, core)),
        Pass("pack-weights", "Store constants in the order of their use.", pack_weights),
        PLAN_WORKSPACE,
        Pass("row-broadcast", "Lower kernels to `vector` loops.", partial(row_broadcast, core)),
        Pass("lower-main", "Write the functions that C calls.", partial(lower_main, core, name)),
        Pass("convert-to-llvm", "Convert everything to the LLVM dialect.", convert_to_llvm),
    ]
