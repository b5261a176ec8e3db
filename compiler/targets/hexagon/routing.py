"""Moves the bytes of a vector through HVX's two butterfly networks.

LLVM's own routing takes a vector apart once a byte is wanted twice, and then gets it wrong.

A network has a stage for each bit of a byte's position, at which each position may take its
partner's byte in place of its own. `vdelta` goes from the top bit down, and `vrdelta` upward. So
a byte has one path, and those whose paths would meet go in different passes.
"""

from dataclasses import dataclass, field
from functools import cache

from rowcast.targets.native.lowering.pieces import Spread

VECTOR_BYTES = 128
_STAGES = {"vdelta": (64, 32, 16, 8, 4, 2, 1), "vrdelta": (1, 2, 4, 8, 16, 32, 64)}

Moves = tuple[tuple[int, int], ...]
"""Each source, with its destination."""


@dataclass
class Pass:
    network: str
    controls: bytearray = field(default_factory=lambda: bytearray(VECTOR_BYTES))
    served: bytearray = field(default_factory=lambda: bytearray(VECTOR_BYTES))
    """255 at each destination that this pass fills."""
    _carried: dict[tuple[int, int], int] = field(default_factory=dict)

    def takes(self, source: int, destination: int) -> bool:
        """Lay a byte's path, unless another is in the way."""
        path, position = [], source
        for bit in _STAGES[self.network]:
            crosses = (position ^ destination) & bit
            position ^= crosses
            if self._carried.get((bit, position), source) != source:
                return False
            path.append((bit, position, crosses))
        for bit, position, crosses in path:
            self._carried[bit, position] = source
            self.controls[position] |= crosses
        self.served[destination] = 255
        return True


@cache
def passes_for(moves: Moves) -> list[Pass]:
    """None if every byte is in its place."""
    if all(source == destination for source, destination in moves):
        return []
    return min((_routed(moves, network) for network in _STAGES), key=len)


def _routed(moves: Moves, network: str) -> list[Pass]:
    passes: list[Pass] = []
    for move in moves:
        if not any(each.takes(*move) for each in passes):
            passes.append(Pass(network))
            passes[-1].takes(*move)
    return passes


@cache
def moves_into_lanes(spread: Spread, size: int, lane_bytes: int) -> Moves:
    """From a window that begins with the first element, to the top of each element's lane."""
    return tuple(
        ((offset - spread[0][0]) * size + byte, (lane + 1) * lane_bytes - size + byte)
        for offset, lane in spread
        for byte in range(size)
    )
