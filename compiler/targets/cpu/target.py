"""A processor with an operating system: this one, or any that --triple names."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rowcast.intrinsics.objects import HostObject, Object
from rowcast.options import Options, StrPath
from rowcast.runtime.program import Program
from rowcast.targets.native.target import NativeTarget

if TYPE_CHECKING:
    from rowcast.passes.manager import Pass
    from rowcast.targets.cpu.lowering.core import CpuCore


class CpuTarget(NativeTarget):
    kind = "cpu"
    own_options = ("threads", "triple", "cpu", "features", "symbol_prefix")

    def __init__(self, options: Options, pinned: Mapping[str, Any]) -> None:
        from rowcast.targets.cpu.processor import processor_of
        from rowcast.targets.native.processor import Processor

        super().__init__(options, pinned)
        self.processor = Processor(**pinned) if pinned else processor_of(options)

    @classmethod
    def names(cls) -> Sequence[str]:
        return ["cpu"]

    @classmethod
    def describe(cls, name: StrPath) -> dict[str, Any]:
        description = "native code for this processor, or for another with --triple"
        return {"name": name, "description": description}

    @classmethod
    def load(cls, stored: Object | HostObject) -> Program:
        from rowcast.targets.cpu.program import CpuProgram

        assert isinstance(stored, HostObject)
        return CpuProgram(stored)

    def pin(self) -> dict[str, Any]:
        return dict(vars(self.processor))

    def hardware(self) -> "CpuCore":
        from rowcast.targets.cpu.lowering.core import CpuCore

        return CpuCore(self.processor, self.options.threads)

    def passes(self) -> list["Pass"]:
        from rowcast.targets.cpu.lowering.pipeline import cpu_passes

        return cpu_passes(self.hardware(), self.options.symbol_prefix)


TARGET = CpuTarget
