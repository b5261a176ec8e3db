"""Changes of element type."""

import ml_dtypes
import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32, U32, DType
from rowcast.frontends.onnx.narrowing import check_fit
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.reader import element_dtype
from rowcast.frontends.onnx.values import BFLOAT16, from_array, is_native, model_dtype, typed
from rowcast.intrinsics.errors import UnsupportedError

_REMARK = "to 8-bit floats and 4-bit types, constants only"


@operator("Cast", _REMARK)
def cast(node: Node, x: Tensor) -> Tensor:
    return _converted(node, x, element_dtype(node["to"]))


@operator("CastLike", _REMARK, takes_unbounded=True)
def cast_like(node: Node, x: Tensor, like: Tensor) -> Tensor:
    return _converted(node, x, model_dtype(like))


def _converted(node: Node, x: Tensor, dtype: DType) -> Tensor:
    if model_dtype(x) == dtype:
        return x
    if dtype == BFLOAT16:
        return typed(_rounded_to_bfloat16(x.astype(F32)), dtype)
    if not is_native(dtype):
        if x.array is None:
            raise UnsupportedError(f"only constants can be cast to {dtype}")
        saturates = "float" in dtype.name and node.get("saturate", 1)
        largest = float(ml_dtypes.finfo(dtype).max) if saturates else None  # type: ignore[no-untyped-call]
        return from_array(
            (np.clip(x.array, -largest, largest) if largest else x.array).astype(dtype)
        )
    if x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
        x = x.astype(I32)  # The standard leaves overflow open; onnxruntime and NumPy wrap.
    result = typed(x, dtype)
    is_wide = dtype.kind in "iu" and dtype.itemsize == 8
    if is_wide and result.array is None and not np.can_cast(x.dtype, result.dtype):
        check_fit(node, x, result)
    return result


def _rounded_to_bfloat16(x: Tensor) -> Tensor:
    """Rounds to the nearest even multiple of 2 ** 16 in the bits of an fp32."""
    bits = b.bitcast(x, U32)
    rounded = (bits + ((bits >> 16) & 1) + 0x7FFF) & 0xFFFF0000
    return b.where(b.isnan(x), x, b.bitcast(rounded, F32))


@operator("BitCast", "between integers of one size, or between 32-bit types")
def bit_cast(node: Node, x: Tensor) -> Tensor:
    source, target = model_dtype(x), element_dtype(node["to"])
    if source.itemsize != target.itemsize:
        b.refuse(f"{source} and {target} have different sizes")
    if x.array is not None:
        return from_array(
            np.ascontiguousarray(x.array.astype(source)).view(target).reshape(x.shape)
        )
    if source.itemsize == 4:
        return b.bitcast(x, target)
    if source.itemsize < 4 and {source.kind, target.kind} <= set("biu"):
        return x.astype(target)
    raise UnsupportedError(f"BitCast from {source} to {target} is not supported")
