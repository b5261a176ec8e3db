"""Moves a loop's test from its top to its bottom.

LLVM does this too, but it counts phis as code to duplicate, and so leaves alone exactly the loops
that matter most: those with many accumulators.
"""

from rowcast.targets.dsp.backend.cfg import Loop, Shape, traps
from rowcast.targets.dsp.backend.mir import BasicBlock, Edge, Function, Input, Value


def rotate_loops(function: Function, shape: Shape) -> bool:
    """Says whether any loop changed. The result needs `simplify`."""
    rotated = [loop for loop in shape.loops if _tests_first(loop, shape)]
    for loop in rotated:
        _rotate(function, loop)
    return bool(rotated)


def _tests_first(loop: Loop, shape: Shape) -> bool:
    header = loop.header
    if not loop.is_simple or header.ops or not header.branch or len(loop.latch.edges) > 1:
        return False
    exits = [edge.target for edge in header.edges if edge.target not in loop.blocks]
    leaving = _side_exits(loop)
    alone = all(len(shape.predecessors[block]) == 1 for block in (*exits, *leaving))
    return len(exits) == 1 and alone and all(map(traps, leaving))


def _side_exits(loop: Loop) -> list[BasicBlock]:
    edges = [edge for block in loop.blocks if block is not loop.header for edge in block.edges]
    return [edge.target for edge in edges if edge.target not in loop.blocks]


def _rotate(function: Function, loop: Loop) -> None:
    """The header's parameters move to a new block after the loop, where later code expects them,
    and the loop gets fresh ones."""
    header, test = loop.header, loop.header.branch
    assert test
    inside = 0 if header.edges[0].target in loop.blocks else 1
    after = BasicBlock(header.parameters, edges=[header.edges[1 - inside]])
    header.parameters = [Value(parameter.file) for parameter in after.parameters]
    header.branch, header.edges = None, [header.edges[inside]]
    fresh: dict[Input, Input] = dict(zip(after.parameters, header.parameters, strict=True))
    for block in (*loop.blocks, *_side_exits(loop)):
        block.rename(fresh)
    for source in (loop.preheader, loop.latch):
        arguments = source.edges[0].arguments
        passed: dict[Input, Input] = dict(zip(after.parameters, arguments, strict=True))
        source.branch = test.copy([passed.get(operand, operand) for operand in test.inputs])
        source.edges.insert(1 - inside, Edge(after, list(arguments)))
    function.blocks.append(after)
    outer = loop.parent
    while outer:
        outer.blocks[after] = None
        outer = outer.parent
