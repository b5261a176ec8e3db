"""What the ONNX standard says about an operator: its attributes, result types and definition."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
import onnx
from onnx import defs, helper

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I64, DType
from rowcast.frontends.onnx.values import Value, model_dtype
from rowcast.support.errors import UnsupportedError

NEWEST_OPSET = 29

Attributes = Mapping[str, onnx.AttributeProto]
_Option = defs.OpSchema.FormalParameterOption


class Schema:
    """One version of an operator, read once from the `onnx` package."""

    def __init__(self, source: Any) -> None:
        """`source` is an `OpSchema`, whose type stubs leave out much of it."""
        self._source = source
        self.version: int = source.since_version
        self._kinds = {name: int(item.type) for name, item in source.attributes.items()}
        self.defaults: Attributes = {
            name: item.default_value
            for name, item in source.attributes.items()
            if item.default_value.type
        }
        self._required = [name for name, item in source.attributes.items() if item.required]
        self._inputs = [(port.type_str, port.option) for port in source.inputs]
        self._outputs = [(port.type_str, set(port.types)) for port in source.outputs]

    @property
    def has_definition(self) -> bool:
        """Whether the standard defines the operator in terms of others."""
        return bool(self._source.has_function or self._source.has_context_dependent_function)

    def check(self, node: onnx.NodeProto, attributes: Attributes) -> None:
        for name, attribute in attributes.items():
            if name not in self._kinds and not str(name).startswith("_"):
                raise UnsupportedError(f"{node.op_type}-{self.version} has no attribute {name!r}")
            if attribute.type != self._kinds.get(name, attribute.type):
                b.refuse(f"the attribute {name!r} of {node.op_type} has the wrong type")
        for name in self._required:
            if name not in attributes:
                b.refuse(f"{node.op_type} needs the attribute {name!r}")
        if not self._source.min_input <= len(node.input) <= self._source.max_input:
            b.refuse(f"{node.op_type} cannot have {len(node.input)} inputs")
        for position, (_, option) in enumerate(self._inputs[: len(node.input)]):
            # Exporters leave out inputs of Resize-11 that only later versions made optional.
            if option == _Option.Single and not node.input[position] and node.op_type != "Resize":
                b.refuse(f"input {position} of {node.op_type} is missing")

    def result_dtype(self, position: int, inputs: Sequence[Value]) -> DType | None:
        """A result's type, where it is int64 or that of an input."""
        variable, allowed = self._outputs[min(position, len(self._outputs) - 1)]
        if allowed == {"tensor(int64)"}:
            return I64
        for (other, _), value in zip(self._inputs, inputs, strict=False):
            if other == variable != "V" and isinstance(value, Tensor):
                return model_dtype(value)
        return None

    def definition(self, node: onnx.NodeProto, inputs: Sequence[Value]) -> onnx.FunctionProto:
        """The function that defines the operator, for this node's attributes and input types."""
        if self._source.has_function:
            return cast(onnx.FunctionProto, self._source.function_body)
        types = [_type_proto(value).SerializeToString() for value in inputs]
        try:
            body = self._source.get_context_dependent_function(node.SerializeToString(), types)
        except (RuntimeError, onnx.shape_inference.InferenceError) as error:
            b.refuse(f"the operands or attributes do not fit {node.op_type}: {error}")
        if not body:
            b.refuse(f"the operands or attributes do not fit {node.op_type}")
        return cast(onnx.FunctionProto, onnx.FunctionProto.FromString(body))


@cache
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    """The operator's meaning in `opset`, or its first one if it only came later."""
    if not (isinstance(op_type, str) and isinstance(domain, str) and defs.has(op_type, domain)):
        return None
    for version in range(min(max(opset, 1), NEWEST_OPSET), NEWEST_OPSET + 1):
        if defs.has(op_type, version, domain):
            return Schema(defs.get_schema(op_type, version, domain))
    return None


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {plain_domain(entry.domain): entry.version for entry in owner.opset_import}


def plain_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _type_proto(value: Value) -> onnx.TypeProto:
    if not isinstance(value, Tensor):
        return onnx.TypeProto()
    element = helper.np_dtype_to_tensor_dtype(np.dtype(model_dtype(value)))
    return helper.make_tensor_type_proto(element, value.shape)
