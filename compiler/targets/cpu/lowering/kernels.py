"""`row-broadcast` for a processor: lowers every kernel to loops of `vector` ops."""

from collections.abc import Sequence

from rowcast.dialects.cursor import Cursor
from rowcast.passes.kernels.nest_ir import kind_of
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Plan
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.generate import Generator
from rowcast.passes.vectorize.region import Pointer, Region
from rowcast.targets.cpu.lowering.core import Core
from rowcast.targets.cpu.lowering.functions import internal_function
from rowcast.targets.cpu.lowering.threads import shares_of, write_fork
from rowcast.targets.cpu.lowering.unit import HostUnit, width_of, with_tables
from rowcast.targets.cpu.lowering.vectors import Vectors


def row_broadcast(core: Core, plan: Plan, _settings: Settings) -> None:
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


def _write_kernel(top: Cursor, name: str, nest: Nest, core: Core) -> None:
    body, bases = internal_function(top, name, len(nest.operands))
    end = body.op("func.return")
    start = body.before(end).integer(0).owner
    vectors = Vectors(body.before(start), width_of(nest))
    region = Region(body.before(end), tuple(Pointer(base, 1) for base in bases))
    _InOrder(HostUnit(nest, core, vectors), spare_registers=0).generate(region)


class _InOrder(Generator):
    """Opens the loops in the nest's own order, which `tile` has chosen for the caches."""

    def _outermost_first(self, loops: Sequence[int]) -> Sequence[int]:
        return loops
