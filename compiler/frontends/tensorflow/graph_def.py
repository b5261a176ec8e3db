"""Reads a GraphDef, and cuts it at the requested tensors."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.python.framework import op_def_registry

from rowcast.frontends.frameworks import blaming
from rowcast.frontends.refusals import Refusals
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import DeclaredInput, check_names
from rowcast.frontends.tensorflow.functions import register_functions
from rowcast.frontends.tensorflow.replay import (
    Replay,
    is_write,
    node_name,
    static_value,
    tensor_name,
)
from rowcast.frontends.tensorflow.screening import refusal_for
from rowcast.frontends.tensorflow.sizes import check_constants
from rowcast.frontends.tensorflow.source import Source, declare_input, node_path
from rowcast.frontends.tensorflow.state import sources_assigned, sources_used
from rowcast.frontends.tensorflow.strings import cuts_behind
from rowcast.frontends.tensorflow.substitutes import ON_ROWS, SUBSTITUTES
from rowcast.frontends.tensorflow.substitutes.tables import TABLE_FILLERS, table_of
from rowcast.support.errors import ModelError, UnsupportedError

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_NEVER_OUTPUTS = {*_PLACEHOLDERS, "Const", "NoOp", "Assert", "Exit", "Switch", "Assign"}


@dataclass(frozen=True)
class Graph:
    """A GraphDef, and the values that stand in for its variables."""

    definition: Any
    bound: Mapping[str, tf.Tensor] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Shorter names by which the user may mean a node."""
    owner: object = None
    results: Collection[str] = ()
    """What a call of the whole model computes. That tells its assignments from initialisers."""

    @cached_property
    def nodes(self) -> dict[str, Any]:
        return {node.name: node for node in self.definition.node}

    @cached_property
    def imported(self) -> Any:
        """The graph with TensorFlow's inferred types, or None if it holds an unknown operator."""
        with tf.Graph().as_default() as graph:
            try:
                tf.graph_util.import_graph_def(self.definition, name="")
            except (ValueError, tf.errors.OpError):
                return None
        return graph

    def find(self, name: str, flag: str) -> str:
        """The tensor that the user means by `name`."""
        node, index = tensor_name(name).rsplit(":", 1)
        if node not in self.nodes:
            check_names([node], self.aliases or self.nodes, flag, "node")
            node = self.aliases[node]
        return f"{node}:{index}"

    def reachable(self, outputs: Iterable[str], fed: Iterable[str]) -> list[Any]:
        """The nodes that the outputs depend on, in the file's order."""
        stops = set(fed) | {f"^{node_name(tensor)}" for tensor in fed}
        seen: set[str] = set()
        pending = list(outputs)
        while pending:
            tensor = pending.pop()
            name = node_name(tensor)
            if tensor in stops or tensor_name(tensor) in stops or name in seen:
                continue
            if name not in self.nodes:
                raise ModelError(f"the graph is damaged: it uses the missing node {name!r}")
            seen.add(name)
            pending += self.nodes[name].input
        return [node for name, node in self.nodes.items() if name in seen]

    def assignments(self) -> dict[str, set[str]]:
        """Each node that assigns variables in a call of the whole model, with those variables."""
        functions = {each.signature.name: each for each in self.definition.library.function}
        variables = set(map(node_name, self.bound))
        dense = filter(node_name, self.results)  # A signature's sparse result has no name.
        return {
            node.name: assigned
            for node in self.reachable(dense, self.bound)
            if (assigned := sources_assigned(node, self.nodes, functions) & variables)
        }

    def leave_to_host(self, cuts: Collection[str]) -> None:
        """Removes the control edges from what precedes the cuts, or checks the inputs cut off.

        A function's results wait for each of its stateful nodes, such as a table's lookup.
        Assignments stay, as later nodes may read their variables.
        """
        before = self.reachable(cuts, self.bound)
        inputs = [node.name for node in before if node.op in _PLACEHOLDERS]
        beside = [node for node in self._computed_from(inputs, cuts) if not _takes_resource(node)]
        done = {f"^{node.name}" for node in before + beside if not is_write(node)}
        for node in self.nodes.values():
            node.input[:] = [name for name in node.input if name not in done]

    def _computed_from(self, sources: list[str], stops: Collection[str]) -> list[Any]:
        users = defaultdict(list)
        for node in self.nodes.values():
            for name in node.input:
                if not name.startswith("^") and tensor_name(name) not in stops:
                    users[node_name(name)].append(node.name)
        found, pending = set(), list(sources)
        while pending:
            found.add(name := pending.pop())
            pending += users.pop(name, ())
        return [self.nodes[name] for name in found]

    def declare(self, port: str, tensor: str) -> DeclaredInput:
        node = self.nodes[node_name(tensor)]
        if node.op in _PLACEHOLDERS:
            shape = tf.TensorShape(node.attr["shape"].shape) if "shape" in node.attr else None
            # Before GraphDef version 22, an empty shape meant an unknown one.
            is_unknown = shape == [] and 0 < self.definition.versions.producer < 22
            return declare_input(port, node.attr["dtype"].type, None if is_unknown else shape)
        if self.imported is None:
            return declare_input(port, self._stated_type(tensor), None)
        try:
            found = self.imported.get_tensor_by_name(tensor)
        except KeyError:
            raise ModelError(f"--input-at: the node has no output {tensor!r}") from None
        return declare_input(port, found.dtype, found.shape)

    def _stated_type(self, tensor: str) -> Any:
        """The type that the first known user of `tensor` expects."""
        for node in self.nodes.values():
            schema = op_def_registry.get(node.op)
            for argument, name in zip(schema.input_arg if schema else (), node.input, strict=False):
                if tensor_name(name) == tensor and argument.type_attr in node.attr:
                    return node.attr[argument.type_attr].type
                if tensor_name(name) == tensor and argument.type:
                    return argument.type
        return tf.float32


