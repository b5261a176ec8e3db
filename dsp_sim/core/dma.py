"""The DMA engine.

A transfer's bytes move when it is queued, and its cycles pass afterwards. No program can tell,
because the core traps on every access that could show the difference.
"""

from rowcast.dsp_sim.core.accounts import stall_until, stop
from rowcast.dsp_sim.core.primitives import move_bytes
from rowcast.dsp_sim.core.records import RING, Core, Region, Stall, Status, Transfer
from rowcast.intrinsics.machine import DRAM_BASE, DRAM_BYTES, SRAM_BASE
from rowcast.support.integers import wrap


def queue(
    core: Core,
    destination: int,
    source: int,
    run_bytes: int,
    rows: int,
    destination_row_step: int,
    source_row_step: int,
    planes: int,
    destination_plane_step: int,
    source_plane_step: int,
) -> int:
    """Start a transfer, and give its ticket."""
    ticket = core.tickets + 1
    if run_bytes == 0 or rows == 0 or planes == 0:
        run_bytes = rows = planes = 0
    elif planes > DRAM_BYTES // run_bytes // rows:
        stop(core, Status.TRANSFER_TOO_LARGE, 0, 0)
        return 0
    written = core.destinations[ticket % RING]
    read = core.sources[ticket % RING]
    set_shape(written, run_bytes, rows, planes)
    set_shape(read, run_bytes, rows, planes)
    set_place(written, destination, destination_row_step, destination_plane_step)
    set_place(read, source, source_row_step, source_plane_step)

    cycles = rows * planes * ((run_bytes + core.dma_rate - 1) // core.dma_rate)
    start = max(core.now + core.dma_latency, core.dma_end)
    core.tickets = ticket
    core.dma_end = start + cycles
    core.last_transfer_layer = core.layer
    record(core, core.queue[ticket % RING], start, written, read)
    if ticket <= core.log_capacity:
        record(core, core.transfer_log[ticket - 1], start, written, read)
    counters = core.counters[core.layer]
    counters.transfers += 1
    counters.dma_bytes += run_bytes * rows * planes
    counters.dma_cycles += cycles
    core.fuel -= cycles >> 3
    if core.dma_end > core.cycle_limit:
        stop(core, Status.CYCLE_LIMIT, 0, 0)
    elif run_bytes:
        copy(core, written, read)
    return ticket


def wait(core: Core, ticket: int) -> None:
    if ticket > core.tickets:
        stop(core, Status.UNKNOWN_TICKET, ticket, core.tickets)
    elif ticket > 0 and ticket > core.tickets - RING:
        stall_until(core, core.queue[ticket % RING].end, Stall.DMA_WAIT)


def wait_for_room(core: Core, transfers: int) -> None:
    oldest = min(core.tickets + transfers - core.dma_queue, core.tickets)
    if oldest > 0:
        stall_until(core, core.queue[oldest % RING].end, Stall.DMA_QUEUE)


def set_shape(region: Region, run_bytes: int, rows: int, planes: int) -> None:
    region.run_bytes = run_bytes
    region.rows = rows
    region.planes = planes


def set_place(region: Region, address: int, row_step: int, plane_step: int) -> None:
    """The steps come as registers hold them, and are signed."""
    region.address = address
    region.row_step = wrap(row_step)
    region.plane_step = wrap(plane_step)
    across_rows = max(region.rows - 1, 0) * region.row_step
    across_planes = max(region.planes - 1, 0) * region.plane_step
    region.low = region.address + min(across_rows, 0) + min(across_planes, 0)
    region.high = region.address + max(across_rows, 0) + max(across_planes, 0) + region.run_bytes


def record(core: Core, transfer: Transfer, start: int, written: Region, read: Region) -> None:
    transfer.layer = core.layer
    transfer.queued = core.now
    transfer.start = start
    transfer.end = core.dma_end
    transfer.size = read.run_bytes * read.rows * read.planes
    transfer.destination = written.address
    transfer.source = read.address


def host_address(core: Core, low: int, high: int) -> int:
    """Where the host keeps the bytes from `low` up to `high`; 0 unless they lie in one memory."""
    if low >= SRAM_BASE and high <= SRAM_BASE + core.sram_bytes:
        return core.sram + low - SRAM_BASE
    if low >= DRAM_BASE and high <= DRAM_BASE + core.dram_bytes:
        return core.dram + low - DRAM_BASE
    return 0


def copy(core: Core, written: Region, read: Region) -> None:
    host_written = host_address(core, written.low, written.high)
    host_read = host_address(core, read.low, read.high)
    if not host_written or not host_read:
        outside = read if host_written else written
        stop(core, Status.TRANSFER_OUTSIDE_MEMORY, outside.low, outside.high)
        return
    if min(written.low, read.low) >= DRAM_BASE and not core.flat_memory:
        stop(core, Status.TRANSFER_WITHIN_DRAM, written.address, read.address)
        return
    size = read.run_bytes
    for plane in range(read.planes):
        for row in range(read.rows):
            target = written.address + plane * written.plane_step + row * written.row_step
            origin = read.address + plane * read.plane_step + row * read.row_step
            move_bytes(host_written + target - written.low, host_read + origin - read.low, size)
            mark_busy(core, target, size, True)
            mark_busy(core, origin, size, False)


def mark_busy(core: Core, address: int, size: int, written: int) -> None:
    """Note which granules of SRAM are in use, so that an access to any other needs no search."""
    if address < DRAM_BASE:
        first = (address - SRAM_BASE) >> core.granule_bits
        last = (address - SRAM_BASE + size - 1) >> core.granule_bits
        for granule in range(first, last + 1):
            core.touched_until[granule] = core.dma_end
            if written:
                core.written_until[granule] = core.dma_end


def check_transfers(core: Core, low: int, high: int, store: int) -> None:
    """Trap if an unfinished transfer writes any of these bytes, or reads one that is stored to."""
    ticket = core.tickets
    while ticket > 0 and core.queue[ticket % RING].end > core.now:
        if overlaps(core.destinations[ticket % RING], low, high):
            stop(core, Status.TRANSFER_WRITES_IT, low, ticket)
        if store and overlaps(core.sources[ticket % RING], low, high):
            stop(core, Status.TRANSFER_READS_IT, low, ticket)
        ticket -= 1


def overlaps(region: Region, low: int, high: int) -> int:
    if high <= region.low or low >= region.high:
        return False
    step = max(region.row_step, -region.row_step)
    lowest_row = region.address + min((region.rows - 1) * region.row_step, 0)
    for plane in range(region.planes):
        start = lowest_row + plane * region.plane_step
        # Of this plane's rows, in rising order, only the first that ends above `low` matters.
        row = 0
        if start + region.run_bytes <= low:
            row = (low - start - region.run_bytes) // step + 1 if step else region.rows
        if row < region.rows and start + row * step < high:
            return True
    return False
