"""`signed-bytes`: for a vector unit whose products of bytes need both factors to have one sign."""

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import I8, I32, U8
from rowcast.passes.graph.match import PRODUCTS, rebuilt
from rowcast.passes.precision.narrow import just_after
from rowcast.passes.precision.products import Product
from rowcast.passes.rewrite import pattern, pattern_pass

_MIDDLE = 128
_DEEPEST = 16


def _centred(value: Value, depth: int = _DEEPEST) -> Tensor:
    """The bytes less 128, taken in the kernel that makes them and not after a move."""
    op = read.producer(value)
    is_move = op and op.name in OPS and OPS[op.name].group is Group.MOVEMENT
    if op and is_move and depth and read.has_one_use(value):
        operands = [_centred(each, depth - 1) for each in op.operands]
        with just_after(value).active():
            return rebuilt(op, *operands)
    with just_after(value).active():
        return (Tensor.of(value).astype(I32) - _MIDDLE).astype(I8)


@pattern(*PRODUCTS)
def centre_bytes(op: Op) -> Tensor | None:
    """sum(x * w) = sum((x - 128) * w) + 128 * sum(w)."""
    product = Product(op, "", "")
    weights = product.weights(1)
    if read.dtype_of(op.operands[0]) != U8 or weights is None or weights.dtype != I8:
        return None
    x, edges = _centred(op.operands[0]), {}
    if op.name == "dsp.convolution":
        low, high = (read.attribute(op, edge) for edge in ("low", "high"))
        x = build.pad(x, (0, *low, 0), (0, *high, 0), -_MIDDLE)
        edges = dict.fromkeys(("low", "high"), (0,) * len(low))
    share = build.constant(weights.sum(product.summed_axes(1), I32, keepdims=True) * _MIDDLE)
    return rebuilt(op, x, Tensor.of(op.operands[1]), **edges) + product.in_result(1, share)


SIGNED_BYTES = pattern_pass(
    "signed-bytes", "Move unsigned activations down by 128, to match their weights.", [centre_bytes]
)
