"""A chip that firmware links the object for."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from rowcast.intrinsics.objects import HostObject, Object
from rowcast.options import Options, StrPath
from rowcast.runtime.program import Program
from rowcast.support.errors import FormatError, MemoryBoundError, UnsupportedError
from rowcast.targets.firmware.chip import Chip
from rowcast.targets.firmware.program import FirmwareProgram
from rowcast.targets.native.description import description_of
from rowcast.targets.native.target import NativeTarget

if TYPE_CHECKING:
    from rowcast.passes.manager import Pass, PassRunner
    from rowcast.passes.provenance import Listing
    from rowcast.targets.firmware.core import FirmwareCore

_DEFINITION = re.compile(r"^(define .*) \{$", re.MULTILINE)
_FRAME = re.compile(r"stack frame size \((\d+)\) exceeds limit \(0\) in function '(.*)'")


class FirmwareTarget(NativeTarget):
    chips: ClassVar[Sequence[Chip]]
    own_options = ("symbol_prefix", "memory")
    counts_work = True

    def __init__(self, options: Options, pinned: Mapping[str, Any]) -> None:
        super().__init__(options, pinned)
        self.chip = self._chip_named(pinned.get("chip", options.target))
        self.processor = self.chip.processor

    @classmethod
    def _chip_named(cls, name: StrPath) -> Chip:
        return {chip.name: chip for chip in cls.chips}[str(name)]

    @classmethod
    def names(cls) -> Sequence[str]:
        return [chip.name for chip in cls.chips]

    @classmethod
    def describe(cls, name: StrPath) -> dict[str, Any]:
        chip = cls._chip_named(name)
        figures = {"vector_bits": chip.vector_bits} if chip.vector_bits else {}
        return {"name": chip.name, "description": chip.description, **figures}

    @classmethod
    def load(cls, stored: Object | HostObject) -> FirmwareProgram:
        assert isinstance(stored, HostObject)
        cpu = description_of(stored).processor.cpu
        for chip in cls.chips:
            if chip.processor.cpu == cpu:
                return FirmwareProgram(stored, chip)
        raise FormatError(f"it is for the unknown core {cpu!r}; upgrade rowcast")

    def pin(self) -> dict[str, Any]:
        return {"chip": self.chip.name}

    @abstractmethod
    def hardware(self) -> "FirmwareCore": ...

    def passes(self) -> list["Pass"]:
        from rowcast.targets.firmware.pipeline import firmware_passes

        return firmware_passes(self.hardware(), self.options.symbol_prefix, self.options.memory)

    def assemble(self, listing: "Listing", runner: "PassRunner") -> Program:
        program, bound = super().assemble(listing, runner), self.options.memory
        assert isinstance(program, FirmwareProgram)
        if bound is not None and (ram := program.sizes["ram"]) > bound:
            raise MemoryBoundError(
                f"the model needs {ram:,} bytes of RAM with its ports, which is past --memory "
                f"{bound:,}; the least that would do is --memory {ram}",
                ram,
            )
        return program

    def generate(self, text: str, form: str) -> tuple[bytes, int]:
        """LLVM tells the size of a stack frame only as a warning."""
        warned = _DEFINITION.sub(r'\1 "warn-stack-size"="0" {', text)
        done = self.processor.llc(warned, form, *self.chip.llvm_options)
        messages = done.stderr.decode(errors="replace")
        if done.returncode:
            lines = (line for line in messages.splitlines() if not _FRAME.search(line))
            reason = next(lines, f"status {done.returncode}")[:200]
            raise UnsupportedError(f"LLVM fails on this code for {self.chip.name}: {reason}")
        frames = {name: int(size) for size, name in _FRAME.findall(messages)}
        # The entries call each other, and then a layer, which may call a kernel that layers share.
        entries = [size for name, size in frames.items() if "." not in name]
        layers = [size for name, size in frames.items() if name.startswith("layer.")]
        shared = [size for name, size in frames.items() if name.startswith("shared.")]
        return done.stdout, sum(entries) + max(layers, default=0) + max(shared, default=0)
