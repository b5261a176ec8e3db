"""A target's memory: its spaces, their sizes, and how data moves between them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DmaEngine:
    latency: int
    """Cycles from queueing a transfer to its earliest start."""
    bytes_per_cycle: int
    queue: int


@dataclass(frozen=True)
class MemoryModel:
    """Either a scratchpad that a DMA engine fills from DRAM, or one flat space."""

    alignment: int
    """In bytes, of every buffer: a vector, or a cache line."""
    dram_bytes: int
    cycles_per_byte: float
    """What an algorithm pays for each byte that it adds to the weights or to a large temporary."""
    sram_bytes: int = 0
    dma: DmaEngine | None = None
    loads_overrun: bool = False
    """Whether a load may read up to one `alignment` past the last element that it needs."""
    cache_bytes: tuple[int, ...] = ()
    """From the first level outward."""

    @property
    def is_flat(self) -> bool:
        return self.dma is None

    @property
    def engine(self) -> DmaEngine:
        assert self.dma is not None, "flat memory has no transfers"
        return self.dma
