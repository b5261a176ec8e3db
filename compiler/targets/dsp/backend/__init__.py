"""The back end: from LLVM IR text to a unit of assembly."""

from rowcast.targets.dsp.backend.driver import compile_llvm

__all__ = ["compile_llvm"]
