"""A run, layer by layer: the simulator's counters beside the work that the model asks for."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from rowcast.dsp_sim.profile import SLOTS, STALLS, Counts, Profile
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.metadata import LayerInfo, Part, read_metadata
from rowcast.intrinsics.objects import Object
from rowcast.intrinsics.signature import Signature
from rowcast.reports.extents import layer_extents
from rowcast.reports.grouping import Arrangement, operator_fields
from rowcast.reports.memory import memory_of
from rowcast.reports.roofline import roofline_cycles

STALL_GROUPS = {
    "DMA": ("dma_wait", "dma_queue"),
    "latency": ("operand", "load", "divider"),
    "branch": ("branch",),
    "DRAM": ("dram",),
}
SLOT_NAMES = {
    "multiply": "multiplier",
    "alu": "vector ALU",
    "memory": "memory slots",
    "scalar": "scalar slots",
}
# A layer that loses this share of its cycles to one kind of stall is bound by it.
_BINDING_STALL = 0.2


@dataclass
class Layer:
    name: str
    machine: Machine
    operator: LayerInfo = field(default=LayerInfo(""))
    cycles: int = 0
    macs: int = 0
    """Those that the model asks for."""
    peak_cycles: float = 0.0
    """What they would take at the multiplier's peak for their precision."""
    issued_macs: int = 0
    dma_bytes: int = 0
    dma_cycles: int = 0
    slots: Counter[str] = field(default_factory=Counter)
    stalls: Counter[str] = field(default_factory=Counter)
    stand_in: bool = False
    """The library has no routine for it, so it was compiled."""

    def count(self, counts: Counts) -> None:
        self.issued_macs += counts.macs
        self._add_costs(counts)

    def merge(self, other: "Layer") -> None:
        self.macs += other.macs
        self.issued_macs += other.issued_macs
        self.peak_cycles += other.peak_cycles
        self.stand_in |= other.stand_in
        self._add_costs(other)

    def _add_costs(self, counts: "Counts | Layer") -> None:
        self.cycles += counts.cycles
        self.dma_bytes += counts.dma_bytes
        self.dma_cycles += counts.dma_cycles
        self.slots.update(counts.slots)
        self.stalls.update(counts.stalls)

    @property
    def peak_share(self) -> float | None:
        return self.peak_cycles / self.cycles if self.macs and self.cycles else None

    @property
    def lane_use(self) -> float | None:
        """The share of the multiplier's issued lanes that did work which the model asks for."""
        return self.macs / self.issued_macs if self.macs and self.issued_macs else None

    @property
    def slot_use(self) -> dict[str, float]:
        """For each kind of slot, the share of the layer's cycles in which it was full."""
        cycles = max(self.cycles, 1)
        return {
            slot: self.slots[slot] / getattr(self.machine.slots, slot) / cycles for slot in SLOTS
        }

    @property
    def grouped_stalls(self) -> dict[str, int]:
        return {
            name: sum(self.stalls[cause] for cause in causes)
            for name, causes in STALL_GROUPS.items()
        }

    @property
    def bound(self) -> str:
        """The worst kind of stall if it matters, and otherwise the busiest kind of slot."""
        if not self.cycles:
            return ""
        stalls, use = self.grouped_stalls, self.slot_use
        worst = max(stalls, key=stalls.__getitem__)
        if stalls[worst] >= _BINDING_STALL * self.cycles:
            return worst
        return SLOT_NAMES[max(SLOT_NAMES, key=use.__getitem__)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **operator_fields(self.operator),
            "cycles": self.cycles,
            "macs": self.macs,
            "issued_macs": self.issued_macs,
            "peak_share": self.peak_share,
            "lane_use": self.lane_use,
            "slot_use": self.slot_use,
            "stalls": {cause: self.stalls[cause] for cause in STALLS},
            "dma_bytes": self.dma_bytes,
            "dma_cycles": self.dma_cycles,
            "bound": self.bound,
            "stand_in": self.stand_in,
        }


@dataclass(frozen=True)
class Report:
    program: Object
    profile: Profile
    layers: list[Layer]
    """In the order in which they ran. Their cycles sum to the total."""
    total: Layer
    roofline: float
    """The fewest cycles in which the machine could run the model."""

    @property
    def signature(self) -> Signature:
        return self.program.signature or Signature()

    @property
    def roofline_share(self) -> float:
        return self.roofline / self.total.cycles

    unit: ClassVar = "cycles"

    @property
    def target(self) -> str:
        return self.program.machine.name

    @property
    def counts(self) -> dict[str, int]:
        return {layer.name: layer.cycles for layer in self.layers}

    @property
    def sizes(self) -> dict[str, int]:
        return sizes_of(self.program)

    def arranged(self, arrangement: Arrangement) -> "Report":
        """For printing: its layers are rows, which the profile does not know."""
        named, merged = {layer.name: layer for layer in self.layers}, []
        for row in arrangement.rows([layer.operator for layer in self.layers], self.counts):
            merged.append(Layer(row.operator.layer, self.program.machine, row.operator))
            for name in row.layers:
                merged[-1].merge(named[name])
        return replace(self, layers=merged)

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.program.machine.name,
            "cycles": self.total.cycles,
            "roofline_cycles": self.roofline,
            "roofline_share": self.roofline_share,
            "sizes": self.sizes,
            "memory": memory_of(self.program),
            "total": self.total.to_dict(),
            "layers": [layer.to_dict() for layer in self.layers],
        }


def make_report(program: Object, profile: Profile) -> Report:
    machine, signature = program.machine, program.signature or Signature()
    metadata = read_metadata(signature)
    layers: dict[str, Layer] = {}
    for number in dict.fromkeys([*layer_extents(profile.spans), *profile.layers]):
        counts = profile.layers[number]
        layers.setdefault(counts.name, Layer(counts.name, machine)).count(counts)
    total = Layer("total", machine)
    total.count(profile.total)
    port_bytes = sum(port.size_bytes for port in (*signature.inputs, *signature.outputs))
    whole = Part((), metadata.products, metadata.weight_bytes, port_bytes)
    part = max(metadata.parts, key=lambda each: len(layers.keys() & each.layers), default=whole)
    for work in part.products:
        name = work.layer or signature.layer_name(0)
        if work.always_runs or name in layers:
            for layer in (layers.setdefault(name, Layer(name, machine)), total):
                layer.macs += work.macs
                layer.peak_cycles += work.macs / machine.peak_macs(work.element_bytes)
    compiled = set(metadata.compiled_layers)
    for name, layer in layers.items():
        layer.operator, layer.stand_in = metadata.operator_of(name), name in compiled
    roofline = roofline_cycles(machine, total.peak_cycles, part.port_bytes, part.weight_bytes)
    return Report(program, profile, list(layers.values()), total, roofline)


def sizes_of(program: Object) -> dict[str, int]:
    """In bytes, but for the bundles. The SRAM holds the stack as well."""
    return {
        "bundles": program.bundles,
        "code": len(program.text),
        "sram": program.sram_bytes + program.stack_bytes,
        "stack": program.stack_bytes,
        "dram": program.dram_bytes,
    }
