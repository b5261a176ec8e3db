"""ONNX values, whose element types are more than the dialect has.

bfloat16 and the 8-bit floats are computed in fp32, and 4-bit and 2-bit integers in bytes. Each
remembers the model's own type.
"""

from typing import TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I8, U8, Array, DType

Value: TypeAlias = Tensor | list[Tensor] | None
"""A tensor, a sequence of tensors, or an optional that holds nothing."""

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)


class Refused(Exception):
    """Stands for a value behind a refused layer, and is raised by whatever needs that value.

    With a layer and a reason as arguments, it is one result of a node, and is reported if used.
    """


class Typed(Tensor):
    """A tensor whose type in the model is not the one that it is computed in."""

    __slots__ = ("model_dtype",)

    def __init__(self, tensor: Tensor, model_dtype: DType) -> None:
        self.become(tensor)
        self.model_dtype = model_dtype


def model_dtype(tensor: Tensor) -> DType:
    return tensor.model_dtype if isinstance(tensor, Typed) else tensor.dtype


def is_native(dtype: DType) -> bool:
    """Whether NumPy itself has this type."""
    return dtype.type.__module__ == "numpy"


def stand_in(dtype: DType) -> DType:
    """A NumPy type that holds every value of `dtype`."""
    if is_native(dtype):
        return dtype
    if "float" in dtype.name:
        return F32
    return U8 if dtype.name.startswith("u") else I8


def typed(tensor: Tensor, dtype: DTypeLike) -> Tensor:
    """`tensor` as a value of the model's type `dtype`."""
    wanted = np.dtype(dtype)
    converted = tensor.astype(stand_in(wanted))
    if model_dtype(converted) == wanted:
        return converted
    return Typed(converted, wanted)


def from_array(array: Array) -> Tensor:
    return typed(b.constant(array.astype(stand_in(array.dtype), copy=False)), array.dtype)
