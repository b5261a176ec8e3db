"""Depthwise filters with few channels: neighbouring pixels of a row share the lanes.

With a stride, the lanes also compute the results between those that are wanted.
"""

from dataclasses import replace

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import F32
from rowcast.passes.kernels.lazy_tensor import LazyTensor, viewing
from rowcast.passes.kernels.products import Window
from rowcast.targets.dsp.library.operators import channels_last
from rowcast.targets.dsp.library.operators.elementwise import converted
from rowcast.targets.dsp.library.operators.filters import Filters
from rowcast.targets.dsp.library.operators.site import Site
from rowcast.targets.dsp.library.storage import NoRoutineError, byte_strides


def apply(site: Site, image: LazyTensor, filters: Filters, value: Value | None) -> LazyTensor:
    storage, window, channels = site.storage, filters.window, filters.count
    image = converted(site, image, F32).merged()
    if byte_strides(image)[-2:] != [4 * channels, 4]:
        image = storage.dense(image)
    *outer, length = filters.pixels(image)
    hop = window.strides[-1]
    most = (storage.machine.lanes // channels - 1) // hop + 1
    together = max(size for size in range(1, max(most, 1) + 1) if length % size == 0)
    if together == 1:
        raise NoRoutineError
    spanned = (together - 1) * hop + 1

    def widened(tensor: LazyTensor, count: int, step: int) -> LazyTensor:
        """Each pixel takes in the channels of those after it."""
        *pitches, _, _ = (stride // 4 for stride in byte_strides(tensor))
        shape = [*tensor.shape[:-2], count, spanned * channels]
        return viewing(tensor.leaves[0].view, F32, shape, [*pitches, step * channels, 1])

    result = storage.allocate([*outer, length * hop, channels], F32)
    if hop == 1 and filters.dtype == F32:
        home = site.home(value, result)
        result = home if byte_strides(home)[-2] == 4 * channels else result
    wide = replace(
        filters,
        weights=np.tile(filters.weights, spanned),
        window=Window(window.sizes, (*window.strides[:-1], together * hop), window.dilations),
        groups=spanned * channels,
        bias=np.tile(filters.bias, spanned),
    )
    source = widened(image, image.shape[-2] - spanned + 1, 1)
    channels_last.write(storage, source, wide, widened(result, length // together, together * hop))
    wanted = result.sliced(len(outer), 0, length, hop)
    assert wanted is not None, "each dimension has one axis"
    return converted(site, wanted, filters.dtype, value)
