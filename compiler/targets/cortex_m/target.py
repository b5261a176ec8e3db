"""The Cortex-M cores, and the boards on which QEMU runs them."""

from pathlib import Path
from typing import TYPE_CHECKING

from rowcast.targets.firmware.chip import Chip
from rowcast.targets.firmware.target import FirmwareTarget
from rowcast.targets.native.processor import Processor

if TYPE_CHECKING:
    from rowcast.passes.manager import Pass
    from rowcast.targets.firmware.core import FirmwareCore

_HERE = Path(__file__).parent
_QUIET = ("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none")
_MEGABYTE = 1 << 20


def _chip(name: str, board: str, ram: int, megabytes: int, has_helium: bool) -> Chip:
    """`ram` is the address of the board's largest memory."""
    # With only three parts a triple loses the hard-float tag, and GNU ld refuses the object.
    triple = f"{'thumbv8.1m.main' if has_helium else 'thumbv7em'}-unknown-none-eabihf"
    return Chip(
        name,
        f"Arm's {name.title()}, with {'Helium' if has_helium else 'the DSP extension and an FPU'}",
        Processor(triple, name, "-fp64", relocation="static"),
        128 if has_helium else None,
        "instructions",
        _HERE / "start_up.c",
        (
            *("arm-none-eabi-gcc", f"-mcpu={'cortex-m55' if has_helium else name}"),
            *("-mthumb", "-mfloat-abi=hard", "-nostartfiles"),
            f"-Wl,--defsym=ram={ram},--defsym=ram_bytes={megabytes * _MEGABYTE}",
            *("-T", str(_HERE / "board.ld")),
        ),
        ("qemu-system-arm", "-M", board, *_QUIET, "-semihosting", "-kernel"),
        "gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm",
        # The kernels' order suits eight registers. LLVM's spills, and is slower by llvm-mca.
        llvm_options=("-enable-misched=false",) * has_helium,
        has_timing_model=True,
    )


class CortexMTarget(FirmwareTarget):
    kind = "cortex_m"
    chips = (
        _chip("cortex-m55", "mps3-an547", 0x6000_0000, 512, has_helium=True),
        _chip("cortex-m85", "mps3-an547", 0x6000_0000, 512, has_helium=True),
        _chip("cortex-m7", "mps2-an500", 0x6000_0000, 16, has_helium=False),
        _chip("cortex-m4", "mps2-an386", 0x2100_0000, 16, has_helium=False),
    )

    def hardware(self) -> "FirmwareCore":
        from rowcast.targets.cortex_m.core import HeliumCore, ScalarCore

        if self.chip.vector_bits:
            return HeliumCore()
        return ScalarCore(rounds=self.chip.name != "cortex-m4")

    def passes(self) -> list["Pass"]:
        from rowcast.passes.precision.signed_bytes import SIGNED_BYTES

        return [SIGNED_BYTES] * bool(self.chip.vector_bits) + super().passes()


TARGET = CortexMTarget
