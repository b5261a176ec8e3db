"""Collects the lines of one OpenCL C function."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Kernel:
    text: str
    grid: tuple[int, ...]
    """The work-items in all, along each dimension."""
    group: tuple[int, ...]


class Source:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = self._names = 0

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(
        self,
        counter: str,
        stop: int | str,
        start: int | str = 0,
        step: int = 1,
        unroll: bool = False,
    ) -> Iterator[None]:
        if unroll:
            self.line("#pragma unroll")
        advance = f"{counter}++" if step == 1 else f"{counter} += {step}"
        with self.block(f"for (int {counter} = {start}; {counter} < {stop}; {advance})"):
            yield

    def let(self, kind: str, expression: str, name: str = "") -> str:
        """Give an expression a name."""
        name = name or self._fresh_name()
        self.line(f"const {kind} {name} = {expression};")
        return name

    def variable(self, kind: str) -> str:
        """Declare one that has no value yet."""
        name = self._fresh_name()
        self.line(f"{kind} {name};")
        return name

    def unravel(self, flat: str, loops: Sequence[int], extents: Sequence[int]) -> None:
        """Name the counters of some loops, the last fastest, from their joint position."""
        unit = 1
        for loop in reversed(loops):
            quotient = flat if unit == 1 else f"{flat} / {unit}"
            wrapped = quotient if loop == loops[0] else f"{quotient} % {extents[loop]}"
            self.let("int", wrapped, counter_of(loop))
            unit *= extents[loop]

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def _fresh_name(self) -> str:
        self._names += 1
        return f"t{self._names - 1}"


def counter_of(loop: int) -> str:
    return f"i{loop}"


def vector_of(element: str, width: int) -> str:
    return element if width == 1 else f"{element}{width}"


def widest_dividing(extent: int) -> int:
    """The longest vector with which a loop has no remainder."""
    return next(width for width in (8, 4, 2, 1) if extent % width == 0)
