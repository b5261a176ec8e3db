"""A connection with its arguments filled in: counters, and two affine maps from them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.dialects.types import Shape
from rowcast.frontends.nnl import syntax
from rowcast.frontends.nnl.affine import Affine, affine, check_size, spell, whole
from rowcast.frontends.nnl.source import NnlError, NnlLimitError

MAX_LOOPS = 12
MAX_RAGGED_POINTS = 1 << 24
"""Points of those loops whose lengths depend on one another."""


class Side(Enum):
    """What a value in a block with a connection has one element for."""

    IN = "In"
    OUT = "Out"
    WEIGHT = "Weight"
    LINK = "link"


@dataclass(frozen=True)
class Access:
    """The element of a port that each point of the loops touches."""

    shape: Shape
    indices: tuple[Affine, ...]
    """One for each axis, or a single one that counts in row-major order."""

    @property
    def sizes(self) -> Shape:
        """The range of each index."""
        return (math.prod(self.shape),) if len(self.indices) == 1 else self.shape

    @property
    def counters(self) -> tuple[int, ...]:
        return tuple(sorted({counter for index in self.indices for counter in index.slopes}))

    def flattened(self) -> "Access":
        """The same elements, in the port laid out as one row."""
        index = Affine()
        for size, axis_index in zip(self.sizes, self.indices, strict=True):
            index = index * size + axis_index
        return Access(self.shape, (index,))

    def separated(self) -> "Access":
        """The same elements, with each counter in one index alone."""
        uses = sum(len(index.slopes) for index in self.indices)
        return self if uses == len(self.counters) else self.flattened()

    def reversed(self, counter: int, count: int) -> "Access":
        """The same elements, with one counter running the other way."""
        turn = Affine(count - 1, {counter: -2})
        turned = (index + turn * index.slopes.get(counter, 0) for index in self.indices)
        return Access(self.shape, tuple(turned))


@dataclass(frozen=True)
class Links:
    """Counter `i` runs from 0 below `counts[i]`. Loops of one iteration have no counter."""

    counts: Shape
    accesses: Mapping[Side, Access]
    mask: NDArray[np.bool_] | None = None
    """The points that exist, if some loop's length varies. Has an axis for each counter."""

    def shape(self, side: Side) -> Shape:
        return self.counts if side is Side.LINK else self.accesses[side].shape

    def spread_shape(self, counters: Iterable[int]) -> Shape:
        """The shape, over all counters, of a value that varies with only these."""
        varying = set(counters)
        return tuple(count if axis in varying else 1 for axis, count in enumerate(self.counts))

    def fan(self, side: Side) -> int:
        """The product of the loops that do not move along `side`."""
        return math.prod(self.counts) // math.prod(self.spread_shape(self.accesses[side].counters))

    @property
    def ragged_counters(self) -> set[int]:
        """The counters on which it depends whether a point exists."""
        sizes = () if self.mask is None else self.mask.shape
        return {counter for counter, size in enumerate(sizes) if size > 1}

    @property
    def is_regular(self) -> bool:
        """Whether every element of Out that has links has `fan(Side.OUT)` of them."""
        reach = 0
        (index,) = self.accesses[Side.OUT].flattened().indices
        for slope, counter in sorted((abs(slope), key) for key, slope in index.slopes.items()):
            if slope <= reach:
                return False
            reach += slope * (self.counts[counter] - 1)
        return self.mask is None and len(index.slopes) == len(self.accesses[Side.OUT].counters)


def resolve(
    connection: syntax.Connection,
    arguments: Mapping[str, float],
    shapes: Mapping[str, Shape | None],
) -> Links:
    """Checks a connection. A port declared without sizes gets the least that hold its indices."""
    if len(connection.loops) > MAX_LOOPS:
        raise NnlLimitError(connection.at, f"a connection may have at most {MAX_LOOPS} loops")
    scope: dict[str, float | Affine] = dict(arguments)
    counts: list[int] = []
    conditions = []
    weight_shape, weight_indices = [], []
    for loop in connection.loops:
        count, counter, condition = _add_loop(loop, scope, counts)
        conditions += condition
        if not loop.shared:
            weight_shape.append(count)
            weight_indices.append(counter)

    links = Links(tuple(counts), {})
    links = replace(links, mask=_mask(connection, conditions, links))
    accesses = {
        Side.IN: _access(connection.source, "In", scope, shapes, links),
        Side.OUT: _access(connection.target, "Out", scope, shapes, links),
        Side.WEIGHT: Access(tuple(weight_shape), tuple(weight_indices)),
    }
    return _ascending(replace(links, accesses=accesses))


