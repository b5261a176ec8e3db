"""A DSP with an object loaded in it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rowcast.dsp_sim.core.records import (
    EXIT,
    RING,
    Core,
    Counters,
    Loop,
    Moment,
    Region,
    Stall,
    Status,
    Transfer,
)
from rowcast.dsp_sim.native.loader import native_core
from rowcast.dsp_sim.plans import (
    READY_ENTRIES,
    decode_program,
    register_offset,
    register_storage_bytes,
)
from rowcast.dsp_sim.profile import Profile
from rowcast.dsp_sim.storage import Memories, zeroed
from rowcast.dsp_sim.traps import Fault, describe
from rowcast.intrinsics.assembly import LINK, STACK_POINTER, ZERO, M, Register
from rowcast.intrinsics.machine import HARDWARE_LOOPS, SRAM_BASE
from rowcast.intrinsics.objects import TEXT, Object
from rowcast.support.errors import FormatError, InputError
from rowcast.support.integers import ceil_div

MAX_CYCLES = 20_000_000_000
"""The default limit of a run."""
TIMELINE_ENTRIES = 1 << 18

_SLICE = 1 << 18
"""Bundles between two returns to Python, which is when Ctrl-C is seen."""
_GRANULES = 1 << 13
_HIGHEST_LIMIT = 1 << 56
"""The core counts in 64 bits, and keeps a cause beside some of its cycles."""


class Simulator:
    """Memory lasts from one run to the next, until `reset`."""

    def __init__(self, program: Object) -> None:
        if program.signature is None:
            raise FormatError("the object is a part of a program; link it before running it")
        self.program = program
        self.machine = program.machine
        self.signature = program.signature
        self._entry = program.symbols[self.signature.entry].value
        if self._entry == program.bundles:
            raise FormatError(f"there is no code after the label '{self.signature.entry}'")
        self._decoded = decode_program(program)
        self._layers = max(program.bundle_layers) + 1
        self._registers = zeroed(register_storage_bytes(self.machine.vector_bytes))
        self._scratch = zeroed(4 * self.machine.vector_bytes)
        self._logs = {
            name: zeroed(entries * record.dtype().itemsize).view(record.dtype())
            for name, record, entries in (
                ("layer_log", Moment, TIMELINE_ENTRIES),
                ("transfer_log", Transfer, TIMELINE_ENTRIES),
                ("trace", Moment, _SLICE),
            )
        }
        self.memories = Memories(program)

    def reset(self) -> None:
        """Load the object again."""
        self.memories = Memories(self.program)
        self._registers[:] = 0

    def scramble(self, seed: int = 0) -> None:
        """Fill the registers, the stack and the `.bss` sections with junk, to test a program."""
        random = np.random.default_rng(seed)
        stack = min(self.machine.sram_bytes - self.program.sram_bytes, 1 << 20)
        areas = [self._registers, self.memories.sram[len(self.memories.sram) - stack :]]
        for name, segment in self.program.segments.items():
            if name.endswith(".bss"):
                areas.append(self.memories.at(segment.address, segment.size))
        for area in areas:
            area[:] = np.frombuffer(random.bytes(len(area)), np.uint8)
        for mask in M:
            self.register(mask)[:] = 255 * (self.register(mask) & 1)

    def register(self, register: Register) -> NDArray[np.uint8]:
        """A view of a register's bytes. A mask has a byte, 0 or 255, for each bit."""
        start = register_offset(register, self.machine.vector_bytes)
        size = 4 if register.file == "r" else self.machine.vector_bytes
        return self._registers[start : start + size]

    def write(self, symbol: str, values: ArrayLike) -> None:
        content = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        self._datum(symbol, len(content))[:] = content

    def read(self, symbol: str, dtype: DTypeLike, shape: int | tuple[int, ...]) -> NDArray[Any]:
        count = shape if isinstance(shape, int) else math.prod(shape)
        content = self._datum(symbol, count * np.dtype(dtype).itemsize)
        return content.copy().view(dtype).reshape(shape)

    def _datum(self, name: str, size: int) -> NDArray[np.uint8]:
        if size == 0:
            return np.empty(0, np.uint8)
        symbol = self.program.symbols.get(name)
        if symbol is None or symbol.section == TEXT or symbol.size < size:
            raise InputError(f"the program has no datum '{name}' of {size} bytes")
        return self.memories.at(symbol.value, size)

    def run(
        self, max_cycles: int | None = None, trace: Callable[[int, int], None] | None = None
    ) -> Profile:
        """Call the entry point. `trace` is told the cycle and number of each bundle that issues."""
        arrays = self._fresh_arrays()
        limit = min(MAX_CYCLES if max_cycles is None else max_cycles, _HIGHEST_LIMIT)
        core = self._fresh_core(arrays, limit, tracing=trace is not None)
        state = core[0]
        advance = native_core(self.machine.vector_bytes)
        while state["status"] == Status.RUNNING:
            state["fuel"], state["traced"] = _SLICE, 0
            advance(core.ctypes.data)
            if trace:
                for number, cycle in arrays["trace"][: state["traced"]].tolist():
                    trace(cycle, number)
        if state["status"] != Status.RETURNED:
            raise describe(_fault_of(state), self.program, self.signature)
        return Profile(
            int(state["now"]),
            bool(max(state["layer_changes"], state["tickets"]) <= TIMELINE_ENTRIES),
            arrays["sites"]["issues"].copy(),
            arrays["sites"]["cycles"].copy(),
            self.signature,
            arrays["counters"],
            arrays["stalls"],
            arrays["layer_log"][: state["layer_changes"]].copy(),
            arrays["transfer_log"][: state["tickets"]].copy(),
        )

    def _fresh_arrays(self) -> dict[str, NDArray[Any]]:
        """What the fields of `Core` point to, as a run begins."""
        sites = self._decoded.sites
        sites["issues"] = sites["cycles"] = 0
        stack_top = SRAM_BASE + self.machine.sram_bytes
        for register, value in ((ZERO, 0), (STACK_POINTER, stack_top), (LINK, EXIT)):
            self.register(register).view(np.uint32)[0] = value
        return self._logs | {
            "sites": sites,
            "steps": self._decoded.steps,
            "registers": self._registers,
            "sram": self.memories.sram,
            "dram": self.memories.dram,
            "scratch": self._scratch,
            "stack_pointer": self.register(STACK_POINTER),
            "ready": np.zeros(READY_ENTRIES, np.int64),
            "loops": np.zeros(HARDWARE_LOOPS, Loop.dtype()),
            "queue": np.zeros(RING, Transfer.dtype()),
            "destinations": np.zeros(RING, Region.dtype()),
            "sources": np.zeros(RING, Region.dtype()),
            "written_until": np.zeros(_GRANULES, np.int64),
            "touched_until": np.zeros(_GRANULES, np.int64),
            "counters": np.zeros(self._layers, Counters.dtype()),
            "stalls": np.zeros((self._layers, len(Stall)), np.int64),
        }

    def _fresh_core(
        self, arrays: dict[str, NDArray[Any]], limit: int, tracing: bool
    ) -> NDArray[np.void]:
        machine = self.machine
        # A granule is at least a vector, so an access lies in no more than two.
        granule = max(machine.vector_bytes, ceil_div(machine.sram_bytes, _GRANULES))
        fields = {name: array.ctypes.data for name, array in arrays.items()} | {
            "sram_bytes": machine.sram_bytes,
            "dram_bytes": len(self.memories.dram),
            "flat_memory": machine.flat_memory,
            "branch_penalty": machine.branch_penalty,
            "dram_latency": machine.dram.latency,
            "dram_rate": machine.dram.bytes_per_cycle,
            "dma_latency": machine.dma.latency,
            "dma_rate": machine.dma.bytes_per_cycle,
            "dma_queue": machine.dma.queue,
            "stack_limit": SRAM_BASE + self.program.sram_bytes,
            "granule_bits": (granule - 1).bit_length(),
            "site_count": self.program.bundles,
            "pc": self._entry,
            "layer": -1,
            "log_capacity": TIMELINE_ENTRIES,
            "tracing": tracing,
            "cycle_limit": limit,
        }
        core = np.zeros(1, Core.dtype())
        for name, value in fields.items():
            core[name] = value
        return core


def _fault_of(state: np.void) -> Fault:
    status = Status(int(state["status"]))
    return Fault(
        status,
        bundle=int(state["pc"]),
        cycle=int(state["fault_cycle"]),
        layer=int(state["layer"]),
        value=int(state["cycle_limit" if status is Status.CYCLE_LIMIT else "fault_value"]),
        detail=int(state["fault_detail"]),
    )
