"""What a basic block computes, once its arguments and the shapes of its ports are known."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from rowcast.dialects.types import Shape
from rowcast.frontends.nnl import kernel_terms, syntax, terms
from rowcast.frontends.nnl.affine import check_size, spell
from rowcast.frontends.nnl.formulas import Interpreter, Slot
from rowcast.frontends.nnl.links import Links, Side
from rowcast.frontends.nnl.source import NnlError, Position
from rowcast.frontends.nnl.terms import Term

_SIDES = {side.value: side for side in (Side.IN, Side.OUT, Side.WEIGHT)}


@dataclass(frozen=True)
class BasicBlock:
    """A block with its arguments. A port's shape is None until the topology gives it one."""

    definition: syntax.Block
    constants: Mapping[str, float]
    links: Links | None
    inputs: Mapping[str, Shape | None]
    outputs: Mapping[str, Shape | None]


@dataclass(frozen=True)
class Behaviour:
    """One step of a block.

    A variable that lasts from step to step is both a key of `outputs` and a port that terms read,
    named by `kept_port`: the topology joins the two with a delay.
    """

    links: Links | None
    inputs: Mapping[str, Shape]
    """The in-ports that the outputs depend on."""
    outputs: Mapping[str, Term]
    initial: Mapping[str, Term]
    """The first values that `once:` gives to weights."""
    weighted_sum: Term | None = None
    deltas: Mapping[str, Term] = field(default_factory=dict)
    """The gradients at in-ports that `backward:` states."""
    sum_delta: Term | None = None
    """The gradient at `weighted_sum`, if `backward:` states it."""

    @property
    def uses_step(self) -> bool:
        roots = [*self.outputs.values(), *self.deltas.values(), *filter(None, [self.sum_delta])]
        return any(term.op == "step" for term in terms.in_order(roots))


def kept_port(variable: str) -> str:
    return f"{variable}<t-1>"


def is_kept(port: str) -> bool:
    return port.endswith("<t-1>")


def analyse(block: BasicBlock, open_shape: Shape) -> Behaviour:
    """Checks the block's statements. Ports declared without sizes get `open_shape`."""
    analysis = _Analysis(block, open_shape)
    once = analysis.once()
    kept = {name: term.shape for name, term in analysis.lasting(once).items()}
    while True:
        # A variable may start as a scalar and grow in its first step.
        forward = analysis.forward(once, kept)
        grown = {name: _grown(name, shape, forward) for name, shape in kept.items()}
        if grown == kept:
            return analysis.behaviour(forward, kept)
        kept = grown


def _grown(name: str, shape: Shape, forward: Interpreter) -> Shape:
    term = forward.variables[name]
    at = forward.assigned.get(name)
    if at is None:
        return shape
    if term.side is Side.LINK:
        raise NnlError(at, f"{name} has a value for each link, and cannot last to the next step")
    try:
        grown = np.broadcast_shapes(shape, term.shape)
    except ValueError:
        raise NnlError(at, f"{name} starts as {spell(shape)}, but is {spell(term.shape)}") from None
    check_size(grown, at)
    return grown


