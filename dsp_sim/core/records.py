"""The records that the host and the native core share. Every field is 64 bits."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any, Generic, TypeVar, get_type_hints

import numpy as np

_Element = TypeVar("_Element")


class Record:
    """To native code, a value of such a type is the address of its fields."""

    @classmethod
    @cache
    def fields(cls) -> Mapping[str, Any]:
        """The type of each, in the order in which they lie. Inherited ones come first."""
        return get_type_hints(cls)

    @classmethod
    @cache
    def dtype(cls) -> np.dtype[np.void]:
        return np.dtype([(name, np.int64) for name in cls.fields()])


class Array(Generic[_Element]):
    """The address of integers or of records that lie side by side. Only native code indexes it."""

    def __getitem__(self, index: int) -> _Element:
        raise NotImplementedError

    def __setitem__(self, index: int, value: _Element) -> None:
        raise NotImplementedError


class Stall(IntEnum):
    """Why a cycle issued no bundle. The first three are waits for a register."""

    OPERAND = 0
    LOAD = 1
    DIVIDER = 2
    BRANCH = 3
    DRAM = 4
    DMA_WAIT = 5
    DMA_QUEUE = 6


class Status(IntEnum):
    RUNNING = 0
    RETURNED = 1
    CYCLE_LIMIT = 2
    TRAP_INSTRUCTION = 3
    ILLEGAL_BUNDLE = 4
    OUTSIDE_PROGRAM = 5
    OUTSIDE_MEMORY = 6
    MISALIGNED = 7
    TRANSFER_WRITES_IT = 8
    TRANSFER_READS_IT = 9
    TRANSFER_OUTSIDE_MEMORY = 10
    TRANSFER_WITHIN_DRAM = 11
    TRANSFER_TOO_LARGE = 12
    UNKNOWN_TICKET = 13
    STACK_OVERFLOW = 14


CAUSE_BITS = 2
"""A register's entry in `Core.ready` is a cycle, above this many bits for the `Stall` to blame."""
IMMEDIATE = 1 << 24
"""An operand this large is an offset from the bundle's bytes, and not from the registers."""
EXIT = 0xFFFF_FFFF
"""The return address that the entry point is given."""
RING = 512
"""The transfers that the core remembers: more than any machine's queue and one bundle hold."""


class Usage(Record):
    """What issued, and in which slots."""

    instructions: int
    scalar: int
    memory: int
    multiply: int
    alu: int
    multiplies: int
    macs: int


class Counters(Usage):
    """What one layer has used."""

    cycles: int
    bundles: int
    transfers: int
    dma_bytes: int
    dma_cycles: int


class Plan(Usage):
    """A decoded bundle. Bundles that differ only in their immediates share one.

    `reads`, `writes`, `operations` and `end` bound three stretches of `Core.steps`.
    """

    reads: int
    writes: int
    """Pairs: a register, and its latency with the cause of a stall on it."""
    operations: int
    """A handler's number, then its operands, and so on."""
    end: int
    cycles: int
    ends_loops: int
    transfers: int
    moves_stack: int
    illegal: int


class Site(Record):
    """A bundle of the program."""

    plan: Plan
    text: int
    layer: int
    issues: int
    cycles: int


class Loop(Record):
    start: int
    count: int


class Region(Record):
    """One side of a transfer."""

    address: int
    run_bytes: int
    rows: int
    row_step: int
    planes: int
    plane_step: int
    low: int
    high: int


@dataclass
class Transfer(Record):
    """Its times are cycles, and its size is in bytes."""

    layer: int
    queued: int
    start: int
    end: int
    size: int
    destination: int
    source: int


class Moment(Record):
    """An entry of a log: a layer that began, or a bundle that issued."""

    number: int
    cycle: int


class Core(Record):
    # The machine.
    sram_bytes: int
    dram_bytes: int
    flat_memory: int
    branch_penalty: int
    dram_latency: int
    dram_rate: int
    dma_latency: int
    dma_rate: int
    dma_queue: int
    # The program, and the host's addresses of the storage.
    sites: Array[Site]
    site_count: int
    steps: Array[int]
    registers: int
    sram: int
    dram: int
    scratch: int
    stack_pointer: Array[int]
    """The register, as the low half of a word."""
    stack_limit: int
    """The end of the data in SRAM."""
    # The pipeline.
    pc: int
    now: int
    branch_target: int
    dram_stall: int
    ready: Array[int]
    loops: Array[Loop]
    overflow: int
    # The DMA engine. A ticket modulo `RING` indexes its transfer and its regions.
    tickets: int
    dma_end: int
    last_transfer_layer: int
    queue: Array[Transfer]
    destinations: Array[Region]
    sources: Array[Region]
    granule_bits: int
    written_until: Array[int]
    """For each granule of SRAM, when the last transfer that writes into it ends."""
    touched_until: Array[int]
    # The accounts.
    layer: int
    call_depth: int
    owning_layer: int
    owning_depth: int
    counters: Array[Counters]
    stalls: Array[int]
    log_capacity: int
    layer_log: Array[Moment]
    layer_changes: int
    transfer_log: Array[Transfer]
    tracing: int
    trace: Array[Moment]
    traced: int
    # Stopping.
    fuel: int
    issued: int
    cycle_limit: int
    status: int
    fault_cycle: int
    fault_value: int
    fault_detail: int
