"""A convolution by Winograd's minimal filtering, as lazy tensors.

Along an axis with r taps, m results take m + r - 1 multiplications in place of m·r. A tile of the
image and the filter are evaluated as polynomials at that many points, multiplied there, and
interpolated. The filter's share is done when compiling, and the other two are small products.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects.types import F32, Array
from rowcast.passes.kernels.lazy_tensor import LazyTensor, applied, viewing
from rowcast.passes.kernels.products import Window
from rowcast.passes.kernels.storage import Storage
from rowcast.passes.plan.steps import View, constant_buffer

TILES = "dsp.winograd"
"""Of a convolution: for each axis, the results in a tile. Its results fill whole tiles."""
POINTS = (0, 1, -1, 0.5, -2, 2, -0.5)
"""In the order that keeps errors least. The last point of a tile is infinity."""

Names = Sequence[Hashable]


@dataclass(frozen=True)
class _Named:
    """A tensor with a name for each dimension, as in an einsum."""

    tensor: LazyTensor
    names: Names

    def arranged(self, names: Names) -> "_Named":
        return _Named(self.tensor.transposed([self.names.index(name) for name in names]), names)

    def windowed(self, name: Hashable, walks: dict[Hashable, tuple[int, int]]) -> "_Named":
        """Replace a dimension by one for each size and step."""
        at = self.names.index(name)
        slid = self.tensor.windowed(at, 0, list(walks.values()))
        assert slid is not None, "a stored tensor has one axis for each dimension"
        return _Named(slid, [*self.names[:at], *walks, *self.names[at + 1 :]])

    def times(self, array: Array, names: Names, summed: Names) -> "_Named":
        constant = viewing(View(constant_buffer(array.astype(F32))), F32, array.shape)
        sizes = dict(zip([*self.names, *names], [*self.tensor.shape, *array.shape], strict=True))
        kept = [name for name in sizes if name not in summed]
        joint = [*kept, *summed]
        factors = [
            factor.arranged(own).tensor.broadcast(
                [sizes[name] for name in joint], list(map(joint.index, own))
            )
            for factor in (self, _Named(constant, names))
            for own in [[name for name in joint if name in factor.names]]
        ]
        terms = applied("multiply", factors, F32)
        assert terms is not None
        return _Named(terms.accumulated("add", range(len(kept), len(joint))), kept)

    def stored(self, storage: Storage, layout: Names) -> "_Named":
        ordered = self.arranged([name for name in layout if name in self.names])
        return _Named(storage.store(ordered.tensor.in_row_major()), ordered.names)


def convolution(
    storage: Storage,
    image: LazyTensor,
    weights: Array,
    window: Window,
    tiles: Sequence[int],
    room: int,
) -> LazyTensor:
    """`image` is padded already. If the weights fit in `room`, a tile's points lie together, so
    that a group can take a few tiles at a time. If not, it can take a few points at a time."""
    spatial, axes = range(len(tiles)), [axis for axis, size in enumerate(tiles) if size > 1]
    counts = [
        (image.shape[1 + axis] - (window.sizes[axis] - 1) * window.dilations[axis] - 1)
        // window.strides[axis]
        + 1
        for axis in spatial
    ]
    matrices = {axis: _matrices(tiles[axis], window.sizes[axis]) for axis in axes}
    weights = weights.astype(np.float64)
    for axis in axes:
        weights = np.moveaxis(np.tensordot(matrices[axis][1], weights, (1, axis)), 0, axis)
    pixels = [(name, axis) for axis in spatial for name in ("tile", "result", "phase", "pixel")]
    points = [("point", axis) for axis in axes]
    cut = pixels.index(("tile", axes[0])) + 1
    fits = 4 * weights.size <= room
    layout: list[Hashable] = (
        ["n", *pixels[:cut], *points, *pixels[cut:]] if fits else [*points, "n", *pixels]
    )
    layout += ["channel", "filter"]

    x = _Named(storage.dense(image), ["n", *(("pixel", axis) for axis in spatial), "channel"])
    for axis in axes:
        size, step, transform = tiles[axis], window.dilations[axis], matrices[axis][0]
        walks: dict[Hashable, tuple[int, int]] = {
            ("tile", axis): (counts[axis] // (size * step), size * step),
            "term": (len(transform), step),
            ("phase", axis): (step, 1),
        }
        x = x.windowed(("pixel", axis), walks).times(transform, [("point", axis), "term"], ["term"])
        x = x.stored(storage, layout)
    taps = [("tap", axis) for axis in spatial if axis not in axes]
    for _, axis in taps:
        walks = {
            ("pixel", axis): (counts[axis], window.strides[axis]),
            ("tap", axis): (window.sizes[axis], window.dilations[axis]),
        }
        x = x.windowed(("pixel", axis), walks)
    names = [*(("point" if axis in axes else "tap", axis) for axis in spatial), "channel", "filter"]
    x = x.times(weights, names, [*taps, "channel"])
    for axis in reversed(axes):
        names = [("result", axis), ("point", axis)]
        x = x.stored(storage, layout).times(matrices[axis][2], names, names[1:])
    ordered = x.arranged([name for name in ["n", *pixels, "filter"] if name in x.names]).tensor
    return storage.reshaped(ordered.in_row_major(), [image.shape[0], *counts, weights.shape[-1]])


def _matrices(results: int, taps: int) -> tuple[Array, Array, Array]:
    """For the image, for the filter, and for their product."""
    count = results + taps - 1

    def evaluation(degrees: int) -> Array:
        finite = np.vander(POINTS[: count - 1], degrees, increasing=True)
        return np.vstack([finite, np.eye(degrees)[-1]])

    image = np.linalg.inv(evaluation(count)).T
    # Scaling takes the thirds and fifths out of the image's factors, and into the filter's.
    steps = np.where(abs(image) > 1e-9, abs(image), np.inf).min(1, keepdims=True)
    return (image / steps).round(12), evaluation(taps) * steps, evaluation(results).T
