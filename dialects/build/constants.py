"""Constants: how they are made and folded.

A broadcast constant is a NumPy view with strides of 0, so folding never expands it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mlir import ir

from rowcast.dialects.attributes import compact
from rowcast.dialects.build.tensor import Operand, Tensor
from rowcast.dialects.dsp import OpDef
from rowcast.dialects.sizes import any_bounded
from rowcast.dialects.types import (
    I32,
    NARROWED,
    Array,
    ElementLike,
    ElementType,
    ShapeError,
    TensorType,
)

FOLD_ELEMENTS = 1 << 16
"""Folding may always make this many elements, and beyond that twice what its operands store."""

_VIEWS = frozenset({"transpose", "broadcast_in_dim", "slice", "reverse", "dynamic_slice"})


def constant(value: Operand, dtype: ElementLike | None = None) -> Tensor:
    """A constant. Python's numbers become fp32 or int32; arrays keep their type.

    An element may be a `Size`, which only the running program will know.
    """
    if isinstance(dtype, ElementType):
        return (
            _packed(np.asarray(value), dtype) if dtype.is_packed else constant(value, dtype.dtype)
        )
    given = np.asarray(value)
    if given.dtype == object and any_bounded(given.flat):
        sizes = Tensor(TensorType(given.shape, I32 if dtype is None else dtype))
        sizes.sizes = given
        return sizes
    if dtype is None and not hasattr(value, "dtype"):
        dtype = NARROWED.get(given.dtype)
    with np.errstate(over="ignore"):
        array = np.asarray(value, dtype)
    tensor_type = TensorType(array.shape, array.dtype)
    return Tensor(tensor_type, array=array.astype(tensor_type.dtype, copy=False))


def _packed(values: Array, element: ElementType) -> Tensor:
    stored = compact(values)
    if (values.size and values.dtype.kind not in "iu") or not element.holds(stored):
        lowest, highest = element.limits
        raise ShapeError(f"a constant of {element} holds integers from {lowest} to {highest}")
    array = np.broadcast_to(stored.astype(element.dtype), values.shape)
    return Tensor(TensorType(values.shape, element), array=array)


def as_tensor(operand: Operand) -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    return Tensor.of(operand) if isinstance(operand, ir.Value) else constant(operand)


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
    with np.errstate(all="ignore"):
        folded = np.asarray(definition.evaluate(*arrays, **parameters))
    return np.broadcast_to(folded, result.shape)