def _ascending(links: Links) -> Links:
    """Turns each counter that walks In backwards, so that a flipped filter is a window too."""
    accesses, mask = dict(links.accesses), links.mask
    for index in links.accesses[Side.IN].indices:
        for counter in (counter for counter, slope in index.slopes.items() if slope < 0):
            count = links.counts[counter]
            accesses = {side: access.reversed(counter, count) for side, access in accesses.items()}
            mask = None if mask is None else np.flip(mask, counter)
    return Links(links.counts, accesses, mask)


def _add_loop(
    loop: syntax.Loop, scope: dict[str, float | Affine], counts: list[int]
) -> tuple[int, Affine, list[Affine]]:
    """Gives the loop's greatest length, its counter, and what must be positive at its points."""
    if loop.variable in scope:
        raise NnlError(loop.at, f"{loop.variable!r} already names a parameter or an outer loop")
    start, end = affine(loop.start, scope), affine(loop.end, scope)
    step = whole(loop.step, scope, "a step")
    if step == 0:
        raise NnlError(loop.step.at, "a step cannot be 0")
    distance = (end - start) * (1 if step > 0 else -1)
    count = -(-distance.bounds(tuple(counts))[1] // abs(step))
    if count < 1:
        raise NnlError(
            loop.at, f"this loop is empty: from {start.offset} to {end.offset} by {step}"
        )
    counter = Affine(0, {len(counts): 1}) if count > 1 else Affine()
    if count > 1:
        counts.append(count)
    scope[loop.variable] = start + counter * step
    return count, counter, [distance - counter * abs(step)] if distance.slopes else []


def _mask(
    connection: syntax.Connection, conditions: list[Affine], links: Links
) -> NDArray[np.bool_] | None:
    if not conditions:
        return None
    shape = links.spread_shape(counter for positive in conditions for counter in positive.slopes)
    if math.prod(shape) > MAX_RAGGED_POINTS:
        message = f"loops whose lengths vary may have at most {MAX_RAGGED_POINTS:,} points"
        raise NnlLimitError(connection.at, message)
    mask = np.ones(shape, bool)
    for positive in conditions:
        mask &= _on_grid(positive, shape) > 0
    if not mask.any():
        raise NnlError(connection.at, "these loops have no points")
    return mask


def _on_grid(index: Affine, shape: Shape) -> NDArray[Any]:
    """The values of `index`. Counters along axes of size 1 stay at 0."""
    grid = np.indices(shape, sparse=True)
    values = index.offset + sum(slope * grid[counter] for counter, slope in index.slopes.items())
    return np.broadcast_to(values, shape)


def _range(index: Affine, links: Links) -> tuple[int, int]:
    """The least and the greatest value of `index` over the points that exist."""
    if links.mask is None:
        return index.bounds(links.counts)
    free = {key: slope for key, slope in index.slopes.items() if links.mask.shape[key] == 1}
    low, high = Affine(0, free).bounds(links.counts)
    values = _on_grid(index, links.mask.shape)[links.mask]
    return low + int(values.min()), high + int(values.max())


def _access(
    end: syntax.Port,
    name: str,
    scope: Mapping[str, float | Affine],
    shapes: Mapping[str, Shape | None],
    links: Links,
) -> Access:
    if end.name != name:
        raise NnlError(end.at, f"a link joins In to Out, so {name!r} must stand here")
    if name not in shapes:
        raise NnlError(end.at, f"the block declares no port {name!r}")
    indices = tuple(affine(subscript, scope) for subscript in end.subscripts)
    ranges = [_range(index, links) for index in indices]
    shape = shapes[name] or tuple(max(high + 1, 1) for _, high in ranges)
    check_size(shape, end.at, name)
    access = Access(shape, indices)
    if len(indices) != len(access.sizes):
        message = f"{name} is {spell(shape)}, but has {len(indices)} indices here"
        raise NnlError(end.at, message)
    for (low, high), size, subscript in zip(ranges, access.sizes, end.subscripts, strict=True):
        if low < 0 or high >= size:
            reached = low if low < 0 else high
            message = f"this index reaches {reached}, out of the range 0 to {size - 1} of {name}"
            raise NnlError(subscript.at, message)
    return access.separated()
