"""Passes that compute a product with fewer multiplications than the model spells out."""

from collections.abc import Callable, Collection

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.read import Op
from rowcast.passes.algorithms import byte_planes, constants, fourier, winograd
from rowcast.passes.graph import layout, simplify
from rowcast.passes.graph.match import PRODUCTS
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import rewrite_and_clean
from rowcast.passes.settings import Settings

Rewrite = Callable[[Op, Settings], build.Tensor | None]


def _product_pass(
    name: str, summary: str, *rewrites: Rewrite, tidies: bool, roots: Collection[str] = PRODUCTS
) -> Pass:
    def run(module: ir.Module, settings: Settings) -> None:
        if settings.opt_level < 2 or not settings.fast_algorithms:
            return
        has_changed = False
        for op in read.ops_named(module, roots):
            with build.before(op):
                found = (rewrite(op, settings) for rewrite in rewrites)
                if (result := next((each for each in found if each is not None), None)) is not None:
                    op.result.replace_all_uses_with(build.value_of(result))
                    has_changed = True
        if has_changed:
            rewrite_and_clean(module, (*simplify.PATTERNS, *layout.SINKING) if tidies else ())

    return Pass(name, summary, run)


FAST_ALGORITHMS = (
    _product_pass(
        "fast-products",
        "Compute a product with a DFT, a banded matrix or one-hot rows as what it is.",
        *(fourier.as_fft, constants.as_lookup, constants.by_bands),
        tidies=True,
    ),
    _product_pass(
        "winograd",
        "Choose the convolutions that Winograd's tiles speed up.",
        winograd.in_tiles,
        tidies=False,
    ),
    _product_pass(
        "byte-planes",
        "Multiply one row of floats by weights of four bits a byte at a time.",
        byte_planes.in_byte_planes,
        tidies=True,
        roots=("dsp.dot_general", "dsp.reduce"),
    ),
)
