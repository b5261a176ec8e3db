"""Reads a TFLite flatbuffer with LiteRT's schema. Every index in the result is in range."""

import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from rowcast.dialects.types import Array, Shape
from rowcast.frontends.limits import MAX_NODES, check_shape
from rowcast.frontends.refusals import MALFORMED
from rowcast.frontends.tflite.custom_options import custom_options
from rowcast.frontends.tflite.fields import Fields, names_of
from rowcast.frontends.tflite.model import (
    ABSENT,
    PACKED_BITS,
    Model,
    Operator,
    Quantisation,
    Subgraph,
    TensorInfo,
    custom,
    text,
)
from rowcast.frontends.tflite.signal_state import with_signal_state
from rowcast.frontends.tflite.sparsity import stored_positions
from rowcast.support.errors import LimitError, ModelError, UnsupportedError

_MOST_OPERANDS = 1 << 16
_EMPTY = np.zeros(0, np.int32)
_DAMAGE = (struct.error, *MALFORMED)
_ADVICE = {
    "external_buffer": "weights in an external buffer are not supported; convert to a single file",
}


def read_model(content: bytes) -> Model:
    try:
        return _Reader(content).model()
    except _DAMAGE as error:
        raise ModelError("the TFLite file is damaged or cut short") from error


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._root = schema.Model.GetRootAs(content)
        self._budget = 4 * MAX_NODES
        self._codes = [_operator_name(code) for code in self._tables(self._root, "OperatorCodes")]

    def model(self) -> Model:
        tables = enumerate(self._tables(self._root, "Subgraphs"))
        subgraphs = tuple(with_signal_state(self._subgraph(each), at) for at, each in tables)
        signatures = {
            text(signature.SignatureKey()): signature.SubgraphIndex()
            for signature in self._tables(self._root, "SignatureDefs")
        }
        named = [0, *signatures.values()]
        for graph in subgraphs:
            named += [index for operator in graph.operators for index in operator.called]
        if min(named) < 0 or max(named) >= len(subgraphs):
            raise IndexError("no such subgraph")
        return Model(subgraphs, signatures)

    def _tables(self, owner: Any, field: str) -> Iterator[Any]:
        count = getattr(owner, f"{field}Length")()
        if 4 * count > len(self._content):
            raise ValueError("a vector is longer than the file")
        self._budget -= count
        if self._budget < 0:
            raise LimitError(f"the model has more than {MAX_NODES:,} operators, the limit")
        read: Callable[[int], Any] = getattr(owner, field)
        return map(read, range(count))

    def _subgraph(self, graph: Any) -> Subgraph:
        tables = list(self._tables(graph, "Tensors"))
        fields = [Fields("Tensor", table._tab) for table in tables]
        plain = [self._tensor(own, index) for index, own in enumerate(fields)]
        tensors = tuple(
            _with_quantisation(info, table.Quantization(), own.read("quantization"), plain)
            for info, table, own in zip(plain, tables, fields, strict=True)
        )
        operators = (self._operator(op, len(tensors)) for op in self._tables(graph, "Operators"))
        ports = (
            _indices(found if isinstance(found, np.ndarray) else _EMPTY, len(tensors))
            for found in (graph.InputsAsNumpy(), graph.OutputsAsNumpy())
        )
        return Subgraph(tensors, tuple(operators), *ports)

    def _operator(self, table: Any, tensor_count: int) -> Operator:
        fields = Fields("Operator", table._tab)
        name = self._codes[fields.read("opcode_index")]
        inputs = _indices(fields.read("inputs", _EMPTY), tensor_count, ABSENT)
        outputs = _indices(fields.read("outputs", _EMPTY), tensor_count)
        options = Fields()
        for union, field, found in (
            (schema.BuiltinOptions, "builtin_options", table.BuiltinOptions()),
            (schema.BuiltinOptions2, "builtin_options2", table.BuiltinOptions2()),
        ):
            number = fields.read(f"{field}_type")
            if number in names_of(union):
                unpacked = fields.read(field)
                options = Fields(names_of(union)[number], found, unpacked) if number else options
            elif found is not None:
                obstacle = f"{name} has options that are newer than the installed ai-edge-litert"
                return Operator(name, inputs, outputs, options, (), obstacle)
        if name.startswith(custom("")):
            try:
                options = custom_options(name, bytes(fields.read("custom_options", b"")))
            except _DAMAGE:
                return Operator(name, inputs, outputs, options, (), f"{name} has damaged options")
        # Built-in kernels read neither custom options nor the list of what they mutate.
        fields.ignore("custom_options", "mutating_variable_inputs", "debug_metadata_index")
        inner = _indices(fields.read("intermediates", _EMPTY), tensor_count)
        called = tuple(options.ending_in("subgraph_index"))
        return Operator(name, inputs, outputs, options, called, _unread(fields, "operator"), inner)

    def _tensor(self, fields: Fields, index: int) -> TensorInfo:
        name, number = text(fields.read("name")), fields.read("type")
        kind = names_of(schema.TensorType).get(number, f"type {number}").lower()
        shape = tuple(fields.read("shape", _EMPTY).tolist())
        if min(shape, default=0) < 0:
            raise ValueError("a negative size")
        check_shape(shape, f"tensor {name!r}")
        signature = fields.read("shape_signature", _EMPTY).tolist()
        if len(signature) != len(shape):
            signature = shape
        open_shape = tuple(
            None if n < 0 else size for n, size in zip(signature, shape, strict=True)
        )
        # Converters give several variables one name.
        variable = f"{name}#{index}" if fields.read("is_variable") else None
        raw = self._buffer(fields.read("buffer"))
        fields.ignore("quantization", "has_rank")  # The first is read once all tensors are known.
        sparsity, obstacle = fields.read("sparsity"), _unread(fields, "tensor")
        data = None if obstacle else _expanded(raw, kind, shape, sparsity)
        return TensorInfo(name, kind, shape, open_shape, data, None, variable, obstacle)

    def _buffer(self, index: int) -> Array:
        if index == 0:
            return np.zeros(0, np.uint8)
        if index >= self._root.BuffersLength():
            raise IndexError("no such buffer")
        buffer = self._root.Buffers(index)
        if buffer.Offset() > 1:
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return np.zeros(0, np.uint8) if buffer.DataIsNone() else np.asarray(buffer.DataAsNumpy())


