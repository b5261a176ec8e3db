"""The local rewrites that always pay. Other graph passes apply them beside their own."""

from rowcast.passes.graph import algebra, fold, indexing, slices, views
from rowcast.passes.rewrite import pattern_pass

PATTERNS = (
    *fold.PATTERNS,
    *algebra.PATTERNS,
    *views.PATTERNS,
    *slices.PATTERNS,
    *indexing.PATTERNS,
)
SIMPLIFY = pattern_pass(
    "simplify", "Apply algebraic identities, shorten views and make indexing static.", PATTERNS
)
