"""Walks a TFLite subgraph, and builds each operator by its rule."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import narrowed
from rowcast.frontends.composites.fourier import Complex
from rowcast.frontends.limits import MAX_NESTING
from rowcast.frontends.refusals import Refusals
from rowcast.frontends.tflite.fixed_point import dequantise, quantise
from rowcast.frontends.tflite.model import ABSENT, Model, Operator, Subgraph, TensorInfo
from rowcast.frontends.tflite.node import EXACT, MOVES, OPEN_SLICE, REAL, Node, OpenSlice, Rule
from rowcast.intrinsics.errors import LimitError, ModelError, UnsupportedError

_BYTES = ("int8", "uint8")
_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What a rule raises when a file gives an operator the wrong number or kind of operands."""
_REASONS = {
    "WHERE": "the shape of its result depends on the data",
    "UNIQUE": "the shape of its result depends on the data",
    "RANDOM_UNIFORM": "random numbers are not supported",
    "RANDOM_STANDARD_NORMAL": "random numbers are not supported",
}
_KINDS = {
    *("float16", "float32", "float64", "complex64", "bool", "resource"),
    *("int4", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
}


@dataclass
class Variables:
    """What the model keeps between calls. Each becomes a state port when it is first read."""

    graph: b.Graph
    initial: dict[str, Any] = field(default_factory=dict)
    current: dict[str, Tensor] = field(default_factory=dict)
    ports: list[str] = field(default_factory=list)

    def read(self, name: str, info: TensorInfo) -> Tensor:
        if name not in self.current:
            zero = info.quantisation.zero_point if info.quantisation else 0
            start = self.initial.get(name, np.full(info.shape, zero, info.kind))
            self.current[name] = self.graph.state(name, start)
            self.ports.append(name)
        return self.current[name]

    def finish(self) -> None:
        for name in self.ports:
            self.graph.update(name, self.current[name])


@dataclass(frozen=True)
class Interpreter:
    model: Model
    variables: Variables
    note: Callable[[str], None]
    depth: int = 0
    """How many subgraph calls deep."""

    def call(self, index: int, arguments: Sequence[Any]) -> list[Any]:
        if self.depth >= MAX_NESTING:
            raise LimitError(f"subgraphs are nested more than {MAX_NESTING} deep, the limit")
        graph = self.model.subgraphs[index]
        given = dict(zip(graph.inputs, arguments, strict=True))
        return replace(self, depth=self.depth + 1).run(graph, given, graph.outputs)

    def assign(self, name: str, value: Tensor) -> None:
        if self.depth:
            raise UnsupportedError("a variable is assigned inside a loop or a branch")
        self.variables.current[name] = value

    def run(self, graph: Subgraph, given: Mapping[int, Any], wanted: Sequence[int]) -> list[Any]:
        values = dict(given)

        def value(index: int) -> Any:
            if index != ABSENT and index not in values:
                info = graph.tensors[index]
                if info.is_variable:
                    return self.variables.read(variable_name(info, index), info)
                values[index] = _constant(info)
            return values.get(index)

        for operator in live_operators(graph, given, wanted):
            inputs = [
                None if index == ABSENT else graph.tensors[index] for index in operator.inputs
            ]
            node = Node(operator, inputs, [graph.tensors[i] for i in operator.outputs], self)
            layer = layer_name(graph, operator)
            with b.layer(layer):
                try:
                    results = _apply(node, [value(index) for index in operator.inputs])
                except _MISFITS as error:
                    raise ModelError(
                        f"layer {layer!r}: the operands or options do not fit {operator.name}"
                    ) from error
                except _Refused:
                    raise
                except UnsupportedError as error:
                    raise _Refused(f"layer {layer!r}: {error}") from None
            for index, result in zip(operator.outputs, results, strict=True):
                values.setdefault(index, result)
        if any(isinstance(values.get(index), OpenSlice) for index in wanted):
            raise UnsupportedError(OPEN_SLICE)
        return [value(index) for index in wanted]


class _Refused(UnsupportedError):
    """A refusal that already names its layer."""


def variable_name(info: TensorInfo, index: int) -> str:
    """Converters give several variables one name."""
    return f"{info.name}#{index}"


def layer_name(graph: Subgraph, operator: Operator) -> str:
    """A fused operator's result lists all its source nodes; the first stands for them."""
    names = [graph.tensors[index].name.split(";")[0] for index in operator.outputs]
    return next(filter(None, names), operator.name)


def live_operators(graph: Subgraph, given: Iterable[int], wanted: Iterable[int]) -> list[Operator]:
    """Those that the wanted tensors depend on, and in an uncut graph those without results."""
    stops = set(given)
    needed, live = set(wanted) - stops, []
    is_whole = stops == set(graph.inputs)
    for operator in reversed(graph.operators):
        has_effect = not operator.outputs and (is_whole or not operator.inputs)
        if has_effect or needed.intersection(operator.outputs):
            needed |= set(operator.inputs) - stops
            live.append(operator)
    return live[::-1]


def refuse_unsupported(model: Model, graph: Subgraph, operators: Sequence[Operator]) -> None:
    """Lists at once every operator and type without a rule, here and in the called subgraphs."""
    refusals = Refusals()
    pending, seen = [(graph, operator) for operator in reversed(operators)], set()
    while pending:
        owner, operator = pending.pop()
        if reason := _obstacle(owner, operator):
            refusals.add(layer_name(owner, operator), reason)
        for key, index in operator.options.items():
            if key.endswith("subgraph_index") and index not in seen:
                if not 0 <= index < len(model.subgraphs):
                    raise ModelError(f"{operator.name} calls a subgraph that the file lacks")
                seen.add(index)
                called = model.subgraphs[index]
                pending += [(called, inner) for inner in reversed(called.operators)]
    refusals.raise_if_any()


def _obstacle(graph: Subgraph, operator: Operator) -> str | None:
    if operator.name in _REASONS:
        return f"{operator.name}: {_REASONS[operator.name]}"
    if not any(operator.name in table for table in (MOVES, REAL)):
        return f"{operator.name} is not supported"
    for index in (*operator.inputs, *operator.outputs):
        if index != ABSENT and graph.tensors[index].kind not in _KINDS:
            return f"tensors of {graph.tensors[index].kind} are not supported"
        if index != ABSENT and graph.tensors[index].is_sparse:
            return "sparse tensors are not supported; convert without EXPERIMENTAL_SPARSITY"
    return None


def _constant(info: TensorInfo) -> Tensor | Complex:
    if info.data is None:
        raise ModelError(f"the tensor {info.name!r} is used, but nothing gives it a value")
    if info.data.dtype.kind == "c":
        return Complex(b.constant(info.data.real), b.constant(info.data.imag))
    return b.constant(info.data)


def _is_bytes(info: TensorInfo | None) -> bool:
    return info is not None and info.kind in _BYTES and info.quantisation is not None


def _apply(node: Node, operands: list[Any]) -> list[Any]:
    if node.name != "CONCATENATION" and OpenSlice in map(type, operands):
        raise UnsupportedError(OPEN_SLICE)
    results = None
    if node.name in EXACT and _is_bytes(node.outputs[0]) and any(map(_is_bytes, node.inputs)):
        results = EXACT[node.name](node, *operands)
    if results is None and node.name in MOVES:
        results = _move(MOVES[node.name], node, operands)
    if results is None:
        results = _in_reals(REAL[node.name], node, operands)
    results = results if isinstance(results, list) else [results]
    for info, result in zip(node.outputs, results, strict=True):
        if isinstance(result, Tensor) and result.dtype != narrowed(info.kind):
            b.refuse(f"{node.name} gives {result.dtype}, but the file says {info.kind}")
    return results


def _move(rule: Rule, node: Node, operands: list[Any]) -> Any:
    """A complex operand moves one part at a time."""
    if not any(isinstance(x, Complex) for x in operands):
        return rule(node, *operands)
    real, imag = (
        rule(node, *(x[part] if isinstance(x, Complex) else x for x in operands)) for part in (0, 1)
    )
    if isinstance(real, list):
        return [Complex(*parts) for parts in zip(real, imag, strict=True)]
    return Complex(real, imag)


def _in_reals(rule: Rule, node: Node, operands: list[Any]) -> list[Any]:
    reals = [
        dequantise(x, info.quantisation) if info and info.quantisation else x
        for x, info in zip(operands, node.inputs, strict=True)
    ]
    results = rule(node, *reals)
    results = results if isinstance(results, list) else [results]
    return [
        quantise(result, info.quantisation, np.dtype(info.kind)) if info.quantisation else result
        for result, info in zip(results, node.outputs, strict=True)
    ]
