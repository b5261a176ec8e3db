"""Rebuilds a GraphDef, node by node, inside the function being traced.

XLA refuses TensorFlow 1's control flow, so it is translated on the way. A frame of Enter, Merge,
Switch, NextIteration and Exit nodes becomes a `tf.while_loop`. A Switch on a constant leaves one
branch dead. After any other Switch both branches are computed, and the Merge selects.
The branch that is not taken neither loops nor fails a check.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry, tensor_util
from tensorflow.python.ops import control_flow_util

from rowcast.frontends.tensorflow.hlo.operators import CHECKS
from rowcast.frontends.tensorflow.source import GUARD, HIDDEN_SCOPE
from rowcast.support.errors import ModelError, UnsupportedError

_PASSED_THROUGH = {"Identity", "RefIdentity", "PlaceholderWithDefault", "LoopCond", "NextIteration"}
_DROPPED = {"NoOp", "ControlTrigger"}
_WRITES = (
    "Assign",
    "ResourceApply",
    "ResourceScatter",
    "ResourceSparseApply",
    "ResourceStridedSliceAssign",
    "TensorArrayWrite",
)
_Guards = frozenset[tuple[Any, bool]]


def node_name(reference: str) -> str:
    return reference.removeprefix("^").split(":")[0]


def tensor_name(reference: str) -> str:
    return reference if ":" in reference else f"{reference}:0"


def is_write(node: Any) -> bool:
    return bool(node.op.startswith(_WRITES))


@dataclass(frozen=True)
class _Value:
    tensor: Any
    """None in a branch that is never taken, and for a control edge."""
    guards: _Guards = frozenset()
    """The run-time predicates under which the value exists, and the side of each."""
    is_dead: bool = False


_DEAD = _Value(None, is_dead=True)


@dataclass(frozen=True)
class _Frame:
    """One loop. Each Merge is a variable; each constant Enter is a value from outside."""

    captures: list[Any]
    enters: list[Any]
    merges: list[Any]
    switches: dict[str, Any]
    """By the name of the Merge."""
    condition: str


class Replay:
    """One scope of the graph: the whole of it, or the condition or body of a loop."""

    def __init__(
        self,
        nodes: Mapping[str, Any],
        library: Any,
        given: Mapping[str, Any],
        substitute: Callable[[Any, list[Any]], list[Any] | None] = lambda *_: None,
    ) -> None:
        """`substitute` may give a node's results from its operands, in place of the node."""
        self._nodes, self._library, self._substitute = nodes, library, substitute
        self._values = {name: _Value(tensor) for name, tensor in given.items()}
        self._values |= {f"^{node_name(name)}": _Value(None) for name in given}
        if library.function:
            tf.graph_util.import_graph_def(tf.compat.v1.GraphDef(library=library))

    def results(self, tensors: Iterable[str]) -> list[tf.Tensor]:
        found = []
        for name in tensors:
            value = self._value(tensor_name(name))
            if value.is_dead or value.guards:
                raise ModelError(f"the tensor {name!r} exists in only one branch of a condition")
            found.append(value.tensor)
        return found

    def run(self, controls: Iterable[str]) -> None:
        """Builds the nodes of these control edges, for their effects."""
        for name in controls:
            self._value(name)

    def _value(self, wanted: str) -> _Value:
        """Depth first, with a stack of its own, as graphs are deeper than Python's."""
        pending, entered, built = [wanted], set(), set()
        while pending:
            reference = pending[-1]
            if reference in self._values:
                pending.pop()
                continue
            node = self._nodes[node_name(reference)]
            if node.name in built:
                raise ModelError(f"the node {node.name!r} has no output {reference!r}")
            missing = [name for name in self._needs(node) if name not in self._values]
            if not missing:
                self._build(node)
                built.add(node.name)
            elif node.name in entered:
                raise ModelError(f"the node {node.name!r} is in a cycle, or a cut enters its loop")
            entered.add(node.name)
            pending += reversed(missing)
        return self._values[wanted]

    def _needs(self, node: Any) -> list[str]:
        users = [node]
        if node.op == "Exit":
            frame = self._frame(node)
            users = frame.captures + frame.enters
        names = [name for user in users for name in user.input]
        return [name if name.startswith("^") else tensor_name(name) for name in names]

    def _build(self, node: Any) -> None:
        if node.op == "Exit":
            self._build_loop(node)
            return
        needs = self._needs(node)
        data = [self._values[name] for name in needs if not name.startswith("^")]
        guards = frozenset().union(*(self._values[name].guards for name in needs))
        if node.op in ("Merge", "RefMerge"):
            self._define(node.name, [self._merge(node, data)])
        elif any(self._values[name].is_dead for name in needs):
            self._define(node.name, [_DEAD] * self._output_count(node))
        elif node.op in ("Switch", "RefSwitch"):
            self._define(node.name, _switch(data[0].tensor, data[1].tensor, guards), _Value(None))
        elif node.op in _PASSED_THROUGH:
            self._define(node.name, [_Value(data[0].tensor, guards)])
        elif node.op in _DROPPED:
            self._define(node.name, [], _Value(None, guards))
        else:
            operands = [value.tensor for value in data]
            outputs = self._substitute(node, operands)
            outputs = create(node, operands, guards) if outputs is None else outputs
            self._define(node.name, [_Value(out, guards) for out in outputs], _Value(None, guards))

    def _define(self, name: str, values: list[_Value], control: _Value | None = None) -> None:
        self._values.setdefault(f"^{name}", control or values[0])
        for index, value in enumerate(values):
            self._values.setdefault(f"{name}:{index}", value)

    def _output_count(self, node: Any) -> int:
        """An upper bound, which is all that a dead node needs."""
        used = [name for user in self._users[node.name] for name in map(tensor_name, user.input)]
        return 1 + max(int(name.rsplit(":", 1)[1]) for name in [":0", *used])

    def _merge(self, node: Any, branches: list[_Value]) -> _Value:
        live = [branch for branch in branches if not branch.is_dead]
        if len(live) < 2:
            return live[0] if live else _DEAD
        first, second = live[:2]
        for predicate, side in first.guards - second.guards:
            if len(live) == 2 and (predicate, not side) in second.guards:
                taken, other = (first, second) if side else (second, first)
                chosen = _select(node, predicate.deref(), taken.tensor, other.tensor)
                return _Value(chosen, first.guards & second.guards)
        raise UnsupportedError(f"the node {node.name!r} merges branches of no one condition")

    @cached_property
    def _users(self) -> dict[str, list[Any]]:
        users: dict[str, list[Any]] = {name: [] for name in self._nodes}
        for node in self._nodes.values():
            for name in node.input:
                if not name.startswith("^"):
                    users.setdefault(node_name(name), []).append(node)
        return users

    def _inputs(self, node: Any, op: str) -> list[Any]:
        sources = [self._nodes[node_name(name)] for name in node.input if not name.startswith("^")]
        found = [source for source in sources if source.op == op]
        if not found:
            raise UnsupportedError(f"the loop at {node.name!r} lacks its {op} node")
        return found

    def _frame(self, exit_node: Any) -> _Frame:
        switch = self._inputs(exit_node, "Switch")[0]
        name = self._inputs(self._inputs(switch, "Merge")[0], "Enter")[0].attr["frame_name"].s
        all_enters = [
            node
            for node in self._nodes.values()
            if node.op in ("Enter", "RefEnter") and node.attr["frame_name"].s == name
        ]
        captures = [node for node in all_enters if node.attr["is_constant"].b]
        variables = [
            (enter, user)
            for enter in all_enters
            for user in self._users[enter.name]
            if user.op == "Merge" and not enter.attr["is_constant"].b
        ]
        condition = node_name(switch.input[1])
        switches = {node_name(user.input[0]): user for user in self._users[condition]}
        enters, merges = [pair[0] for pair in variables], [pair[1] for pair in variables]
        return _Frame(captures, enters, merges, switches, condition)

    def _build_loop(self, exit_node: Any) -> None:
        frame = self._frame(exit_node)
        needed = [self._values[name] for name in self._needs(exit_node)]
        guards = frozenset().union(*(value.guards for value in needed))
        if any(value.is_dead for value in needed):
            self._define(exit_node.name, [_DEAD])
            return

        def entering(enter: Any) -> Any:
            return self._values[tensor_name(enter.input[0])].tensor

        def scope(variables: tuple[Any, ...]) -> Replay:
            given = {f"{enter.name}:0": entering(enter) for enter in frame.captures}
            for merge, variable in zip(frame.merges, variables, strict=True):
                given[f"{merge.name}:0"] = variable
                if merge.name in frame.switches:
                    given[f"{frame.switches[merge.name].name}:1"] = variable
            return Replay(self._nodes, self._library, given, self._substitute)

        updates = [self._inputs(merge, "NextIteration")[0].name for merge in frame.merges]
        finals = tf.while_loop(
            lambda *variables: _taken(guards, *scope(variables).results([frame.condition])),
            lambda *variables: scope(variables).results(updates),
            [entering(enter) for enter in frame.enters],
            shape_invariants=[tf.TensorShape(None)] * len(updates),
            name=HIDDEN_SCOPE,
        )
        for merge, final in zip(frame.merges, finals, strict=True):
            switch = frame.switches.get(merge.name)
            for user in self._users[switch.name] if switch else ():
                if user.op == "Exit":
                    self._define(user.name, [_Value(final, guards)])


