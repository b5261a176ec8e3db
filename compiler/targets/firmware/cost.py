"""About how long an in-order core takes over a nest. It only ranks mappings.

This counts the instructions of a block by kind, and prices scalar code. A chip's folder prices its
vectors, and says which kinds can issue together.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod

from rowcast.passes.hardware.cost import CostModel
from rowcast.passes.hardware.isa import VectorISA
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.passes.vectorize.reduction import reduction_of
from rowcast.support.integers import ceil_div
from rowcast.targets.native.lowering.pieces import Spread, spread_of

# The instructions of a kernel, past which LLVM takes seconds over it.
_LONGEST_KERNEL = 900
# The best block takes no less than this share of the time of a plain one, four each way.
_BOUND_SHARE = 0.6
# Constants are packed by blocks only if those are all whole. Otherwise their offsets are too long.
_WITHOUT_PANELS = 1.15
_FREE_OPS = ("constant", "accumulate", "bitcast_convert")

Block = Sequence[int]


@dataclass(frozen=True)
class Demand:
    memory: float = 0
    multiply: float = 0
    permute: float = 0
    other: float = 0

    def __add__(self, more: "Demand") -> "Demand":
        return Demand(
            self.memory + more.memory,
            self.multiply + more.multiply,
            self.permute + more.permute,
            self.other + more.other,
        )

    def __mul__(self, times: float) -> "Demand":
        return Demand(
            self.memory * times, self.multiply * times, self.permute * times, self.other * times
        )

    @property
    def size(self) -> float:
        return self.memory + self.multiply + self.permute + self.other


class InOrderCostModel(CostModel):
    has_few_registers = True
    scalar_registers: int
    """Those that pointers and counters leave free."""
    code_price: float
    """The cycles that an instruction in flash is worth. Tuned on the MLPerf Tiny models."""
    trip_cycles: float
    entry_cycles: float
    """What a rolled loop takes beside its body: for each trip, and once."""

    def __init__(self, nest: Nest, packable: Sequence[bool], isa: VectorISA) -> None:
        super().__init__(nest, packable, [isa.lanes * nest.move_width])
        self.isa, self.reduction = isa, reduction_of(nest)
        self.has_dot = bool(self.reduction and self.reduction.elements)
        self._epilogue_nodes = nest.needed_by(len(nest.body) - 1)
        inputs = self.reduction.inputs if self.reduction else ()
        self._term_nodes = sorted({at for root in inputs for at in nest.needed_by(root)})
        self._costs: dict[Mapping, float] = {}
        self._loads: dict[object, Demand] = {}

    @abstractmethod
    def time(self, demand: Demand, mapping: Mapping) -> float: ...

    def can_build(self, mapping: Mapping) -> bool:
        return not mapping.lane_order

    def load(self, operand: int, mapping: Mapping) -> Demand:
        is_word = self.has_dot and operand in self.nest.term_operands
        return Demand(memory=1, other=2 if is_word else 0)

    def stores(self, mapping: Mapping, block: Block) -> Demand:
        return Demand(memory=prod(block))

    def compute(self, node: Node, mapping: Mapping) -> Demand:
        if node.op == "convert" and node.dtype.kind == self.nest.body[node.args[0]].dtype.kind:
            return Demand()
        return Demand(multiply=1) if node.op.startswith(("multiply", "fma")) else Demand(other=1)

    def advance(self, mapping: Mapping, block: Block) -> Demand:
        """The steps of the accumulators of a block."""
        return Demand(multiply=2 if self.has_dot else 1) * prod(block)

    def fold(self, mapping: Mapping, results: int) -> Demand:
        """From terms in the lanes to results."""
        return Demand(permute=2, other=1) * (
            results * (mapping.terms(self.nest.parallel) - 1).bit_length()
        )

    def fits(self, mapping: Mapping, block: Block) -> bool:
        """Whether the registers hold a block."""
        assert self.reduction
        each = 2 if self.has_dot else 1
        needed = prod(block[: self.nest.parallel]) + each * (self.held(mapping, block) + 1)
        return needed <= (self.scalar_registers if self.reduction.dtype.kind != "f" else 24)

    def held(self, mapping: Mapping, block: Block) -> int:
        """The values that wait for another use: the smaller side, or what a window slides over."""
        nest, results = self.nest, prod(block[: self.nest.parallel])
        sides = {at: self.side(at, block) for at in nest.term_operands}
        sliding = [side for at, side in sides.items() if self._slide(at, mapping, block)]
        return sum(sliding) + min((side for side in sides.values() if side < results), default=0)

    def side(self, operand: int, block: Block) -> int:
        """How many values of an operand one step of a block reads."""
        return prod(block[loop] for loop in self.nest.walks(operand) if loop < self.nest.parallel)

    def spread(self, operand: int, mapping: Mapping) -> Spread:
        """Where the elements of an operand's first vector lie."""
        nest, is_term = self.nest, operand in self.nest.term_operands
        counts = tuple(map(min, nest.extents, mapping.lanes))
        if not is_term:
            counts = counts[: nest.parallel] + (1,) * len(nest.reduced_loops)
        return spread_of(
            mapping, nest.operands[operand].strides, counts, is_term and mapping.word > 1
        )

    def cycles(self, mapping: Mapping, extents: Sequence[int] | None = None) -> float:
        return (
            self._measure(mapping)[0] * prod(extents or self.nest.extents) / prod(self.nest.extents)
        )

    def cost(self, mapping: Mapping) -> float:
        if mapping not in self._costs:
            self._costs[mapping] = self._cost(mapping)
        return self._costs[mapping]

    def _cost(self, mapping: Mapping) -> float:
        is_plain = prod(mapping.block) == 1
        if self.reduction and not is_plain and not self.fits(mapping, mapping.block):
            return float("inf")
        cycles, code = self._measure(mapping)
        columns = {
            loop
            for at in self.nest.term_operands
            if self.packable[at]
            for loop in self.nest.walks(at)
        }
        for loop in columns.intersection(self.nest.parallel_loops):
            size = mapping.lanes[loop] * mapping.block[loop]
            if size < self.nest.extents[loop] and self.nest.extents[loop] % size:
                cycles *= _WITHOUT_PANELS
        return (
            cycles + self.code_price * code if is_plain or code <= _LONGEST_KERNEL else float("inf")
        )

    def bound(self, mapping: Mapping) -> float:
        counts = map(ceil_div, self.nest.extents, mapping.lanes)
        plain = replace(mapping, block=tuple(min(count, 4) for count in counts))
        return self._measure(plain)[0] * _BOUND_SHARE

    def step(self, mapping: Mapping, block: Block) -> Demand:
        """One trip of the reduced loops."""
        return self._work(self._term_nodes, mapping, block) + self.advance(mapping, block)

    def _measure(self, mapping: Mapping) -> tuple[float, float]:
        """The cycles, and the instructions of code."""
        nest, cycles, code = self.nest, 0.0, 0.0
        unrollings = list(self._blocks(mapping, nest.reduced_loops)) if self.reduction else []
        entries = self._entries(mapping)
        for block, times in self._blocks(mapping, nest.parallel_loops):
            ending = self._epilogue(mapping, block)
            each = self.time(ending, mapping) + self.trip_cycles * (times > 1)
            code += ending.size
            for unrolled, trips in unrollings:
                demand = self.step(mapping, (*block, *unrolled))
                each += trips * (self.time(demand, mapping) + self.trip_cycles * (trips > 1))
                code += demand.size
            if entries:
                each += entries * self.entry_cycles + self.time(Demand(other=prod(block)), mapping)
            cycles += times * each
        return cycles, code

    def _entries(self, mapping: Mapping) -> int:
        """How often one block starts a rolled loop."""
        entries, outer = 0, 1
        for loop in self.nest.reduced_loops:
            trips = self.nest.extents[loop] // (mapping.lanes[loop] * mapping.block[loop])
            if trips > 1:
                entries, outer = entries + outer, outer * trips
        return entries

    def _blocks(self, mapping: Mapping, loops: Sequence[int]) -> Iterator[tuple[Block, int]]:
        """The whole block and those at the edges, each with how often it runs."""
        choices = []
        for loop in loops:
            lanes, size = mapping.lanes[loop], mapping.block[loop]
            trips, rest = divmod(self.nest.extents[loop], lanes * size)
            choices.append(
                [(size, trips)] * (trips > 0) + [(ceil_div(rest, lanes), 1)] * (rest > 0)
            )
        for choice in product(*choices):
            yield [size for size, _ in choice], prod(times for _, times in choice)

    def _epilogue(self, mapping: Mapping, block: Block) -> Demand:
        nest = self.nest
        vectors, folded = (
            [*block, *[1] * len(nest.reduced_loops)],
            mapping.after_folding(nest.parallel),
        )
        for loop in mapping.fold_along:
            vectors[loop] = ceil_div(block[loop], mapping.terms(nest.parallel))
        work = self._work(self._epilogue_nodes, folded, vectors) + self.stores(folded, vectors)
        return work + self.fold(mapping, prod(block)) if self.reduction else work

    def _work(self, nodes: Sequence[int], mapping: Mapping, block: Block) -> Demand:
        total = Demand()
        for at in nodes:
            node, count = (
                self.nest.body[at],
                float(prod(block[loop] for loop in self.nest.varies[at])),
            )
            if node.op == "read":
                key = node.operand, mapping.lanes, mapping.lane_order
                if key not in self._loads:
                    self._loads[key] = self.load(node.operand, mapping)
                if slide := self._slide(node.operand, mapping, block):
                    count *= (sum(slide) - 1) / prod(slide)
                total += self._loads[key] * count
            elif node.op not in _FREE_OPS:
                total += self.compute(node, mapping) * count
        return total

    def _slide(self, operand: int, mapping: Mapping, block: Block) -> tuple[int, int] | None:
        """The sizes of a parallel and a reduced loop that walk the same elements."""
        nest, strides = self.nest, self.nest.operands[operand].strides
        for one, other in product(nest.parallel_loops, nest.reduced_loops):
            step = strides[one] * mapping.lanes[one]
            if block[one] > 1 < block[other] and step == strides[other] * mapping.lanes[other] != 0:
                return block[one], block[other]
        return None