def _unread(fields: Fields, owner: str) -> str | None:
    reasons = (
        _ADVICE.get(name, f"the {owner} field {name} is not supported") for name in fields.unread
    )
    return next(reasons, None)


def _indices(vector: Array, count: int, lowest: int = 0) -> tuple[int, ...]:
    if len(vector) > _MOST_OPERANDS or ((vector < lowest) | (vector >= count)).any():
        raise IndexError("no such tensor")
    return tuple(vector.tolist())


def _operator_name(code: Any) -> str:
    """Writers fill in either of the two fields for the operator's number, or both."""
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == schema.BuiltinOperator.CUSTOM:
        return custom(text(code.CustomCode()))
    return names_of(schema.BuiltinOperator).get(number, f"operator number {number}")


def _expanded(raw: Array, kind: str, shape: Shape, sparsity: Any) -> Array | None:
    if sparsity is None:
        return _decode(raw, kind, shape)
    positions = stored_positions(sparsity, shape)
    if (values := _decode(raw, kind, positions.shape)) is None:
        return None
    dense = np.zeros(shape, values.dtype)
    dense.flat[positions] = values
    return dense


def _decode(raw: Array, kind: str, shape: Shape) -> Array | None:
    count = math.prod(shape)
    if raw.size == 0 and count:
        return None
    if bits := PACKED_BITS.get(kind):
        # The first element is in the lowest bits. Shifting down from the top extends the sign.
        topmost = raw[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        elements: Array = topmost.view(kind[:-1] + "8") >> (8 - bits)
        return elements.reshape(-1)[:count].reshape(shape)
    if kind == "bool":
        return raw.astype(np.bool_).reshape(shape)
    if not re.fullmatch(r"(u?int|float|complex)\d+", kind):
        return None
    return np.frombuffer(raw.tobytes(), np.dtype(kind).newbyteorder("<")).reshape(shape)


def _with_quantisation(
    info: TensorInfo, table: Any, unpacked: Any, tensors: Sequence[TensorInfo]
) -> TensorInfo:
    if table is None or "int" not in info.kind or info.obstacle:
        return info
    fields = Fields("QuantizationParameters", table._tab, unpacked)
    fields.ignore("min", "max", "details")  # The range is the converter's own note.
    try:
        scheme = names_of(schema.QuantizationDetails).get(fields.read("details_type"))
        found = _affine(fields, info.shape)
        if scheme == "BlockwiseQuantization":
            found = _blockwise(Fields(scheme, table.Details()), info.shape, tensors)
        elif scheme != "NONE":
            raise UnsupportedError(f"{scheme or 'its kind of quantisation'} is not supported")
    except UnsupportedError as refusal:
        return replace(info, obstacle=str(refusal))
    return replace(info, quantisation=found, obstacle=_unread(fields, "quantisation"))


def _affine(fields: Fields, shape: Shape) -> Quantisation | None:
    scales, points = fields.read("scale", _EMPTY), fields.read("zero_point", _EMPTY)
    axis = fields.read("quantized_dimension")
    if not scales.any():
        return None
    if points.size == 0 or (points == points[0]).all():
        points = points[:1] if points.size else np.zeros(1, np.int64)
    # Old converters give a depthwise layer's bias the axis of its filter.
    axis = axis if len(shape) > 1 else 0
    if not np.isfinite(scales).all() or (scales < 0).any():
        raise UnsupportedError("a scale that is negative or not finite is not supported")
    if points.min() < -(1 << 15) or points.max() >= 1 << 16:
        raise UnsupportedError("a zero point of more than 16 bits is not supported")
    fits = scales.size == 1 or (axis >= 0 and shape[axis : axis + 1] == scales.shape)
    if not fits or points.size not in (1, scales.size):
        raise UnsupportedError("scales that do not match quantized_dimension are not supported")
    return Quantisation(scales, points.astype(np.int32), axis)


def _blockwise(fields: Fields, shape: Shape, tensors: Sequence[TensorInfo]) -> Quantisation:
    """The scales are a tensor of their own, with one for each block of the last axis."""
    scales, block = tensors[fields.read("scales")].data, fields.read("block_size")
    # Writers that have no zero points give their index as -1, or leave it at 0.
    index = fields.read("zero_points")
    points = None if index == ABSENT else tensors[index].data
    if obstacle := _unread(fields, "blockwise quantisation"):
        raise UnsupportedError(obstacle)
    fits = shape and block > 0 and shape[-1] % block == 0
    if scales is None or not fits or scales.size * block != math.prod(shape):
        raise UnsupportedError("blockwise quantisation needs whole blocks along the last axis")
    if points is not None and points.any() and (index or points.shape == scales.shape):
        raise UnsupportedError("blockwise quantisation with zero_points is not supported")
    return Quantisation(scales.astype(np.float32).ravel(), np.zeros(1, np.int32), 0, block)
