"""The parts of attention, on tensors of [batch, heads, positions, features]."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From [batch, positions, heads * features]."""
    return b.swapaxes(x.reshape(*x.shape[:2], heads, x.shape[2] // heads), 1, 2)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, positions, features = x.shape
    return b.swapaxes(x, 1, 2).reshape(batch, positions, heads * features)


def shared_matmul(x: Tensor, shared: Tensor) -> Tensor:
    """A product for each head of x. Runs of them use one head of `shared`, which is not copied."""
    batch, heads, positions, features = x.shape
    groups = shared.shape[1]
    if heads % groups:
        b.refuse(f"{heads} heads cannot share {groups} heads of keys and values")
    grouped = x.reshape(batch, groups, heads // groups, positions, features)
    result = b.dot_general(grouped, shared, ([4], [2]), ([0, 1], [0, 1]))
    return result.reshape(batch, heads, positions, shared.shape[3])


def rotated(x: Tensor, cosines: Tensor, sines: Tensor, is_interleaved: bool) -> Tensor:
    """Turns pairs of the leading features, as many pairs as there are angles."""
    pairs = cosines.shape[-1]
    if 2 * pairs > x.shape[-1]:
        b.refuse(f"{pairs} pairs cannot be rotated in a head of {x.shape[-1]} features")
    turned, rest = x[..., : 2 * pairs], x[..., 2 * pairs :]
    real, imaginary = (
        (turned[..., ::2], turned[..., 1::2]) if is_interleaved else b.split(turned, 2, -1)
    )
    parts = [real * cosines - imaginary * sines, imaginary * cosines + real * sines]
    return b.concatenate(
        [b.stack(parts, -1 if is_interleaved else -2).reshape(turned.shape), rest], -1
    )
