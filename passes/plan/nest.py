"""A kernel as the passes see it: a perfect loop nest with strided operands and one result.

Products, convolutions, pooling, reductions, copies and elementwise chains all take this form, so
there is one tiler and one vectoriser. A dense layer over loops (m, n, k) is

    out[m*N + n] = max(0, bias[n] + sum over k of a[m*K + k] * w[k*N + n])

and a convolution differs only in having more loops, whose strides overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from rowcast.dialects.types import DType
from rowcast.passes.plan.body import Node
from rowcast.support.errors import FormatError
from rowcast.support.integers import ceil_div


@dataclass(frozen=True)
class Lookup:
    """A run-time term of an address: `stride` times the i32 that operand `operand` holds."""

    operand: int
    stride: int


@dataclass(frozen=True)
class Access:
    """How a nest walks one operand: a stride, in elements, for each loop."""

    dtype: DType
    strides: tuple[int, ...]
    lookup: Lookup | None = None
    packed: int = 0
    """Of a constant stored in lane order, the elements of a vector. Strides step between those."""
    alignment: int = 1
    """A number of bytes of which the pointer is a multiple in every call."""
    in_dram: bool = False
    """The kernel reaches into DRAM for it."""


@dataclass(frozen=True)
class Mapping:
    """How the loops meet the registers. `lanes` and `block` have an entry for each loop."""

    lanes: tuple[int, ...]
    """How many iterations one vector holds."""
    lane_order: tuple[int, ...]
    """The loops that fill the lanes, from the slowest to the fastest."""
    block: tuple[int, ...]
    """How many vectors one trip handles: the register block, or the unrolling of a reduction."""
    fold_along: tuple[int, ...] = ()
    """At most one loop, whose neighbouring accumulators are folded into one full vector."""
    word: int = 1
    """How many iterations of the last loop share each lane, as the narrow factors of a `dot`."""

    @staticmethod
    def of_lanes(nest: "Nest", widths: dict[int, int]) -> "Mapping":
        """No register block yet. `widths` counts lanes, from the slowest loop inward."""
        lanes = [widths.get(loop, 1) for loop in range(len(nest.extents))]
        lanes[-1:] = [count * nest.word for count in lanes[-1:]]
        return Mapping(tuple(lanes), tuple(widths), (1,) * len(lanes), word=nest.word)

    def in_lanes(self, counts: Sequence[int]) -> tuple[int, ...]:
        """From iterations of each loop, to the lanes that they take."""
        return (*counts[:-1], *(ceil_div(count, self.word) for count in counts[-1:]))

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """For each loop, across how many lanes it lies."""
        return self.in_lanes(self.lanes)

    @cached_property
    def lane_strides(self) -> dict[int, int]:
        """For each loop in the lanes, the distance in lanes between its iterations."""
        widths = [self.widths[loop] for loop in self.lane_order]
        return dict(zip(self.lane_order, row_major(widths), strict=True))

    @cached_property
    def spread(self) -> tuple[tuple[int, int, int, int], ...]:
        """How a vector of a `dot`'s factors holds its narrow elements.

        Each row has a loop, a count, and the elements and the iterations from one to the next.
        """
        last = len(self.lanes) - 1
        rows = [
            (loop, self.widths[loop], unit * self.word, self.word if loop == last else 1)
            for loop, unit in self.lane_strides.items()
        ]
        return (*rows, (last, self.word, 1, 1))

    def terms(self, parallel: int) -> int:
        """Over how many lanes the terms of one result lie."""
        return prod(self.widths[parallel:])

    def after_folding(self, parallel: int) -> "Mapping":
        """Where the results lie once the reduced loops have left the lanes."""
        if not self.fold_along:
            return self
        (along,) = self.fold_along
        lanes = [*self.lanes[:parallel], *[1] * (len(self.lanes) - parallel)]
        lanes[along] *= self.terms(parallel)
        order = tuple(loop for loop, width in enumerate(lanes) if width > 1)
        return Mapping(tuple(lanes), order, self.block)


@dataclass(frozen=True)
class Nest:
    """The first `parallel` loops each give a result; the rest are reduced by one `accumulate`.

    The last node of `body` is written to the last operand, which the body may also read.
    """

    extents: tuple[int, ...]
    parallel: int
    operands: tuple[Access, ...]
    body: tuple[Node, ...]
    mapping: Mapping | None = None

    @property
    def output(self) -> Access:
        return self.operands[-1]

    @property
    def mapped(self) -> Mapping:
        if self.mapping is None:
            raise FormatError("a kernel has no lanes yet; run choose-lanes first")
        return self.mapping

    @property
    def parallel_loops(self) -> range:
        return range(self.parallel)

    @property
    def reduced_loops(self) -> range:
        return range(self.parallel, len(self.extents))

    @cached_property
    def accumulation(self) -> int | None:
        """The position of the `accumulate` node."""
        return next((at for at, node in enumerate(self.body) if node.op == "accumulate"), None)

    @cached_property
    def is_copy(self) -> bool:
        return len(self.body) == 1 and self.body[0].op == "read"

    @cached_property
    def move_width(self) -> int:
        """How many elements share a lane, if the nest only copies or fills and need not widen."""
        dtype = self.output.dtype
        is_move = len(self.body) == 1 and not any(access.lookup for access in self.operands)
        return 4 // dtype.itemsize if is_move and dtype.kind != "b" else 1

    @cached_property
    def word(self) -> int:
        """How many iterations of the last loop a `dot` takes from each lane."""
        dots = (node for node in self.body if node.op == "dot")
        return next((4 // self.body[dot.args[0]].dtype.itemsize for dot in dots), 1)

    @property
    def fetches_rows(self) -> bool:
        """Whether this is a gather from DRAM, which queues a transfer for each row."""
        return (
            self.is_copy and self.operands[self.body[0].operand].in_dram and not self.output.in_dram
        )

    @cached_property
    def reads_output(self) -> bool:
        last = len(self.operands) - 1
        return any(node.op == "read" and node.operand == last for node in self.body)

    def walks(self, operand: int) -> frozenset[int]:
        """The loops along which an operand's address changes."""
        access = self.operands[operand]
        loops = frozenset(loop for loop, stride in enumerate(access.strides) if stride)
        return loops | self.walks(access.lookup.operand) if access.lookup else loops

    @cached_property
    def varies(self) -> tuple[frozenset[int], ...]:
        """For each node, the loops along which its value changes."""
        found: list[frozenset[int]] = []
        for node in self.body:
            loops = frozenset[int]().union(*(found[arg] for arg in node.args))
            if node.op == "read":
                loops = self.walks(node.operand)
            elif node.op == "accumulate":
                loops = frozenset(self.parallel_loops)
            found.append(loops)
        return tuple(found)

    def needed_by(self, root: int, known: frozenset[int] = frozenset()) -> list[int]:
        """The nodes under `root`, in order, not looking into an accumulation or a known node."""
        needed = {root}
        for position in range(root, -1, -1):
            if position in needed and position != self.accumulation and position not in known:
                needed.update(self.body[position].args)
        return sorted(needed)

    @cached_property
    def term_operands(self) -> frozenset[int]:
        """The operands that are read under the accumulation."""
        if self.accumulation is None:
            return frozenset()
        under = self.needed_by(self.body[self.accumulation].args[0])
        return frozenset(self.body[at].operand for at in under if self.body[at].op == "read")

    @cached_property
    def rereads_terms(self) -> bool:
        """Whether the epilogue reads an operand that the accumulation reads too."""
        epilogue = (self.body[at] for at in self.needed_by(len(self.body) - 1))
        return any(node.op == "read" and node.operand in self.term_operands for node in epilogue)

    @cached_property
    def lane_loops(self) -> tuple[int, ...]:
        """The loops that may share a vector: a run-time index is one scalar for all its lanes."""
        indices = [access.lookup.operand for access in self.operands if access.lookup]
        indexed = {loop for operand in indices for loop in self.walks(operand)}
        widths = Mapping.of_lanes(self, {}).in_lanes(self.extents)
        return tuple(loop for loop, width in enumerate(widths) if width > 1 and loop not in indexed)

    def bytes_along(self, operand: int, loop: int, iterations: int) -> int:
        """How far an operand's address moves over some iterations of a loop."""
        access = self.operands[operand]
        steps = iterations // self.mapped.lanes[loop] if access.packed else iterations
        return steps * access.strides[loop] * access.dtype.itemsize

    def reordered(self, order: Sequence[int]) -> "Nest":
        """The nest, which has no mapping yet, with its loops in this order."""
        operands = tuple(
            replace(access, strides=tuple(access.strides[loop] for loop in order))
            for access in self.operands
        )
        return replace(self, extents=tuple(self.extents[loop] for loop in order), operands=operands)

    def after_operands(self, first: Sequence[Access]) -> "Nest":
        """The nest with more operands in front of its own."""

        def renumbered(access: Access) -> Access:
            lookup = access.lookup and Lookup(
                access.lookup.operand + len(first), access.lookup.stride
            )
            return replace(access, lookup=lookup)

        body = tuple(
            replace(node, detail=node.operand + len(first)) if node.op == "read" else node
            for node in self.body
        )
        return replace(self, operands=(*first, *map(renumbered, self.operands)), body=body)

    def with_operand(self, operand: int, access: Access) -> "Nest":
        operands = (*self.operands[:operand], access, *self.operands[operand + 1 :])
        return replace(self, operands=operands)


def row_major(extents: Sequence[int], unit: int = 1) -> tuple[int, ...]:
    """The strides of a dense array."""
    strides = [unit] * len(extents)
    for axis in range(len(extents) - 2, -1, -1):
        strides[axis] = strides[axis + 1] * extents[axis + 1]
    return tuple(strides)
