"""Data expansion: a connection becomes one `dsp.convolution`, `dot_general` or `reduce_window`.

The role of a loop follows from where its counter appears:

| In | Weight | Out | role |
|---|---|---|---|
| yes | yes | | summed over: a channel, or a tap if it shares an index of In with a position |
| yes | | yes | a position |
| | yes | yes | a filter |
| yes | yes | yes | a group |
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.frontends.nnl.affine import Affine
from rowcast.frontends.nnl.links import Access, Links, Side
from rowcast.frontends.nnl.views import SAMPLES, Labelled, View

_SPATIAL_AXES = 3
_NEUTRAL = {"add": 0.0, "maximum": -math.inf, "minimum": math.inf}


@dataclass(frozen=True)
class _Window:
    """Two counters that walk one axis of In as `position * stride + tap * dilation`."""

    position: int
    tap: int
    stride: int
    dilation: int


def weigh(links: Links, inputs: b.Tensor, weights: b.Tensor) -> b.Tensor:
    """The sum of `In * Weight` over the links of each output."""
    in_counters, out_counters = (set(links.accesses[side].counters) for side in (Side.IN, Side.OUT))
    w = _masked(links, _view(links, Side.WEIGHT).read(weights), 0.0)
    idle = set(range(len(links.counts))) - in_counters - out_counters - set(w.labels)
    w = w.reduced("add", in_counters | out_counters | links.ragged_counters)
    if idle:
        w = Labelled(w.tensor * math.prod(links.counts[counter] for counter in idle), w.labels)
    is_shared = weights.shape[0] == 1
    taps = set(w.labels) - out_counters if is_shared and links.mask is None else set()
    x, windows = _read_windows(links, inputs, out_counters - set(w.labels), taps)
    # A zero in place of a missing weight is not enough, as the input there may be infinite.
    x = _masked(links, x, 0.0)
    x = x.reduced("add", out_counters | set(w.labels))
    if windows:
        result = _convolve(x, w.without_samples(), windows, out_counters)
    elif is_shared:
        result = _multiply(x, w.without_samples(), out_counters)
    else:
        result = _multiply(x.without_samples() if inputs.shape[0] == 1 else x, w, out_counters)
    return _view(links, Side.OUT).write(result)


def pool(links: Links, inputs: b.Tensor, kind: str) -> b.Tensor:
    """The sum, maximum or minimum of the inputs linked to each output."""
    if links.mask is not None:
        return collect(links, spread(links, inputs, Side.IN), kind, Side.OUT)
    positions = set(links.accesses[Side.OUT].counters)
    x, windows = _read_windows(links, inputs, positions, set(range(len(links.counts))) - positions)
    if windows:
        sliding = {w.position: (links.counts[w.tap], w.stride, w.dilation) for w in windows}
        sizes, strides, dilations = zip(
            *(sliding.get(key, (1, 1, 1)) for key in x.labels), strict=True
        )
        x = Labelled(b.reduce_window(x.tensor, kind, sizes, strides, dilations), x.labels)
    return _write(links, x, kind, Side.OUT, done=[window.tap for window in windows])


def spread(links: Links, values: b.Tensor, side: Side | None, guarded: bool = False) -> b.Tensor:
    """A port's value at each link, with an axis for every counter. A scalar has no side.

    If `guarded`, no gradient comes back from the points that ragged loops leave out.
    """
    read = _view(links, side).read(values) if side else Labelled(values, (SAMPLES,))
    if guarded:
        read = _masked(links, read, 1.0)
    return read.arranged([SAMPLES, *range(len(links.counts))])


def collect(links: Links, values: b.Tensor, kind: str, side: Side) -> b.Tensor:
    """The reverse of `spread`: reduces values at links onto a port."""
    varying = [counter for counter, size in enumerate(values.shape[1:]) if size > 1]
    shape = [values.shape[0], *(links.counts[counter] for counter in varying)]
    labelled = Labelled(values.reshape(shape), (SAMPLES, *varying))
    return _write(links, _masked(links, labelled, _NEUTRAL[kind]), kind, side)


def _view(links: Links, side: Side) -> View:
    return View(links.accesses[side], dict(enumerate(links.counts)))


def _masked(links: Links, values: Labelled, fill: float) -> Labelled:
    """Puts `fill` at the points that ragged loops leave out."""
    if links.mask is None:
        return values
    ragged = links.ragged_counters
    labels = tuple(sorted(ragged | set(values.labels)))
    mask = Labelled(b.constant(np.squeeze(links.mask)), tuple(sorted(ragged)))
    return Labelled(b.where(mask.arranged(labels), values.arranged(labels), fill), labels)


def _write(
    links: Links, values: Labelled, kind: str, side: Side, done: Collection[int] = ()
) -> b.Tensor:
    """Reduces over the counters that `side` lacks, but for those `done`, and fills the port."""
    counters, view = links.accesses[side].counters, _view(links, side)
    idle = set(range(len(links.counts))) - {*counters, *values.labels, *done}
    values = values.reduced(kind, counters)
    if kind == "add":
        repeats = math.prod(links.counts[counter] for counter in idle)
        return view.write(Labelled(values.tensor * repeats, values.labels) if idle else values)
    if links.mask is None and not view.overlaps:
        return view.write(values)
    link_counts = collect(links, b.full((1,), 1.0), "add", side)
    return b.where(link_counts > 0, view.write(values, kind, _NEUTRAL[kind]), 0.0)


def _read_windows(
    links: Links, inputs: b.Tensor, positions: Collection[int], taps: Collection[int]
) -> tuple[Labelled, list[_Window]]:
    """Reads In with one axis, labelled as the position, for both counters of each window."""
    access, counts = links.accesses[Side.IN], dict(enumerate(links.counts))
    windows: list[_Window] = []
    indices = []
    for index in access.indices:
        slopes = dict(index.slopes)
        while len(windows) < _SPATIAL_AXES and (pair := _pair(slopes, counts, positions, taps)):
            position, tap = pair
            unit = math.gcd(slopes[position], slopes[tap])
            window = _Window(position, tap, slopes[position] // unit, slopes.pop(tap) // unit)
            reach = (counts[position] - 1) * window.stride + (counts[tap] - 1) * window.dilation
            slopes[position], counts[position] = unit, reach + 1
            positions = set(positions) - {position}
            windows.append(window)
        indices.append(Affine(index.offset, slopes))
    return View(Access(access.shape, tuple(indices)), counts).read(inputs), windows


def _pair(
    slopes: dict[int, int],
    counts: dict[int, int],
    positions: Collection[int],
    taps: Collection[int],
) -> tuple[int, int] | None:
    """A position and a tap of one index, whose ranges interleave or just meet."""
    ordered = sorted(slopes, key=slopes.__getitem__)
    for position in (counter for counter in ordered if counter in positions):
        for tap in (counter for counter in ordered if counter in taps):
            is_dense = slopes[position] <= slopes[tap] * counts[tap]
            if is_dense and slopes[tap] < slopes[position] * counts[position]:
                return position, tap
    return None


def _multiply(x: Labelled, w: Labelled, out_counters: Collection[int]) -> Labelled:
    common = [label for label in x.labels if label in w.labels]
    batch = [label for label in common if label == SAMPLES or label in out_counters]
    summed = [label for label in common if label not in batch]
    product = b.dot_general(
        x.tensor, w.tensor, (x.axes(summed), w.axes(summed)), (x.axes(batch), w.axes(batch))
    )
    free = [label for label in (*x.labels, *w.labels) if label not in common]
    return Labelled(product, (*batch, *free))


def _convolve(
    x: Labelled, w: Labelled, windows: Sequence[_Window], out_counters: Collection[int]
) -> Labelled:
    """Lays both operands out channels-last. The transposes vanish in the graph passes."""
    windows = sorted(windows, key=lambda window: x.labels.index(window.position))
    positions, taps = [w.position for w in windows], [w.tap for w in windows]
    images = [label for label in x.labels if label not in (*w.labels, *positions)]
    groups = [label for label in x.labels if label in w.labels and label in out_counters]
    channels = [label for label in x.labels if label in w.labels and label not in out_counters]
    filters = [label for label in w.labels if label not in (*x.labels, *taps)]
    result = b.convolution(
        _merged(x, [images, *([label] for label in positions), groups + channels]),
        _merged(w, [*([label] for label in taps), channels, groups + filters]),
        strides=[window.stride for window in windows],
        dilations=[window.dilation for window in windows],
        groups=math.prod(map(x.extent, groups)),
    )
    shape = [*map(x.extent, images), *result.shape[1:-1], *map(w.extent, groups + filters)]
    return Labelled(result.reshape(shape), (*images, *positions, *groups, *filters))


def _merged(values: Labelled, axes: Sequence[Sequence[int]]) -> b.Tensor:
    """The tensor with one axis for each list of labels."""
    ordered = values.arranged([label for labels in axes for label in labels])
    return ordered.reshape([math.prod(map(values.extent, labels)) for labels in axes])
