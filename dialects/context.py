"""MLIR contexts that know rowcast's dialects."""

from mlir import ir
from mlir._mlir_libs import _mlir
from mlir.dialects import irdl

from rowcast.dialects import dsp, dspk, dspv

# The bindings look for a module named after an op's dialect each time they wrap an op, and
# remember only a success. Without this, the failed imports take most of a pass's time.
# Ours come first, for the sake of `llvm`.
_mlir.globals.dialect_search_modules = ["rowcast.dialects", *_mlir.globals.dialect_search_modules]


def new_context() -> ir.Context:
    """A fresh context. It keeps every constant made in it, so each compilation takes its own."""
    context = ir.Context()
    context.enable_multithreading(False)
    text = "".join(dialect.irdl_text() for dialect in (dsp, dspk, dspv))
    irdl.load_dialects(ir.Module.parse(text, context))
    for upstream in ("func", "scf", "arith", "memref", "vector"):
        context.dialects[upstream]
    return context
