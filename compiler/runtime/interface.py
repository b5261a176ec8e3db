"""What callers see of an object with bounded sizes or several models.

Its code takes every tensor at its largest shape, each true size as one more port, and the number of
the model to run. Callers give and get arrays at their true sizes, and name a model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowcast.intrinsics.signature import SELECTOR, Port, Signature
from rowcast.options import OptionError
from rowcast.runtime.port_values import stored_inputs
from rowcast.runtime.program import Program, Result, Tensors
from rowcast.support.errors import InputError

if TYPE_CHECKING:
    from rowcast.reports.instructions import InstructionReport
    from rowcast.reports.layers import Report


class Interface:
    """Converts between the two forms, for one model."""

    def __init__(self, raw: Signature, entry: str | None = None) -> None:
        self._raw, self._entry = raw, entry
        self._prefix = "" if entry is None else f"{entry}/"
        self._bounds = {port.name: port.bounds for port in raw.ports}
        inputs, outputs, state = map(self._shown, (raw.inputs, raw.outputs, raw.state))
        self.signature = replace(raw, inputs=inputs, outputs=outputs, state=state)

    def _shown(self, ports: Sequence[Port]) -> tuple[Port, ...]:
        return tuple(
            replace(port, name=port.name.removeprefix(self._prefix), least=self._least(port))
            for port in ports
            if port.name.startswith(self._prefix) and not port.bounds
        )

    def _least(self, port: Port) -> tuple[int, ...]:
        axes = zip(port.sizes, port.shape, strict=False)
        return tuple(self._bounds[name][0] if name else size for name, size in axes)

    def padded(self, inputs: Mapping[str, ArrayLike] | None) -> Tensors:
        """A value for every input of the object."""
        ports = self.signature.inputs
        raw = {port.name: np.zeros(port.shape, port.dtype) for port in self._raw.inputs}
        if self._entry is not None:
            raw[SELECTOR][...] = self._raw.models.index(self._entry)
        givers: dict[str, str] = {}
        for port, array in zip(ports, stored_inputs(ports, inputs or {}), strict=True):
            raw[self._prefix + port.name][tuple(map(slice, array.shape))] = array
            for axis, (name, size) in enumerate(zip(port.sizes, array.shape, strict=False)):
                if name in givers and raw[name] != size:
                    raise InputError(
                        f"axis {axis} of input {port.name!r} has {size} elements, but must have "
                        f"as many as {givers[name]}, which has {raw[name]}"
                    )
                if name:
                    raw[name][...], givers[name] = size, f"axis {axis} of {port.name!r}"
        return raw

    def cropped(self, ports: Sequence[Port], raw: Mapping[str, NDArray[Any]]) -> Tensors:
        """Some of the caller's ports, from the values of the object's."""
        found = {}
        for port in ports:
            array = raw[self._prefix + port.name]
            box = tuple(slice(int(raw[name]) if name else None) for name in port.sizes)
            found[port.name] = array[box].copy() if box else array
        return found


class InterfacedProgram(Program):
    """`inner` is the target's own program, which has the ports of the code."""

    def __init__(self, inner: Program, entry: str | None = None) -> None:
        self.inner, self._interface = inner, Interface(inner.signature, entry)
        self._needs_entry = bool(inner.signature.models) and entry is None
        super().__init__(self._interface.signature)
        self.clock = inner.clock

    def run(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, entry: str | None = None, **how: Any
    ) -> Result:
        """Call the model once, or in a system the one that `entry` names."""
        if entry is not None or self._needs_entry:
            return self.entry(entry).run(inputs, **how)
        return self._through(lambda raw: self.inner.run(raw, **how), inputs)

    def entry(self, name: str | None) -> Program:
        models = self.inner.signature.models
        if not models or (name is None and not self._needs_entry):
            return super().entry(name)
        if name not in models:
            asked = "name one with --entry" if name is None else f"it has no {name!r}"
            raise OptionError(f"the system has the models {', '.join(models)}; {asked}")
        return InterfacedProgram(self.inner, name)

    def monitored(self, max_cycles: int | None, traced: bool) -> Callable[[Tensors], Result]:
        call = self.inner.monitored(max_cycles, traced)
        return lambda inputs: self._through(call, inputs)

    def measure(self, inputs: Tensors) -> tuple[Tensors, "Report | InstructionReport"]:
        self.entry(None)
        outputs, report = self.inner.measure(self._interface.padded(inputs))
        return self._interface.cropped(self.signature.outputs, outputs), report

    def state(self) -> Tensors:
        return self._interface.cropped(self.signature.state, self.inner.state())

    def reset(self) -> None:
        self.inner.reset()

    def to_bytes(self) -> bytes:
        return self.inner.to_bytes()

    def summary(self) -> str:
        return self.inner.summary()

    def header(self) -> str:
        return self.inner.header()

    def _read_state(self) -> list[NDArray[Any]]:
        return list(self.state().values())

    def _through(
        self, call: Callable[[Tensors], Result], inputs: Mapping[str, ArrayLike] | None
    ) -> Result:
        result = call(self._interface.padded(inputs))
        outputs = self._interface.cropped(self.signature.outputs, result.outputs)
        return replace(result, outputs=outputs)


def interfaced(program: Program) -> Program:
    """A program with fixed sizes and one model needs no conversion."""
    is_plain = not any(port.bounds for port in program.signature.ports)
    return program if is_plain else InterfacedProgram(program)
