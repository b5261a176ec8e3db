"""Moves attributes between MLIR and Python."""

from typing import Any

import numpy as np
from mlir import ir

from rowcast.dialects.types import BOOL, Array, TensorType, from_mlir


def items_of(sequence: Any) -> list[Any]:
    """One of MLIR's sequences. Iterating would end in a C++ exception, which is slow."""
    return [sequence[at] for at in range(len(sequence))]


def compact(array: Array) -> Array:
    """Undo broadcasting: every axis of stride 0 shrinks to one element."""
    if 0 not in array.strides or array.size == 0:
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]


def dense_attribute(array: Array, context: ir.Context | None = None) -> ir.DenseElementsAttr:
    """An array of one of the dialect's element types as an attribute. Splats stay splats."""
    tensor_type = TensorType(array.shape, array.dtype).to_mlir(context)
    if array.size == 0:
        return ir.DenseElementsAttr(ir.Attribute.parse(f"dense<> : {tensor_type}", context))
    stored = compact(array)
    flat = np.ascontiguousarray(stored if stored.size == 1 else array).reshape(-1)
    if array.dtype == BOOL:
        # MLIR keeps a bit for each i1, and takes one byte of equal bits for a splat.
        uniform = flat.all() or not flat.any()
        flat = np.packbits(np.repeat(flat[0], 8) if uniform else flat, bitorder="little")
    return ir.DenseElementsAttr.get(flat, type=tensor_type, context=context)


def dense_array(attribute: ir.Attribute) -> Array:
    """A dense attribute as a read-only array: no copy but for i1, and strides of 0 for a splat."""
    dense = ir.DenseElementsAttr(attribute)
    tensor_type = from_mlir(dense.type)
    if tensor_type.size == 0:
        return np.zeros(tensor_type.shape, tensor_type.dtype)
    if tensor_type.dtype == BOOL and dense.is_splat:
        # The buffer of an i1 splat is one byte long, whatever the shape.
        return np.broadcast_to(str(dense.get_splat_value()) == "true", tensor_type.shape)
    return np.asarray(dense)


def to_attribute(value: object, context: ir.Context | None = None) -> ir.Attribute:
    """A type, int, string, array or sequence of ints as an attribute."""
    if isinstance(value, ir.Attribute):
        return value
    if isinstance(value, ir.Type):
        return ir.TypeAttr.get(value, context)
    if isinstance(value, str):
        return ir.StringAttr.get(value, context)
    if isinstance(value, int | np.integer):
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64, context), int(value))
    if isinstance(value, np.ndarray):
        return dense_attribute(value, context)
    if isinstance(value, tuple | list | range):
        return ir.DenseI64ArrayAttr.get([int(item) for item in value], context)
    raise TypeError(f"no attribute holds a {type(value).__name__}")


def from_attribute(attribute: ir.Attribute) -> Any:
    """The inverse of `to_attribute`; sequences come back as tuples, other kinds unchanged."""
    if isinstance(attribute, ir.DenseI64ArrayAttr):
        return tuple(items_of(attribute))
    if isinstance(attribute, ir.StringAttr | ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr):
        return attribute.value
    if isinstance(attribute, ir.DenseElementsAttr):
        return dense_array(attribute)
    return attribute
