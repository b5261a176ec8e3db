"""A Hexagon v66 with vectors of 1024 bits."""

from pathlib import Path
from typing import TYPE_CHECKING

from rowcast.targets.firmware.chip import Chip
from rowcast.targets.firmware.emulator import require_tools
from rowcast.targets.firmware.target import FirmwareTarget
from rowcast.targets.native.processor import Processor

if TYPE_CHECKING:
    from rowcast.targets.hexagon.core import HexagonCore

_TRIPLE = "hexagon-unknown-linux-musl"
_CLANG = ("clang-22", f"--target={_TRIPLE}", "-mv66", "-G0")
_CHIP = Chip(
    "hexagon",
    "Qualcomm's Hexagon v66, with HVX in integers",
    Processor(_TRIPLE, "hexagonv66", "+hvxv66,+hvx-length128b,-small-data", relocation="static"),
    1024,
    "packets",
    Path(__file__).with_name("start_up.c"),
    (*_CLANG, "-ffreestanding", "-fno-pic", "-nostdlib", "-static", "-fuse-ld=lld"),
    ("qemu-hexagon", "-cpu", "v67"),
    "clang-22 lld-22 qemu-user",
    llvm_options=(
        "-hexagon-vector-combine=false",  # In LLVM 22 that pass gives wrong answers.
        "-slot1-store-slot0-load=false",  # QEMU 7.2 can let such a load pass its packet's store.
    ),
)


class HexagonTarget(FirmwareTarget):
    kind = "hexagon"
    chips = (_CHIP,)

    def hardware(self) -> "HexagonCore":
        from rowcast.targets.hexagon.core import HexagonCore

        return HexagonCore()

    def assembler(self) -> list[str]:
        """The `llvm-mc` that comes with this package lacks Hexagon."""
        require_tools(self.chip, _CLANG[0])
        return [*_CLANG, "-mhvx", "-c", "-x", "assembler", "-", "-o", "-"]


TARGET = HexagonTarget
