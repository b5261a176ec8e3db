"""A stretch of straight-line code in a kernel: where its operands point, and what it has loaded."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from math import gcd

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value


@dataclass(frozen=True)
class Place:
    """One vector of a block: for each loop, its first iteration and how many lie in its lanes."""

    starts: tuple[int, ...]
    counts: tuple[int, ...]

    def along(self, loop: int, start: int, count: int) -> "Place":
        return Place(
            (*self.starts[:loop], start, *self.starts[loop + 1 :]),
            (*self.counts[:loop], count, *self.counts[loop + 1 :]),
        )


@dataclass(frozen=True)
class Pointer:
    value: Value
    alignment: int

    def stepped(self, value: Value, step: int) -> "Pointer":
        """A pointer that lies some multiple of `step` bytes from this one."""
        return Pointer(value, gcd(self.alignment, step))

    def is_aligned(self, offset: int, boundary: int) -> bool:
        return gcd(self.alignment, offset) % boundary == 0


@dataclass
class Hoist:
    """The code in front of an innermost loop, which holds values that the loop does not change."""

    region: "Region"
    loop: int
    spare_registers: int


@dataclass
class Region:
    """Values are reused only while they are recent, which bounds the registers that they hold."""

    cursor: Cursor
    pointers: tuple[Pointer, ...]
    hoist: Hoist | None = None
    memory_span: int = 1
    _now: int = 0
    _recent: dict[Hashable, tuple[Value, int]] = field(default_factory=dict)

    def fresh(self, memory_span: int) -> "Region":
        """The same place in the code, with nothing remembered."""
        return replace(self, memory_span=memory_span, _recent={})

    def tick(self) -> None:
        """Begin the next step, and forget what the last few did not use."""
        self._now += 1
        oldest = self._now - self.memory_span
        self._recent = {key: entry for key, entry in self._recent.items() if entry[1] >= oldest}

    def remembered(self) -> Iterator[Hashable]:
        return iter(self._recent)

    def recall(self, key: Hashable, make: Callable[[], Value]) -> Value:
        value = self._recent[key][0] if key in self._recent else make()
        self._recent[key] = value, self._now
        return value

    def obtain(
        self, key: Hashable, loops: frozenset[int], make: Callable[["Region"], Value]
    ) -> Value:
        """A value that changes along `loops`. It is made before the loop where it can be."""
        hoist = self.hoist
        if hoist and hoist.loop not in loops:
            if key in hoist.region._recent:
                return hoist.region._recent[key][0]
            if hoist.spare_registers > 0:
                hoist.spare_registers -= 1
                return hoist.region.obtain(key, loops, make)
        return self.recall(key, lambda: make(self))
