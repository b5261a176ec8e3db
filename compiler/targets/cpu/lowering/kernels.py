"""`row-broadcast` for a processor: lowers every kernel to loops of `vector` ops."""

from collections.abc import Sequence

from mlir import ir

from rowcast.passes.kernels.emit import Cursor
from rowcast.passes.kernels.nest import Nest
from rowcast.passes.kernels.nest_ir import kind_of
from rowcast.passes.kernels.plan_ir import editing
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.generate import Generator
from rowcast.passes.vectorize.region import Pointer, Region
from rowcast.targets.cpu.lowering.core import Core
from rowcast.targets.cpu.lowering.functions import internal_function
from rowcast.targets.cpu.lowering.threads import shares_of, write_fork
from rowcast.targets.cpu.lowering.unit import HostUnit, width_of
from rowcast.targets.cpu.lowering.vectors import Vectors


def row_broadcast(core: Core, module: ir.Module, _settings: Settings) -> None:
    with editing(module) as plan:
        # The plan declares each name that it calls. The definitions then replace those.
        names: dict[Nest, str] = {}
        for run, nest in plan.nests():
            run.kernel = names.setdefault(nest, f"{kind_of(nest)}.{len(names)}")
    top = Cursor.at_end_of(module)
    symbols = ir.SymbolTable(module.operation)
    for nest, name in names.items():
        symbols.erase(symbols[name])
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
