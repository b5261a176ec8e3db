"""`@main` as the passes see it once tensors are gone: steps that act on views of buffers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import NDArray

from rowcast.dialects.types import DType
from rowcast.passes.plan.nest import Nest


class Role(StrEnum):
    TEMPORARY = "temporary"
    STAGING = "staging"
    CONSTANT = "constant"
    INPUT = "input"
    OUTPUT = "output"
    STATE = "state"


class Space(StrEnum):
    SRAM = "sram"
    DRAM = "dram"


@dataclass(eq=False)
class Buffer:
    """A flat run of elements. Temporaries share an arena; every other buffer is a symbol."""

    role: Role
    dtype: DType
    count: int
    name: str = ""
    data: NDArray[Any] | None = None
    space: Space | None = None
    address: int | None = None
    """A temporary's offset in the arena of its space."""

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize

    @property
    def in_arena(self) -> bool:
        return self.role in (Role.TEMPORARY, Role.STAGING)


def constant_buffer(data: NDArray[Any]) -> Buffer:
    return Buffer(Role.CONSTANT, data.dtype, data.size, data=np.ascontiguousarray(data).ravel())


@dataclass(eq=False)
class Scalar:
    """An i32 known only at run time: a loop's counter, or a fetched element."""

    trips: int = 0
    """Of a counter, the number that it stays below."""


@dataclass(frozen=True)
class View:
    """An address in a buffer: `offset`, plus each scalar times its step, all in bytes."""

    buffer: Buffer
    offset: int = 0
    terms: tuple[tuple[Scalar, int], ...] = ()

    def moved(self, offset: int) -> "View":
        return replace(self, offset=self.offset + offset)

    def stepped(self, scalar: Scalar, step: int) -> "View":
        return replace(self, terms=(*self.terms, (scalar, step))) if step else self

    def is_aligned(self, boundary: int) -> bool:
        return self.offset % boundary == 0 and all(step % boundary == 0 for _, step in self.terms)

    @property
    def is_constant(self) -> bool:
        """Whether the compiler knows what lies here, and may lay it out anew."""
        return self.buffer.role is Role.CONSTANT and not self.terms

    @property
    def counts_through_constant(self) -> bool:
        """Whether the compiler knows what lies here in each trip of the loops around."""
        return self.buffer.role is Role.CONSTANT and all(each.trips for each, _ in self.terms)

    def elements(self, dtype: DType, extents: Sequence[int], strides: Sequence[int]) -> Any:
        """The constant array that a strided walk from here visits."""
        assert self.buffer.data is not None
        steps = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(tuple(extents), dtype, self.buffer.data, self.offset, steps)


@dataclass(eq=False)
class Call:
    """Call a kernel on one view for each of its operands. It writes only the last.

    A name stands for a function that is no longer a nest, or for a library routine.
    """

    kernel: Nest | str
    views: tuple[View, ...]
    layer: str
    cycles: int = 0
    """The cost model's estimate, which times the prefetches."""


@dataclass(frozen=True)
class Stride:
    """One strided dimension of a transfer, in bytes."""

    count: int
    target: int
    source: int


@dataclass(eq=False)
class Transfer:
    """Queue a DMA of contiguous runs of `run` bytes. `strides` go from the fastest outward."""

    target: View
    source: View
    run: int
    strides: tuple[Stride, ...]
    layer: str


@dataclass(eq=False)
class Wait:
    """Wait for a transfer, and so for all that were queued before it."""

    transfer: Transfer
    layer: str


@dataclass(eq=False)
class Load:
    """Read one i32 into a scalar."""

    scalar: Scalar
    view: View
    layer: str


@dataclass(eq=False)
class Store:
    """Write a scalar to memory, as an i32."""

    scalar: Scalar
    view: View
    layer: str


@dataclass(eq=False)
class Trap:
    message: str
    layer: str

    @property
    def report(self) -> str:
        return f"{self.message}; in layer '{self.layer}'" if self.layer else self.message


