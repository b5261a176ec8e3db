"""The local rewrites that always pay. Other graph passes apply them beside their own."""

from rowcast.passes.graph import (
    algebra,
    concatenation,
    fold,
    indexing,
    padding,
    reductions,
    slices,
    views,
)
from rowcast.passes.rewrite import pattern_pass

PATTERNS = (
    *fold.PATTERNS,
    *algebra.PATTERNS,
    *reductions.PATTERNS,
    *views.PATTERNS,
    *slices.PATTERNS,
    *concatenation.PATTERNS,
    *padding.PATTERNS,
    *indexing.PATTERNS,
)
SIMPLIFY = pattern_pass(
    "simplify", "Apply algebraic identities, shorten views and make indexing static.", PATTERNS
)
