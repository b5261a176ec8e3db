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
    total = b.at_bounds(x, identity(kind, x.dtype), [axis])
    total = shifted(total, 1) if exclusive else total
    if kind == "multiply" and x.dtype.kind == "f":
        return b.with_shape(_product_in_order(total, axis, reverse), x.shape)
    for step in range((total.shape[axis] - 1).bit_length()):
        total = b.elementwise(kind, total, shifted(total, 1 << step))
    return b.with_shape(total, x.shape)


def _product_in_order(x: Tensor, axis: int, reverse: bool) -> Tensor:
    """One factor a step: a run of them may overflow although no running product does."""
    rows = b.moveaxis(x, axis, 0)

    def step(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
        place = rows.shape[0] - 1 - counter if reverse else counter
        product = carried[0] * b.dynamic_slice(rows, place, 1)
        return [product, b.dynamic_update_slice(carried[1], product, place)]

    start = [b.full((1, *rows.shape[1:]), 1, x.dtype), b.zeros(rows.shape, x.dtype)]
    return b.moveaxis(b.for_loop(rows.shape[0], step, start)[1], 0, axis)
