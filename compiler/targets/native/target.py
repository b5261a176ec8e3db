"""A target whose objects are ordinary ELF files, for a linker and a C header."""

import subprocess
from abc import abstractmethod
from typing import TYPE_CHECKING

from rowcast.intrinsics.object_file import read_object
from rowcast.intrinsics.signature import Signature
from rowcast.runtime.program import Program
from rowcast.support.errors import FormatError
from rowcast.targets.base import Target

if TYPE_CHECKING:
    from mlir import ir

    from rowcast.passes.manager import PassRunner
    from rowcast.passes.provenance import Listing
    from rowcast.targets.native.lowering.core import Core
    from rowcast.targets.native.processor import Processor


class NativeTarget(Target):
    processor: "Processor"

    @abstractmethod
    def hardware(self) -> "Core": ...

    def translate(self, module: "ir.Module", signature: Signature) -> "Listing":
        from rowcast.targets.native.compile import translate

        return translate(module, signature, self.processor, self.hardware(), self.options)

    def assemble(self, listing: "Listing", runner: "PassRunner") -> Program:
        from rowcast.targets.native.compile import make_object

        content = make_object(listing, self.kind, runner, self.generate, self.run_assembler)
        return self.load(read_object(content))

    def generate(self, text: str, form: str) -> tuple[bytes, int | None]:
        """From LLVM IR to `obj` or `asm`, with the stack that a call takes if that is known."""
        return self.processor.generate(text, form), None

    def assembler(self) -> list[str]:
        """A command from assembly on its input to an object on its output."""
        from rowcast.targets.native.processor import llvm_tool

        processor = self.processor
        flags = [f"-triple={processor.triple}", f"-mcpu={processor.cpu}", "-filetype=obj"]
        flags += ["--position-independent"] * (processor.relocation == "pic")
        return [llvm_tool("llvm-mc"), *flags, f"-mattr={processor.features}"]

    def run_assembler(self, text: str, name: str) -> bytes:
        command = self.assembler()
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
        if done.returncode:
            raise FormatError(done.stderr.decode(errors="replace").replace("<stdin>", name).strip())
        return done.stdout
