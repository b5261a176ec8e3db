"""Frees registers for a loop by fetching some of its invariants again in every iteration."""

from collections import Counter

from rowcast.intrinsics.assembly import Symbol
from rowcast.intrinsics.opcode import Effect
from rowcast.intrinsics.table import OPCODES
from rowcast.targets.dsp.backend import memory
from rowcast.targets.dsp.backend.cfg import Loop
from rowcast.targets.dsp.backend.mir import (
    ADD,
    ADDRESS_AT,
    STORES,
    Access,
    BasicBlock,
    Function,
    Input,
    Op,
    Value,
)

_SHARING_REACH = 24
"""Uses this many ops apart, or fewer, share one fetch."""
_LONGEST_SEARCH = 4000
_SPLAT = OPCODES["vsplat.32"]
_PRIVATE_WORD = Access(4, distinct=True)


class Invariants:
    """Knows how a function's constants, and the vectors that it loads, could be had again."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._position = {block: number for number, block in enumerate(function.blocks)}
        self._loads = {
            op.results[0]: (block, op)
            for block in function.blocks
            for op in block.ops
            if op.access and op.results and len(op.inputs) == 1 and op.results[0].file == "v"
        }
        self._words: dict[Input, Symbol] = {}

    def recipes(self, loop: Loop, splat_from_memory: bool) -> dict[Value, Op]:
        """An op that gives each invariant for which one is known, the cheapest to repeat first."""
        fetches: Counter[Value] = Counter()
        last: dict[Value, int] = {}
        for place, op in enumerate(loop.header.ops):
            for operand in op.inputs:
                if isinstance(operand, Value) and (operand.recipe or operand in self._loads):
                    if operand not in last or place - last[operand] > _SHARING_REACH:
                        fetches[operand] += 1
                    last[operand] = place
        found = {}
        for value in sorted(fetches, key=fetches.__getitem__):
            if value.recipe:
                if value.recipe.opcode is ADD or value.recipe.opcode in ADDRESS_AT:
                    continue  # Only the allocator can follow these.
                from_memory = splat_from_memory and value.recipe.opcode is _SPLAT
                found[value] = self._broadcast(value) if from_memory else value.recipe
            elif self._is_unchanged(*self._loads[value], loop):
                found[value] = self._loads[value][1]
        return found

    def _broadcast(self, constant: Value) -> Op:
        """Where the vector ALU is the busier, a memory slot can make a splat from a stack word."""
        assert constant.recipe
        word = constant.recipe.inputs[0]
        if word not in self._words:
            self._words[word] = self._function.reserve(4, 4)
        return Op(OPCODES["vloadr.32"], [constant], [self._words[word]], access=_PRIVATE_WORD)

    def prepare(self, loop: Loop, ops: list[Op]) -> None:
        """Stores the stack words that these ops read."""
        read = {op.base for op in ops if op.access is _PRIVATE_WORD}
        stores = [
            Op(STORES["r"], [], [word, place], access=_PRIVATE_WORD)
            for word, place in self._words.items()
            if place in read
        ]
        loop.preheader.ops += stores

    def _is_unchanged(self, home: BasicBlock, load: Op, loop: Loop) -> bool:
        """Whether nothing can write what `load` read, from then until the loop is done with it."""
        if home is loop.header or load not in home.ops or not load.access or load.access.volatile:
            return False
        while loop.parent and home not in loop.parent.blocks:
            loop = loop.parent
        between = self._function.blocks[self._position[home] + 1 : self._position[loop.header]]
        ops = home.ops[home.ops.index(load) :]
        for block in (*between, *loop.blocks):
            ops += block.ops
            if len(ops) > _LONGEST_SEARCH:
                return False
        read = memory.footprint(load).access
        for op in ops:
            effect = op.opcode.effect
            if effect is Effect.DMA or effect is Effect.CALL:
                return False
            if effect is Effect.STORE and memory.may_alias(read, memory.footprint(op).access):
                return False
        return True


def refetch(ops: list[Op], recipes: dict[Value, Op]) -> list[Op]:
    """The same ops, with each of these invariants made just before it is used."""
    rewritten = []
    made: dict[Value, tuple[Value, int]] = {}
    for place, op in enumerate(ops):
        inputs = list(op.inputs)
        for position, operand in enumerate(inputs):
            if not isinstance(operand, Value) or operand not in recipes:
                continue
            copy, last_use = made.get(operand, (operand, -_SHARING_REACH - 1))
            if place - last_use > _SHARING_REACH:
                rewritten.append(recipes[operand].copy(list(recipes[operand].inputs)))
                rewritten[-1].layer, copy = op.layer, rewritten[-1].results[0]
            made[operand], inputs[position] = (copy, place), copy
        rewritten.append(Op(op.opcode, op.results, inputs, op.layer, op.access, op.offset))
    return rewritten
