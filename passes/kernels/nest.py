"""A kernel as the passes see it: a perfect loop nest with strided operands and one result.

Products, convolutions, pooling, reductions, copies and elementwise chains all take this form, so
there is one tiler and one vectoriser. A dense layer over loops (m, n, k) is

    out[m*N + n] = max(0, bias[n] + sum over k of a[m*K + k] * w[k*N + n])

and a convolution differs only in having more loops, whose strides overlap.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from rowcast.dialects.types import F32, I32
from rowcast.dialects.types import DType as DType
from rowcast.intrinsics.errors import FormatError


@dataclass(frozen=True)
class Node:
    """One value of a kernel's body. Its arguments are the positions of earlier nodes.

    `op` is a `dsp` elementwise op, or one of:

    - `read`: an element of the operand numbered `detail`
    - `constant`: the scalar whose bytes are `detail`
    - `accumulate`: its argument, combined over the reduced loops by the op named `detail`
    - `dot`: the sum of products of the narrow elements in two 32-bit words; `detail` names them
    """

    op: str
    args: tuple[int, ...]
    dtype: DType
    detail: int | str | bytes | None = None

    @property
    def operand(self) -> int:
        assert isinstance(self.detail, int)
        return self.detail

    @property
    def value(self) -> np.generic:
        assert isinstance(self.detail, bytes)
        scalar: np.generic = np.frombuffer(self.detail, self.dtype)[0]
        return scalar


def lane_type(dtype: DType) -> DType:
    """The 32-bit type in which values of a type are computed."""
    return dtype if dtype.itemsize == 4 else F32 if dtype.kind == "f" else I32


def constant_node(value: Any, dtype: DType) -> Node:
    return Node("constant", (), dtype, np.asarray(value).astype(dtype).tobytes())


def identity(kind: str, dtype: DType) -> Node:
    """The constant that an accumulation of this kind starts from."""
    if kind in ("add", "or"):
        return constant_node(0, dtype)
    if kind == "multiply":
        return constant_node(1, dtype)
    if dtype.kind == "b":
        return constant_node(kind != "maximum", dtype)
    if kind == "and":
        return constant_node(-1, dtype)
    if dtype.kind == "f":
        return constant_node(-np.inf if kind == "maximum" else np.inf, dtype)
    limits = np.iinfo(dtype)
    return constant_node(limits.min if kind == "maximum" else limits.max, dtype)


class Body:
    """Builds a list of nodes in which equal nodes stand once."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._positions: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
        return self._positions[node]

    def extend(self, nodes: Iterable[Node], place: Callable[[Node], int] | None = None) -> int:
        """Add another body, each node through `place` if given, and return its result."""
        moved: list[int] = []
        for node in nodes:
            renumbered = replace(node, args=tuple(moved[arg] for arg in node.args))
            moved.append((place or self.add)(renumbered))
        return moved[-1]

    def finish(self, result: int) -> tuple[Node, ...]:
        """The nodes that `result` needs, with `result` last."""
        needed = {result}
        for position in range(result, -1, -1):
            if position in needed:
                needed.update(self.nodes[position].args)
        moved = {old: new for new, old in enumerate(sorted(needed))}
        return tuple(
            replace(self.nodes[old], args=tuple(moved[arg] for arg in self.nodes[old].args))
            for old in moved
        )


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
    packed: bool = False
    """A constant stored as whole vectors in lane order. Its strides step from vector to vector."""
    alignment: int = 1
    """A number of bytes of which the pointer is a multiple in every call."""
    far: bool = False
    """The kernel reaches into DRAM for it."""


@dataclass(frozen=True)
class Mapping:
    """How the loops meet the registers. `lanes` and `block` have an entry for each loop."""

    lanes: tuple[int, ...]
    """How many iterations lie side by side in one vector."""
    lane_order: tuple[int, ...]
    """The loops that fill the lanes, from the slowest to the fastest."""
    block: tuple[int, ...]
    """How many vectors one trip handles: the register block, or the unrolling of a reduction."""
    fold_along: tuple[int, ...] = ()
    """At most one loop, whose neighbouring accumulators are folded into one full vector."""

    def after_folding(self, parallel: int) -> "Mapping":
        """Where the results lie once the reduced loops have left the lanes."""
        if not self.fold_along:
            return self
        (along,) = self.fold_along
        lanes = [*self.lanes[:parallel], *[1] * (len(self.lanes) - parallel)]
        lanes[along] *= prod(self.lanes[parallel:])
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

    @property
    def fetches_rows(self) -> bool:
        """Whether this is a gather from DRAM, which queues a transfer for each row."""
        return self.is_copy and self.operands[self.body[0].operand].far and not self.output.far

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
        under = (
            []
            if self.accumulation is None
            else self.needed_by(self.body[self.accumulation].args[0])
        )
        return frozenset(self.body[at].operand for at in under if self.body[at].op == "read")

    def with_operand(self, operand: int, access: Access) -> "Nest":
        operands = (*self.operands[:operand], access, *self.operands[operand + 1 :])
        return replace(self, operands=operands)


def row_major(extents: Sequence[int], unit: int = 1) -> tuple[int, ...]:
    """The strides of a dense array."""
    strides = [unit] * len(extents)
    for axis in range(len(extents) - 2, -1, -1):
        strides[axis] = strides[axis + 1] * extents[axis + 1]
    return tuple(strides)


def ceil_div(amount: int, step: int) -> int:
    return -(-amount // step)


def round_up(amount: int, step: int) -> int:
    return ceil_div(amount, step) * step