def static_value(tensor: Any) -> Any:
    """An array, or None for a tensor that depends on an input or a variable."""
    known = tf.get_static_value(tensor)
    return tensor_util.try_evaluate_constant(tensor) if known is None else known


def _switch(tensor: Any, predicate: Any, guards: _Guards) -> list[_Value]:
    """The false output, then the true one."""
    known = static_value(predicate)
    if known is None:
        return [_Value(tensor, guards | {(predicate.ref(), side)}) for side in (False, True)]
    return [_Value(tensor, guards) if side == bool(known) else _DEAD for side in (False, True)]


def _select(merge: Any, predicate: Any, taken: Any, other: Any) -> Any:
    """Must not broadcast, as `tf.where` would, where the shapes are known only later."""
    if not taken.shape.is_compatible_with(other.shape):
        raise UnsupportedError(
            f"the node {merge.name!r} merges branches of the shapes {taken.shape} and "
            f"{other.shape}; a condition on a run-time value must give one shape"
        )
    is_open = not (taken.shape.is_fully_defined() and other.shape.is_fully_defined())
    if is_open and not control_flow_util.GraphOrParentsInXlaContext(predicate.graph):
        # TFLite's converter makes Select broadcast too.
        return tf.cond(predicate, lambda: taken, lambda: other, name=merge.name)
    return tf.raw_ops.Select(condition=predicate, x=taken, y=other, name=merge.name)


