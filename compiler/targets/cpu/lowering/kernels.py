"""`row-broadcast` for a processor: lowers every kernel to loops of `vector` ops."""

from rowcast.dialects.cursor import Cursor
from rowcast.passes.kernels.nest_ir import kind_of
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Plan
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.region import Pointer, Region
from rowcast.targets.cpu.lowering.core import CpuCore
from rowcast.targets.cpu.lowering.threads import shares_of, write_fork
from rowcast.targets.native.lowering.functions import internal_function
from rowcast.targets.native.lowering.kernels import InOrder, open_kernel
from rowcast.targets.native.lowering.pieces import Piece
from rowcast.targets.native.lowering.unit import Context, NativeUnit, with_tables


def row_broadcast(core: CpuCore, plan: Plan, _settings: Settings) -> None:
    names: dict[Nest, str] = {}
    for call, nest in plan.nests():
        call.kernel = names.setdefault(with_tables(call, nest), f"{kind_of(nest)}.{len(names)}")
    top = Cursor.at_end_of(plan.module)
    for nest, name in names.items():
        shares = shares_of(nest, core.threads)
        if len(shares) == 1:
            _write_kernel(top, name, nest, core)
            continue
        parts: dict[Nest, str] = {}
        for share in shares:
            if share.nest not in parts:
                parts[share.nest] = f"{name}.part.{len(parts)}"
                _write_kernel(top, parts[share.nest], share.nest, core)
        write_fork(top, name, shares, parts)


def _write_kernel(top: Cursor, name: str, nest: Nest, core: CpuCore) -> None:
    body, bases = internal_function(top, name, len(nest.operands))
    vectors, cursor = open_kernel(body, core.width_of(nest))
    unit = (_ScalableUnit if core.vscale else NativeUnit)(
        nest, Context(core.isa, vectors, core.instructions)
    )
    InOrder(unit, 0).generate(Region(cursor, tuple(Pointer(base, 1) for base in bases)))


class _ScalableUnit(NativeUnit):
    def is_predicated(self, piece: Piece, lanes: int) -> bool:
        """On SVE a mask is cheaper than a shorter vector."""
        return self.nest.word == 1 and piece.in_order and 1 < piece.count < lanes
