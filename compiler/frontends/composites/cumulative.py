"""Running sums and products."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.reductions import identity


def accumulate(
    x: Tensor, axis: int, kind: str = "add", exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """`np.cumsum` for any kind of `reduce`, in log2(n) vector steps that double their reach."""
    axis = b.axis_in(axis, x.ndim)

    def shifted(tensor: Tensor, distance: int) -> Tensor:
        low = [distance * (other == axis) * (-1 if reverse else 1) for other in range(x.ndim)]
        return b.pad(tensor, low, [-width for width in low], identity(kind, x.dtype))

    if x.size == 0:
        return x
    total = shifted(x, 1) if exclusive else x
    for step in range((x.shape[axis] - 1).bit_length()):
        total = b.elementwise(kind, total, shifted(total, 1 << step))
    return total
