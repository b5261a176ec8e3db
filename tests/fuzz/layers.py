"""Recipes for products, windows and recurrent layers."""

import math

import numpy as np

from tests.fuzz.recipes import F32, recipe
from tests.fuzz.sample import Rejected


def finite_rows(draft, ranks):
    """Weights with a zero point stop the program at an infinity."""
    value = draft.pick(F32, ranks, filled=True)
    if np.isinf(value.array).any():
        raise Rejected("an infinity")
    return value


def weights(draft, shape, fan_in, run_time=0.15):
    return draft.leaf(draft.array(shape, scale=max(fan_in, 1) ** -0.5), run_time)


@recipe(12)
def product(draft):
    value = draft.pick(F32, range(1, 6), filled=True)
    is_left = value.rank == 1 or draft.chance(0.8)
    depth = value.shape[-1 if is_left else -2]
    width = draft.size(min(4 * draft.budget // depth, 4 * draft.budget * depth // value.array.size))
    batch = [draft.choose([1, size]) for size in value.shape[:-2]] * draft.chance(0.35)
    shape = [*batch, depth, width] if is_left else [*batch, width, depth]
    other = weights(draft, [depth] if draft.chance(0.05) else shape, depth, run_time=0.35)
    result = draft.add("MatMul", *([value, other] if is_left else [other, value]))
    return draft.add("Add", result, draft.partner(result)) if draft.chance(0.4) else result


@recipe(3)
def gemm(draft):
    value = draft.pick(F32, [2], filled=True)
    flip_left, flip_right = draft.between(0, 1), draft.between(0, 1)
    depth, width = value.shape[1 - flip_left], draft.size(300)
    other = weights(draft, (width, depth) if flip_right else (depth, width), depth)
    bias = draft.weight(draft.array([width]))
    alpha = draft.choose([1.0, 0.5])
    return draft.add("Gemm", value, other, bias, transA=flip_left, transB=flip_right, alpha=alpha)


@recipe(3)
def einsum(draft):
    """Each axis is a batch, is contracted, or is free, and they lie in any order."""
    value = draft.pick(F32, range(1, 5), filled=True)
    sizes = dict(zip("abcd", value.shape, strict=False))
    left = list(sizes)
    shared = [axis for axis in left if draft.chance(0.6)]
    summed = [axis for axis in shared if draft.chance(0.6)]
    own = list("xy"[: draft.between(0, 2)])
    sizes |= {axis: draft.size(33) for axis in own}
    right = draft.rng.permutation(shared + own).tolist()
    result = draft.rng.permutation([axis for axis in left + own if axis not in summed])
    shape, depth = [sizes[axis] for axis in right], math.prod(sizes[axis] for axis in summed)
    equation = f"{''.join(left)},{''.join(right)}->{''.join(result)}"
    return draft.add("Einsum", value, weights(draft, shape, depth, 0.5), equation=equation)


@recipe(2)
def integer_product(draft):
    value = draft.pick(draft.choose([np.uint8, np.int8]), range(2, 4), exact=True, filled=True)
    shape = (value.shape[-1], draft.size(130))
    # Seven-bit weights: on some processors onnxruntime saturates the sum of two full products.
    other = draft.leaf(draft.array(shape, np.int8) // 2, run_time=0.2)
    zero = draft.weight(draft.array((), value.array.dtype)) if draft.chance(0.6) else None
    return draft.add("MatMulInteger", value, other, zero, exact=True)


@recipe(3)
def quantised_product(draft):
    """The QDQ form. Its quantisation reads an exact value, so every code must come out right."""
    value = draft.pick(F32, range(2, 5), exact=True, filled=True)
    zero = draft.weight(draft.array((), draft.choose([np.uint8, np.int8])))
    step = draft.weight(draft.choose([0.0371, 0.025, 0.0625]), F32)
    codes = draft.add("QuantizeLinear", value, step, zero, exact=True)
    real, width = draft.add("DequantizeLinear", codes, step, zero), draft.size(130)
    if value.rank > 2 and draft.chance(0.6):
        operator, attributes, axis = "Conv", window(draft, value.shape[2:]), 0
        shape = (width, value.shape[1], *attributes["kernel_shape"])
    else:
        operator, attributes, axis, shape = "MatMul", {}, 1, (value.shape[-1], width)
    steps = draft.rng.uniform(0.005, 0.02, width) * (width / math.prod(shape)) ** 0.5
    stored = draft.weight(draft.array(shape, np.int8)), draft.weight(steps, F32)
    filters = draft.add("DequantizeLinear", *stored, axis=axis)
    return draft.add(operator, real, filters, **attributes)


@recipe(2)
def integer_convolution(draft):
    """Plain or depthwise, on an image whose channels come first or last in memory."""
    value = draft.pick(draft.choose([np.uint8, np.int8]), [3, 4], exact=True, filled=True)
    if draft.chance(0.7):
        value = draft.add(
            "Transpose", value, perm=[0, value.rank - 1, *range(1, value.rank - 1)], exact=True
        )
    channels, attributes = value.shape[1], window(draft, value.shape[2:])
    groups = draft.choose([1, channels])
    shape = [draft.size(65) if groups == 1 else channels, channels // groups]
    filters = draft.weight(draft.array(shape + attributes["kernel_shape"], np.int8) // 2)
    zero = draft.weight(draft.array((), value.array.dtype))
    return draft.add("ConvInteger", value, filters, zero, group=groups, exact=True, **attributes)


@recipe(2)
def narrow_weights(draft):
    """Bytes with a scale for each row or column, in a product or as a table."""
    value, width = finite_rows(draft, range(1, 4)), draft.size(130)
    shape, axis = (value.shape[-1], width), draft.between(0, 1)
    codes = draft.array(shape, draft.choose([np.uint8, np.int8]))
    steps = draft.rng.uniform(0.002, 0.008, shape[axis]) * shape[0] ** -0.5
    zeros = draft.array([shape[axis]], codes.dtype) * draft.between(0, 1)
    stored = draft.weight(codes), draft.weight(steps, F32), draft.weight(zeros)
    table = draft.add("DequantizeLinear", *stored, axis=axis)
    if draft.chance(0.3):
        return draft.add("Gather", table, draft.input(draft.rng.integers(shape[0], size=3)))
    return draft.add("MatMul", value, table)


@recipe(2)
def blockwise_weights(draft):
    value, width = finite_rows(draft, range(2, 4)), draft.size(130)
    depth, bits, block = value.shape[-1], draft.choose([4, 4, 8]), draft.choose([16, 32, 64])
    blocks = -(-depth // block)
    codes = draft.weight(draft.array((width, blocks, block * bits // 8), np.uint8))
    steps = draft.rng.uniform(1, 3, (width, blocks)) * depth**-0.5 / 2**bits
    zeros = draft.array((width, -(-blocks * bits // 8)), np.uint8)
    operands = value, codes, draft.weight(steps, F32), *[draft.weight(zeros)] * draft.between(0, 1)
    return draft.add("MatMulNBits", *operands, K=depth, N=width, bits=bits, block_size=block)


@recipe(1)
def dynamic_product(draft):
    value, width = draft.pick(F32, range(2, 4), exact=True, filled=True), draft.size(130)
    codes = draft.weight(draft.array((value.shape[-1], width), np.int8) // 2)
    steps = draft.weight(draft.rng.uniform(0.01, 0.02, width) * value.shape[-1] ** -0.5, F32)
    return draft.add("DynamicQuantizeMatMul", value, codes, steps)


@recipe(1)
def spectrum(draft):
    value = draft.pick(F32, range(2, 5), filled=True)
    length = draft.weight(draft.choose([draft.size(64), 160, 256]), np.int64)
    axis = draft.weight(draft.between(0, value.rank - 1), np.int64)
    signal = draft.add("Unsqueeze", value, [-1])
    return draft.add("DFT", signal, length, axis, onesided=draft.between(0, 1))


def window(draft, sizes):
    kernel = [draft.between(1, min(size, 4)) for size in sizes]
    return {
        "kernel_shape": kernel,
        "strides": [draft.choose([1, 1, 1, 2, 2, 3]) for _ in sizes],
        "pads": [draft.between(0, size - 1) for size in kernel * 2],
        "dilations": [
            draft.choose([1, 1, 2]) if 2 * extent - 1 <= size else 1
            for extent, size in zip(kernel, sizes, strict=True)
        ],
    }


@recipe(10)
def convolution(draft):
    value = draft.pick(F32, [3, 4, 4, 4, 5], filled=True)
    channels, attributes = value.shape[1], window(draft, value.shape[2:])
    divisors = [n for n in range(1, channels + 1) if channels % n == 0]
    groups = draft.choose([1, 1, channels, draft.choose(divisors)])
    each = draft.size(min(130, 4 * draft.budget * channels // value.array.size // groups) or 1)
    each = 1 if groups == channels > 1 and draft.chance(0.7) else each
    kernel = attributes["kernel_shape"]
    is_transposed = draft.chance(0.2)
    shape = [channels, each] if is_transposed else [each * groups, channels // groups]
    filters = weights(draft, shape + kernel, channels // groups * math.prod(kernel))
    bias = draft.weight(draft.array([each * groups])) if draft.chance(0.6) else None
    operator = "ConvTranspose" if is_transposed else "Conv"
    result = draft.add(operator, value, filters, bias, group=groups, **attributes)
    if draft.chance(0.25):
        statistics = [draft.weight(draft.array([each * groups])) for _ in range(3)]
        variance = draft.weight(draft.rng.uniform(0.5, 2, each * groups), F32)
        result = draft.add("BatchNormalization", result, *statistics, variance)
    return draft.add("Relu", result) if draft.chance(0.4) else result


@recipe(5)
def pool(draft):
    value = draft.pick(F32, [3, 4, 4, 5], filled=True)
    attributes = window(draft, value.shape[2:])
    if draft.chance(0.5):
        return draft.add("MaxPool", value, ceil_mode=draft.between(0, 1), exact=True, **attributes)
    return draft.add("AveragePool", value, count_include_pad=draft.between(0, 1), **attributes)


@recipe(1)
def resize(draft):
    value = draft.pick(F32, [4], filled=True)
    # onnxruntime holds positions in fp32, so far down a long axis its thirds are not exact enough.
    taller = draft.choose([1, 2, 3] if value.shape[2] <= 130 else [1, 2])
    scales = draft.weight([1, 1, taller, draft.choose([1, 2, 4])], F32)
    mode = draft.choose(["nearest", "linear"])
    return draft.add("Resize", value, None, scales, mode=mode)


@recipe(2)
def recurrence(draft):
    value = draft.pick(F32, [3], filled=True)
    if value.shape[0] > 40:
        value = draft.add("Slice", value, [0], [draft.between(1, 40)], [0])
    operator, gates = draft.choose([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = draft.choose(["forward", "reverse", "bidirectional"])
    count, hidden = 1 + (direction == "bidirectional"), draft.size(65)
    operands = [
        weights(draft, (count, gates * hidden, value.shape[2]), value.shape[2], run_time=0),
        weights(draft, (count, gates * hidden, hidden), 4 * hidden, run_time=0),
        weights(draft, (count, 2 * gates * hidden), 4, run_time=0),
        None,
        draft.leaf(draft.array((count, value.shape[1], hidden))) if draft.chance(0.5) else None,
    ]
    attributes = {"linear_before_reset": draft.between(0, 1)} if operator == "GRU" else {}
    attributes |= {"direction": direction, "hidden_size": hidden}
    return draft.add(operator, value, *operands, results=2, **attributes)
