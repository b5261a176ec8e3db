"""What the cost model and the code generator both need to know of a nest's accumulation."""

from dataclasses import dataclass

from rowcast.dialects.types import DType
from rowcast.passes.hardware.isa import Dot, Operation, VectorISA
from rowcast.passes.plan.nest import Nest
from rowcast.support.integers import ceil_div

# The reductions that have one operation across all the lanes of a vector.
_ACROSS_LANES = {
    "add": Operation.ADD_LANES,
    "maximum": Operation.MAXIMUM_LANES,
    "minimum": Operation.MINIMUM_LANES,
}


@dataclass(frozen=True)
class Reduction:
    kind: str
    dtype: DType
    inputs: tuple[int, ...]
    """The nodes that each step takes in: two factors of a sum of products, or else one term."""
    elements: Dot | None
    """The narrow types, if the factors are words."""
    biased: int | None
    """The node `accumulate + bias`, if the accumulators can start from the bias."""
    bias: int | None
    scale: int | None = None
    """A third factor, which is the same for a run of terms: it multiplies their partial sum."""

    @property
    def registers(self) -> int:
        """How many registers one accumulator takes."""
        return 2 if self.elements is Dot.F16_WIDENING else 1

    @property
    def across_lanes(self) -> Operation | None:
        is_unsigned_order = self.dtype.name == "uint32" and self.kind != "add"
        return None if is_unsigned_order else _ACROSS_LANES.get(self.kind)

    def latency(self, isa: VectorISA) -> int:
        """The cycles from one step of an accumulator to its next."""
        if self.dtype.kind == "f" and self.kind in ("add", "multiply"):
            return isa.latencies.float
        if self.elements or self.kind == "multiply":
            return isa.latencies.multiply
        return isa.latencies.integer

    def chains(self, isa: VectorISA, accumulators: int, steps: int) -> int:
        """Into how many partial sums to split each accumulator, so that no step waits."""
        if self.scale is not None:
            return 1
        needed = ceil_div(self.latency(isa) * isa.multipliers, accumulators)
        return max(1, min(needed, steps // 2 if steps > 4 else steps))


def reduction_of(nest: Nest) -> Reduction | None:
    at = nest.accumulation
    if at is None:
        return None
    total = nest.body[at]
    term = nest.body[total.args[0]]
    kind = str(total.detail)
    scale = None
    if kind == "add" and term.op == "multiply" and nest.body[term.args[0]].op == "multiply":
        is_blockwise = len(nest.extents) - 1 not in nest.varies[term.args[1]]
        if is_blockwise and nest.body[term.args[1]].op == "read":
            scale, term = term.args[1], nest.body[term.args[0]]
    inputs = term.args if kind == "add" and term.op in ("multiply", "dot") else total.args
    elements = Dot(str(term.detail)) if term.op == "dot" else None

    users = [user for user, node in enumerate(nest.body) if at in node.args]
    if kind == "add" and len(users) == 1 and nest.body[users[0]].op == "add":
        others = [arg for arg in nest.body[users[0]].args if arg != at]
        # One number for all results may be there to round them, as in p + 2²³ - 2²³.
        may_round = total.dtype.kind == "f" and any(nest.body[x].op == "constant" for x in others)
        if others and not may_round and elements is not Dot.F16_NARROW:
            return Reduction(kind, total.dtype, inputs, elements, users[0], others[0], scale)
    return Reduction(kind, total.dtype, inputs, elements, None, None, scale)
