"""The arithmetic of one point of a kernel, as a list of nodes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rowcast.dialects.types import F32, I32, Array, DType

Detail = int | str | bytes | None


@dataclass(frozen=True)
class Node:
    """One value of a kernel's body. Its arguments are the positions of earlier nodes.

    `op` is a `dsp` elementwise op, or one of:

    - `read`: an element of the operand numbered `detail`
    - `constant`: the scalar whose bytes are `detail`
    - `accumulate`: its argument, combined over the reduced loops by the op named `detail`
    - `dot`: the sum of products of the narrow elements in two 32-bit words; `detail` names them.
      If its arguments are narrow themselves, the last loop runs along the words
    - `saturate`: an i32, clamped to the node's narrower type
    """

    op: str
    args: tuple[int, ...]
    dtype: DType
    detail: Detail = None

    @property
    def operand(self) -> int:
        assert isinstance(self.detail, int)
        return self.detail

    @property
    def value(self) -> np.generic:
        assert isinstance(self.detail, bytes)
        scalar: np.generic = np.frombuffer(self.detail, self.dtype)[0]
        return scalar

    @property
    def table(self) -> Array:
        """Of a `lookup`, whose `detail` holds its bytes."""
        assert isinstance(self.detail, bytes)
        return np.frombuffer(self.detail, I32)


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
