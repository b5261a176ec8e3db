"""What every processor's kernels have in common."""

from collections.abc import Sequence

from rowcast.dialects.cursor import Cursor
from rowcast.passes.vectorize.generate import Generator
from rowcast.targets.native.lowering.vectors import Vectors


def open_kernel(body: Cursor, lanes: int) -> tuple[Vectors, Cursor]:
    """Where an empty function's constants go, and where its code goes."""
    end = body.op("func.return")
    start = body.before(end).integer(0).owner
    return Vectors(body.before(start), lanes), body.before(end)


class InOrder(Generator):
    """Opens the loops in the nest's own order, on which caches and shared buffers rely."""

    def _outermost_first(self, loops: Sequence[int]) -> Sequence[int]:
        return loops
