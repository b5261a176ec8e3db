"""Says what each layer does, from its ops. Fused or imported from any format, it reads the same."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.types import I8, U8, DType, ElementType
from rowcast.intrinsics.metadata import LayerInfo
from rowcast.passes.graph.match import PRODUCTS

_MOVES = {
    *("broadcast_in_dim", "concatenate", "dynamic_slice", "dynamic_update_slice", "pad"),
    *("reshape", "reverse", "slice", "transpose"),
}
_FUNCTIONS = ("erf", "exponential", "log", "logistic", "power", "sine", "cosine", "sqrt", "tanh")
_KINDS = {
    "softmax": {"reduce", "exponential"},
    "norm": {"reduce", "rsqrt"},
    "pool": {"reduce_window"},
    **{name: {name} for name in ("scatter", "gather", "reduce", *_FUNCTIONS)},
}
"""A layer without a product is of the first kind all of whose ops it has."""
_IGNORED = {"dsp.constant", "dsp.check", "dsp.iota", "dsp.from_scalar", "dsp.to_scalar"}


def operators_of(module: ir.Module) -> list[LayerInfo]:
    layers = defaultdict(list)
    for op in read.walk(module):
        if op.name.startswith("dsp.") and op.name not in _IGNORED:
            layers[read.layer_of(op)].append(op)
    return [_described(name, ops) for name, ops in layers.items()]


def _described(layer: str, ops: Sequence[read.Op]) -> LayerInfo:
    if products := [op for op in ops if op.name in PRODUCTS]:
        main = max(products, key=lambda op: sum(read.type_of(x).size for x in op.operands))
        return LayerInfo(layer, _kind_of(main), _shape(main), _precision(main))
    names = {op.name.removeprefix("dsp.") for op in ops}
    computed = [op for op in ops if op.name.removeprefix("dsp.") not in _MOVES] or ops
    last = max(reversed(computed), key=lambda op: read.type_of(op.result).size)
    plain = "copy" if names <= _MOVES else "elementwise"
    kind = next((kind for kind, needed in _KINDS.items() if needed <= names), plain)
    shown = ops[-1] if kind in ("pool", "reduce") else last
    return LayerInfo(layer, kind, _shape(shown), _type_name(read.dtype_of(shown.result)))


def _kind_of(product: read.Op) -> str:
    if product.name != "dsp.convolution":
        return "matmul"
    image, filters = (read.shape_of(operand) for operand in product.operands)
    return "depthwise" if filters[-2] == 1 < image[-1] else "convolution"


def _shape(op: read.Op) -> str:
    return "x".join(map(str, read.shape_of(op.result))) or "1"


def is_half_of_int16(product: read.Op) -> bool:
    """An int16 is multiplied as two bytes, a signed and an unsigned one."""
    users = (user for user in read.users(product.operands[1]) if user.name in PRODUCTS)
    twins = (user for user in users if read.layer_of(user) == read.layer_of(product))
    return {read.dtype_of(twin.operands[0]) for twin in twins} == {I8, U8}


def _precision(main: read.Op) -> str:
    if is_half_of_int16(main):
        return "int16"
    narrow, wide = sorted(main.operands, key=lambda operand: read.dtype_of(operand).itemsize)
    if read.dtype_of(wide).kind != "f" or read.dtype_of(narrow) != I8:
        return _type_name(read.dtype_of(wide))
    weights = read.constant_of(narrow)
    return "w4" if weights is not None and ElementType.I4.holds(weights) else "w8"


def _type_name(dtype: DType) -> str:
    return np.dtype(dtype).name.replace("float", "fp")
