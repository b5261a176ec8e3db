"""What the cost model and the code generator both need to know of a nest's accumulation."""

from dataclasses import dataclass

from rowcast.dialects.types import DType
from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.nest import Nest
from rowcast.passes.vectorize.packed_dot import HALF, PAIRED
from rowcast.support.integers import ceil_div

# The reductions that have one instruction across all the lanes of a vector.
_ACROSS_LANES = {"add": "vsum", "maximum": "vmaxall", "minimum": "vminall"}


@dataclass(frozen=True)
class Reduction:
    kind: str
    dtype: DType
    inputs: tuple[int, ...]
    """The nodes that each step takes in: two factors of a sum of products, or else one term."""
    elements: str | None
    """The narrow types, if the factors are words."""
    biased: int | None
    """The node `accumulate + bias`, if the accumulators can start from the bias."""
    bias: int | None

    @property
    def registers(self) -> int:
        """How many registers one accumulator takes."""
        return 2 if self.elements == PAIRED else 1

    @property
    def across_lanes(self) -> str | None:
        if self.kind not in _ACROSS_LANES or (self.dtype.name == "uint32" and self.kind != "add"):
            return None
        return f"{_ACROSS_LANES[self.kind]}.{'40' if self.dtype.kind == 'f' else '32'}"

    def latency(self, machine: Machine) -> int:
        """The cycles from one step of an accumulator to its next."""
        if self.dtype.kind == "f" and self.kind in ("add", "multiply"):
            return machine.latencies.float
        if self.elements or self.kind == "multiply":
            return machine.latencies.vector_multiply
        return machine.latencies.vector_integer

    def chains(self, machine: Machine, accumulators: int, steps: int) -> int:
        """Into how many partial sums to split each accumulator, so that no step waits."""
        needed = ceil_div(self.latency(machine) * machine.slots.multiply, accumulators)
        return max(1, min(needed, steps // 2 if steps > 4 else steps))


def reduction_of(nest: Nest) -> Reduction | None:
    at = nest.accumulation
    if at is None:
        return None
    total = nest.body[at]
    term = nest.body[total.args[0]]
    kind = str(total.detail)
    inputs = term.args if kind == "add" and term.op in ("multiply", "dot") else total.args
    elements = str(term.detail) if term.op == "dot" else None

    users = [user for user, node in enumerate(nest.body) if at in node.args]
    if kind == "add" and len(users) == 1 and nest.body[users[0]].op == "add":
        others = [arg for arg in nest.body[users[0]].args if arg != at]
        if others and elements != HALF:
            return Reduction(kind, total.dtype, inputs, elements, users[0], others[0])
    return Reduction(kind, total.dtype, inputs, elements, None, None)
