"""The fewest cycles that a model could take on a machine."""

from rowcast.intrinsics.machine import Machine


def roofline_cycles(
    machine: Machine, multiplier_cycles: float, port_bytes: int, weight_bytes: int
) -> float:
    """The longer of the multiplier's time and the DMA's.

    The DMA must move the inputs, the outputs, and the weights that exceed SRAM. Activation
    functions, reductions and movement inside SRAM count for nothing.
    """
    if machine.flat_memory:
        return multiplier_cycles
    moved = port_bytes + max(0, weight_bytes - machine.sram_bytes)
    return max(multiplier_cycles, moved / machine.dma.bytes_per_cycle)
