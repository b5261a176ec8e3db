"""`emulate-64-bit`: computes int64, uint64 and float64 in 32-bit words.

Each step leaves less to the next. What may be fp32 becomes fp32. Reductions and products become
elementwise ops, and float64 arithmetic becomes integer arithmetic. Then every 64-bit value that
is left is split into its two words.
"""

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.types import NARROWED
from rowcast.passes.cleanup import cse, dce
from rowcast.passes.graph import simplify
from rowcast.passes.graph.wide import elementwise, reductions, single
from rowcast.passes.graph.wide.split import split_words
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import rewrite_and_clean
from rowcast.passes.settings import Settings


def _has_wide_values(module: ir.Module) -> bool:
    arguments = read.body_of(read.function_named(module)).arguments
    results = (result for op in read.walk(module) for result in op.results)
    return any(read.dtype_of(value) in NARROWED for value in (*arguments, *results))


def _emulate(module: ir.Module, _settings: Settings) -> None:
    if not _has_wide_values(module):
        return
    single.round_to_fp32(module)
    rewrite_and_clean(module, (*reductions.PATTERNS, *elementwise.PATTERNS))
    split_words(module)
    dce(module)
    cse(module)
    rewrite_and_clean(module, simplify.PATTERNS)


EMULATE_64_BIT = Pass("emulate-64-bit", "Compute 64-bit types in pairs of 32-bit words.", _emulate)
