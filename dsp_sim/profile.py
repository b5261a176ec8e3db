"""Where the cycles of one run went."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcast.dsp_sim.core.records import Stall, Transfer
from rowcast.intrinsics.signature import Signature

__all__ = ["SLOTS", "STALLS", "Counts", "Profile", "Span", "Transfer"]

SLOTS = ("scalar", "memory", "multiply", "alu")
STALLS = tuple(cause.name.lower() for cause in Stall)


@dataclass(frozen=True)
class Counts:
    """What a layer, or the whole run, used."""

    name: str
    cycles: int
    """The cycles in which a bundle issued, and the stalls."""
    bundles: int
    instructions: int
    slots: Mapping[str, int]
    """How often each of `SLOTS` was taken."""
    multiplies: int
    """Vector multiply instructions, without the additions that borrowed their slot."""
    macs: int
    """The multiply-accumulates of those instructions, useful or not, in all their lanes."""
    stalls: Mapping[str, int]
    """Cycles, for each of `STALLS`."""
    transfers: int
    dma_bytes: int
    dma_cycles: int
    """How long the engine worked on the transfers that the layer queued."""


class Span(NamedTuple):
    """A stretch of cycles in which the core worked for one layer."""

    layer: int
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Profile:
    cycles: int
    timeline_complete: bool = field(repr=False)
    """False if the run was so long that `spans` or `transfers` hold only its beginning."""
    bundle_issues: NDArray[np.int64] = field(repr=False)
    """By bundle number, how often it issued."""
    bundle_cycles: NDArray[np.int64] = field(repr=False)
    """By bundle number, its cycles, with the stalls before it and its branch's penalty."""
    _signature: Signature = field(repr=False)
    _counters: NDArray[np.void] = field(repr=False)
    _stalls: NDArray[np.int64] = field(repr=False)
    _layer_log: NDArray[np.void] = field(repr=False)
    _transfer_log: NDArray[np.void] = field(repr=False)

    @cached_property
    def layers(self) -> Mapping[int, Counts]:
        """By number, the layers that ran. They sum to `total`."""
        return {
            number: self._sum(self._signature.layer_name(number), slice(number, number + 1))
            for number in np.flatnonzero(self._counters["bundles"]).tolist()
        }

    @cached_property
    def total(self) -> Counts:
        return self._sum("total", slice(None))

    @cached_property
    def spans(self) -> list[Span]:
        layers, starts = self._layer_log["number"].tolist(), self._layer_log["cycle"].tolist()
        ends = [*starts[1:], self.cycles] if self.timeline_complete else starts[1:]
        return [Span(*entry) for entry in zip(layers, starts, ends, strict=False)]

    @cached_property
    def transfers(self) -> list[Transfer]:
        return [Transfer(*entry) for entry in self._transfer_log.tolist()]

    def _sum(self, name: str, layers: slice) -> Counts:
        counters = self._counters[layers]
        sums = {key: int(counters[key].sum()) for key in counters.dtype.names or ()}
        slots = {slot: sums.pop(slot) for slot in SLOTS}
        stalls = dict(zip(STALLS, self._stalls[layers].sum(axis=0).tolist(), strict=True))
        return Counts(name, slots=slots, stalls=stalls, **sums)
