"""Reads a TFLite flatbuffer into plain objects. Every index in the result is in range."""

import math
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import tflite

from rowcast.dialects.types import Array, Shape
from rowcast.frontends.limits import MAX_NODES, check_shape
from rowcast.intrinsics.errors import LimitError, ModelError

ABSENT = -1
"""The tensor index of an optional operand that is left out."""
_MOST_OPERANDS = 1 << 16


@dataclass(frozen=True)
class Quantisation:
    """real = scale·(stored - zero_point). Several scales run along `axis`."""

    scales: Array
    zero_points: Array
    axis: int

    @property
    def scale(self) -> float:
        return float(self.scales.item())

    @property
    def zero_point(self) -> int:
        return int(self.zero_points.item())


@dataclass(frozen=True)
class TensorInfo:
    name: str
    kind: str
    """The element type, as the schema names it, in lower case."""
    shape: Shape
    open_shape: tuple[int | None, ...]
    data: Array | None
    quantisation: Quantisation | None
    is_variable: bool
    is_sparse: bool


@dataclass(frozen=True)
class Operator:
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any]

    @property
    def called(self) -> list[int]:
        """The subgraphs that it calls."""
        return [index for key, index in self.options.items() if key.endswith("subgraph_index")]


@dataclass(frozen=True)
class Subgraph:
    tensors: tuple[TensorInfo, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def layer_name(self, operator: Operator) -> str:
        """A fused operator's result lists all its source nodes; the first stands for them."""
        names = [self.tensors[index].name.split(";")[0] for index in operator.outputs]
        return next(filter(None, names), operator.name)


@dataclass(frozen=True)
class Model:
    subgraphs: tuple[Subgraph, ...]
    signatures: Mapping[str, int]
    """The subgraph of each."""


def read_model(content: bytes) -> Model:
    try:
        return _Reader(content).model()
    except (struct.error, ValueError, TypeError, IndexError, KeyError, OverflowError) as error:
        raise ModelError("the TFLite file is damaged or cut short") from error


@cache
def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name[0] != "_"}


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _vector(found: Any) -> Array:
    """The generated readers give 0 for a vector that is absent."""
    return found if isinstance(found, np.ndarray) else np.zeros(0, np.int32)


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._root = tflite.Model.GetRootAs(content)
        self._budget = 4 * MAX_NODES
        self._codes = [_operator_name(code) for code in self._tables(self._root, "OperatorCodes")]

    def model(self) -> Model:
        subgraphs = tuple(map(self._subgraph, self._tables(self._root, "Subgraphs")))
        signatures = {
            _text(signature.SignatureKey()): signature.SubgraphIndex()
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
        tensors = tuple(map(self._tensor, self._tables(graph, "Tensors")))

        def indices(found: Any, lowest: int = 0) -> tuple[int, ...]:
            vector = _vector(found)
            if len(vector) > _MOST_OPERANDS or ((vector < lowest) | (vector >= len(tensors))).any():
                raise IndexError("no such tensor")
            return tuple(vector.tolist())

        operators = tuple(
            Operator(
                self._codes[operator.OpcodeIndex()],
                indices(operator.InputsAsNumpy(), ABSENT),
                indices(operator.OutputsAsNumpy()),
                _options(operator),
            )
            for operator in self._tables(graph, "Operators")
        )
        return Subgraph(
            tensors, operators, indices(graph.InputsAsNumpy()), indices(graph.OutputsAsNumpy())
        )

    def _tensor(self, tensor: Any) -> TensorInfo:
        name = _text(tensor.Name())
        kind = _names(tflite.TensorType).get(tensor.Type(), f"type {tensor.Type()}").lower()
        shape = tuple(_vector(tensor.ShapeAsNumpy()).tolist())
        if min(shape, default=0) < 0:
            raise ValueError("a negative size")
        check_shape(shape, f"tensor {name!r}")
        signature = _vector(tensor.ShapeSignatureAsNumpy()).tolist()
        if len(signature) != len(shape):
            signature = shape
        open_shape = tuple(
            None if n < 0 else size for n, size in zip(signature, shape, strict=True)
        )
        is_sparse = tensor.Sparsity() is not None
        data = None if is_sparse else _decode(self._buffer(tensor.Buffer()), kind, shape)
        quantisation = _quantisation(tensor.Quantization(), shape) if "int" in kind else None
        return TensorInfo(
            name, kind, shape, open_shape, data, quantisation, tensor.IsVariable(), is_sparse
        )

    def _buffer(self, index: int) -> Array:
        if index == 0:
            return np.zeros(0, np.uint8)
        if index >= self._root.BuffersLength():
            raise IndexError("no such buffer")
        buffer = self._root.Buffers(index)
        if buffer.Offset() > 1:
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return _vector(buffer.DataAsNumpy())


def _decode(raw: Array, kind: str, shape: Shape) -> Array | None:
    count = math.prod(shape)
    if raw.size == 0 and count:
        return None
    if kind == "int4":
        nibbles = np.stack([raw << 4, raw], axis=-1).view(np.int8) >> 4
        return nibbles.reshape(-1)[:count].reshape(shape)
    if kind == "bool":
        return raw.astype(np.bool_).reshape(shape)
    if not re.fullmatch(r"(u?int|float|complex)\d+", kind):
        return None
    return np.frombuffer(raw.tobytes(), np.dtype(kind).newbyteorder("<")).reshape(shape)


def _quantisation(table: Any, shape: Shape) -> Quantisation | None:
    if table is None or table.ScaleLength() == 0:
        return None
    scales, zero_points = table.ScaleAsNumpy(), _vector(table.ZeroPointAsNumpy())
    if zero_points.size == 0 or (zero_points == zero_points[0]).all():
        zero_points = zero_points[:1] if zero_points.size else np.zeros(1, np.int64)
    # Old converters give a depthwise layer's bias the axis of its filter.
    axis = table.QuantizedDimension() if len(shape) > 1 else 0
    is_sound = np.isfinite(scales).all() and (scales >= 0).all() and zero_points.min() >= -(1 << 15)
    fits = scales.size == 1 or (axis >= 0 and shape[axis] == scales.size)
    if not is_sound or not fits or zero_points.size not in (1, scales.size):
        raise ValueError("unusable quantisation")
    if zero_points.max() >= 1 << 16:
        raise ValueError("a zero point out of range")
    return Quantisation(scales, zero_points.astype(np.int32), axis) if scales.any() else None


def _operator_name(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return f"custom operator {_text(code.CustomCode())!r}"
    return _names(tflite.BuiltinOperator).get(number, f"operator number {number}")


def _options(operator: Any) -> dict[str, Any]:
    """The fields of the operator's options table, under the schema's own names."""
    table = operator.BuiltinOptions()
    kind = getattr(
        tflite, _names(tflite.BuiltinOptions).get(operator.BuiltinOptionsType(), ""), None
    )
    if table is None or kind is None:
        return {}
    options = kind()
    options.Init(table.Bytes, table.Pos)
    return {field: getattr(options, reader)() for field, reader in _fields(kind).items()}


@cache
def _fields(kind: type) -> dict[str, str]:
    readers = [
        name
        for name in vars(kind)
        if not re.search(r"^(_|GetRootAs|Init$)|(Identifier|IsNone|Length)$", name)
        and not hasattr(kind, f"{name}AsNumpy")
    ]
    return {
        re.sub(r"(?<=.)(?=[A-Z])", "_", name.removesuffix("AsNumpy")).lower(): name
        for name in readers
    }
