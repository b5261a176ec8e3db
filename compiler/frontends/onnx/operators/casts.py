"""Changes of element type."""

import ml_dtypes
import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32, Array, DType
from rowcast.frontends.composites import functions
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.reader import element_dtype
from rowcast.frontends.onnx.values import BFLOAT16, from_array, is_native, model_dtype, typed
from rowcast.support.errors import UnsupportedError

_REMARK = "to 8-bit floats and 4-bit types, constants only"
# How a significand, from 1 to 2, becomes 1 or 2 in the type that holds only powers of two.
_ROUND_MODES: dict[str, np.ufunc] = {"up": np.ceil, "down": np.floor, "nearest": np.rint}


@operator("Cast", _REMARK)
def cast(node: Node, x: Tensor) -> Tensor:
    return _converted(node, x, element_dtype(node["to"]))


@operator("CastLike", _REMARK)
def cast_like(node: Node, x: Tensor, like: Tensor) -> Tensor:
    return _converted(node, x, model_dtype(like))


def _converted(node: Node, x: Tensor, dtype: DType) -> Tensor:
    if model_dtype(x) == dtype:
        return x
    if dtype == BFLOAT16:
        return typed(functions.round_to_bfloat16(x), dtype)
    if not is_native(dtype):
        if x.array is None:
            raise UnsupportedError(f"only constants can be cast to {dtype}")
        return from_array(_in_small_type(node, x.array, dtype))
    if x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
        x = x.astype(I32)  # The standard leaves overflow open; onnxruntime and NumPy wrap.
    return typed(x, dtype)


def _in_small_type(node: Node, values: Array, dtype: DType) -> Array:
    if "float" in dtype.name and node.get("saturate", 1):
        limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
        values = np.clip(values.astype(np.float64), float(limits.min), float(limits.max))
    if dtype == ml_dtypes.float8_e8m0fnu:
        fraction, exponent = np.frexp(values.astype(np.float64))
        rounded = _ROUND_MODES[node.choice("round_mode", *_ROUND_MODES)](2 * fraction)
        values = np.ldexp(rounded, exponent - 1)
    return values.astype(dtype)


@operator("BitCast", "between integers of one size, or between types of 32 or 64 bits")
def bit_cast(node: Node, x: Tensor) -> Tensor:
    source, target = model_dtype(x), element_dtype(node["to"])
    if source.itemsize != target.itemsize:
        b.refuse(f"{source} and {target} have different sizes")
    if x.array is not None:
        return from_array(
            np.ascontiguousarray(x.array.astype(source)).view(target).reshape(x.shape)
        )
    if source.itemsize >= 4:
        return b.bitcast(x, target)
    if source.itemsize < 4 and {source.kind, target.kind} <= set("biu"):
        return x.astype(target)
    raise UnsupportedError(f"BitCast from {source} to {target} is not supported")
