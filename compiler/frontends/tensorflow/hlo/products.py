"""HLO's dot, convolution, batch normalisation and Fourier transforms."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32, DType
from rowcast.frontends.composites import fourier, windows
from rowcast.frontends.composites.fourier import Complex
from rowcast.frontends.composites.functions import is_zero
from rowcast.frontends.tensorflow.hlo.translator import Instruction, complex_rule, rule
from rowcast.frontends.tensorflow.hlo.values import Value

_FFT, _IFFT, _RFFT, _IRFFT = range(4)
_WIDENED_FROM = {I32: 1, F32: 2}
"""The bytes of the narrow operands whose products the dialect sums in each type."""
_FARTHEST_MERGED_MEAN = 2**8
"""In standard deviations. Merged into the offset, such a mean costs 8 of a result's 24 bits."""


def _factors(op: Instruction, x: Tensor, w: Tensor) -> tuple[Tensor, Tensor, DType]:
    """Operands of one kind that the dialect multiplies, and the result's type."""
    dtype = op.dtype
    widens = x.dtype.itemsize == w.dtype.itemsize == _WIDENED_FROM.get(dtype)
    return (x, w, dtype) if widens else (x.astype(dtype), w.astype(dtype), dtype)


@rule("dot")
def _dot(op: Instruction, lhs: Tensor, rhs: Tensor) -> Tensor:
    axes = op.proto.dot_dimension_numbers
    contracting = list(axes.lhs_contracting_dimensions), list(axes.rhs_contracting_dimensions)
    batching = list(axes.lhs_batch_dimensions), list(axes.rhs_batch_dimensions)
    lhs, rhs, dtype = _factors(op, lhs, rhs)
    return b.dot_general(lhs, rhs, contracting, batching, dtype)


@rule("convolution")
def _convolution(op: Instruction, x: Tensor, w: Tensor) -> Tensor:
    axes, window = op.proto.convolution_dimension_numbers, op.proto.window.dimensions
    if op.proto.batch_group_count > 1 or not 1 <= len(window) <= 3:
        raise op.unsupported(" with batch groups, or not 1 to 3 spatial axes")
    x, w, dtype = _factors(op, x, w)
    x = x.transpose(
        axes.input_batch_dimension, *axes.input_spatial_dimensions, axes.input_feature_dimension
    )
    w = w.transpose(
        *axes.kernel_spatial_dimensions,
        axes.kernel_input_feature_dimension,
        axes.kernel_output_feature_dimension,
    )
    w = b.flip(w, [position for position, axis in enumerate(window) if axis.window_reversal])
    strides, spreads = [axis.stride for axis in window], [axis.base_dilation for axis in window]
    dilations = [axis.window_dilation for axis in window]
    low, high = [axis.padding_low for axis in window], [axis.padding_high for axis in window]
    groups = op.proto.feature_group_count or 1
    if max(spreads) > 1:
        # An input spread out with zeros is how XLA writes a transposed convolution.
        reach = [(axis.size - 1) * axis.window_dilation for axis in window]
        low, high = np.subtract(reach, low).tolist(), np.subtract(reach, high).tolist()
        cropped = windows.Window(w.shape[:-2], spreads, dilations, low, high)
        y = windows.transposed_convolution(x, b.flip(w, range(len(window))), cropped, groups, dtype)
        y = y[(slice(None), *(slice(None, None, stride) for stride in strides))]
    else:
        y = b.convolution(x, w, strides, dilations, low, high, groups, dtype)
    order = [
        axes.output_batch_dimension,
        *axes.output_spatial_dimensions,
        axes.output_feature_dimension,
    ]
    return b.transpose(y, [order.index(axis) for axis in range(y.ndim)])


@rule("batch-norm-inference")
def _normalise(
    op: Instruction, x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor
) -> Tensor:
    def spread(per_feature: Tensor) -> Tensor:
        return b.broadcast_in_dim(per_feature.astype(x.dtype), x.shape, [op.proto.feature_index])

    precision = b.rsqrt(variance + op.proto.epsilon)
    factor, deviations = scale * precision, (mean * precision).array
    if deviations is None or np.abs(deviations).max(initial=0) > _FARTHEST_MERGED_MEAN:
        return (x - spread(mean)) * spread(factor) + spread(offset)
    return x * spread(factor) + spread(offset - mean * factor)


@rule("batch-norm-training")
def _batch_norm_training(op: Instruction, x: Tensor, scale: Tensor, offset: Tensor) -> Value:
    """Old Keras computes layer normalisation this way, at inference too."""
    others = [axis for axis in range(x.ndim) if axis != op.proto.feature_index]
    mean = x.mean(others)
    centred = x - b.expand_dims(mean, others)
    variance = (centred * centred).mean(others)
    zero = b.zeros(mean.shape, mean.dtype)
    return _normalise(op, centred, scale, offset, zero, variance), mean, variance


@complex_rule("fft")
def _fft(op: Instruction, x: Tensor | Complex) -> Value:
    """Over the last axes. A real transform halves the very last, and is complex on the others."""
    kind, lengths = op.proto.fft_type, list(op.proto.fft_length)
    z = x if isinstance(x, Complex) else fourier.rfft(x, lengths[-1])
    for axis in range(-len(lengths), 0 if kind in (_FFT, _IFFT) else -1):
        real, imag = (b.moveaxis(part, axis, -1) for part in z)
        is_inverse = kind in (_IFFT, _IRFFT)
        spectrum = fourier.dft(real, None if is_zero(imag) else imag, inverse=is_inverse)
        z = Complex(*(b.moveaxis(part, -1, axis) for part in spectrum))
    return fourier.irfft(z.real, z.imag, lengths[-1]) if kind == _IRFFT else z
