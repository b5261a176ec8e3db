"""The two sweeps of reverse mode, over straight-line code, calls, loops and branches.

The forward sweep copies a block's ops to the insertion point, and notes which values are active:
those that depend on a wanted argument. The backward sweep visits the same ops in reverse, and turns
the gradient at each result into gradients at its active operands.

A loop stores what it carries into each iteration. Its backward loop computes one iteration's other
values again from those, so memory grows with the state and not with the body.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op, Value
from rowcast.passes.autodiff import contractions, elementwise, movement
from rowcast.passes.autodiff.functions import ARGUMENTS, GRADIENT_OF, RULE
from rowcast.support.errors import UnsupportedError

_RULES = elementwise.RULES | movement.RULES | contractions.RULES

Functions = Mapping[str, Op]


def inline_call(call: Op, functions: Functions) -> list[Tensor]:
    """Builds what a `func.call` computes."""
    frame = _Frame(functions, {value: Tensor.of(value) for value in call.operands})
    return frame.replay(call)


class _Frame:
    """One pass through one block: what each of its values became, and the gradient there."""

    def __init__(
        self,
        functions: Functions,
        values: Mapping[Value, Tensor],
        active: Iterable[Value] = (),
        outer: "_Frame | None" = None,
    ) -> None:
        self._functions = functions
        self._values: ChainMap[Value, Tensor] = ChainMap(dict(values))
        if outer:
            self._values.maps += outer._values.maps
        self._active = {value for value in active if _is_float(value)}
        self._gradients: dict[Value, Tensor] = {}
        self._callees: dict[Op, _Frame] = {}
        self._stored: dict[Op, dict[int, Tensor]] = {}

    def forward(self, block: ir.Block) -> list[Tensor]:
        *ops, terminator = read.ops_in(block)
        for op in ops:
            with _in_layer(op):
                self._values.update(zip(op.results, self.replay(op), strict=True))
            if self._is_active(op):
                self._active.update(filter(_is_float, op.results))
        return [self._values[value] for value in terminator.operands]

    def backward(self, block: ir.Block, gradients: Sequence[Tensor | None]) -> None:
        *ops, terminator = read.ops_in(block)
        self._add(terminator.operands, gradients)
        for op in reversed(ops):
            incoming = [self._gradients.pop(result, None) for result in op.results]
            if any(gradient is not None for gradient in incoming):
                with _in_layer(op):
                    self._pull(op, incoming)

    def _is_active(self, op: Op) -> bool:
        return bool(self._active) and any(v in self._active for v in [*op.operands, *_captures(op)])

    def _add(self, values: Iterable[Value], gradients: Iterable[Tensor | None]) -> None:
        for value, gradient in zip(values, gradients, strict=True):
            if gradient is not None and value in self._active:
                before = self._gradients.get(value)
                self._gradients[value] = gradient if before is None else before + gradient

    def _gradient(self, value: Value) -> Tensor:
        return _or_zeros(self._gradients.get(value), value)

    def _enter(
        self, block: ir.Block, arguments: Sequence[Tensor], active: Iterable[Value] = ()
    ) -> "_Frame":
        """The frame of a region, which sees this one's values."""
        return _Frame(
            self._functions, dict(zip(block.arguments, arguments, strict=True)), active, self
        )

    def _copy(self, block: ir.Block, arguments: Sequence[Tensor] = ()) -> list[Tensor]:
        return self._enter(block, arguments).forward(block)

    # The forward sweep.

    def replay(self, op: Op) -> list[Tensor]:
        operands = [self._values[value] for value in op.operands]
        match op.name:
            case "arith.constant":
                return [b.constant(read.attribute(op, "value"), np.int32)]
            case "dsp.constant":
                return [b.constant(read.constant_of(op.result))]
            case "dsp.from_scalar" | "dsp.to_scalar":
                return operands
            case "dsp.check":
                b.check(operands[0], read.attribute(op, "message"))
                return []
            case "func.call":
                return self._call(op, operands)
            case "scf.for":
                return self._loop(op, operands[3:])
            case "scf.if":
                return self._branch(op, operands[0])
            case "scf.while":
                test, body = read.blocks_of(op)
                return b.while_loop(
                    lambda carried: self._copy(test, carried)[0],
                    lambda carried: self._copy(body, self._copy(test, carried)[1:]),
                    operands,
                )
        if not op.name.startswith("dsp."):
            raise UnsupportedError(f"{op.name} cannot be differentiated")
        return [b.emit(op.name, *operands, **read.parameters(op))]

    def _call(self, op: Op, operands: list[Tensor]) -> list[Tensor]:
        callee = self._functions[op.attributes["callee"].value]
        if GRADIENT_OF in callee.attributes:
            if self._is_active(op):
                raise UnsupportedError("a gradient cannot be differentiated again")
            return _value_and_gradient(callee, self._functions, operands)
        block = read.body_of(callee)
        stated = read.attribute(callee, ARGUMENTS) if RULE in callee.attributes else ()
        pairs = enumerate(zip(block.arguments, op.operands, strict=True))
        derived = [
            inner for n, (inner, given) in pairs if given in self._active and n not in stated
        ]
        self._callees[op] = _Frame(
            self._functions, dict(zip(block.arguments, operands, strict=True)), derived
        )
        return self._callees[op].forward(block)

    def _branch(self, op: Op, condition: Tensor) -> list[Tensor]:
        then, *otherwise = read.blocks_of(op)
        return b.cond(
            condition,
            lambda: self._copy(then),
            lambda: self._copy(otherwise[0]) if otherwise else [],
        )

    def _loop(self, op: Op, initial: list[Tensor]) -> list[Tensor]:
        block, trips = read.body_of(op), read.trip_count(op)
        carries = list(block.arguments)[1:]
        needed = [n for n, value in enumerate(carries) if not _is_only_written(value)]
        stored = needed if self._is_active(op) else []

        def body(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
            own, stacks = carried[: len(carries)], carried[len(carries) :]
            pairs = zip(stored, stacks, strict=True)
            filled = [b.dynamic_update_slice(stack, own[n][None], counter) for n, stack in pairs]
            return self._copy(block, [counter, *own]) + filled

        empty = [b.zeros((trips, *initial[n].shape), initial[n].dtype) for n in stored]
        results = b.for_loop(trips, body, initial + empty)
        self._stored[op] = dict(zip(stored, results[len(carries) :], strict=True))
        return results[: len(carries)]

    # The backward sweep.

    def _pull(self, op: Op, incoming: list[Tensor | None]) -> None:
        name = op.name.removeprefix("dsp.")
        operands = [self._values[value] for value in op.operands]
        filled = [
            _or_zeros(gradient, result)
            for gradient, result in zip(incoming, op.results, strict=True)
        ]
        if name == "func.call":
            self._pull_call(op, operands, filled)
        elif name == "scf.for":
            self._pull_loop(op, filled)
        elif name == "scf.if":
            self._pull_branch(op, operands[0], filled)
        elif name == "dynamic_slice":
            # Added in place, so that a loop over rows does not copy them all in each iteration.
            total, start = self._gradient(op.operands[0]), operands[1]
            axis = read.attribute(op, "dimension")
            rows = b.dynamic_slice(total, start, filled[0].shape[axis], axis) + filled[0]
            self._gradients[op.operands[0]] = b.dynamic_update_slice(total, rows, start, axis)
        elif name in _RULES:
            result = self._values[op.result]
            gradients = _RULES[name](filled[0], result, *operands, **read.parameters(op))
            self._add(op.operands, gradients)
        else:
            raise UnsupportedError(f"{op.name} cannot be differentiated")

    def _pull_call(self, op: Op, operands: list[Tensor], incoming: list[Tensor]) -> None:
        callee = self._functions[op.attributes["callee"].value]
        block, frame = read.body_of(callee), self._callees[op]
        frame.backward(block, incoming)
        self._add(op.operands, [frame._gradients.get(argument) for argument in block.arguments])
        if RULE in callee.attributes:
            rule = read.body_of(self._functions[read.attribute(callee, RULE)])
            values = dict(zip(rule.arguments, operands + incoming, strict=True))
            stated = [op.operands[number] for number in read.attribute(callee, ARGUMENTS)]
            self._add(stated, _Frame(self._functions, values).forward(rule))

    def _pull_region(
        self,
        block: ir.Block,
        arguments: Sequence[Tensor],
        incoming: Sequence[Tensor],
        totals: Mapping[Value, Tensor],
    ) -> list[Tensor]:
        """Both sweeps of a region: the gradients at what it carries, then the new `totals`."""
        carries = list(block.arguments)[1:]
        frame = self._enter(block, arguments, [*carries, *totals])
        frame._gradients.update(totals)
        frame.forward(block)
        frame.backward(block, incoming)
        return [frame._gradient(value) for value in (*carries, *totals)]

    def _pull_loop(self, op: Op, incoming: list[Tensor]) -> None:
        block, trips, stored = read.body_of(op), read.trip_count(op), self._stored[op]
        captured = [value for value in _captures(op) if value in self._active]
        count = len(incoming)

        def body(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
            index = trips - 1 - counter
            restored = [
                b.dynamic_slice(stored[n], index, 1)[0] if n in stored else _or_zeros(None, result)
                for n, result in enumerate(op.results)
            ]
            totals = dict(zip(captured, carried[count:], strict=True))
            return self._pull_region(block, [index, *restored], carried[:count], totals)

        results = b.for_loop(trips, body, incoming + [self._gradient(value) for value in captured])
        self._gradients.update(zip(captured, results[count:], strict=True))
        self._add(list(op.operands)[3:], results[:count])

    def _pull_branch(self, op: Op, condition: Tensor, incoming: list[Tensor]) -> None:
        totals = {value: self._gradient(value) for value in _captures(op) if value in self._active}
        then, otherwise = read.blocks_of(op)
        results = b.cond(
            condition,
            lambda: self._pull_region(then, (), incoming, totals),
            lambda: self._pull_region(otherwise, (), incoming, totals),
        )
        self._gradients.update(zip(totals, results, strict=True))


def _value_and_gradient(
    declaration: Op, functions: Functions, operands: list[Tensor]
) -> list[Tensor]:
    block = read.body_of(functions[read.attribute(declaration, GRADIENT_OF)])
    wanted = [block.arguments[number] for number in read.attribute(declaration, ARGUMENTS)]
    frame = _Frame(functions, dict(zip(block.arguments, operands, strict=True)), wanted)
    first, *others = frame.forward(block)
    frame.backward(block, [b.full(first.shape, 1, first.dtype), *[None] * len(others)])
    return [first, *others, *map(frame._gradient, wanted)]


def _in_layer(op: Op) -> AbstractContextManager[None]:
    name = read.layer_of(op)
    return b.layer(name) if name else nullcontext()


def _is_float(value: Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and read.dtype_of(value).kind == "f"


def _or_zeros(gradient: Tensor | None, value: Value) -> Tensor:
    return b.zeros(read.shape_of(value), read.dtype_of(value)) if gradient is None else gradient


def _captures(op: Op) -> list[Value]:
    """The outer values that an op's regions use, in the order of the text."""
    inner = list(read.walk(op))
    defined = {value for each in inner for value in each.results}
    blocks = (block for each in (op, *inner) for block in read.blocks_of(each))
    defined.update(value for block in blocks for value in block.arguments)
    used = (value for each in inner for value in each.operands)
    return list(dict.fromkeys(value for value in used if value not in defined))


def _is_only_written(carry: Value) -> bool:
    """Whether a loop only collects results in `carry`, so that no gradient needs its past."""
    users = read.users(carry)
    if len(users) != 1 or users[0].name != "dsp.dynamic_update_slice":
        return not users
    return users[0].operands[0] == carry and all(
        user.name == "scf.yield" and user.parent == carry.owner.owner.operation
        for user in read.users(users[0].result)
    )
