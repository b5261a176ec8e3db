"""The `cpu` and `opencl` targets. Loading and running their objects imports no MLIR."""

from typing import TYPE_CHECKING

from rowcast.intrinsics.objects import HostObject
from rowcast.options import Options
from rowcast.runtime.program import Program
from rowcast.support.errors import FormatError
from rowcast.targets.cpu.header import c_header

if TYPE_CHECKING:
    from mlir import ir

    from rowcast.driver.stages import Stages

__all__ = ["c_header", "compile_for_host", "load_program"]


def compile_for_host(module: "ir.Module", options: Options, stages: "Stages") -> Program:
    """From the `dsp` dialect, after the graph passes, to a program."""
    if options.target == "cpu":
        from rowcast.targets.cpu.compile import compile_for_cpu

        return load_program(compile_for_cpu(module, options, stages))
    from rowcast.targets.opencl.compile import compile_for_opencl

    return load_program(compile_for_opencl(module, stages))


def load_program(program: HostObject) -> Program:
    if program.target == "cpu":
        from rowcast.targets.cpu.program import CpuProgram

        return CpuProgram(program)
    if program.target == "opencl":
        from rowcast.targets.opencl.program import OpenClProgram

        return OpenClProgram(program)
    raise FormatError(f"it is for the unknown target {program.target!r}; upgrade rowcast")
