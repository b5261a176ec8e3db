"""What the passes may know besides the IR."""

from collections.abc import Callable
from dataclasses import dataclass

from rowcast.passes.hardware import Hardware


def _ignore(_note: str) -> None:
    pass


@dataclass(frozen=True)
class Settings:
    """The hardware, and the switches that steer the lowering."""

    hardware: Hardware
    opt_level: int = 2
    fusion: bool = True
    """Compute elementwise tails inside the kernel that makes their operand."""
    fast_algorithms: bool = True
    """Save multiplications by Winograd's tiles, and by what a constant is seen to be."""
    cross_scheduling: bool = True
    """Inline kernels, so that the end of one shares bundles with the start of the next."""
    prefetch: bool = True
    """Queue a kernel's transfers while earlier kernels run."""
    fp16_accumulate: bool = False
    """Sum fp16 products in fp16, not in a pair of fp32 registers."""
    is_cramped: bool = False
    """A tile did not fit beside what was kept in SRAM, so now nothing is that need not be."""
    needs_short_code: bool = False
    """The code did not fit in program memory, so now tile loops are hardly unrolled."""
    stack_bytes: int | None = None
    """SRAM to leave for the stack; None takes an allowance that suits most programs."""
    note: Callable[[str], None] = _ignore
    """Tells the user something that is not an error."""
