"""A chip, and the tools that run its code on this machine."""

from dataclasses import dataclass
from pathlib import Path

from rowcast.targets.native.processor import Processor


@dataclass(frozen=True)
class Chip:
    name: str
    description: str
    processor: Processor
    vector_bits: int | None
    unit: str
    """What the emulator counts."""
    start_up: Path
    """C that calls `main`, and gives it `receive` and `send`."""
    compiler: tuple[str, ...]
    """Makes an executable of C files and an object."""
    emulator: tuple[str, ...]
    """Its last argument is the executable."""
    packages: str
    """Debian's, for those two."""
    llvm_options: tuple[str, ...] = ()
    has_timing_model: bool = False
    """Whether `llvm-mca` knows the core."""
