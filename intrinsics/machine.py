"""A machine: the figures that the cost model, the scheduler and the simulator all read."""

import dataclasses
import json
import os
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from rowcast.intrinsics.opcode import Latency, Opcode, Resource
from rowcast.support.errors import FormatError
from rowcast.support.files import read_text
from rowcast.support.quantities import parse_hertz

FORMAT_VERSION = 1

SCALAR_REGISTERS = 32
VECTOR_REGISTERS = 32
MASK_REGISTERS = 8
HARDWARE_LOOPS = 2
PROGRAM_BUNDLES = 131_072
SRAM_BASE = 0x1000_0000
DRAM_BASE = 0x4000_0000
DRAM_BYTES = 1 << 30

_BUILT_IN = Path(__file__).parent / "machines"
_MAX_FILE_BYTES = 1 << 16
_Section = TypeVar("_Section")


def _between(low: int, high: int) -> Any:
    return field(metadata={"range": (low, high)})


@dataclass(frozen=True)
class Slots:
    """How many instructions of each kind a bundle holds."""

    scalar: int = _between(1, 8)
    memory: int = _between(1, 8)
    store: int = _between(1, 8)
    """How many of the memory slots may store."""
    multiply: int = _between(1, 8)
    alu: int = _between(1, 8)


@dataclass(frozen=True)
class Latencies:
    """Cycles from an instruction's issue to the first bundle that may read its result."""

    integer: int = _between(1, 64)
    multiply: int = _between(1, 64)
    divide: int = _between(1, 64)
    float: int = _between(1, 64)
    vector_multiply: int = _between(1, 64)
    vector_integer: int = _between(1, 64)
    permute: int = _between(1, 64)
    reduce: int = _between(1, 64)
    estimate: int = _between(1, 64)
    load: int = _between(1, 64)


@dataclass(frozen=True)
class Dram:
    """What the core pays for a load or store that reaches DRAM."""

    latency: int = _between(0, 100_000)
    bytes_per_cycle: int = _between(1, 4096)


@dataclass(frozen=True)
class Dma:
    latency: int = _between(0, 100_000)
    """Cycles from queueing a transfer to its earliest start."""
    bytes_per_cycle: int = _between(1, 4096)
    queue: int = _between(1, 256)


@dataclass(frozen=True)
class Machine:
    name: str
    slots: Slots
    latencies: Latencies
    dram: Dram
    dma: Dma
    vector_bits: int = _between(512, 4096)
    sram_bytes: int = _between(4096, 1 << 28)
    branch_penalty: int = _between(0, 64)
    """The extra cycles of a taken branch, call or return."""
    description: str = ""
    clock: str = ""
    """Such as "400MHz". It turns cycles into time, and changes no count."""
    flat_memory: bool = False
    """All memory is as fast as SRAM, and nothing needs alignment."""
    serial: bool = False
    """A bundle takes a cycle for each of its instructions; setting up a loop takes none."""

    @property
    def vector_bytes(self) -> int:
        return self.vector_bits // 8

    @property
    def lanes(self) -> int:
        """The number of 32-bit lanes."""
        return self.vector_bits // 32

    def peak_macs(self, element_bytes: int = 4) -> int:
        """Multiply-accumulates a cycle, on elements of that size."""
        return self.slots.multiply * self.vector_bytes // element_bytes

    def latency(self, opcode: Opcode) -> int:
        return self._latency_by_class[opcode.latency]

    @cached_property
    def _latency_by_class(self) -> dict[Latency, int]:
        return {kind: getattr(self.latencies, kind) for kind in Latency}

    @cached_property
    def capacity(self) -> Mapping[Resource, int]:
        """How much of each resource one bundle may use."""
        return {
            Resource.SCALAR: self.slots.scalar,
            Resource.BRANCH: 1,
            Resource.DIVIDER: 1,
            Resource.MEMORY: self.slots.memory,
            Resource.STORE: self.slots.store,
            Resource.MULTIPLY: self.slots.multiply,
            Resource.ALU: self.slots.alu,
            Resource.VECTOR: self.slots.multiply + self.slots.alu,
        }

    def usage(self, opcode: Opcode) -> dict[Resource, int]:
        """What an instruction takes. Any one instruction fits an empty bundle."""
        taken = opcode.slot.value
        return {kind: min(taken.count(kind), self.capacity[kind]) for kind in taken}

    def overused(self, opcodes: Iterable[Opcode]) -> Resource | None:
        """A resource of which a bundle of these instructions would need too much, if any."""
        total: Counter[Resource] = Counter()
        for opcode in opcodes:
            total.update(self.usage(opcode))
        return next((kind for kind in Resource if total[kind] > self.capacity[kind]), None)

    def to_dict(self) -> dict[str, Any]:
        """The content of this machine's file, which `machine_from_dict` reads back."""
        content = {"version": FORMAT_VERSION, **dataclasses.asdict(self)}
        return {key: value for key, value in content.items() if key != "clock" or value}


