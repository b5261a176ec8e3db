"""A processor with an operating system: this one, or any that --triple names."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rowcast.intrinsics.object_file import read_object
from rowcast.intrinsics.objects import HostObject, Object
from rowcast.intrinsics.signature import Signature
from rowcast.options import Options, StrPath
from rowcast.runtime.program import Program
from rowcast.targets.base import Target

if TYPE_CHECKING:
    from mlir import ir

    from rowcast.passes.manager import Pass, PassRunner
    from rowcast.passes.provenance import Listing
    from rowcast.targets.cpu.lowering.core import Core


class CpuTarget(Target):
    kind = "cpu"
    own_options = ("threads", "triple", "cpu", "features", "symbol_prefix")

    def __init__(self, options: Options, pinned: Mapping[str, Any]) -> None:
        from rowcast.targets.cpu.processor import Processor, processor_of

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

    def hardware(self) -> "Core":
        from rowcast.targets.cpu.lowering.core import Core

        lanes, registers = self.processor.vector_registers()
        return Core(lanes, registers, self.options.threads, self.processor.sve_bits // 128)

    def passes(self) -> list["Pass"]:
        from rowcast.targets.cpu.lowering.pipeline import cpu_passes

        return cpu_passes(self.hardware(), self.options.symbol_prefix)

    def translate(self, module: "ir.Module", signature: Signature) -> "Listing":
        from rowcast.targets.cpu.compile import translate

        return translate(module, signature, self.processor, self.options)

    def assemble(self, listing: "Listing", runner: "PassRunner") -> Program:
        from rowcast.targets.cpu.compile import make_object

        return self.load(read_object(make_object(listing, self.kind, runner)))


TARGET = CpuTarget