def create(node: Any, inputs: list[Any], guards: _Guards = frozenset()) -> list[Any]:
    schema = op_def_registry.get(node.op)
    if schema and any(argument.is_ref for argument in schema.input_arg):
        raise UnsupportedError(
            f"the node {node.name!r} writes to a reference variable; "
            "export the model with resource variables, or pass its state with --state"
        )
    if guards and is_write(node):
        raise UnsupportedError(f"the node {node.name!r} writes under a TensorFlow 1 condition")
    attributes = {key: value for key, value in node.attr.items() if not key.startswith("_")}
    graph = tf.compat.v1.get_default_graph()
    if guards and node.op == "Assert":  # For TensorFlow itself, when it runs the reference.
        inputs = [inputs[0] | ~_taken(guards), *inputs[1:]]
    is_guarded = guards and node.op in CHECKS
    with graph.control_dependencies([tf.identity(_taken(guards), GUARD)] if is_guarded else []):
        return list(graph.create_op(node.op, inputs, name=node.name, attrs=attributes).outputs)


def _taken(guards: _Guards, *conditions: Any) -> Any:
    """Whether each predicate has its side, and the other conditions hold."""
    ordered = sorted(guards, key=lambda guard: (guard[0].deref().name, guard[1]))
    sides = [predicate.deref() if side else ~predicate.deref() for predicate, side in ordered]
    return reduce(tf.logical_and, [*sides, *conditions])
