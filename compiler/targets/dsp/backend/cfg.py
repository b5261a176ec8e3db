"""The shape of a function: predecessors, natural loops, and the order of its blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from rowcast.intrinsics.opcode import Effect
from rowcast.support.integers import WORD_MASK
from rowcast.targets.dsp.backend.mir import BasicBlock, Edge, Function, Input, Value

_UNKNOWN_TRIPS = 8
"""How often a loop is assumed to run when its count is not a constant."""


@dataclass(eq=False)
class Loop:
    header: BasicBlock
    latches: list[BasicBlock]
    blocks: dict[BasicBlock, None]
    """An ordered set, which includes the blocks of inner loops."""
    entries: list[BasicBlock]
    parent: "Loop | None" = None
    children: "list[Loop]" = field(default_factory=list)
    depth: int = 1

    @property
    def latch(self) -> BasicBlock:
        return self.latches[0]

    @property
    def preheader(self) -> BasicBlock:
        return self.entries[0]

    @property
    def is_simple(self) -> bool:
        """It has one way in, from a block that leads nowhere else, and one way round."""
        return len(self.latches) == len(self.entries) == len(self.preheader.edges) == 1

    @property
    def is_counted(self) -> bool:
        latch = self.latch
        return latch.trips is not None and latch.edges[0].target is self.header

    @property
    def trips(self) -> int | None:
        """The trip count, if it is a constant."""
        count = self.latch.trips
        return count & WORD_MASK if self.is_counted and isinstance(count, int) else None

    @property
    def entry_edge(self) -> Edge:
        return self.preheader.edges[0]

    @property
    def back_edge(self) -> Edge:
        return next(edge for edge in self.latch.edges if edge.target is self.header)

    @property
    def executions(self) -> int:
        """An estimate of how often one call of the function runs the body."""
        return (self.trips or _UNKNOWN_TRIPS) * (self.parent.executions if self.parent else 1)

    def carried(self) -> Iterator[tuple[Value, Input, Input]]:
        """Each parameter of the header, with its first value and that for the next iteration."""
        starts, nexts = self.entry_edge.arguments, self.back_edge.arguments
        return zip(self.header.parameters, starts, nexts, strict=True)


@dataclass
class Shape:
    predecessors: dict[BasicBlock, list[BasicBlock]]
    loops: list[Loop]
    """Inner loops come before the loops around them."""
    innermost: dict[BasicBlock, Loop]


def traps(block: BasicBlock) -> bool:
    return not block.edges and block.ops[-1].opcode.effect is Effect.TRAP


def predecessors_of(blocks: list[BasicBlock]) -> dict[BasicBlock, list[BasicBlock]]:
    found: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}
    for block in blocks:
        for edge in block.edges:
            found[edge.target].append(block)
    return found


def reverse_postorder(
    entry: BasicBlock, rank: Callable[[BasicBlock], int] = lambda _: 0
) -> list[BasicBlock]:
    """The reachable blocks. Of two successors, the one of higher rank comes first."""

    def successors(block: BasicBlock) -> list[BasicBlock]:
        targets = [edge.target for edge in block.edges]
        return sorted(targets, key=rank, reverse=True) if len(targets) > 1 else targets

    finished, seen, stack = [], {entry}, [(entry, successors(entry))]
    while stack:
        block, waiting = stack[-1]
        if not waiting:
            finished.append(block)
            stack.pop()
        elif (target := waiting.pop()) not in seen:
            seen.add(target)
            stack.append((target, successors(target)))
    return finished[::-1]


def analyse(function: Function) -> Shape:
    """Finds the loops, and orders the blocks so that each follows those that dominate it, a loop
    stays together, and blocks that only trap stand aside."""
    blocks = reverse_postorder(function.blocks[0])
    predecessors = predecessors_of(blocks)
    position = {block: number for number, block in enumerate(blocks)}
    shape = Shape(predecessors, [], {})
    for header in reversed(blocks):
        if loop := _natural_loop(header, predecessors, position):
            _nest(loop, shape)
    for loop in reversed(shape.loops):
        loop.depth = loop.parent.depth + 1 if loop.parent else 1

    def rank(block: BasicBlock) -> int:
        if loop := shape.innermost.get(block):
            return loop.depth
        return 0 if block.edges else -1

    function.blocks = reverse_postorder(blocks[0], rank)
    position = {block: number for number, block in enumerate(function.blocks)}
    for loop in shape.loops:
        loop.blocks = dict.fromkeys(sorted(loop.blocks, key=position.__getitem__))
    return shape


def _natural_loop(
    header: BasicBlock,
    predecessors: dict[BasicBlock, list[BasicBlock]],
    position: dict[BasicBlock, int],
) -> Loop | None:
    latches = [block for block in predecessors[header] if position[block] >= position[header]]
    if not latches:
        return None
    body, waiting = {header: None}, list(latches)
    while waiting:
        block = waiting.pop()
        if position[block] < position[header]:
            return None  # The cycle has a second way in.
        if block not in body:
            body[block] = None
            waiting += predecessors[block]
    entries = [block for block in predecessors[header] if block not in body]
    return Loop(header, latches, body, entries)


def _nest(loop: Loop, shape: Shape) -> None:
    for block in loop.blocks:
        inner = shape.innermost.setdefault(block, loop)
        if inner is not loop and inner.header is block and inner.parent is None:
            inner.parent = loop
            loop.children.append(inner)
    shape.loops.append(loop)


def split_edge(function: Function, edge: Edge) -> BasicBlock:
    """Puts an empty block on an edge."""
    middle = BasicBlock(edges=[Edge(edge.target, edge.arguments)])
    edge.target, edge.arguments = middle, []
    function.blocks.append(middle)
    return middle


def split_at_layers(function: Function) -> None:
    """No bundle spans two blocks, so none then holds the instructions of two layers."""
    for block in [each for each in function.blocks if not each.kernel]:
        runs = [list(ops) for _, ops in groupby(block.ops, lambda op: op.layer)]
        for ops in reversed(runs[1:]):
            rest = BasicBlock(ops=ops)
            rest.end_like(block)
            del block.ops[-len(ops) :]
            block.jump_to(rest)
            function.blocks.insert(function.blocks.index(block) + 1, rest)


def analyse_with_preheaders(function: Function) -> Shape:
    """As `analyse`, after giving each loop a block of its own to enter from and to leave to."""
    shape = analyse(function)
    count = len(function.blocks)
    for loop in shape.loops:
        for entry in loop.entries:
            for edge in entry.edges:
                if edge.target is loop.header and len(entry.edges) > 1:
                    split_edge(function, edge)
        for edge in (*loop.latch.edges, *loop.header.edges):
            if edge.target not in loop.blocks and len(shape.predecessors.get(edge.target, ())) > 1:
                split_edge(function, edge)
    return shape if len(function.blocks) == count else analyse(function)