def load_frozen_graph(path: Path, request: ImportRequest) -> Source:
    try:
        definition = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    except DecodeError:
        raise ModelError("not a frozen TensorFlow graph, or damaged or cut short") from None
    if not definition.node or not all(node.name and node.op for node in definition.node):
        raise ModelError("not a frozen TensorFlow graph; a checkpoint must be frozen first")
    with blaming("the frozen graph is damaged"):
        tables = _constant_tables(Graph(definition))
        handles = {name: table.resource_handle for name, table in tables.items()}
        return graph_source(Graph(definition, handles, owner=tables), request, {}, {})


def _constant_tables(graph: Graph) -> dict[str, Any]:
    """Those that the graph's initialisers fill from constants, by the tensor of their handle."""
    fillers = [name for name, node in graph.nodes.items() if node.op in TABLE_FILLERS]
    tables = {}
    for name in fillers if fillers and graph.imported else ():
        handle, *contents = graph.imported.get_operation_by_name(name).inputs
        keys, values = map(static_value, contents)
        if handle.op.type == "HashTableV2" and keys is not None and values is not None:
            tables[handle.name] = table_of(keys, values)
    return tables


def with_tensor_names(request: ImportRequest) -> ImportRequest:
    """In a frozen graph, `x` means the tensor `x:0`."""
    return replace(
        request,
        shapes={tensor_name(name): shape for name, shape in request.shapes.items()},
        constants={tensor_name(name): value for name, value in request.constants.items()},
        inputs=request.inputs and [tensor_name(name) for name in request.inputs],
        outputs=request.outputs and [tensor_name(name) for name in request.outputs],
        state={tensor_name(old): tensor_name(new) for old, new in request.state.items()},
    )


