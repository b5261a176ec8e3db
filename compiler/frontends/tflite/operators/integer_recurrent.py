"""LSTM and SVDF on bytes, with the arithmetic of LiteRT's kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I8, I16, I32, I64, Array
from rowcast.frontends.tflite import fixed_functions
from rowcast.frontends.tflite.fixed_point import Factor, rounding_shift
from rowcast.frontends.tflite.hybrid import joined
from rowcast.frontends.tflite.node import Node, exact, required
from rowcast.frontends.tflite.operators.recurrent import (
    CELL,
    HIDDEN,
    LSTM_OPERANDS,
    keep,
    over_time,
)
from rowcast.support.errors import UnsupportedError

# Where the operands of the input, forget, cell and output gates begin.
_WEIGHTS, _RECURRENT, _BIASES, _GAINS = 1, 5, 12, 20
_PEEPHOLES = {0: 9, 1: 10, 3: 11}
_PROJECTION, _PROJECTION_BIAS = 16, 17
_INTERMEDIATES = 5
_GATE_SCALE = 2.0**-12


def _saturated(x: Tensor, bits: int = 16) -> Tensor:
    return b.clip(x, -(1 << bits - 1), (1 << bits - 1) - 1)


def _product(x: Tensor, zero: int, w: Tensor, bias: Tensor | None = None) -> Tensor:
    """`(x - zero) @ w.T + bias`."""
    folded = w.astype(I32).sum(-1) * -zero
    return b.matmul(x, w.T, I32) + (folded if bias is None else folded + bias)


def _normalised(x: Tensor, gains: Tensor, bias: Tensor, scale: float) -> Tensor:
    """A layer normalisation, in steps of 1/1024."""
    count, wide = x.shape[-1], x.astype(I64)
    mean = wide.sum(-1, keepdims=True) * 1024 / count
    squares = (x * x).astype(I64).sum(-1, keepdims=True) * ((1 << 20) // count)
    variance = ((squares - mean * mean) >> 20).astype(I32)
    least = max(1, int(10000 * F32.type(scale)))
    multiplier, shift = fixed_functions.inverse_root(b.where(variance < 1, least, variance))
    high = b.multiply_high(x * 1024 - mean.astype(I32), multiplier)
    size = abs(high) + (1 << shift >> 1) >> shift
    total = b.where(high < 0, -size, size).astype(I64) * gains.astype(I64) + bias.astype(I64)
    size = (abs(total) + 512 >> 10).astype(I32)
    return _saturated(Factor.of(scale * 4096).apply(b.where(total < 0, -size, size)))


@dataclass(frozen=True)
class _Lstm:
    """Gates and the cell have 16 bits. Without weights, the input gate is 1 - forget."""

    node: Node
    operands: Sequence[Tensor | None]

    def operand(self, position: int) -> Tensor:
        found = self.operands[position]
        if found is None:
            b.refuse(f"{self.node.name} lacks its operand {position}")
        return found

    def scale(self, position: int) -> np.float32:
        return np.float32(self.node.quantisation(position).scale)

    @property
    def gates(self) -> range:
        return range(self.operands[_WEIGHTS] is None, 4)

    @property
    def is_normalised(self) -> bool:
        return self.operands[_GAINS + 1] is not None

    @property
    def cell_exponent(self) -> int:
        return round(float(np.log2(self.scale(CELL))))

    def gate_scale(self, gate: int) -> np.float32:
        if not self.is_normalised:
            return np.float32(_GATE_SCALE)
        return np.float32(required(self.node.intermediates[gate].quantisation).scale)

    def term(self, x: Tensor, position: int, first: int, bias: Tensor | None = None) -> Tensor:
        """What the operand at a position adds to all the gates, whose weights begin at `first`."""
        weights = joined([self.operand(first + gate) for gate in self.gates])
        ratios = [
            self.scale(first + g) * self.scale(position) / self.gate_scale(g) for g in self.gates
        ]
        factors: Array = np.repeat(ratios, weights.shape[0] // len(ratios))
        zero = self.node.quantisation(position).zero_point
        return Factor.of(factors).apply(_product(x, zero, weights, bias))

    def gate(self, index: int, sums: Sequence[Tensor], cell: Tensor) -> Tensor:
        total = sums[index - self.gates.start]
        if (at := _PEEPHOLES.get(index)) and self.operands[at] is not None:
            ratio = 2.0**self.cell_exponent * float(self.scale(at)) / float(self.gate_scale(index))
            peek = Factor.of(np.float32(ratio)).apply(cell * self.operand(at).astype(I32))
            total = _saturated(total + peek)
        if self.is_normalised:
            gains, bias = (self.operand(first + index) for first in (_GAINS, _BIASES))
            total = _normalised(total, gains, bias, float(self.scale(_GAINS + index)))
        return fixed_functions.tanh(total, 3) if index == 2 else fixed_functions.logistic(total)

    def step(self, driven: Tensor, state: list[Tensor]) -> list[Tensor]:
        hidden, cell = state[0], state[1].astype(I32)
        total = _saturated(driven.astype(I32) + self.term(hidden, HIDDEN, _RECURRENT))
        sums = b.split(total.astype(I16), len(self.gates), -1)
        sums = [each.astype(I32) for each in sums]
        forget = self.gate(1, sums, cell)
        admit = fixed_functions.SHORT.one - forget if self.gates.start else self.gate(0, sums, cell)
        new = rounding_shift(admit * self.gate(2, sums, cell), 30 + self.cell_exponent)
        cell = _saturated(rounding_shift(forget * cell, 15) + new)
        cell = self._limited(cell, "cell_clip", self.scale(CELL), 16)
        output = self.gate(3, sums, cell) * fixed_functions.tanh(cell, 15 + self.cell_exponent)
        return [self._projected(output), cell.astype(I16)]

    def _projected(self, output: Tensor) -> Tensor:
        inner = required(self.node.intermediates[4].quantisation)
        scaled = Factor.of(np.float32(2.0**-30 / inner.scale)).apply(output)
        if (weights := self.operands[_PROJECTION]) is None:
            return _saturated(scaled + inner.zero_point, 8).astype(I8)
        # Before a projection LiteRT negates the zero point, which shows where a value saturates.
        hidden = _saturated(scaled - inner.zero_point, 8).astype(I8)
        total = _product(hidden, -inner.zero_point, weights, self.operands[_PROJECTION_BIAS])
        factor = Factor.of(self.scale(_PROJECTION) * np.float32(inner.scale) / self.scale(HIDDEN))
        hidden = _saturated(factor.apply(total) + self.node.quantisation(HIDDEN).zero_point, 8)
        return self._limited(hidden, "proj_clip", np.float32(self.node.result.scale), 8).astype(I8)

    def _limited(self, x: Tensor, option: str, scale: np.float32, bits: int) -> Tensor:
        limit = min(int(np.float32(self.node.option(option)) / scale), (1 << bits - 1) - 1)
        return b.clip(x, -limit, limit) if limit > 0 else x


@exact("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def _integer_lstm(node: Node, *given: Tensor | None) -> Tensor:
    if node.option("kernel_type") or len(node.intermediates) != _INTERMEDIATES:
        raise UnsupportedError(f"{node.name} on bytes is supported only with 16-bit gates")
    node.operator.options.ignore("fused_activation_function", "proj_clip")  # It is always tanh.
    lstm = _Lstm(node, [*given, *[None] * (LSTM_OPERANDS - len(given))])
    bias = None if lstm.is_normalised else joined(given[_BIASES : _BIASES + 4])
    driven = _saturated(lstm.term(lstm.operand(0), 0, _WEIGHTS, bias)).astype(I16)
    return over_time(node, driven, lstm.step, {at: lstm.operand(at) for at in (HIDDEN, CELL)})


@exact("SVDF")
def _integer_svdf(
    node: Node, x: Tensor, features: Tensor, taps: Tensor, bias: Tensor | None, memory: Tensor
) -> Tensor:
    node.operator.options.ignore("fused_activation_function")  # The result's range stands for it.
    scales = {at: np.float32(node.quantisation(at).scale) for at in (0, 1, 2, 4)}
    total = _product(x, node.quantisation(0).zero_point, features)
    newest = Factor.of(scales[0] * scales[1] / scales[4]).apply(total)
    newest = _saturated(newest, 8 * memory.dtype.itemsize).astype(memory.dtype)
    history = b.concatenate([memory.reshape(-1, *taps.shape)[..., 1:], newest[..., None]], -1)
    keep(node, 4, history.reshape(memory.shape))
    weighted = history.astype(I32) * taps.astype(I32)
    total = weighted.reshape(x.shape[0], taps.shape[0] // node.option("rank"), -1).sum(-1)
    factor = Factor.of(scales[4] * scales[2] / np.float32(node.result.scale))
    scaled = factor.apply(total if bias is None else total + bias)
    return _saturated(scaled + node.result.zero_point, 8).astype(node.dtype)
