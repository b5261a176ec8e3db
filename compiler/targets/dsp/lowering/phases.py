"""The arithmetic of a nest's term and of its epilogue, counted once for any mapping."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rowcast.intrinsics.machine import Machine
from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.reduction import Reduction
from rowcast.targets.dsp.lowering.demand import Counter, Demand
from rowcast.targets.dsp.lowering.instructions import DOTS, DspInstructions


@dataclass
class Phase:
    operands: list[int] = field(default_factory=list)
    work: dict[frozenset[int], Demand] = field(default_factory=dict)
    """The arithmetic, by the loops along which it changes."""
    depth: int = 0
    """The latency of its longest chain of instructions."""

    def counter(self, loops: frozenset[int], machine: Machine) -> Counter:
        return Counter(machine, self.work.setdefault(loops, Demand()))

    def counting(self, loops: frozenset[int], machine: Machine) -> Arithmetic[int]:
        return Arithmetic(DspInstructions(self.counter(loops, machine)))


def term_of(nest: Nest, reduction: Reduction | None, machine: Machine) -> Phase:
    """One step of the accumulation, with what it takes in."""
    if reduction is None:
        return Phase()
    scales = [] if reduction.scale is None else [reduction.scale]
    phase = _computing([*reduction.inputs, *scales], nest, reduction, machine)
    for scale in scales:
        phase.counting(nest.varies[scale].union(nest.parallel_loops), machine).multiply_add(
            reduction.dtype, 0, 0, 0
        )
    loops = frozenset(range(len(nest.extents)))
    arithmetic, ready = phase.counting(loops, machine), phase.depth
    if reduction.elements:
        phase.depth = phase.counter(loops, machine)(DOTS[reduction.elements], ready)
    elif len(reduction.inputs) == 2:
        phase.depth = arithmetic.multiply_add(reduction.dtype, 0, ready, ready)
    else:
        phase.depth = arithmetic.combine(reduction.kind, reduction.dtype, 0, ready)
    return phase


def epilogue_of(nest: Nest, reduction: Reduction | None, machine: Machine) -> Phase:
    return _computing([len(nest.body) - 1], nest, reduction, machine)


def _computing(
    roots: Sequence[int], nest: Nest, reduction: Reduction | None, machine: Machine
) -> Phase:
    phase = Phase()
    ready: dict[int, int] = {}
    # The accumulators start from the bias, so adding it takes no instruction.
    free = reduction.biased if reduction else None
    for at in sorted({at for root in roots for at in nest.needed_by(root)}):
        node, ready[at] = nest.body[at], 0
        if node.op == "read":
            phase.operands.append(node.operand)
        elif node.op == "lookup":
            count = phase.counter(nest.varies[at], machine)
            pairs = range(max(1, len(node.table) // machine.lanes))
            ready[at] = max(count("vperm2.32", ready[node.args[0]]) for _ in pairs) + len(pairs)
        elif node.op not in ("constant", "accumulate") and at != free:
            types = [nest.body[arg].dtype for arg in node.args]
            args = [ready[arg] for arg in node.args]
            ready[at] = phase.counting(nest.varies[at], machine).apply(node, types, args)
    phase.depth = max(ready.values(), default=0)
    return phase
