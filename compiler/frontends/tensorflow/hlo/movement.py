"""HLO instructions that make or rearrange values."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.tensorflow.hlo.translator import Instruction, complex_rule, rule
from rowcast.frontends.tensorflow.hlo.values import Value, from_literal
from rowcast.support.errors import UnsupportedError

DYNAMIC_SHAPE = "the shape of the result depends on the data; cut the graph before this layer"


@rule("constant")
@complex_rule("constant")
def _constant(op: Instruction) -> Value:
    return from_literal(op.proto.literal)


@rule("iota")
def _iota(op: Instruction) -> Tensor:
    return b.iota(op.shape, op.dimensions[0], op.dtype)


@rule("tuple")
@complex_rule("tuple")
def _tuple(_: Instruction, *elements: Value) -> Value:
    return elements


@rule("get-tuple-element")
@complex_rule("get-tuple-element")
def _element(op: Instruction, elements: tuple[Value, ...]) -> Value:
    index: int = op.proto.tuple_index
    return elements[index]


@rule("copy", "opt-barrier")
@complex_rule("copy", "opt-barrier")
def _copy(_: Instruction, value: Value) -> Value:
    return value


@rule("reshape", linear=True)
def _reshape(op: Instruction, x: Tensor) -> Tensor:
    return x if op.translator.is_mapped else b.reshape(x, op.shape)


@rule("broadcast", linear=True)
def _broadcast(op: Instruction, x: Tensor) -> Tensor:
    """A marker that XLA takes for a scalar has its whole shape already."""
    if op.translator.is_mapped or (x.ndim and not op.dimensions):
        return x
    order = sorted(range(x.ndim), key=op.dimensions.__getitem__)
    return b.broadcast_in_dim(b.transpose(x, order), op.shape, sorted(op.dimensions))


@rule("transpose", linear=True)
def _transpose(op: Instruction, x: Tensor) -> Tensor:
    return b.transpose(x, op.dimensions)


@rule("reverse", linear=True)
def _reverse(op: Instruction, x: Tensor) -> Tensor:
    return b.flip(x, op.dimensions)


@rule("slice", linear=True)
def _slice(op: Instruction, x: Tensor) -> Tensor:
    return x[tuple(slice(cut.start, cut.limit, cut.stride) for cut in op.proto.slice_dimensions)]


@rule("concatenate", linear=True)
def _concatenate(op: Instruction, *parts: Tensor) -> Tensor:
    return b.concatenate(parts, op.dimensions[0])


@rule("pad", linear=True)
def _pad(op: Instruction, x: Tensor, fill: Tensor) -> Tensor:
    axes = op.proto.padding_config.dimensions
    low = [axis.edge_padding_low for axis in axes]
    high = [axis.edge_padding_high for axis in axes]
    return b.pad(x, low, high, fill, [axis.interior_padding for axis in axes])


@rule("get-dimension-size")
def _dimension_size(op: Instruction, x: Tensor) -> Tensor:
    return b.constant(x.shape[op.dimensions[0]], op.dtype)


@rule("set-dimension-size", linear=True)
def _set_dimension_size(op: Instruction, x: Tensor, size: Tensor) -> Tensor:
    if size.array is None or size.array != x.shape[op.dimensions[0]]:
        raise UnsupportedError(DYNAMIC_SHAPE)
    return x


@rule("dynamic-reshape", linear=True)
def _dynamic_reshape(op: Instruction, x: Tensor, *sizes: Tensor) -> Tensor:
    if [None if size.array is None else int(size.array) for size in sizes] != list(op.shape):
        raise UnsupportedError(DYNAMIC_SHAPE)
    return b.reshape(x, op.shape)
