"""MLIR contexts that know rowcast's dialects."""

import importlib
import importlib.util

from mlir import ir
from mlir.dialects import irdl

DIALECTS = ("dsp", "dspk", "dspv")


def new_context() -> ir.Context:
    """A fresh context. It keeps every constant made in it, so each compilation takes its own."""
    context = ir.Context()
    context.enable_multithreading(False)
    names = [f"rowcast.dialects.{name}" for name in DIALECTS]
    texts = [importlib.import_module(n).irdl_text() for n in names if importlib.util.find_spec(n)]
    irdl.load_dialects(ir.Module.parse("".join(texts), context))
    for upstream in ("func", "scf", "arith", "memref"):
        context.dialects[upstream]
    return context


def parse_module(text: str) -> ir.Module:
    """Parse IR in a context of its own."""
    return ir.Module.parse(text, new_context())
