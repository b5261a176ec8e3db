"""Constant filters, and what the two ways of applying them share."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from rowcast.dialects.types import Array, DType
from rowcast.passes.kernels.lazy_tensor import LazyTensor
from rowcast.passes.kernels.products import Window
from rowcast.passes.plan.nest import row_major
from rowcast.targets.dsp.library.call import Clamp, LoopRole, RoutineLoop
from rowcast.targets.dsp.library.routines.tiled import MOST_ROWS
from rowcast.targets.dsp.library.storage import byte_strides

_DEPTH_GRANULE = 8


@dataclass(frozen=True)
class Filters:
    """They apply to an image of [pixels..., channels] that is padded already."""

    weights: Array
    """[taps..., channels of a group, filters], with taps for every dimension of the pixels."""
    window: Window
    groups: int
    bias: Array
    clamp: Clamp
    dtype: DType
    """Of the result."""
    addend: LazyTensor | None = None
    """For an image of one pixel: a dense bias that is known only at run time."""

    @property
    def channels(self) -> int:
        return int(self.weights.shape[-2])

    @property
    def count(self) -> int:
        return int(self.weights.shape[-1])

    @property
    def per_group(self) -> int:
        return self.count // self.groups

    @property
    def terms(self) -> int:
        return prod(self.weights.shape[:-1])

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.channels == self.per_group == 1

    def pixels(self, image: LazyTensor) -> list[int]:
        window = self.window
        axes = zip(image.shape, window.sizes, window.strides, window.dilations, strict=False)
        return [(size - (taps - 1) * gap - 1) // step + 1 for size, taps, step, gap in axes]

    def window_loops(
        self, in_image: Sequence[int], weights: Array, result: LazyTensor
    ) -> list[RoutineLoop]:
        """Over the pixels and the taps of as many dimensions as `in_image` has byte strides."""
        window, in_weights = self.window, row_major(weights.shape, weights.itemsize)
        axes = zip(result.shape, in_image, window.strides, byte_strides(result), strict=False)
        taps = zip(window.sizes, in_image, window.dilations, in_weights, strict=False)
        return [
            *(
                RoutineLoop(size, (a * hop, 0, 0, out), granule=row_granule(size))
                for size, a, hop, out in axes
            ),
            *(RoutineLoop(size, (a * gap, b, 0, 0), LoopRole.DEPTH, 0) for size, a, gap, b in taps),
        ]


def is_channels_last(image: LazyTensor) -> bool:
    return byte_strides(image)[-1] in (0, image.dtype.itemsize)


def lies_in_pairs(image: LazyTensor) -> bool:
    """Whether one broadcast can take two neighbouring channels of any pixel."""
    pair = 2 * image.dtype.itemsize
    *pitches, _ = byte_strides(image)
    stays_aligned = all(pitch % pair == 0 for pitch in pitches)
    return image.leaves[0].view.is_aligned(pair) and stays_aligned and is_channels_last(image)


def row_granule(extent: int) -> int:
    return MOST_ROWS if extent >= MOST_ROWS**2 else 1


def cuttable(loops: Sequence[RoutineLoop]) -> tuple[RoutineLoop, ...]:
    """Let tiles split the longest loop of the depth, and carry partial sums between them."""
    deepest = max(loops, key=lambda loop: (loop.kind is LoopRole.DEPTH, loop.extent))
    if deepest.kind is not LoopRole.DEPTH:
        return tuple(loops)
    granule = _DEPTH_GRANULE if deepest.extent > _DEPTH_GRANULE else 2
    return tuple(loop._replace(granule=granule) if loop is deepest else loop for loop in loops)


def exchanged(loop: RoutineLoop) -> RoutineLoop:
    """The loop with a and b the other way round."""
    a, b, *rest = loop.strides
    return loop._replace(strides=(b, a, *rest))
