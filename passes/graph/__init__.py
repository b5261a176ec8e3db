"""Passes on whole tensors, shared by every target."""

from rowcast.passes.cleanup import CSE, DCE
from rowcast.passes.graph.fold import FOLD
from rowcast.passes.graph.horizontal_fusion import MERGE_SIBLINGS
from rowcast.passes.graph.layout import LAYOUT
from rowcast.passes.graph.long_sums import SPLIT_SUMS
from rowcast.passes.graph.loop_fusion import MERGE_LOOPS
from rowcast.passes.graph.loops import LOOPS
from rowcast.passes.graph.ranges import RANGES
from rowcast.passes.graph.recurrence import HOIST_PRODUCTS
from rowcast.passes.graph.simplify import SIMPLIFY
from rowcast.passes.graph.sub_byte import WIDEN_SUB_BYTE
from rowcast.passes.graph.weights import FOLD_WEIGHTS
from rowcast.passes.graph.wide import EMULATE_64_BIT
from rowcast.passes.manager import Pass
from rowcast.passes.settings import Settings

CLEAN_UP = (
    DCE,
    WIDEN_SUB_BYTE,
    CSE,
    FOLD,
    SIMPLIFY,
    LOOPS,
    RANGES,
    EMULATE_64_BIT,
    HOIST_PRODUCTS,
    LAYOUT,
    FOLD_WEIGHTS,
)
"""These depend on no machine and no option, so a calibration table made after them suits all."""


def graph_passes(settings: Settings, *precision: Pass) -> list[Pass]:
    """The passes between a front end and a target, with any that choose precisions."""
    tuning = [MERGE_LOOPS, MERGE_SIBLINGS] if settings.opt_level >= 2 else []
    is_scalar = settings.opt_level == 0 or settings.hardware.isa.lanes == 1
    return [*CLEAN_UP, *precision, *tuning, *([SPLIT_SUMS] if is_scalar else [])]
