"""Proves that every instruction finds, in the registers that it reads, the values that it should.

The bundles are executed symbolically. Each register and stack slot holds the set
of virtual values that it is known to equal; where paths join, only what holds on all of them is
kept. A bundle reads before it writes, as on the machine, so this also catches a schedule that
overwrites a register too soon or reads one too early.

It does not prove that the virtual program is right: selection and the loop transformations come
before it. Nor does it look at the program's own loads and stores, which `schedule` does.
"""

import itertools

from rowcast.intrinsics.opcode import Effect
from rowcast.targets.dsp.backend import convention
from rowcast.targets.dsp.backend.emit.allocate import Allocation
from rowcast.targets.dsp.backend.emit.timeline import Placed
from rowcast.targets.dsp.backend.mir import BasicBlock, Edge, Function, Input, Op, Value

_Contents = dict[Input, frozenset[Input]]
"""By register number or by slot symbol."""
_NOTHING: frozenset[Input] = frozenset()


class CheckError(AssertionError):
    """The back end made wrong code. This is never the input's fault."""


def check_allocation(allocation: Allocation) -> None:
    blocks = allocation.function.blocks
    arrival = allocation.entries[blocks[0]].registers
    known: dict[BasicBlock, _Contents] = {
        blocks[0]: {register: frozenset([value]) for value, register in arrival.items()}
    }
    stale = {blocks[0]}
    while stale:
        for block in blocks:
            if block not in stale:
                continue
            stale.remove(block)
            contents = _execute(allocation, block, dict(known[block]))
            for edge in block.edges:
                passed = _across(edge, contents)
                if (before := known.get(edge.target)) is not None:
                    passed = _common(before, passed)
                if passed != before:
                    known[edge.target] = passed
                    stale.add(edge.target)


def _common(first: _Contents, second: _Contents) -> _Contents:
    met = {place: held & second.get(place, _NOTHING) for place, held in first.items()}
    return {place: held for place, held in met.items() if held}


def _across(edge: Edge, contents: _Contents) -> _Contents:
    pairs = list(zip(edge.target.parameters, edge.arguments, strict=True))
    return {
        place: held.difference(edge.target.parameters).union(
            parameter for parameter, argument in pairs if argument in held
        )
        for place, held in contents.items()
    }


def _execute(allocation: Allocation, block: BasicBlock, contents: _Contents) -> _Contents:
    """Facts only ever shrink, so a read that fails on the way would fail at the end too."""
    code = allocation.code[block]
    issued = {placed.op for placed in code}
    if not issued.issuperset(block.instructions()):
        raise CheckError(f"{allocation.function.name}: an instruction was lost")
    for _, bundle in itertools.groupby(sorted(code, key=_cycle), key=_cycle):
        written: _Contents = {}
        leaving = None
        for placed in bundle:
            if placed.op.opcode.effect in (Effect.CALL, Effect.RETURN):
                leaving = placed
            else:
                _check_reads(allocation, placed, contents)
                written.update(_writes(allocation, placed, contents))
        contents.update(written)
        if leaving:
            _check_reads(allocation, leaving, contents)
            for register in set(range(len(convention.REGISTERS))) - set(convention.PRESERVED):
                contents.pop(register, None)
            contents.update(_writes(allocation, leaving, contents))
    return contents


def _cycle(placed: Placed) -> int:
    return placed.cycle


def _check_reads(allocation: Allocation, placed: Placed, contents: _Contents) -> None:
    for place, (operand, register) in enumerate(zip(placed.op.inputs, placed.reads, strict=True)):
        if placed.copies or not isinstance(operand, Value):
            continue
        if register is None or operand not in contents.get(register, _NOTHING):
            raise CheckError(
                f"{allocation.function.name}: operand {place} of {placed.op.opcode.name}, in cycle "
                f"{placed.cycle} of its block, is not in the register that it is read from"
            )


def _writes(allocation: Allocation, placed: Placed, contents: _Contents) -> _Contents:
    op = placed.op
    if placed.copies:
        source = op.inputs[0] if placed.reads[0] is None else placed.reads[0]
        target = placed.writes[0] if placed.writes else op.inputs[1]
        return {target: contents.get(source, _NOTHING)}
    same = _constants_made_by(op, allocation.function)
    pairs = zip(placed.writes, op.results, strict=True)
    return {register: frozenset([result, *same]) for register, result in pairs}


def _constants_made_by(op: Op, function: Function) -> list[Value]:
    """An op that follows a constant's recipe gives that constant too."""
    if len(op.inputs) != 1 or op.offset or isinstance(operand := op.inputs[0], Value):
        return []
    constant = function.constants.get((op.opcode, operand))
    return [constant] if constant else []
