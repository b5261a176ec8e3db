"""Runs a module of the `dsp` dialect with NumPy.

This is the reference for passes and the source of calibration data. It never produces a compiled
model's outputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from rowcast.dialects import read
from rowcast.dialects.dsp import OPS
from rowcast.dialects.ports import Port, read_ports
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import Array
from rowcast.support.errors import InputError, TrapError

Hook: TypeAlias = Callable[[Value, Array], Array | None]
"""Sees each value as it is computed, and may return an array to take its place."""

MAX_WHILE_TRIPS = 1_000_000


@dataclass
class _Step:
    """One op, read once so that loops do not go back to MLIR."""

    op: Op
    name: str
    operands: list[Value]
    results: list[Value]
    parameters: dict[str, Any]
    bodies: list["_Body"]
    last_uses: list[Value]


@dataclass
class _Body:
    arguments: list[Value]
    steps: list[_Step]
    yielded: list[Value]
    captured: set[Value]


def _prepare(block: ir.Block) -> _Body:
    *ops, terminator = read.ops_in(block)
    yielded = list(terminator.operands)
    local = {result for op in ops for result in op.results}
    live = set(yielded)
    steps = []
    for op in reversed(ops):
        bodies = [_prepare(inner) for inner in read.blocks_of(op)]
        operands = list(op.operands)
        used = set(operands).union(*(body.captured for body in bodies))
        found = read.parameters(op) if op.name in OPS else {}
        last_uses = list((used - live) & local)
        steps.append(_Step(op, op.name, operands, list(op.results), found, bodies, last_uses))
        live |= used
    arguments = list(block.arguments)
    return _Body(arguments, steps[::-1], yielded, live - local - set(arguments))


class Evaluator:
    """Evaluates @main. State lasts from one `run` to the next."""

    def __init__(self, module: ir.Module, hook: Hook | None = None) -> None:
        self.ports = read_ports(module)
        self.hook = hook
        self.state: dict[str, Array] = {}
        self._module = module
        self._main = _prepare(read.body_of(read.function_named(module)))
        self._values: dict[Value, Array] = {}
        self.reset()

    def reset(self) -> None:
        arguments = self.ports.arguments
        self.state = {port.name: port.initial for port in arguments if port.initial is not None}

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The outputs by name, in the model's own types."""
        arguments = [
            self.state[port.name] if port.is_state else _fitted(port, inputs)
            for port in self.ports.arguments
        ]
        with np.errstate(all="ignore"):
            results = self._run_body(self._main, arguments)
        self._values.clear()
        outputs = {}
        for port, array in zip(self.ports.results, results, strict=True):
            if port.updates is not None:
                self.state[port.updates] = array
            else:
                outputs[port.name] = port.hosted(array)
        return outputs

    def _bind(self, values: Sequence[Value], arrays: Sequence[Array]) -> None:
        for value, array in zip(values, arrays, strict=True):
            replacement = self.hook(value, array) if self.hook else None
            self._values[value] = array if replacement is None else replacement

    def _run_body(self, body: _Body, arguments: Sequence[Array]) -> list[Array]:
        self._bind(body.arguments, arguments)
        for step in body.steps:
            operands = [self._values[operand] for operand in step.operands]
            self._bind(step.results, self._run_step(step, operands))
            for value in step.last_uses:
                del self._values[value]
        return [self._values[value] for value in body.yielded]

    def _run_step(self, step: _Step, operands: list[Array]) -> list[Array]:
        match step.name:
            case "arith.constant":
                return [np.asarray(read.attribute(step.op, "value"), np.int32)]
            case "scf.if":
                taken = 0 if operands[0] else 1
                return self._run_body(step.bodies[taken], []) if taken < len(step.bodies) else []
            case "scf.for":
                carried = operands[3:]
                for counter in range(*map(int, operands[:3])):
                    arguments = [np.asarray(counter, np.int32), *carried]
                    carried = self._run_body(step.bodies[0], arguments)
                return carried
            case "scf.while":
                return self._run_while(step, operands)
        result = OPS[step.name].evaluate(*operands, **step.parameters)
        return [] if result is None else [np.asarray(result)]

    def _run_while(self, step: _Step, carried: list[Array]) -> list[Array]:
        for _ in range(MAX_WHILE_TRIPS):
            proceed, *passed = self._run_body(step.bodies[0], carried)
            if not proceed:
                return passed
            carried = self._run_body(step.bodies[1], passed)
        raise TrapError(f"{read.layer_of(step.op)}: a loop ran past {MAX_WHILE_TRIPS:,} trips")


def _fitted(port: Port, inputs: Mapping[str, ArrayLike]) -> Array:
    if port.name not in inputs:
        raise InputError(f"input {port.name!r} is missing")
    array = np.asarray(inputs[port.name])
    if array.shape != port.host_shape:
        expected = list(port.host_shape)
        raise InputError(f"input {port.name!r} has shape {list(array.shape)}, not {expected}")
    return port.stored(array)


def evaluate(
    module: ir.Module, inputs: Mapping[str, ArrayLike], hook: Hook | None = None
) -> dict[str, Array]:
    """One call of @main, from its initial state."""
    return Evaluator(module, hook).run(inputs)
