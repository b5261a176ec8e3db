"""`row-broadcast` for a chip: lowers every kernel to loops of `vector` ops.

A function's name begins with its layer's number, for profilers and debuggers. Layers that share a
kernel each get a function that only jumps to it.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import gcd

from rowcast.dialects.cursor import Cursor
from rowcast.passes.kernels.nest_ir import kind_of
from rowcast.passes.memory.overlap import overlapping_operands
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Call, Plan, Role, View
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.region import Pointer, Region
from rowcast.targets.firmware.constants import interleaved, with_short_requantisation
from rowcast.targets.firmware.core import FirmwareCore
from rowcast.targets.native.lowering.entry import LAYERS
from rowcast.targets.native.lowering.functions import internal_function
from rowcast.targets.native.lowering.kernels import open_kernel
from rowcast.targets.native.lowering.unit import Context, with_tables

_CALLERS_OWN = (Role.INPUT, Role.OUTPUT, Role.STATE)


@dataclass(frozen=True)
class _Kernel:
    """All that the code depends on."""

    nest: Nest
    alignments: tuple[int, ...]
    with_margin: frozenset[int]
    overlapping: frozenset[int]
    followers: tuple[tuple[int, tuple[int, int]], ...]

    @property
    def arguments(self) -> list[int]:
        """The operands that have a pointer of their own."""
        return [at for at in range(len(self.nest.operands)) if at not in dict(self.followers)]


def row_broadcast(core: FirmwareCore, plan: Plan, settings: Settings) -> None:
    core.review(plan, settings)
    callers: dict[_Kernel, list[Call]] = defaultdict(list)
    layers = {"": 0}
    for call, nest in plan.nests():
        callers[_kernel_of(core, call, nest)].append(call)
        layers.setdefault(call.layer, len(layers))
    top = Cursor.at_end_of(plan.module)
    for number, (kernel, calls) in enumerate(callers.items()):
        stem = f"{kind_of(kernel.nest)}.{number}"
        for call in calls:
            call.kernel = f"layer.{layers[call.layer]}.{stem}"
            call.views = tuple(call.views[at] for at in kernel.arguments)
        names = list(dict.fromkeys(str(call.kernel) for call in calls))
        _write_kernel(top, f"shared.{stem}" if names[1:] else names[0], kernel, core)
        for name in names if names[1:] else ():
            body, pointers = internal_function(
                top, name, len(kernel.arguments), range(len(kernel.arguments))
            )
            body.call(f"shared.{stem}", pointers)
            body.op("func.return")
    plan.module.operation.attributes[LAYERS] = top.strings(list(layers))


def _kernel_of(core: FirmwareCore, call: Call, nest: Nest) -> _Kernel:
    nest = with_short_requantisation(call, nest, core.negates_counts)
    nest = core.prepared(call, nest) if nest.mapped.lane_order else nest
    nest, followers = interleaved(call, with_tables(call, nest))
    has_margin = core.margin_bytes > 0 and bool(nest.mapped.lane_order)
    return _Kernel(
        nest,
        tuple(_alignment(view, core.memory.alignment) for view in call.views),
        frozenset(
            at
            for at, view in enumerate(call.views)
            if has_margin and view.buffer.role not in _CALLERS_OWN
        ),
        overlapping_operands(call),
        tuple(followers.items()),
    )


def _alignment(view: View, of_buffers: int) -> int:
    return gcd(of_buffers, view.offset, *(step for _, step in view.terms))


def _write_kernel(top: Cursor, name: str, kernel: _Kernel, core: FirmwareCore) -> None:
    arguments, followers = kernel.arguments, dict(kernel.followers)
    overlapping = [arguments.index(at) for at in kernel.overlapping]
    body, bases = internal_function(top, name, len(arguments), overlapping)
    own = {
        at: Pointer(base, kernel.alignments[at]) for at, base in zip(arguments, bases, strict=True)
    }
    pointers = tuple(own[followers.get(at, (at,))[0]] for at in range(len(kernel.alignments)))
    vectors, cursor = open_kernel(body, core.width_of(kernel.nest))
    context = Context(core.isa, vectors, core.scalar_instructions, kernel.with_margin, followers)
    core.generator(kernel.nest, context).generate(Region(cursor, pointers))