def graph_source(
    graph: Graph, request: ImportRequest, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> Source:
    """`inputs` and `outputs` are the model's own ports, with their tensors, where it has any."""
    with blaming("the graph's functions are damaged"):
        register_functions(graph.definition)
    if request.outputs:
        outputs = {n: outputs.get(n) or graph.find(n, "--output-at") for n in request.outputs}
    if not outputs:
        outputs = {name: name for name in _unused_tensors(graph)}
        _note_other_results(graph, outputs, request.note)
    fed = {
        name: inputs.get(name) or graph.find(name, "--input-at") for name in request.inputs or ()
    }
    assignments = graph.assignments() if request.inputs or request.outputs else {}
    graph.leave_to_host(fed.values())
    updates = _state_updates(graph, assignments, outputs.values(), fed.values())
    roots = [*outputs.values(), *updates]
    needed = graph.reachable(roots, [*fed.values(), *graph.bound])
    ports = {tensor: port for port, tensor in inputs.items()}
    asked = {*request.shapes, *request.constants, *request.state}
    for node in needed:
        tensor = f"{node.name}:0"
        has_default = node.op == "PlaceholderWithDefault"
        if node.op in _PLACEHOLDERS or tensor in ports or (has_default and tensor in asked):
            fed[ports.get(tensor, tensor)] = tensor
    needed = graph.reachable(roots, [*fed.values(), *graph.bound])
    _refuse_unusable(graph, needed, fed)
    check_constants(needed, graph.definition.library)

    def call(arguments: list[tf.Tensor]) -> list[tf.Tensor]:
        given = {**graph.bound, **dict(zip(fed.values(), arguments, strict=True))}
        replay = Replay(graph.nodes, graph.definition.library, given)
        results = replay.results(outputs.values())
        replay.run(updates)
        return results

    declared = [graph.declare(port, tensor) for port, tensor in fed.items()]
    return Source(declared, list(outputs), call, owner=graph.owner)


def _state_updates(
    graph: Graph,
    assignments: Mapping[str, set[str]],
    outputs: Collection[str],
    cuts: Collection[str],
) -> list[str]:
    """Control edges to the assignments that no output waits for, though the next call needs them.

    An assignment may use further variables, so this runs to a fixed point.
    """
    cut_off = {node.name for node in graph.reachable(cuts, graph.bound) if node.op in _PLACEHOLDERS}
    updates: list[str] = []
    while True:
        kept = graph.reachable([*outputs, *updates], [*cuts, *graph.bound])
        names = {node.name for node in kept}
        used = {source for node in kept for source in sources_used(node, graph.nodes)}
        missing = [name for name in assignments if name not in names and assignments[name] & used]
        if not missing:
            return updates
        for name in missing:
            added = {node.name for node in graph.reachable([f"^{name}"], [*cuts, *graph.bound])}
            if name not in added or (added - names) & cut_off:
                raise UnsupportedError(
                    f"the node {node_path(name)!r} assigns a variable that the outputs depend on, "
                    "but --input-at cuts off what it needs; move the cut"
                )
            updates.append(f"^{name}")


def _refuse_unusable(graph: Graph, needed: list[Any], fed: Mapping[str, str]) -> None:
    """Lists all that is wrong, if the graph could not even be traced."""
    functions = {function.signature.name for function in graph.definition.library.function}
    refusals = Refusals()
    for port, tensor in fed.items():
        node = graph.nodes[node_name(tensor)]
        if node.op in _PLACEHOLDERS and node.attr["dtype"].type == tf.string.as_datatype_enum:
            refusals.add(port, f"the input is a string; {_advised_cut(graph, needed, tensor)}")
    for node in needed:
        if re.fullmatch(r"Variable(V2)?|VarHandleOp", node.op):
            refusals.add(node.name, "the file holds no value for this variable; freeze the graph")
        elif node.op not in functions and op_def_registry.get(node.op) is None:
            refusals.add(node.name, f"TensorFlow does not know the operator {node.op}")
    if refusals:
        for node in needed:
            is_judged = op_def_registry.get(node.op) and node.op not in {*SUBSTITUTES, *ON_ROWS}
            if is_judged and (reason := refusal_for(node)):
                refusals.add(node_path(node.name), reason)
    refusals.raise_if_any()


def _advised_cut(graph: Graph, needed: list[Any], tensor: str) -> str:
    cuts, names = [], {node.name for node in needed}
    if graph.imported is not None:
        operations = [op for op in graph.imported.get_operations() if op.name in names]
        cuts = cuts_behind(graph.imported.get_tensor_by_name(tensor), operations)
    flags = " ".join(f"--input-at {node_path(x.name) if graph.aliases else x.name}" for x in cuts)
    return f"leave it to the host, with {flags}" if flags else "cut the graph after its decoding"


def _unused_tensors(graph: Graph) -> list[str]:
    used = {node_name(name) for node in graph.nodes.values() for name in node.input}
    found = [
        f"{name}:0"
        for name, node in graph.nodes.items()
        if name not in used
        and node.op not in _NEVER_OUTPUTS
        and not (node.op == "Identity" and _is_plumbing(graph.nodes.get(node_name(node.input[0]))))
        and getattr(op_def_registry.get(node.op), "output_arg", True)
    ]
    if not found:
        raise ModelError("the graph has no evident output; name one with --output-at")
    return found


def _note_other_results(graph: Graph, outputs: Iterable[str], note: Callable[[str], None]) -> None:
    """Often they only serve training, as a batch norm's do, so they are not outputs unasked."""
    for name in map(node_name, outputs):
        if (count := _result_count(graph.nodes[name])) > 1:
            others = f"'{name}:1'" + (f" to '{name}:{count - 1}'" if count > 2 else "")
            note(
                f"the output is '{name}:0', but its node also gives {others}; "
                "to have more, name every output with --output-at"
            )


def _result_count(node: Any) -> int:
    count = 0
    for result in getattr(op_def_registry.get(node.op), "output_arg", ()):
        if result.number_attr in node.attr:
            count += node.attr[result.number_attr].i
        elif result.type_list_attr in node.attr:
            count += len(node.attr[result.type_list_attr].list.type)
        else:
            count += 1
    return count


def _takes_resource(node: Any) -> bool:
    """Whether a call, a loop or a conditional is given a variable, which it may assign."""
    return any(tf.resource.as_datatype_enum in value.list.type for value in node.attr.values())


def _is_plumbing(node: Any) -> bool:
    return node is None or node.op in ("Const", "Switch")
