"""Runs a block's statements on terms in place of numbers, which checks every name and size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rowcast.dialects.types import Shape
from rowcast.frontends.nnl import affine, kernel_terms, operators, syntax, terms
from rowcast.frontends.nnl.affine import spell
from rowcast.frontends.nnl.links import Links, Side
from rowcast.frontends.nnl.source import NnlError, Position, unknown_name
from rowcast.frontends.nnl.syntax import Expression, Statement
from rowcast.frontends.nnl.terms import Term


@dataclass(frozen=True)
class Slot:
    """A name whose shape is fixed: a port, or a port's gradient."""

    shape: Shape
    side: Side | None = None


@dataclass
class Interpreter:
    """The variables at one point of `once:`, `forward:` or `backward:`."""

    stage: str
    constants: Mapping[str, float]
    links: Links | None
    slots: Mapping[str, Slot]
    """The ports that this stage may assign."""
    fixed: frozenset[str]
    """The ports that it may not."""
    variables: dict[str, Term]
    assigned: dict[str, Position] = field(default_factory=dict)
    """Where each name was first assigned, in order."""
    skipped: frozenset[str] = frozenset()
    """The names whose assignments have no effect."""
    _in_kernel: bool = False

    def run(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            match statement:
                case syntax.Assign():
                    self._assign(statement)
                case syntax.If():
                    self._branch(statement)
                case syntax.Kernel():
                    self._kernel(statement)

    def _assign(self, statement: syntax.Assign) -> None:
        name, value = statement.target, statement.value
        if name in self.constants or name == "t":
            raise NnlError(statement.at, f"{name!r} is a constant, and cannot be assigned")
        if name in self.fixed:
            raise NnlError(statement.at, f"'{self.stage}:' cannot assign {name!r}")
        if name.startswith("Delta") and self.stage == "backward" and name not in self.slots:
            raise unknown_name(statement.at, "gradient", name, self.slots)
        if name in self.skipped:
            return
        self.assigned.setdefault(name, statement.at)
        term = self._value(value, self.slots.get(name) if self.stage == "once" else None)
        self.variables[name] = self._fit(name, term, statement.at)

    def _fit(self, name: str, term: Term, at: Position) -> Term:
        """A value in the shape of its port. One at a link is fitted when its kernel ends."""
        slot = self.slots.get(name)
        if self._in_kernel or slot is None or (term.shape == () and term.side is None):
            return term
        fitted = terms.fit(term, slot.shape, slot.side)
        if fitted is None:
            raise NnlError(at, f"{name} is {spell(slot.shape)}, but this is {spell(term.shape)}")
        return fitted

    def _branch(self, statement: syntax.If) -> None:
        """Runs both branches, and chooses between their results element by element."""
        condition = self._value(statement.condition)
        if condition.constant is not None:
            self.run(statement.then if condition.constant else statement.otherwise)
            return
        condition = terms.as_truth(condition)
        negation = terms.apply(operators.UNARY["!"], [condition], statement.at)
        then = self._run_branch(statement.then, condition, statement.at)
        otherwise = self._run_branch(statement.otherwise, negation, statement.at)
        for name in then | otherwise:
            before = self.variables.get(name, terms.constant(0))
            choices = [terms.as_number(side.get(name, before)) for side in (then, otherwise)]
            mask, *values = self._aligned([self._mask(name, condition), *choices], statement.at)
            chosen = terms.combine("select", (terms.as_truth(mask), *values), statement.at)
            self.variables[name] = self._fit(name, chosen, statement.at)

    def _mask(self, name: str, condition: Term) -> Term:
        """A condition of a port's size chooses among its elements in row-major order."""
        slot = self.slots.get(name)
        if self._in_kernel or slot is None or math.prod(condition.shape) != math.prod(slot.shape):
            return condition
        if terms.broadcasts_to(condition.shape, slot.shape):
            return condition
        return Term("reshape", (condition,), slot.shape, slot.side, is_truth=True)

    def _run_branch(
        self, statements: Sequence[Statement], condition: Term, at: Position
    ) -> dict[str, Term]:
        """The variables that the branch changes."""
        start = self.variables | self._guards(tuple(statements), condition, at)
        branch = replace(self, variables=dict(start))
        branch.run(statements)
        return {
            name: term for name, term in branch.variables.items() if term is not start.get(name)
        }

    def _guards(
        self, statements: tuple[Statement, ...], condition: Term, at: Position
    ) -> dict[str, Term]:
        """What a branch reads, such that its NaNs reach no gradient where it is not taken."""
        parts = list(syntax.walk(statements))
        if not all(map(_is_elementwise, parts)):
            return {}
        names = dict.fromkeys(part.name for part in parts if isinstance(part, syntax.Name))
        read = {name: self._held(name) for name in names if name in self.variables}
        targets = (assign.target for assign in syntax.assignments(statements))
        slots = [self.slots[name] for name in targets if name in self.slots]
        may_grow = self._in_kernel or _broadcast_fits([condition, *read.values()], slots)
        guards = {}
        for name, term in read.items():
            is_readable = self._in_kernel or term.side is not Side.LINK
            has_gradient = self.variables[name].constant is None and not term.is_truth
            is_covered = terms.broadcasts_to(condition.shape, term.shape)
            if is_readable and has_gradient and (may_grow or is_covered):
                mask, value = self._aligned([condition, term], at)
                guards[name] = terms.combine("guard", (terms.as_truth(mask), value), at)
        return guards

    def _kernel(self, statement: syntax.Kernel) -> None:
        if self.links is None:
            raise NnlError(statement.at, "'kernel' needs a block with a connection")
        if self._in_kernel:
            raise NnlError(statement.at, "a kernel statement cannot hold another")
        kernel = replace(self, assigned={}, _in_kernel=True)
        kernel.run(statement.body)
        for name, at in kernel.assigned.items():
            self.assigned.setdefault(name, at)
            slot, term = self.slots.get(name), self.variables[name]
            if slot and slot.side is None:
                raise NnlError(at, f"a kernel statement cannot assign {name}: no link ends there")
            if slot and slot.side:
                self.variables[name] = kernel_terms.assigned(term, slot.side, self.links, at)

    def _aligned(self, operands: Sequence[Term], at: Position) -> tuple[Term, ...]:
        if self._in_kernel and self.links:
            return kernel_terms.align(operands, self.links, at)
        return tuple(operands)

    def _value(self, expression: Expression, drawn: Slot | None = None) -> Term:
        """`drawn` is the port that a random draw in the expression would fill."""
        match expression:
            case syntax.Number():
                return terms.constant(expression.value)
            case syntax.Name():
                return self._read(expression)
            case syntax.Row():
                return self._row(expression)
            case syntax.Call() if operators.is_reduction(expression):
                return self._reduce(expression)
            case syntax.Call() if drawn and _is_draw(expression):
                bounds = [affine.number(bound, self.constants) for bound in expression.arguments]
                detail = (operators.function_name(expression), *bounds)
                return Term("random", (), drawn.shape, drawn.side, detail)
        operator, operands = operators.elementwise(expression)
        values = [self._value(operand, drawn) for operand in operands]
        return terms.apply(operator, self._aligned(values, expression.at), expression.at)

    def _read(self, name: syntax.Name) -> Term:
        if name.name in self.constants:
            return terms.constant(self.constants[name.name])
        if name.name not in self.variables:
            if name.name in self.slots:
                raise NnlError(name.at, f"{name.name} is read before it is assigned")
            if name.name == "Weight":
                raise NnlError(name.at, "a block without a connection must declare its Weight[n]")
            raise unknown_name(name.at, "name", name.name, [*self.variables, *self.constants])
        if self.variables[name.name].side is Side.LINK and not self._in_kernel:
            raise NnlError(name.at, f"{name.name} has a value for each link; read it in a kernel")
        return self._held(name.name)

    def _held(self, name: str) -> Term:
        """A variable's value, in the shape of its port if it has one."""
        term, slot = self.variables[name], self.slots.get(name)
        if slot and not self._in_kernel:
            return terms.fit(term, slot.shape, slot.side) or term
        return term

    def _row(self, row: syntax.Row) -> Term:
        term = terms.as_number(self._value(row.value))
        index = affine.whole(row.index, self.constants, "a subscript")
        if term.side is Side.LINK or not term.shape:
            raise NnlError(row.at, "this has no axis to take a subscript")
        if not 0 <= index < term.shape[0]:
            message = f"this index is {index}, out of the range 0 to {term.shape[0] - 1}"
            raise NnlError(row.index.at, message)
        return Term("row", (term,), term.shape[1:], detail=index)

    def _reduce(self, call: syntax.Call) -> Term:
        kind = operators.REDUCTIONS[operators.function_name(call)]
        term = terms.as_number(self._value(call.arguments[0]))
        if self._in_kernel and self.links:
            return kernel_terms.collect(term, kind, Side.OUT, self.links, call.at)
        if not term.shape:
            return term
        if kind != "mean":
            return Term("reduce", (term,), detail=kind)
        total = Term("reduce", (term,), detail="add")
        return terms.divide(total, terms.constant(math.prod(term.shape)), call.at)


def _broadcast_fits(operands: Sequence[Term], slots: Sequence[Slot]) -> bool:
    """Whether the operands broadcast together, to no more elements than any of `slots` has."""
    try:
        size = math.prod(np.broadcast_shapes(*(term.shape for term in operands)))
    except ValueError:
        return False
    return all(size <= math.prod(slot.shape) for slot in slots)


def _is_draw(call: syntax.Call) -> bool:
    return operators.function_name(call) in operators.DISTRIBUTIONS and len(call.arguments) == 2


def _is_elementwise(part: syntax.Syntax) -> bool:
    """Whether each element of its result depends on that element of the operands alone."""
    if isinstance(part, syntax.Call):
        return not operators.is_reduction(part)
    return not isinstance(part, syntax.Row | syntax.Kernel)