def machine_names() -> list[str]:
    """The machines that ship with rowcast."""
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_machine(name_or_path: str | os.PathLike[str]) -> Machine:
    """Read a built-in machine, or a TOML file. A file takes what it leaves out from dsp2048."""
    if name_or_path in machine_names():
        path = _BUILT_IN / f"{name_or_path}.toml"
    else:
        path = Path(name_or_path)
        if not path.suffix and not os.path.lexists(path):
            raise FormatError(
                f"there is no machine named '{name_or_path}'; "
                f"choose one of {', '.join(machine_names())}, or give a TOML file"
            )
    content = _read_toml(path)
    if not content:
        raise FormatError(f"{path}: the machine file sets nothing")
    defaults = _read_toml(_BUILT_IN / "dsp2048.toml") | {"name": path.stem, "description": ""}
    for key, value in content.items():
        both_tables = isinstance(value, dict) and isinstance(defaults.get(key), dict)
        defaults[key] = defaults[key] | value if both_tables else value
    machine = machine_from_dict(defaults, str(path))
    if path.parent != _BUILT_IN and machine.name in machine_names():
        own = load_machine(machine.name)
        if dataclasses.replace(machine, description=own.description, clock=own.clock) != own:
            return dataclasses.replace(machine, name=f"{machine.name}-modified")
    return machine


def machine_from_dict(content: Mapping[str, Any], source: str) -> Machine:
    """Check the content of a machine file. `source` names it in errors."""
    figures = dict(content)
    version = figures.pop("version", None)
    if version != FORMAT_VERSION:
        raise FormatError(
            f"{source}: the machine has format version {version!r}, "
            f"but this rowcast reads version {FORMAT_VERSION}"
        )
    if type(figures.get("clock")) in (int, float):
        figures["clock"] = f"{figures['clock']:.0f}Hz"
    machine = _read_section(Machine, figures, f"{source}: ")
    try:
        parse_hertz(machine.clock or "1Hz")
    except ValueError as error:
        raise FormatError(f"{source}: clock must be {error}") from None
    if machine.vector_bits.bit_count() != 1:
        raise FormatError(f"{source}: vector_bits must be 512, 1024, 2048 or 4096")
    if machine.sram_bytes % machine.vector_bytes:
        raise FormatError(
            f"{source}: sram_bytes must be a multiple of the vector's {machine.vector_bytes} bytes"
        )
    return machine


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, _MAX_FILE_BYTES))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: not a machine file in TOML: {error}") from None


def _read_section(section: type[_Section], content: Mapping[str, Any], where: str) -> _Section:
    fields = {entry.name: entry for entry in dataclasses.fields(section)}  # type: ignore[arg-type]
    for key in content:
        if key not in fields:
            raise FormatError(f"{where}{key} is not a setting; there are {', '.join(fields)}")
    values = {}
    for key, entry in fields.items():
        if key in content:
            values[key] = _read_value(entry, content[key], where + key)
        elif entry.default is dataclasses.MISSING:
            raise FormatError(f"{where}{key} is missing")
    return section(**values)


def _read_value(entry: dataclasses.Field[Any], value: Any, where: str) -> Any:
    if isinstance(entry.type, type) and dataclasses.is_dataclass(entry.type):
        if not isinstance(value, dict):
            raise FormatError(f"{where} must be a table, not {value!r}")
        return _read_section(entry.type, value, where + ".")
    if "range" in entry.metadata:
        low, high = entry.metadata["range"]
        if type(value) is not int or not low <= value <= high:
            raise FormatError(f"{where} must be an integer from {low} to {high}, not {value!r}")
    elif type(value) is not entry.type:
        wanted = "true or false" if entry.type is bool else "a string"
        raise FormatError(f"{where} must be {wanted}, not {value!r}")
    return value


def machine_text(content: Mapping[str, Any]) -> str:
    """A machine's file. It holds only integers, booleans and strings, which TOML spells as JSON."""
    tables = {key: value for key, value in content.items() if isinstance(value, dict)}
    lines = [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in content.items()
        if key not in tables
    ]
    lines += [f"\n[{key}]\n{machine_text(table)}" for key, table in tables.items()]
    return "\n".join(lines)
