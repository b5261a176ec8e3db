"""Finds the products for which int8 with fixed scales is too coarse, and what is enough for them.

Transformers have such products: a few of their rows are far louder than the rest, and attention
spreads its weight so thinly that most of it would round to 0.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.dsp import OPS
from rowcast.dialects.read import Value
from rowcast.dialects.types import Array
from rowcast.passes.precision.calibrate import Progress, Sample, run_samples
from rowcast.passes.precision.choose import obstacle
from rowcast.passes.precision.int8 import Reader
from rowcast.passes.precision.products import Product, products_of
from rowcast.passes.precision.table import Scheme, Table
from rowcast.passes.precision.trials import Trials, snr
from rowcast.support.precisions import Precision

# A product's result must be this far above the noise from rounding its run-time operands, as a
# ratio of powers. The noise of a transformer's many products adds up to 15 dB more at its output.
_ENOUGH = 10 ** (33 / 10)
_SAMPLES = 8
# In dB at the outputs. A model that reaches this with fixed scales keeps them throughout.
_SOUND = 22


class _Noise:
    """The power of one product's results, and of their errors under each scheme."""

    def __init__(self, product: Product, table: Table) -> None:
        self.product, self.parameters = product, read.parameters(product.op)
        self.readers = [Reader.all_of(product, table, by_rows) for by_rows in (False, True)]
        self.signal, self.errors = 0.0, [0.0, 0.0]

    def add(self, operands: list[Array], result: Array) -> None:
        weights = self._row_weights(result)
        self.signal += _power(result * weights)
        for scheme, readers in enumerate(self.readers):
            rounded = list(operands)
            for reader in readers:
                rounded[reader.side] = reader.rounded(operands[reader.side]).astype(
                    operands[reader.side].dtype
                )
            self.errors[scheme] += _power(
                OPS[self.product.op.name].evaluate(*rounded, **self.parameters) * weights
                - result * weights
            )

    def _row_weights(self, result: Array) -> Array:
        """A later normalisation may make all rows equally loud, so the loud ones count less."""
        levels = np.sqrt(
            np.square(result, dtype=np.float64).mean(-1 if result.ndim else None, keepdims=True)
        )
        usual = np.median(levels) or 1
        return np.asarray(usual / np.maximum(levels, usual), np.float32)

    def scheme(self) -> Scheme | None:
        fixed, by_rows = (self.signal >= _ENOUGH * error for error in self.errors)
        return None if fixed else Scheme.ROWS if by_rows else Scheme.FLOAT


def _power(values: Array) -> float:
    return float(np.square(values, dtype=np.float64).sum())


def with_schemes(
    module: ir.Module, samples: Sequence[Sample], table: Table, progress: Progress
) -> Table:
    noises = {
        product.op.result: _Noise(product, table)
        for product in products_of(module)
        if product.gains_from(Precision.INT8) and obstacle(product, Precision.INT8, table) is None
    }
    trials = Trials(module, samples[:_SAMPLES], table, weights_only=False)
    outputs = trials.outputs(
        {noise.product.name: Precision.INT8 for noise in noises.values()}, is_rough=True
    )
    if outputs and (snr(outputs, trials.expected) or 0) >= _SOUND:
        return table
    wanted = {operand for noise in noises.values() for operand in noise.product.op.operands}
    latest: dict[Value, Array] = {}

    def hook(value: Value, array: Array) -> None:
        if noise := noises.get(value):
            noise.add([latest[operand] for operand in noise.product.op.operands], array)
        if value in wanted:
            latest[value] = array

    for _ in run_samples(module, progress(samples[:_SAMPLES], "choosing schemes", "sample"), hook):
        latest.clear()
    found = {noise.product.name: noise.scheme() for noise in noises.values()}
    return replace(table, schemes={name: scheme for name, scheme in found.items() if scheme})
