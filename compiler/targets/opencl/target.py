"""Any OpenCL device. Its driver compiles the kernels when the program first runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rowcast.intrinsics.objects import HostObject, Object
from rowcast.intrinsics.signature import Signature, signature_from_dict
from rowcast.options import StrPath
from rowcast.runtime.program import Program
from rowcast.targets.base import Target

if TYPE_CHECKING:
    from mlir import ir

    from rowcast.passes.hardware import Hardware
    from rowcast.passes.manager import Pass, PassRunner
    from rowcast.passes.provenance import Listing


class OpenClTarget(Target):
    kind = "opencl"
    chooses_at_run_time = False

    @classmethod
    def names(cls) -> Sequence[str]:
        return ["opencl"]

    @classmethod
    def describe(cls, name: StrPath) -> dict[str, Any]:
        return {"name": name, "description": "OpenCL kernels for a GPU or any other OpenCL device"}

    @classmethod
    def load(cls, stored: Object | HostObject) -> Program:
        from rowcast.targets.opencl.program import OpenClProgram

        assert isinstance(stored, HostObject)
        return OpenClProgram(stored)

    def hardware(self) -> "Hardware":
        from rowcast.targets.opencl.lowering.pipeline import Device

        return Device()

    def passes(self) -> list["Pass"]:
        from rowcast.targets.opencl.lowering.pipeline import opencl_passes

        return opencl_passes()

    def translate(self, module: "ir.Module", signature: Signature) -> "Listing":
        from rowcast.targets.opencl.compile import write_kernels

        return write_kernels(module, signature)

    def assemble(self, listing: "Listing", runner: "PassRunner") -> Program:
        sections = {"kernels": listing.text.encode(), **listing.data}
        signature = signature_from_dict(listing.fact("signature"))
        return self.load(HostObject(self.kind, signature, sections))


TARGET = OpenClTarget
