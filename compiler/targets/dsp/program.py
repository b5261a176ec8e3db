"""Runs an object for the DSP on the simulator."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from numpy.typing import ArrayLike, NDArray

from rowcast.dsp_sim.profile import Profile
from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.disassembler import decode_text
from rowcast.intrinsics.object_file import write_object
from rowcast.intrinsics.objects import Object
from rowcast.intrinsics.printer import format_bundle
from rowcast.intrinsics.signature import Port
from rowcast.reports.layers import Report, make_report
from rowcast.reports.summary import size_line
from rowcast.runtime.port_values import host_values
from rowcast.runtime.program import Program, Result, Tensors
from rowcast.support.errors import FormatError
from rowcast.support.quantities import parse_hertz


class DspProgram(Program):
    """An object for the DSP, which runs on the simulator."""

    def __init__(self, program: Object) -> None:
        if program.signature is None:
            raise FormatError("the object is a part of a program; link it with `rowcast as`")
        super().__init__(program.signature)
        self.object = program
        self.machine = program.machine
        self.clock = parse_hertz(self.machine.clock) if self.machine.clock else None

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.object)

    def run(
        self,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        entry: str | None = None,
        max_cycles: int | None = None,
        trace: Callable[[int, int], None] | None = None,
    ) -> Result:
        """Call the model once. A call that traps or is interrupted leaves the state as it was.

        `trace` is told the cycle and the number of each bundle that issues.
        """
        self.entry(entry)
        arrays = self._stored(inputs)
        with self._lock:
            outputs, profile = self._simulate(arrays, max_cycles, trace)
        return Result(host_values(self.signature.outputs, outputs), profile.cycles, profile)

    def monitored(self, max_cycles: int | None, traced: bool) -> Callable[[Tensors], Result]:
        bundles = [format_bundle(each) for each in decode_text(self.object)] if traced else []

        def trace(cycle: int, number: int) -> None:
            print(f"{cycle:10} {number:6}  {bundles[number]}")

        if traced:
            print(f"{'cycle':>10} bundle")
        return partial(self.run, max_cycles=max_cycles, trace=trace if traced else None)

    def measure(self, inputs: Tensors) -> tuple[Tensors, Report]:
        result = self.run(inputs)
        assert result.profile is not None
        return result.outputs, make_report(self.object, result.profile)

    def summary(self) -> str:
        if not self.signature.models:
            return size_line(self.object)
        from rowcast.targets.dsp.cold_start import cold_start_cycles

        cycles = cold_start_cycles(self.object)
        return f"{size_line(self.object)}; a cold start takes {cycles:,} cycles"

    def header(self) -> str:
        from rowcast.targets.dsp.from_c import c_header

        return c_header(self.signature, self.machine)

    def reset(self) -> None:
        with self._lock:
            self.simulator.reset()

    def to_bytes(self) -> bytes:
        return write_object(self.object)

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