class _Analysis:
    def __init__(self, block: BasicBlock, open_shape: Shape) -> None:
        self._block = block
        self._definition = block.definition
        self._inputs = self._slots(block.inputs, open_shape)
        self._outputs = self._slots(block.outputs, open_shape)
        self._step = Term("step") if "Cycle" in block.constants else terms.constant(1)
        self._ports = {
            name: Term("port", (), slot.shape, slot.side, name)
            for name, slot in self._inputs.items()
        }
        self._sum = None
        if block.links and not _has_kernel(self._definition.forward):
            self._sum = kernel_terms.weigh(self._ports["In"], self._ports["Weight"], block.links)

    def _slots(self, ports: Mapping[str, Shape | None], open_shape: Shape) -> dict[str, Slot]:
        sides = _SIDES if self._block.links else {}
        return {
            name: Slot(open_shape if shape is None else shape, sides.get(name))
            for name, shape in ports.items()
        }

    def leave_open(self, outputs: set[str]) -> None:
        """Treats these out-ports as variables, which take the shape of their formulas."""
        self._outputs = {name: slot for name, slot in self._outputs.items() if name not in outputs}

    def _interpreter(
        self, stage: str, slots: Mapping[str, Slot], variables: Mapping[str, Term]
    ) -> Interpreter:
        fixed = frozenset({*self._inputs, *self._outputs} - set(slots))
        block = self._block
        return Interpreter(stage, block.constants, block.links, slots, fixed, dict(variables))

    def _run_once(self, skipped: Iterable[str] = ()) -> Interpreter:
        slots = {name: slot for name, slot in self._inputs.items() if name != "In"} | self._outputs
        once = self._interpreter("once", slots, self._ports | {"t": terms.constant(1)})
        once.skipped = frozenset(skipped)
        once.run(self._definition.once)
        return once

    def _initial(self) -> dict[str, Term]:
        """The first values of weights. One may be built from another, or in several statements."""
        once = self._run_once()
        initial = {
            name: self._result(once, name, slot)
            for name, slot in self._inputs.items()
            if name in once.assigned
        }
        for name, term in initial.items():
            if terms.ports_read([term]):
                message = f"the first value of {name} cannot depend on a port"
                raise NnlError(once.assigned[name], message)
        return initial

    def once(self) -> Interpreter:
        """`once:` as a call runs it, where a weight has its given or trained value."""
        once = self._run_once(skipped=self._inputs)
        for name, at in once.assigned.items():
            if any(term.op == "random" for term in terms.in_order([once.variables[name]])):
                raise NnlError(at, f"only a weight can start at random, and {name} is not one")
            if name == "Out" and self._sum and once.variables[name].constant != 0:
                raise NnlError(at, "the connection sets Out at every step; 'once:' cannot")
        return once

    def lasting(self, once: Interpreter) -> dict[str, Term]:
        """The first values of the variables that must be carried from step to step."""
        if "Cycle" not in self._block.constants:
            return {}
        changed = {statement.target for statement in syntax.assignments(self._definition.forward)}
        return {
            name: term
            for name, term in self._first_values(once).items()
            if name in changed or terms.ports_read([term])
        }

    def _first_values(self, once: Interpreter) -> dict[str, Term]:
        return {
            name: once.variables[name]
            for name in once.assigned
            if not (name == "Out" and self._sum)
        }

    def forward(self, once: Interpreter, kept: Mapping[str, Shape]) -> Interpreter:
        variables = self._ports | self._first_values(once) | {"t": self._step}
        if self._sum:
            variables["Out"] = self._sum
        for name, shape in kept.items():
            variables[name] = self._resumed(name, shape, variables[name], once.assigned[name])
        forward = self._interpreter("forward", self._outputs, variables)
        forward.run(self._definition.forward)
        return forward

    def _resumed(self, name: str, shape: Shape, first: Term, at: Position) -> Term:
        """A variable's value at the start of a step."""
        before = Term("port", (), shape, None, kept_port(name))
        if first.constant == 0:
            return before
        is_first = Term("EQ", (self._step, terms.constant(1)), is_truth=True)
        return terms.combine("select", (is_first, terms.as_number(first), before), at)

    def behaviour(self, forward: Interpreter, kept: Mapping[str, Shape]) -> Behaviour:
        outputs = {name: self._result(forward, name, slot) for name, slot in self._outputs.items()}
        if self._sum and self._sum not in terms.in_order(outputs.values()):
            hint = "Out starts as the connection's weighted sum, so write Out = f(Out)"
            raise NnlError(forward.assigned["Out"], f"this leaves the connection unused: {hint}")
        ends = {kept_port(v): self._result(forward, v, Slot(shape)) for v, shape in kept.items()}
        outputs |= _carried(outputs.values(), ends)

        deltas, sum_delta = self._backward(forward, outputs)
        stated = [*deltas.values(), *filter(None, [sum_delta])]
        outputs |= _carried(stated, ends)
        read = terms.ports_read([*outputs.values(), *stated])
        shapes = {name: slot.shape for name, slot in self._inputs.items()}
        shapes |= {name: term.shape for name, term in ends.items()}
        inputs = {name: shape for name, shape in shapes.items() if name in read}
        initial = self._initial()
        deltas = {name: term for name, term in deltas.items() if name in inputs}
        return Behaviour(self._block.links, inputs, outputs, initial, self._sum, deltas, sum_delta)

    def _result(self, stage: Interpreter, name: str, slot: Slot) -> Term:
        if name not in stage.variables:
            at = next((p.at for p in self._definition.ports if p.name == name), self._definition.at)
            raise NnlError(at, f"nothing gives {name} a value")
        fitted = terms.fit(stage.variables[name], slot.shape, slot.side)
        assert fitted, "assignments are checked as they are made"
        return fitted

    def _backward(
        self, forward: Interpreter, outputs: Mapping[str, Term]
    ) -> tuple[dict[str, Term], Term | None]:
        """The gradients that `backward:` gives to in-ports, and to the weighted sum."""
        incoming = {
            _delta(name): Term("delta", (), term.shape, term.side, name)
            for name, term in reversed(list(outputs.items()))
        }
        targets = self._inputs | {n: Slot(t.shape) for n, t in outputs.items() if is_kept(n)}
        slots = {_delta(name): slot for name, slot in (targets | self._outputs).items()}
        variables = forward.variables | {name: outputs[name] for name in self._outputs} | incoming
        backward = self._interpreter("backward", slots, variables)
        backward.run(self._definition.backward)
        deltas = {
            name: self._result(backward, _delta(name), slot)
            for name, slot in targets.items()
            if _delta(name) in backward.assigned
        }
        if self._sum and "DeltaOut" in backward.assigned:
            return deltas, self._result(backward, "DeltaOut", self._outputs["Out"])
        if backward.assigned and not deltas:
            at = next(iter(backward.assigned.values()))
            raise NnlError(at, "'backward:' assigns no gradient of an in-port, such as DeltaIn")
        return deltas, None


