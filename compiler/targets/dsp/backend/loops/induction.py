"""Finds the variables that loops step by a constant, and from them the loops' trip counts."""

from dataclasses import dataclass
from typing import NamedTuple

from rowcast.intrinsics.assembly import Symbol
from rowcast.support.integers import ceil_div, wrap
from rowcast.targets.dsp.backend.cfg import Loop, Shape, traps
from rowcast.targets.dsp.backend.mir import ADD, BasicBlock, Function, Input, Op, Value, displaced
from rowcast.targets.dsp.backend.relations import MIRRORED, OPPOSITE


@dataclass
class Induction:
    loop: Loop
    start: Input
    step: int


class Sum(NamedTuple):
    """`root + offset`; the root of a plain number is 0."""

    root: Input
    offset: int


def count_loops(function: Function, shape: Shape) -> dict[Value, Induction]:
    """Replaces exit tests by trip counts, and what loops leave in their variables by formulas."""
    analysis = _Analysis(function)
    for loop in shape.loops:
        if loop.is_simple:
            analysis.find_inductions(loop)
            analysis.count(loop)
    for block in function.blocks:
        analysis.rewrite_final_values(block)
    for loop in shape.loops:
        analysis.step_last(loop)
    return analysis.inductions


class _Analysis:
    def __init__(self, function: Function) -> None:
        self.inductions: dict[Value, Induction] = {}
        self._sums: dict[Value, Sum] = {}
        self._home: dict[Input, BasicBlock] = {}
        self._complete: set[Loop] = set()
        """The loops that always make their constant number of trips."""
        for block in function.blocks:
            self._home.update(dict.fromkeys(block.parameters, block))
            for op in block.ops:
                if op.results and op.results[0].file == "r":
                    self._home.update(dict.fromkeys(op.results, block))
                    if op.opcode is ADD and isinstance(op.inputs[1], int):
                        self._sums[op.results[0]] = Sum(op.inputs[0], op.inputs[1])

    def split(self, operand: Input, user: BasicBlock) -> Sum:
        """Looks through additions, and through loops that have finished by the time of `user`."""
        offset = 0
        while isinstance(operand, Value):
            if operand in self._sums:
                operand, more = self._sums[operand]
            elif (induction := self._finished(operand, user)) and induction.loop.trips:
                operand, more = induction.start, induction.step * (induction.loop.trips - 1)
            else:
                return Sum(operand, wrap(offset))
            offset += more
        if isinstance(operand, Symbol):
            return Sum(Symbol(operand.name), wrap(operand.offset + offset))
        return Sum(0, wrap(operand + offset))

    def _finished(self, value: Value, user: BasicBlock) -> Induction | None:
        induction = self.inductions.get(value)
        if induction and induction.loop in self._complete and user not in induction.loop.blocks:
            return None if traps(user) else induction
        return None

    def find_inductions(self, loop: Loop) -> None:
        for parameter, start, following in loop.carried():
            root, step = self.split(following, loop.latch)
            if root is parameter:
                self.inductions[parameter] = Induction(loop, start, step)

    def count(self, loop: Loop) -> None:
        latch = loop.latch
        if not latch.branch or all(edge.target in loop.blocks for edge in latch.edges):
            return
        relation = latch.branch.opcode.name[1:]
        if latch.edges[0].target is not loop.header:
            relation = OPPOSITE[relation]
        counter, limit = (self.split(operand, latch) for operand in latch.branch.inputs)
        if self._home.get(limit.root) in loop.blocks:
            counter, limit, relation = limit, counter, MIRRORED[relation]
        induction = self.inductions.get(counter.root) if isinstance(counter.root, Value) else None
        if not induction or induction.loop is not loop or self._home.get(limit.root) in loop.blocks:
            return
        first = self.split(induction.start, loop.preheader)
        first = Sum(first.root, wrap(first.offset + counter.offset))
        trips = _trips(loop, first, limit, induction.step, relation)
        if trips is None:
            return
        latch.edges.sort(key=lambda edge: edge.target is not loop.header)
        latch.branch, latch.trips = None, trips
        leaving = [edge for block in loop.blocks if block is not latch for edge in block.edges]
        if all(edge.target in loop.blocks or traps(edge.target) for edge in leaving):
            self._complete.add(loop)

    def rewrite_final_values(self, block: BasicBlock) -> None:
        ops: list[Op] = []

        def rewritten(operand: Input) -> Input:
            if not isinstance(operand, Value) or self._home.get(operand, block) is block:
                return operand
            root = self._sums[operand].root if operand in self._sums else operand
            if not isinstance(root, Value) or not self._finished(root, block):
                return operand
            root, offset = self.split(operand, block)
            ops.append(Op(ADD, [Value("r")], [root, offset]))
            return ops[-1].results[0]

        for op in block.ops:
            op.inputs = [rewritten(operand) for operand in op.inputs]
            ops.append(op)
        for edge in block.edges:
            edge.arguments = [rewritten(operand) for operand in edge.arguments]
        if block.branch:
            block.branch.inputs = [rewritten(operand) for operand in block.branch.inputs]
        block.ops = ops

    def step_last(self, loop: Loop) -> None:
        """A variable that steps after its last use can keep its register."""
        for place, parameter in enumerate(loop.header.parameters):
            if loop.is_counted and parameter in self.inductions:
                step = self.inductions[parameter].step
                loop.back_edge.arguments[place] = loop.latch.add("add", parameter, step)


def _trips(loop: Loop, first: Sum, limit: Sum, step: int, test: str) -> Input | None:
    relation, unsigned = test.removesuffix("u"), test.endswith("u")
    if first.root == limit.root and (first.root == 0 or relation == "ne"):
        return _constant_trips(first.offset, limit.offset, step, relation, unsigned)
    if (relation, step) in (("ne", 1), ("ne", -1), ("lt", 1), ("gt", -1)):
        return _variable_trips(loop.preheader, first, limit, step, relation, unsigned)
    return None


def _constant_trips(first: int, limit: int, step: int, relation: str, unsigned: bool) -> int | None:
    """The body runs again while `first + n * step` stands in `relation` to `limit`."""
    if not step or relation == "eq":
        return None
    if relation == "ne":
        steps, remainder = divmod((limit - first) * (1 if step > 0 else -1) % (1 << 32), abs(step))
        return None if remainder or steps >= 1 << 31 else wrap(steps + 1)
    low = 0 if unsigned else -(1 << 31)
    first, limit = ((number - low) % (1 << 32) + low for number in (first, limit))
    direction = 1 if relation in ("lt", "le") else -1
    distance = (limit - first) * direction + (relation in ("le", "ge"))
    if distance <= 0:
        return 1
    if step * direction < 0:
        return None
    steps = ceil_div(distance, abs(step))
    return wrap(steps + 1) if low <= first + steps * step < low + (1 << 32) else None


def _variable_trips(
    preheader: BasicBlock, first: Sum, limit: Sum, step: int, relation: str, unsigned: bool
) -> Value:
    """For a step of 1 or -1. The body runs once even if the counter starts past its limit."""

    def computed(total: Sum) -> Input:
        if isinstance(total.root, Value):
            return preheader.add("add", total.root, total.offset)
        return displaced(total.root, total.offset)

    start, end = computed(first), computed(limit)
    if relation != "ne":
        further = "max" if step > 0 else "min"
        end = preheader.add(f"{further}u" if unsigned else further, end, start)
    low, high = (start, end) if step > 0 else (end, start)
    return preheader.add("add", preheader.add("sub", high, low), 1)
