"""The passes from a tensor graph to the LLVM dialect for a chip, in order."""

from functools import partial

from rowcast.passes.algorithms import FAST_ALGORITHMS
from rowcast.passes.groups.for_memory import grouping_within
from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.kernels.packing import packing_pass
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.manager import Pass
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.memory.overlap import OVERLAP_BUFFERS
from rowcast.passes.precision.fp16 import EXPAND_NARROWING
from rowcast.passes.vectorize.choose import CHOOSE_LANES
from rowcast.targets.firmware.core import FirmwareCore
from rowcast.targets.firmware.kernels import row_broadcast
from rowcast.targets.firmware.panels import TILE
from rowcast.targets.native.lowering.entry import lower_main
from rowcast.targets.native.lowering.pack import packing_of
from rowcast.targets.native.lowering.translate import convert_to_llvm


def firmware_passes(core: FirmwareCore, name: str, ram_bytes: int | None) -> list[Pass]:
    """`name` begins the names of the object's functions."""
    return [
        *FAST_ALGORITHMS,
        EXPAND_NARROWING,
        FORM_KERNELS,
        EXPAND_MATH,
        CHOOSE_LANES,
        grouping_within(ram_bytes),
        TILE,
        packing_pass("Store constants in the order of their use.", partial(packing_of, core)),
        OVERLAP_BUFFERS,
        plan_pass(
            "row-broadcast", "Lower kernels to `vector` loops.", partial(row_broadcast, core)
        ),
        Pass("lower-main", "Write the functions that C calls.", partial(lower_main, core, name)),
        Pass("convert-to-llvm", "Convert everything to the LLVM dialect.", convert_to_llvm),
    ]
