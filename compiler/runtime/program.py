"""Compiled programs: loading, running and saving them. This imports no compiler."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from rowcast.intrinsics.signature import Signature
from rowcast.options import OptionError
from rowcast.runtime.port_values import host_values, stored_inputs
from rowcast.support.file_guard import guarding, protect
from rowcast.support.files import PathLike, write_file

if TYPE_CHECKING:
    from rowcast.dsp_sim.profile import Profile
    from rowcast.reports.instructions import InstructionReport
    from rowcast.reports.layers import Report

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Result:
    outputs: Tensors
    """In the model's own names, shapes and types."""
    cycles: int | None = None
    """None but on the simulated DSP."""
    profile: "Profile | None" = field(default=None, repr=False)
    """Where the cycles went."""
    instructions: int | None = None
    """On a chip, the instructions or packets that the emulator ran."""


class Program(ABC):
    """A compiled model. Threads may share one: its calls take turns."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.sources: tuple[str, ...] = ()
        """The files that it was compiled from, which `save` does not overwrite."""
        self.clock: int | None = None
        """In hertz, if its machine states one."""
        self._lock = threading.RLock()

    @abstractmethod
    def run(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, entry: str | None = None
    ) -> Result:
        """Call the model, or a system's `entry`, once. State lasts to the next call."""

    def entry(self, name: str | None) -> "Program":
        """One model of a system, which shares the system's memory. Any other program takes None."""
        if name is not None:
            raise OptionError(f"the program is one model and no system, so it has no {name!r}")
        return self

    def state(self) -> Tensors:
        """Copies of the tensors that the model keeps between calls."""
        with self._lock:
            return host_values(self.signature.state, self._read_state())

    def save(self, path: PathLike) -> None:
        """Write the object, with its initial state, whole or not at all."""
        with guarding():
            protect(*self.sources)
            write_file(path, self.to_bytes())

    @abstractmethod
    def reset(self) -> None:
        """Put the state back as it was when the program was compiled."""

    @abstractmethod
    def to_bytes(self) -> bytes:
        """What `save` writes."""

    @abstractmethod
    def summary(self) -> str:
        """Its sizes, in a line."""

    def header(self) -> str:
        """The declarations with which a C or C++ program calls the object that `save` writes."""
        raise OptionError("--header needs a target that C can call, such as --target cpu")

    def measure(self, inputs: Tensors) -> tuple[Tensors, "Report | InstructionReport"]:
        """The outputs of one call, and where its time went."""
        raise OptionError("a program for this target counts no cycles")

    def monitored(self, max_cycles: int | None, traced: bool) -> Callable[[Tensors], Result]:
        """`run`, with a limit on the cycles of a call, or a listing of what it executes."""
        raise OptionError("--trace and --max-cycles need an object for the DSP")

    @abstractmethod
    def _read_state(self) -> list[NDArray[Any]]:
        """New arrays, in port order and stored type."""

    def _stored(self, inputs: Mapping[str, ArrayLike] | None) -> list[NDArray[Any]]:
        return stored_inputs(self.signature.inputs, {} if inputs is None else inputs)

    def __repr__(self) -> str:
        inputs, outputs = (
            "; ".join(map(str, ports)) for ports in (self.signature.inputs, self.signature.outputs)
        )
        return f"<{type(self).__name__} ({inputs}) -> ({outputs})>"
