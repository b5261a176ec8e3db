"""Recipes for blocks that are large enough for groups, Winograd's tiles and the FFT to pay."""

import numpy as np

from tests.fuzz.layers import weights
from tests.fuzz.recipes import F32, recipe
from tests.fuzz.sample import Rejected

_BUDGET = 40_000


def large_input(draft, *shape):
    if draft.largest < _BUDGET or draft.depth:
        raise Rejected("too large")
    draft.budget = max(draft.budget, _BUDGET)
    return draft.input(draft.array(shape))


def filtered(draft, value, count, taps, groups=1, stride=1):
    rank, channels = value.rank - 2, value.shape[1] // groups
    gap = draft.choose([1, 1, 1, 2, 3])
    pads = [draft.between(0, gap * (taps - 1)) for _ in range(2 * rank)]
    filters = weights(draft, (count, channels, *[taps] * rank), channels * taps**rank, run_time=0)
    attributes = {"pads": pads, "dilations": [gap] * rank, "strides": [stride] * rank}
    result = draft.add("Conv", value, filters, group=groups, **attributes)
    return draft.add("Relu", result) if draft.chance(0.7) else result


def image(draft, channels):
    sizes = [draft.between(9, 30) for _ in "hw"] if draft.chance(0.6) else [draft.between(90, 600)]
    return large_input(draft, draft.choose([1, 1, 2]), channels, *sizes)


@recipe(3)
def full_filters(draft):
    value = image(draft, draft.between(24, 70))
    for _ in range(draft.between(1, 2)):
        value = filtered(draft, value, draft.between(24, 70), draft.choose([2, 3, 3, 3, 4, 5]))
    return value


@recipe(3)
def separable_filters(draft):
    value = image(draft, draft.between(3, 20))
    wide = filtered(draft, value, count := draft.between(24, 160), 1)
    wide = filtered(draft, wide, count, draft.choose([3, 5]), count, draft.choose([1, 1, 2]))
    return filtered(draft, wide, draft.between(3, 20), 1)


@recipe(2)
def attention(draft):
    heads, width = draft.between(1, 3), draft.between(4, 40)
    queries, keys = (draft.between(40, 320) for _ in "qk")
    q, k, v = (
        large_input(draft, heads, *shape)
        for shape in ((queries, width), (width, keys), (keys, width))
    )
    scores = draft.add("Mul", draft.add("MatMul", q, k), draft.weight(width**-0.5, F32))
    return draft.add("MatMul", draft.add("Softmax", scores), v)


@recipe(2)
def normalised_rows(draft):
    value = large_input(draft, draft.between(40, 700), width := draft.between(20, 400))
    if draft.chance(0.5):
        return draft.add("Softmax", value)
    return draft.add("LayerNormalization", value, draft.weight(draft.array([width])))


@recipe(3)
def spectrogram(draft):
    """By the operator, or by a convolution with the sines as an exporter writes it."""
    length = draft.choose([128, 200, 240, 256, 320, 400, 512])
    hop, bins = draft.between(length // 4, length), length // 2 + 1
    signal = large_input(draft, 1, length + hop * draft.between(8, 90), 1)
    window = np.hanning(length) * length**-0.5
    if draft.chance(0.5):
        sizes = [draft.weight(size, np.int64) for size in (hop, length)]
        parts = draft.add("STFT", signal, sizes[0], draft.weight(window, F32), sizes[1])
        levels = draft.add("ReduceL1", parts, [-1], keepdims=0)
    else:
        waves = np.fft.rfft(np.diag(window)).T
        sines = draft.weight(np.concatenate([waves.real, waves.imag])[:, None], F32)
        parts = draft.add("Conv", draft.add("Reshape", signal, [1, 1, -1]), sines, strides=[hop])
        levels = draft.add("Transpose", draft.add("Slice", parts, [0], [bins], [1]), perm=[0, 2, 1])
    centres = np.linspace(0, bins, draft.between(20, 80))
    bank = (1 - abs(np.arange(bins)[:, None] - centres) / draft.between(2, 9)).clip(0) / 4
    return draft.add("MatMul", levels, draft.weight(bank, F32))
