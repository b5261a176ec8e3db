"""What the core calls but the subset cannot say. `native.build` gives these their bodies."""

from rowcast.dsp_sim.core.records import Core


def execute(core: Core, step: int, text: int) -> int:
    """Carry out the operation at this index of `core.steps`, and give the index after it."""
    raise NotImplementedError


def move_bytes(destination: int, source: int, size: int) -> None:
    """`memmove` between the host's addresses."""
    raise NotImplementedError


def byte_at(address: int) -> int:
    raise NotImplementedError
