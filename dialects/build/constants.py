"""Constants: how they are made, folded and narrowed.

A broadcast constant is a NumPy view with strides of 0, so folding never expands it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import DTypeLike

from rowcast.dialects.attributes import compact
from rowcast.dialects.build.tensor import Operand, Tensor
from rowcast.dialects.dsp import OpDef
from rowcast.dialects.types import F32, Array, DType, TensorType, narrowed
from rowcast.intrinsics.errors import UnsupportedError

FOLD_ELEMENTS = 1 << 16
"""Folding may always make this many elements, and beyond that twice what its operands store."""

_VIEWS = frozenset({"transpose", "broadcast_in_dim", "slice", "reverse", "dynamic_slice"})
_UNBOUNDED = 1 << 62
"""Integers from here on stand for infinity, as the end of an ONNX slice does."""


def constant(value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """A constant. Python's floats become fp32; arrays keep their type."""
    with np.errstate(over="ignore"):
        array = np.asarray(value, dtype)
        if dtype is None and array.dtype.kind == "f" and not hasattr(value, "dtype"):
            array = array.astype(F32)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return Tensor(TensorType(array.shape, narrowed(array.dtype)), array=array)


def as_tensor(operand: Operand) -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    return Tensor.of(operand) if isinstance(operand, ir.Value) else constant(operand)


def narrow(array: Array) -> Array:
    """An array in the type that the IR holds it in."""
    dtype = narrowed(array.dtype)
    if dtype == array.dtype:
        return array
    stored = compact(array)
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        bounded = (stored > -_UNBOUNDED) & (stored < _UNBOUNDED)
        lost = bounded & ((stored < limits.min) | (stored > limits.max))
        if lost.any():
            raise UnsupportedError(f"the constant {stored[lost].flat[0]} does not fit in 32 bits")
        stored = np.clip(stored, limits.min, limits.max)
    with np.errstate(over="ignore"):
        return np.broadcast_to(np.asarray(stored).astype(dtype), array.shape)


def fold(
    definition: OpDef,
    arrays: Sequence[Array],
    parameters: Mapping[str, Any],
    result: TensorType,
) -> Array | None:
    """An op's value on constant operands, or None where that would store far more than they do."""
    stored = [compact(array) for array in arrays]
    if definition.name == "reshape" and stored[0].size == 1:
        return np.broadcast_to(stored[0].reshape(()), result.shape)
    if definition.is_elementwise:
        arrays = stored
        cost = np.broadcast(*stored).size
    elif definition.name == "iota":
        cost = result.shape[parameters["dimension"]]
    else:
        cost = max([result.size, *(array.size for array in arrays)])
    allowance = max(FOLD_ELEMENTS, 2 * sum(array.size for array in stored))
    if cost > allowance and definition.name not in _VIEWS:
        return None
    if definition.name == "bitcast_convert":
        arrays = [narrow(arrays[0])]
    elif definition.name != "gather":
        arrays = _equally_wide(arrays)
    with np.errstate(all="ignore"):
        folded = np.asarray(definition.evaluate(*arrays, **parameters))
    return np.broadcast_to(folded, result.shape)


def _equally_wide(arrays: Sequence[Array]) -> list[Array]:
    """Where one operand has kept its 64 bits, the others of its type get them too."""
    wide: dict[DType, DType] = {narrowed(a.dtype): a.dtype for a in arrays if a.itemsize == 8}
    return [array.astype(wide.get(array.dtype, array.dtype), copy=False) for array in arrays]
