"""Common subexpressions and dead code. IRDL ops carry no traits, so MLIR's passes skip them."""

from collections import ChainMap
from collections.abc import Callable, Hashable

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.dsp import OPS
from rowcast.dialects.read import Op, Value
from rowcast.passes.manager import Pass

CONTROL_FLOW = frozenset({"scf.for", "scf.while", "scf.if"})
TERMINATORS = frozenset({"scf.yield", "scf.condition"})
COMMUTATIVE = frozenset(
    f"dsp.{name}" for name in ("add", "multiply", "maximum", "minimum", "and", "or", "xor")
)


Listener = Callable[..., None]
"""Is given the values that have gained or lost a use."""


def unheard(*_values: Value) -> None:
    pass


def is_pure(op: Op) -> bool:
    """Whether an op does nothing but give its results."""
    name = op.name
    if name in CONTROL_FLOW:
        inner = (nested for block in read.blocks_of(op) for nested in read.ops_in(block))
        return all(nested.name in TERMINATORS or is_pure(nested) for nested in inner)
    return OPS[name].has_result if name in OPS else name == "arith.constant"


def is_dead(op: Op) -> bool:
    return not any(map(read.is_used, read.results_of(op))) and is_pure(op)


def dce(root: ir.Module | Op, changed: Listener = unheard) -> None:
    """Erase every pure op whose results nothing uses."""
    for block in read.blocks_of(root.operation):
        for op in reversed(read.ops_in(block)):
            if is_dead(op):
                operands = read.operands_of(op)
                op.erase()
                changed(*operands)
            elif len(op.regions):
                dce(op, changed)


def cse(root: ir.Module | Op, changed: Listener = unheard) -> None:
    """Replace each op by an equal one that comes before it."""
    for block in read.blocks_of(root.operation):
        _merge_in(block, ChainMap(), changed)


def _merge_in(block: ir.Block, seen: ChainMap[Hashable, Op], changed: Listener) -> None:
    for op in read.ops_in(block):
        name = op.name
        if name in CONTROL_FLOW:
            for inner in read.blocks_of(op):
                _merge_in(inner, seen.new_child(), changed)
        elif name in OPS or name == "arith.constant":
            first = seen.setdefault(_meaning(op), op)
            if first is not op:
                for result, equal in zip(op.results, first.results, strict=True):
                    result.replace_all_uses_with(equal)
                operands = read.operands_of(op)
                op.erase()
                changed(*operands, *first.results)
        elif len(op.regions):
            cse(op, changed)


def _meaning(op: Op) -> Hashable:
    operands = (frozenset if op.name in COMMUTATIVE else tuple)(read.operands_of(op))
    attributes = [named.attr for named in read.items_of(op.attributes)]
    return op.name, operands, *attributes, *op.results.types


CSE = Pass("cse", "Compute equal expressions once.", lambda module, _: cse(module))
DCE = Pass("dce", "Erase ops whose results are not used.", lambda module, _: dce(module))
