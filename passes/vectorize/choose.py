"""`choose-lanes`: maps each kernel's loops to the lanes and the registers."""

from dataclasses import replace
from functools import cache

from rowcast.passes.hardware import Hardware
from rowcast.passes.hardware.isa import Dot
from rowcast.passes.kernels.packing import packable
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.passes.plan.steps import Call, CheckOverflow, Plan, Step
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.nibbles import with_nibbles
from rowcast.passes.vectorize.packed_dot import in_words
from rowcast.passes.vectorize.saturation import with_saturation
from rowcast.passes.vectorize.search import best_mapping, plain_mapping, scalar_mapping

_PAIR_BYTES = 8


class Mapper:
    """Searches once for each distinct nest."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._search = cache(self._find)

    def mapped(self, nest: Nest, call: Call) -> Nest:
        """-O0 is scalar, and -O1 has lanes but no register block."""
        if self._settings.opt_level == 0:
            return replace(nest, mapping=scalar_mapping(nest))
        bare = with_alignment(replace(nest, mapping=None), call, self._settings.hardware)
        return replace(nest, mapping=self._search(bare, packable(nest, call)))

    def map_new(self, plan: Plan) -> None:
        """Map the kernels that have no mapping."""
        for call, nest in plan.nests():
            if nest.mapping is None:
                call.kernel = self.mapped(nest, call)

    def _find(self, nest: Nest, constants: tuple[bool, ...]) -> Mapping:
        search = best_mapping if self._settings.opt_level == 2 else plain_mapping
        return search(self._settings.hardware.cost_model(nest, constants))


def choose_lanes(plan: Plan, settings: Settings) -> None:
    mapper = Mapper(settings)
    for call, nest in plan.nests():
        if settings.opt_level > 0:
            nest = with_saturation(nest)
            nest = in_words(nest, call.views, settings.hardware.isa, settings.fp16_accumulate)
            nest = with_nibbles(call, nest)
        call.kernel = mapper.mapped(nest, call)
    plan.replace_nests(_with_sums_checked)


CHOOSE_LANES = plan_pass(
    "choose-lanes",
    "Pick each kernel's lane axes and register block, by the cost model.",
    choose_lanes,
)


def _with_sums_checked(call: Call, nest: Nest) -> list[Step]:
    if not any(node.detail == Dot.F16_NARROW for node in nest.body):
        return [call]
    return [call, CheckOverflow("a sum overflows fp16; leave out --fp16-accumulate", call.layer)]


def with_alignment(nest: Nest, call: Call, hardware: Hardware) -> Nest:
    """The nest, marked with which of this call's pointers suit a whole vector, or a pair."""
    boundaries = hardware.memory.alignment, _PAIR_BYTES, 1
    operands = tuple(
        replace(access, alignment=next(filter(view.is_aligned, boundaries)))
        for access, view in zip(nest.operands, call.views, strict=True)
    )
    return replace(nest, operands=operands)
