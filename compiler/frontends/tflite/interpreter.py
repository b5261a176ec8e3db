"""Walks a TFLite subgraph, and builds each operator by its rule."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.composites.fourier import Complex
from rowcast.frontends.limits import MAX_NODES
from rowcast.frontends.noise import NoisePorts
from rowcast.frontends.refusals import MALFORMED
from rowcast.frontends.tflite.fixed_point import quantise
from rowcast.frontends.tflite.model import ABSENT, Model, Operator, Subgraph, TensorInfo
from rowcast.frontends.tflite.node import (
    EXACT,
    EXACT16,
    MOVES,
    OPEN_SLICE,
    REAL,
    Node,
    OpenSlice,
    Rule,
)
from rowcast.frontends.tflite.scales import real_operand, uses_scales
from rowcast.frontends.tflite.schedule import called_operators
from rowcast.frontends.tflite.variables import Variables
from rowcast.support.errors import LimitError, ModelError, UnsupportedError

_BYTES = ("int8", "uint8")
_REDUNDANT_OPTIONS = (
    # The operands and the results tell these.
    *("depth_multiplier", "num", "num_splits", "values_count", "diagonal_recurrent_tensors"),
    *("in_data_type", "out_data_type", "out_type", "output_type", "quantized_bias_type"),
    # Writers set these also where no kernel reads them.
    *("asymmetric_quantize_inputs", "pot_scale_int16"),
)


@dataclass(frozen=True)
class Interpreter:
    model: Model
    variables: Variables
    note: Callable[[str], None]
    noise: NoisePorts
    serials: Iterator[int] = field(default_factory=itertools.count)
    """Counts the operators built, at every depth."""

    def with_variables(self, variables: Variables) -> "Interpreter":
        return replace(self, variables=variables)

    def call(self, index: int, arguments: Sequence[Any]) -> list[Any]:
        graph = self.model.subgraphs[index]
        given = dict(zip(graph.inputs, arguments, strict=True))
        return self.run(graph, called_operators(self.model, graph), given, graph.outputs)

    def run(
        self,
        graph: Subgraph,
        operators: Sequence[Operator],
        given: Mapping[int, Any],
        wanted: Sequence[int],
    ) -> list[Any]:
        values = dict(given)

        def value(index: int) -> Any:
            if index != ABSENT and index not in values:
                info = graph.tensors[index]
                if info.variable:
                    return self.variables.read(info.variable, info)
                values[index] = _constant(info)
            return values.get(index)

        for operator in operators:
            results = self._build(graph, operator, value)
            for index, result in zip(operator.outputs, results, strict=True):
                values.setdefault(index, result)
        if any(isinstance(values.get(index), OpenSlice) for index in wanted):
            raise UnsupportedError(OPEN_SLICE)
        return [value(index) for index in wanted]

    def _build(self, graph: Subgraph, operator: Operator, value: Callable[[int], Any]) -> list[Any]:
        if next(self.serials) >= MAX_NODES:
            raise LimitError(f"the model unrolls to more than {MAX_NODES:,} operators, the limit")
        inputs = [None if index == ABSENT else graph.tensors[index] for index in operator.inputs]
        outputs = [graph.tensors[index] for index in operator.outputs]
        inner = [graph.tensors[index] for index in operator.intermediates]
        layer = graph.layer_name(operator)
        try:
            with b.layer(layer):
                operands = [value(index) for index in operator.inputs]
                return _apply(Node(operator, inputs, outputs, self, inner), operands)
        except MALFORMED as error:
            types = ", ".join(f"{x.kind}{list(x.shape)}" if x else "none" for x in inputs)
            raise _Refused(
                f"layer {layer!r}: {operator.name} is not supported "
                f"with these options and operands: {types}"
            ) from error
        except _Refused:
            raise
        except UnsupportedError as error:
            raise _Refused(f"layer {layer!r}: {error}") from None


class _Refused(UnsupportedError):
    """A refusal that already names its layer."""


def _constant(info: TensorInfo) -> Tensor | Complex:
    if info.data is None:
        raise ModelError(f"the tensor {info.name!r} is used, but nothing gives it a value")
    if info.data.dtype.kind == "c":
        return Complex(b.constant(info.data.real), b.constant(info.data.imag))
    return b.constant(info.data)


def _is_quantised(info: TensorInfo | None, *kinds: str) -> bool:
    return info is not None and info.kind in kinds and info.quantisation is not None


def _exact_rule(node: Node) -> Rule | None:
    if node.name == "QUANTIZE":
        ends = [node.inputs[0], node.outputs[0]]
        is_rescaling = all(_is_quantised(end, *_BYTES, "int16") for end in ends)
        has_int32 = any(end and end.kind == "int32" for end in ends)  # fp32 cannot hold these.
        return EXACT[node.name] if is_rescaling or has_int32 else None
    for table, kinds in ((EXACT, _BYTES), (EXACT16, ("int16",))):
        has_operand = any(_is_quantised(info, *kinds) for info in node.inputs)
        if has_operand and node.outputs and _is_quantised(node.outputs[0], *kinds):
            return table.get(node.name)
    return None


def _apply(node: Node, operands: list[Any]) -> list[Any]:
    if node.name != "CONCATENATION" and OpenSlice in map(type, operands):
        raise UnsupportedError(OPEN_SLICE)
    exact = _exact_rule(node)
    results = exact(node, *operands) if exact else None
    if results is None and node.name in MOVES:
        results = _move(MOVES[node.name], node, operands)
    if results is None and not uses_scales(node):
        results = REAL[node.name](node, *operands)
    if results is None:
        results = _in_reals(REAL[node.name], node, operands)
    results = results if isinstance(results, list) else [results]
    node.operator.options.ignore(*_REDUNDANT_OPTIONS)
    if unread := node.operator.options.unread:
        raise UnsupportedError(f"{node.name} with the option {unread[0]} is not supported")
    for info, result in zip(node.outputs, results, strict=True):
        if isinstance(result, Tensor) and result.dtype != info.dtype:
            raise UnsupportedError(f"{node.name} with a result of {info.kind} is not supported")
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
    reals = [real_operand(node, *numbered) for numbered in enumerate(operands)]
    results = rule(node, *reals)
    results = results if isinstance(results, list) else [results]
    return [
        quantise(result, info) if info.quantisation else result
        for result, info in zip(results, node.outputs, strict=True)
    ]