def _carried(roots: Iterable[Term], ends: Mapping[str, Term]) -> dict[str, Term]:
    """Those of `ends`, the lasting variables, that `roots` need from any earlier step."""
    needed: dict[str, Term] = {}
    while unmet := (terms.ports_read(roots) & set(ends)) - set(needed):
        needed |= {name: ends[name] for name in sorted(unmet)}
        roots = needed.values()
    return needed


def _delta(port: str) -> str:
    return "Delta" + port.removesuffix("<t-1>")


def _has_kernel(statements: tuple[syntax.Statement, ...]) -> bool:
    """Whether a kernel statement takes the place of the weighted sum."""
    return any(
        any(assign.target == "Out" for assign in syntax.assignments(statement.body))
        if isinstance(statement, syntax.Kernel)
        else isinstance(statement, syntax.If) and _has_kernel(statement.then + statement.otherwise)
        for statement in statements
    )


def with_implied_outputs(block: BasicBlock) -> BasicBlock:
    """Sizes each out-port declared without sizes whose formula has a shape of its own.

    That is so for a reduction, which gives [1], and wherever all in-ports have sizes.
    """
    if None not in block.outputs.values():
        return block
    analysis = _Analysis(block, open_shape=(1,))
    analysis.leave_open({name for name, shape in block.outputs.items() if shape is None})
    try:
        once = analysis.once()
        forward = analysis.forward(once, dict.fromkeys(analysis.lasting(once), ()))
    except NnlError:
        return block  # Either the true shape mends it, or `analyse` reports it.
    is_sized = None not in block.inputs.values()
    outputs = dict(block.outputs)
    for name, term in forward.variables.items():
        if outputs.get(name, ()) is None and term.constant is None and (is_sized or not term.shape):
            outputs[name] = term.shape or (1,)
    return replace(block, outputs=outputs)
