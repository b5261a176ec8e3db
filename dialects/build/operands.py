"""Turns the loose arguments of the builder's functions into exact ones."""

from collections.abc import Sequence

import numpy as np
from mlir import ir

from rowcast.dialects.attributes import compact
from rowcast.dialects.build.builder import refuse
from rowcast.dialects.build.constants import as_tensor, constant
from rowcast.dialects.build.tensor import Axes, Operand, Tensor
from rowcast.dialects.sizes import as_extent
from rowcast.dialects.types import DType, Shape


def same_type(*operands: Operand) -> list[Tensor]:
    """Tensors, with each number or array in the type of the first operand that has one."""
    tensors = [as_tensor(x) if isinstance(x, Tensor | ir.Value) else None for x in operands]
    leader = next((tensor for tensor in tensors if tensor is not None), None)
    if leader is None:
        typed = [x for x in operands if hasattr(x, "dtype") or isinstance(x, float)]
        leader = constant((typed or operands)[0])
    return [
        _in_type(operand, leader.dtype) if tensor is None else tensor
        for operand, tensor in zip(operands, tensors, strict=True)
    ]


def _in_type(operand: Operand, dtype: DType) -> Tensor:
    array = np.asarray(operand)
    if array.dtype == object:
        return constant(array, dtype)
    stored = compact(array)
    with np.errstate(all="ignore"):
        converted = stored.astype(dtype, copy=False)
    if dtype.kind != "f" and array.dtype.kind == "f" and not np.array_equal(converted, stored):
        refuse(f"a fraction cannot be combined with a tensor of {dtype}")
    return constant(np.broadcast_to(converted, array.shape))


def axis_in(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        refuse(f"a tensor of rank {rank} has no axis {axis}")
    return int(axis) % rank


def axes_in(axes: Axes, rank: int) -> Shape:
    """Distinct axes counted from the front. None means all."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(axis_in(axis, rank) for axis in np.ravel(axes).tolist())
    if len(set(found)) != len(found):
        refuse(f"an axis is repeated in {list(found)}")
    return found


def per_axis(values: int | Sequence[int], count: int) -> Shape:
    """One int for each axis, from a sequence or from one int for all."""
    if isinstance(values, int | np.integer):
        return (int(values),) * count
    return tuple(map(as_extent, values))
