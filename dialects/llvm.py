"""MLIR's `llvm` dialect, as far as rowcast needs it from Python.

The bindings find this module in place of their own, whose classes for each op nothing here uses.
Where Python may not cache their bytecode, they take 0.4 s and 35 MB to compile in every run.
"""

from mlir import ir
from mlir._mlir_libs import _mlirDialectsLLVM


def to_llvm_text(module: ir.Module) -> str:
    """The LLVM IR of a module that holds only ops of this dialect."""
    text: str = _mlirDialectsLLVM.translate_module_to_llvmir(module.operation)
    return text
