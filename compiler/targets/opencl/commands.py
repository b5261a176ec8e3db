"""What an `opencl` object holds beside its kernels and weights: the commands of one call.

The device has two buffers. One holds the weights; the other the inputs, the outputs, the state and
the workspace, in that order.
"""

import json
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from rowcast.support.errors import FormatError


@dataclass(frozen=True)
class Address:
    """`offset`, plus each of some numbered scalars times its step, in elements."""

    in_weights: bool
    offset: int
    terms: list[list[int]]

    def element(self, scalars: dict[int, int]) -> int:
        return self.offset + sum(scalars[scalar] * step for scalar, step in self.terms)


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: list[int]
    group: list[int]
    operands: list[Address]


@dataclass(frozen=True)
class Fetch:
    """The host reads a scalar from the device."""

    scalar: int
    address: Address


@dataclass(frozen=True)
class Put:
    """The host writes a scalar to the device."""

    scalar: int
    address: Address


@dataclass(frozen=True)
class Trap:
    message: str


@dataclass(frozen=True)
class For:
    scalar: int
    trips: int
    body: list["Command"]


@dataclass(frozen=True)
class While:
    scalar: int
    head: list["Command"]
    body: list["Command"]


@dataclass(frozen=True)
class If:
    scalar: int
    then: list["Command"]
    otherwise: list["Command"]


Command = Launch | Fetch | Put | Trap | For | While | If


@dataclass(frozen=True)
class Span:
    """Where the inputs, the outputs or the state lie, in bytes. `offsets` count from `start`."""

    start: int
    size: int
    offsets: list[int]


@dataclass(frozen=True)
class Schedule:
    """The state's first value lies at the start of the weights."""

    commands: list[Command]
    inputs: Span
    outputs: Span
    state: Span
    memory_bytes: int
    offset_type: str = "int32"
    """The type in which a kernel takes each operand's offset."""

    def to_bytes(self) -> bytes:
        return json.dumps(self, default=_tagged).encode()


_RECORDS = {
    record.__name__: record
    for record in (Address, Launch, Fetch, Put, Trap, For, While, If, Span, Schedule)
}


def read_schedule(content: bytes) -> Schedule:
    try:
        schedule = json.loads(content, object_hook=lambda item: _RECORDS[item.pop("is")](**item))
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"the object is damaged ({error!r}); compile it again") from None
    if not isinstance(schedule, Schedule):
        raise FormatError("the object has no schedule; compile it again")
    return schedule


def _tagged(record: Any) -> dict[str, Any]:
    assert is_dataclass(record)
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {"is": type(record).__name__, **values}
