"""Walks graphs, subgraphs and functions, and builds each node."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import AttributeProto, helper

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.limits import MAX_NESTING, MAX_NODES
from rowcast.frontends.noise import NoisePorts
from rowcast.frontends.onnx.apply import apply_operator, with_model_types
from rowcast.frontends.onnx.functions import Functions
from rowcast.frontends.onnx.node import OPERATORS, Node, Results
from rowcast.frontends.onnx.operators.random import distribution_of
from rowcast.frontends.onnx.reader import TensorReader
from rowcast.frontends.onnx.schedule import names_read, needed_nodes
from rowcast.frontends.onnx.schemas import Attributes, Schema, find_schema, opsets_of, plain_domain
from rowcast.frontends.onnx.support import qualified_name, reason_to_refuse
from rowcast.frontends.onnx.values import Refused, Value, from_array
from rowcast.frontends.refusals import Refusals
from rowcast.support.errors import LimitError, ModelError, UnsupportedError


@dataclass(frozen=True)
class Scope:
    """What the nodes of one graph or function can see."""

    opsets: Mapping[str, int]
    values: ChainMap[str, Value | Refused] = field(default_factory=ChainMap)
    arguments: Attributes = field(default_factory=dict)
    """The attributes of the call that this scope is the body of."""
    caller: str = ""
    is_definition: bool = False
    """Inside the standard's definition of an operator, every node is the caller's layer."""
    depth: int = 0

    def layer_name(self, node: onnx.NodeProto) -> str:
        own = str(node.name or next(filter(None, node.output), node.op_type))
        return self.caller if self.is_definition else "/".join(filter(None, [self.caller, own]))


@dataclass(frozen=True)
class _Subgraph:
    graph: onnx.GraphProto
    importer: "Importer"
    outer: Scope

    def trial(self) -> AbstractContextManager[None]:
        return self.importer.trial()

    def run(self, arguments: Sequence[Value], only: Sequence[int] | None = None) -> list[Value]:
        if len(arguments) != len(self.graph.input):
            b.refuse(f"a subgraph with {len(self.graph.input)} inputs is given {len(arguments)}")
        given = {port.name: value for port, value in zip(self.graph.input, arguments, strict=True)}
        values = self.outer.values.new_child(dict(given))
        scope = replace(self.outer, values=values, depth=self.outer.depth + 1)
        outputs = [port.name for port in self.graph.output]
        wanted = outputs if only is None else [outputs[position] for position in only]
        return self.importer.run_graph(self.graph, wanted, scope)


class Importer:
    """Builds the nodes of one model, and collects those that it must refuse."""

    def __init__(self, functions: Functions, tensors: TensorReader, noise: NoisePorts) -> None:
        self.refusals = Refusals()
        self.noise = noise
        self._functions = functions
        self._tensors = tensors
        self._nodes_left = MAX_NODES

    @contextmanager
    def trial(self) -> Iterator[None]:
        reported, self.refusals = self.refusals, Refusals()
        try:
            yield
        finally:
            self.refusals = reported

    def run_graph(
        self, graph: onnx.GraphProto | onnx.FunctionProto, outputs: Sequence[str], scope: Scope
    ) -> list[Value]:
        """Builds what `outputs` need. Raises `Refused` after noting every layer that it refuses."""
        if scope.depth > MAX_NESTING:
            raise LimitError(f"subgraphs and functions are nested more than {MAX_NESTING} deep")
        nodes, free = needed_nodes(graph.node, outputs, scope.values.maps[0])
        if isinstance(graph, onnx.GraphProto):
            self._load_initializers(graph, set(free) - set(scope.values.maps[0]), scope)
        for name in free:
            if name not in scope.values:
                raise ModelError(f"the graph is damaged: nothing computes {name!r}")
        for node in nodes:
            self._run_node(node, scope)
        self._report_refused(outputs, scope)
        return _known(outputs, scope)

    def _report_refused(self, names: Iterable[str], scope: Scope) -> bool:
        """Whether any of these values is refused."""
        values = (scope.values[name] for name in names if name)
        refused = [value for value in values if isinstance(value, Refused)]
        for value in refused:
            if value.args:
                self.refusals.add(*value.args)
        return bool(refused)

    def _load_initializers(self, graph: onnx.GraphProto, names: set[str], scope: Scope) -> None:
        for tensor in graph.initializer:
            if tensor.name in names:
                with self._refusing(tensor.name, [tensor.name], scope):
                    scope.values[tensor.name] = from_array(self._tensors.dense(tensor))
        for sparse in graph.sparse_initializer:
            if sparse.values.name in names:
                scope.values[sparse.values.name] = from_array(self._tensors.sparse(sparse))

    @contextmanager
    def _refusing(self, layer: str, outputs: Sequence[str], scope: Scope) -> Iterator[None]:
        try:
            yield
        except (UnsupportedError, Refused) as error:
            if isinstance(error, UnsupportedError):
                self.refusals.add(layer, str(error))
            scope.values.update(dict.fromkeys(filter(None, outputs), Refused()))

    def _run_node(self, node: onnx.NodeProto, scope: Scope) -> None:
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise LimitError(f"the model unrolls to more than {MAX_NODES:,} nodes, the limit")
        name = scope.layer_name(node)
        with b.layer(name), self._refusing(name, node.output, scope):
            if self._report_refused(names_read(node), scope):
                self._refuse_unknown_operators(node, scope)
                raise Refused
            results = self._build(node, _known(node.input, scope), scope)
            if any(node.output[len(results) :]):
                b.refuse(f"{node.op_type} cannot have {len(node.output)} outputs")
            pairs = zip(node.output, results, strict=False)
            scope.values.update({output: result for output, result in pairs if output})

    def _refuse_unknown_operators(self, node: onnx.NodeProto, scope: Scope) -> None:
        """Behind a refused layer no shape is known, but operators can still be looked up."""
        for inner in self._functions.leaves(node):
            if reason := reason_to_refuse(inner, scope.opsets):
                self.refusals.add(scope.layer_name(inner), reason)

    def _build(self, node: onnx.NodeProto, inputs: list[Value], scope: Scope) -> Results:
        attributes = _bound_attributes(node, scope)
        inner = Scope(scope.opsets, caller=scope.layer_name(node), depth=scope.depth + 1)
        if function := self._functions.called_by(node):
            arguments = {default.name: default for default in function.attribute_proto} | attributes
            inner = replace(inner, arguments=arguments, is_definition=scope.is_definition)
            return self._call(function, node, inputs, inner)
        if reason := reason_to_refuse(node, scope.opsets):
            raise UnsupportedError(reason)

        domain = plain_domain(node.domain)
        schema = find_schema(domain, node.op_type, scope.opsets.get(domain, 1))
        if schema:
            schema.check(node, attributes)
        if schema and qualified_name(node) not in OPERATORS:
            inner = replace(inner, arguments={**schema.defaults, **attributes}, is_definition=True)
            definition = schema.definition(_with_attributes(node, attributes), inputs)
            return with_model_types(self._call(definition, node, inputs, inner), inputs, schema)
        decoded = self._decoded(attributes, schema, scope)
        built = Node(node, inner.caller, schema.version if schema else 1, decoded, inputs)
        results = apply_operator(OPERATORS[qualified_name(node)], built, schema)
        if distribution := distribution_of(built):
            return [self._drawn(built, results[0], distribution, scope)]
        return results

    def _drawn(self, node: Node, like: object, distribution: str, scope: Scope) -> Tensor:
        """Even if it is refused it has a type, so that the layers behind it are tried."""
        assert isinstance(like, Tensor)
        if reason := self.noise.reason_to_refuse(node.op_type, is_nested=scope.depth > 0):
            self.refusals.add(node.name, reason)
            return like
        return self.noise.add(node.proto.output[0], like.shape, like.dtype, distribution)

    def _call(
        self, function: onnx.FunctionProto, node: onnx.NodeProto, inputs: list[Value], scope: Scope
    ) -> list[Value]:
        if len(inputs) > len(function.input) or len(node.output) > len(function.output):
            b.refuse(f"the call of {node.op_type} has too many inputs or outputs")
        scope.values.update(dict.fromkeys(function.input))
        scope.values.update(zip(function.input, inputs, strict=False))
        scope = replace(scope, opsets={**scope.opsets, **opsets_of(function)})
        names = [own for own, wanted in zip(function.output, node.output, strict=False) if wanted]
        results = iter(self.run_graph(function, names, scope))
        return [next(results) if wanted else None for wanted in node.output]

    def _decoded(self, given: Attributes, schema: Schema | None, scope: Scope) -> dict[str, Any]:
        attributes = {**schema.defaults, **given} if schema else given
        return {name: self._decode(attribute, scope) for name, attribute in attributes.items()}

    def _decode(self, attribute: AttributeProto, scope: Scope) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return self._tensors.dense(attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                return self._tensors.sparse(attribute.sparse_tensor)
            case AttributeProto.GRAPH:
                return _Subgraph(attribute.g, self, scope)
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [text.decode(errors="replace") for text in attribute.strings]
        return helper.get_attribute_value(attribute)


def _known(names: Sequence[str], scope: Scope) -> list[Value]:
    values: list[Value] = []
    for name in names:
        value = scope.values[name] if name else None
        if isinstance(value, Refused):
            raise Refused
        values.append(value)
    return values


def _bound_attributes(node: onnx.NodeProto, scope: Scope) -> dict[str, AttributeProto]:
    """A node's attributes, with references to its caller's replaced or, if unset, dropped."""
    return {
        attribute.name: scope.arguments.get(attribute.ref_attr_name, attribute)
        for attribute in node.attribute
        if not attribute.ref_attr_name or attribute.ref_attr_name in scope.arguments
    }


def _with_attributes(node: onnx.NodeProto, attributes: Attributes) -> onnx.NodeProto:
    bound = helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
    for name, attribute in attributes.items():
        bound.attribute.append(attribute)
        bound.attribute[-1].name = name
    return bound
