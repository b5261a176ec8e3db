"""Compiled programs: loading, running and saving them. This imports no compiler."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike, NDArray

from rowcast.dsp_sim.profile import Profile
from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.object_file import load_object
from rowcast.intrinsics.objects import HostObject, Object
from rowcast.intrinsics.signature import Port, Signature
from rowcast.runtime.port_values import host_values, stored_inputs
from rowcast.support.errors import FormatError
from rowcast.support.file_guard import guarding, protect
from rowcast.support.files import PathLike, write_file

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Result:
    outputs: Tensors
    """In the model's own names, shapes and types."""
    cycles: int | None = None
    """None on `cpu` and `opencl`."""
    profile: Profile | None = field(default=None, repr=False)
    """Where the cycles went."""


class Program(ABC):
    """A compiled model. Threads may share one: its calls take turns."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.sources: tuple[str, ...] = ()
        """The files that it was compiled from, which `save` does not overwrite."""
        self._lock = threading.RLock()

    @abstractmethod
    def run(self, inputs: Mapping[str, ArrayLike] | None = None) -> Result:
        """Call the model once. State that it keeps lasts to the next call."""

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
    def _read_state(self) -> list[NDArray[Any]]:
        """New arrays, in port order and stored type."""

    def _stored(self, inputs: Mapping[str, ArrayLike] | None) -> list[NDArray[Any]]:
        return stored_inputs(self.signature.inputs, {} if inputs is None else inputs)

    def __repr__(self) -> str:
        inputs, outputs = (
            "; ".join(map(str, ports)) for ports in (self.signature.inputs, self.signature.outputs)
        )
        return f"<{type(self).__name__} ({inputs}) -> ({outputs})>"


class DspProgram(Program):
    """An object for the DSP, which runs on the simulator."""

    def __init__(self, program: Object) -> None:
        if program.signature is None:
            raise FormatError("the object is a part of a program; link it with `rowcast as`")
        super().__init__(program.signature)
        self.object = program
        self.machine = program.machine

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.object)

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        max_cycles: int | None = None,
        trace: Callable[[int, int], None] | None = None,
    ) -> Result:
        """Call the model once. A call that traps or is interrupted leaves the state as it was.

        `trace` is told the cycle and the number of each bundle that issues.
        """
        arrays = self._stored(inputs)
        with self._lock:
            outputs, profile = self._simulate(arrays, max_cycles, trace)
        return Result(host_values(self.signature.outputs, outputs), profile.cycles, profile)

    def reset(self) -> None:
        with self._lock:
            self.simulator.reset()

    def to_bytes(self) -> bytes:
        return self.object.to_bytes()

    def _read_state(self) -> list[NDArray[Any]]:
        return self._read(self.signature.state)

    def _simulate(
        self,
        inputs: list[NDArray[Any]],
        max_cycles: int | None,
        trace: Callable[[int, int], None] | None,
    ) -> tuple[list[NDArray[Any]], Profile]:
        state = self._read_state()
        self._write(self.signature.inputs, inputs)
        try:
            profile = self.simulator.run(max_cycles, trace)
        except BaseException:
            self.simulator.reset()
            self._write(self.signature.state, state)
            raise
        return self._read(self.signature.outputs), profile

    def _read(self, ports: Sequence[Port]) -> list[NDArray[Any]]:
        return [self.simulator.read(port.symbol, port.storage, port.shape) for port in ports]

    def _write(self, ports: Sequence[Port], arrays: list[NDArray[Any]]) -> None:
        for port, array in zip(ports, arrays, strict=True):
            self.simulator.write(port.symbol, array)


def load(path: PathLike) -> Program:
    """Read an object that `Program.save` or `rowcast compile` wrote."""
    program = load_object(path)
    try:
        if isinstance(program, HostObject):
            from rowcast.targets import load_program

            return load_program(program)
        return DspProgram(program)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