@dataclass(eq=False)
class CheckOverflow:
    """Trap if a `narrow`, or a sum in fp16, has overflowed since the last such step.

    Without a message it only forgets the overflow.
    """

    message: str
    layer: str


@dataclass(eq=False)
class For:
    counter: Scalar
    body: list["Step"]
    layer: str


@dataclass(eq=False)
class While:
    """Run `head`, which fetches `condition`; while that is not zero, run `body` and repeat."""

    head: list["Step"]
    condition: Scalar
    body: list["Step"]
    layer: str


@dataclass(eq=False)
class If:
    condition: Scalar
    then: list["Step"]
    otherwise: list["Step"]
    layer: str
    threshold: int | None = None
    """Of a choice among entries or versions: `then` runs if the condition is at least this."""
    calls: tuple[int, ...] = (1, 1)
    """By how much each block's steps count more often than this one."""


Step = Call | Transfer | Wait | Load | Store | Trap | CheckOverflow | For | While | If


def blocks_of(step: Step) -> list[list[Step]]:
    match step:
        case For():
            return [step.body]
        case While():
            return [step.head, step.body]
        case If():
            return [step.then, step.otherwise]
    return []


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step, each before those nested in it."""
    for step in steps:
        yield step
        for block in blocks_of(step):
            yield from walk(block)


def views_of(step: Step) -> tuple[View, ...]:
    """The views that a step itself touches. If it writes, it writes the last."""
    match step:
        case Call():
            return step.views
        case Transfer():
            return step.source, step.target
        case Load() | Store():
            return (step.view,)
    return ()


def written_by(step: Step) -> Buffer | None:
    return views_of(step)[-1].buffer if isinstance(step, Call | Transfer | Store) else None


def read_by(step: Step) -> list[Buffer]:
    views = views_of(step)
    return [view.buffer for view in (views[:-1] if written_by(step) else views)]


def set_views(step: Step, views: Sequence[View]) -> None:
    match step:
        case Call():
            step.views = tuple(views)
        case Transfer():
            step.source, step.target = views
        case Load() | Store():
            (step.view,) = views


def redirect(steps: Sequence[Step], buffers: dict[Buffer, Buffer]) -> None:
    for step in steps:
        views = views_of(step)
        set_views(
            step, [replace(view, buffer=buffers.get(view.buffer, view.buffer)) for view in views]
        )


def buffers_of(steps: Sequence[Step]) -> list[Buffer]:
    """The buffers that the steps touch, in order of first use."""
    return list({view.buffer: None for step in walk(steps) for view in views_of(step)})


def _is_choice(block: list[Step]) -> bool:
    return bool(block) and isinstance(block[-1], If) and block[-1].threshold is not None


@dataclass
class Plan:
    module: ir.Module
    """Where the functions stand that steps call by name."""
    steps: list[Step]
    ports: list[Buffer] = field(default_factory=list)
    """The inputs, outputs and state, which exist whether or not a step touches them."""

    def blocks(self) -> list[list[Step]]:
        return [self.steps, *(block for step in walk(self.steps) for block in blocks_of(step))]

    def bodies(self) -> list[list[Step]]:
        """The blocks of which a call runs one: each version of each entry."""
        found = [self.steps]
        while choices := [block for block in found if _is_choice(block)]:
            at = next(at for at, block in enumerate(found) if block is choices[0])
            found[at : at + 1] = blocks_of(choices[0][-1])
        return found

    def calls(self) -> Iterator[Call]:
        return (step for step in walk(self.steps) if isinstance(step, Call))

    def nests(self) -> list[tuple[Call, Nest]]:
        return [(call, call.kernel) for call in self.calls() if isinstance(call.kernel, Nest)]

    def replace_nests(self, replacement: Callable[[Call, Nest], list[Step]]) -> None:
        """Put other steps in the place of each call of a nest."""
        for block in self.blocks():
            steps: list[Step] = []
            for step in block:
                if isinstance(step, Call) and isinstance(step.kernel, Nest):
                    steps += replacement(step, step.kernel)
                else:
                    steps.append(step)
            block[:] = steps

    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys([*self.ports, *buffers_of(self.steps)]))
