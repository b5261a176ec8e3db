"""An object for a chip, which runs under an emulator."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowcast.intrinsics.metadata import read_metadata
from rowcast.intrinsics.native_object import WEIGHTS_SECTION, NativeFile
from rowcast.intrinsics.objects import HostObject
from rowcast.reports.instructions import InstructionReport
from rowcast.runtime.port_values import host_values
from rowcast.runtime.program import Program, Result, Tensors
from rowcast.support.errors import TrapError
from rowcast.targets.firmware.chip import Chip
from rowcast.targets.firmware.emulator import Counts, Emulator
from rowcast.targets.firmware.hot_loops import hot_loops
from rowcast.targets.native.description import description_of
from rowcast.targets.native.header import c_header


class FirmwareProgram(Program):
    """It is linked at the first call, so compiling needs no tool."""

    def __init__(self, program: HostObject, chip: Chip) -> None:
        super().__init__(program.signature)
        self.chip, self.description = chip, description_of(program)
        self._content = program.sections["object"]
        self.reset()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The bytes of flash, RAM and stack."""
        return {
            "flash": NativeFile(self._content).loaded_bytes(),
            "ram": sum(self._ram.values()),
            "stack": self.description.stack_bytes or 0,
        }

    @property
    def _ram(self) -> dict[str, int]:
        ports = (*self.signature.inputs, *self.signature.outputs)
        return {
            "activations": self.description.workspace_bytes,
            "state": self.description.state_bytes,
            "ports": sum(port.size_bytes for port in ports),
        }

    def run(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, entry: str | None = None
    ) -> Result:
        """Call the model once. A call that fails a check leaves the state as it was."""
        self.entry(entry)
        outputs, counts = self._emulate(inputs)
        return Result(outputs, instructions=sum(counts.layers.values()))

    def measure(self, inputs: Tensors) -> tuple[Tensors, InstructionReport]:
        outputs, counts = self._emulate(inputs)
        name = self.signature.layer_name
        layers = {name(number): count for number, count in sorted(counts.layers.items())}
        loops = hot_loops(self.chip, self._emulator.executable, counts, name)
        # A layer may clear its padding before its producer runs, so its number is not its place.
        metadata = read_metadata(self.signature)
        places = {each.layer: place for place, each in enumerate(metadata.operators)}
        in_order = sorted(layers, key=lambda layer: places.get(layer, -1))
        operators = list(map(metadata.operator_of, in_order))
        weights = len(self._content[NativeFile(self._content).sections()[WEIGHTS_SECTION]])
        flash = {"weights": weights, "code": self.sizes["flash"] - weights}
        memory = {"ram": self._ram, "flash": flash}
        chip = self.chip.name, self.chip.unit
        return outputs, InstructionReport(*chip, layers, operators, self.sizes, memory, loops)

    def reset(self) -> None:
        start = NativeFile(self._content).sections()[WEIGHTS_SECTION].start
        self._state = self._content[start : start + self.description.state_bytes]

    def to_bytes(self) -> bytes:
        return self._content

    def summary(self) -> str:
        sizes = "flash {flash:,} bytes, RAM {ram:,} bytes with the ports, stack {stack:,} bytes"
        return f"{sizes.format(**self.sizes)}, for {self.chip.name}"

    def header(self) -> str:
        return c_header(self.signature, self.description, self.sizes)

    def _read_state(self) -> list[NDArray[Any]]:
        places = zip(self.signature.state, self.description.state_offsets, strict=True)
        return [np.ndarray(port.shape, port.storage, self._state, at).copy() for port, at in places]

    @cached_property
    def _emulator(self) -> Emulator:
        return Emulator(self.chip, self._content, self.signature, self.description)

    def _emulate(self, inputs: Mapping[str, ArrayLike] | None) -> tuple[Tensors, Counts]:
        fed = b"".join(array.tobytes() for array in self._stored(inputs))
        with self._lock:
            code, made, counts = self._emulator.call(fed + self._state)
            if code:
                raise TrapError(self.signature.traps[code])
            arrays, at = [], 0
            for port in self.signature.outputs:
                arrays.append(np.ndarray(port.shape, port.storage, made, at).copy())
                at += port.size_bytes
            self._state = made[at:]
        return host_values(self.signature.outputs, arrays), counts
