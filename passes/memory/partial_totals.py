"""The kernels of a reduction that is cut into pieces, which hand on their totals in SRAM."""

from dataclasses import replace

from rowcast.passes.plan.body import Body, Node
from rowcast.passes.plan.nest import Access, Nest, row_major


def totals_of(nest: Nest) -> Access:
    """How the pieces walk the buffer of totals."""
    assert nest.accumulation is not None
    strides = row_major(nest.extents[: nest.parallel]) + (0,) * len(nest.reduced_loops)
    return Access(nest.body[nest.accumulation].dtype, strides)


def piece_of(nest: Nest, opens: bool, closes: bool) -> tuple[Nest, list[int]]:
    """All pieces but the first resume from the totals, and only the last has the epilogue.

    Also gives the operands that the piece keeps, where the totals come after the nest's own.
    """
    totals = len(nest.operands)
    body, ends = Body(), []

    def place(node: Node) -> int:
        position = body.add(node)
        if node.op == "accumulate":
            if not opens:
                earlier = body.add(Node("read", (), node.dtype, totals))
                position = body.add(Node(str(node.detail), (position, earlier), node.dtype))
            ends.append(position)
        return position

    result = body.extend(nest.body, place)
    nodes = body.finish(result if closes else ends[0])
    written = totals - 1 if closes else totals
    kept = [*sorted({node.operand for node in nodes if node.op == "read"} - {written}), written]
    nodes = tuple(
        replace(node, detail=kept.index(node.operand)) if node.op == "read" else node
        for node in nodes
    )
    operands = (*nest.operands, totals_of(nest))
    return replace(nest, operands=tuple(operands[at] for at in kept), body=nodes), kept
