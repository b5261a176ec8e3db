"""Tidies machine IR: folds constants and address offsets, merges blocks, removes dead code."""

import operator
from collections.abc import Callable

from rowcast.intrinsics.assembly import Symbol
from rowcast.intrinsics.opcode import Effect
from rowcast.intrinsics.table import OPCODES
from rowcast.support.integers import WORD_MASK, wrap
from rowcast.targets.dsp.backend import cfg
from rowcast.targets.dsp.backend.mir import (
    ADD,
    ADDRESS_AT,
    MOVES,
    BasicBlock,
    Function,
    Input,
    Op,
    Value,
    displaced,
)
from rowcast.targets.dsp.backend.relations import GREATER, MIRRORED

_ON_CONSTANTS: dict[str, Callable[..., int]] = {
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << min(b & WORD_MASK, 32),
    "shr": lambda a, b: a >> min(b & WORD_MASK, 32),
    "shru": lambda a, b: (a & WORD_MASK) >> min(b & WORD_MASK, 32),
    "min": min,
    "max": max,
    "cmp.eq": operator.eq,
    "cmp.ne": operator.ne,
    "cmp.lt": operator.lt,
    "cmp.le": operator.le,
    "cmp.ltu": lambda a, b: a & WORD_MASK < b & WORD_MASK,
    "cmp.leu": lambda a, b: a & WORD_MASK <= b & WORD_MASK,
}
_RIGHT_IDENTITY = {"mul": 1, "and": -1, "or": 0, "xor": 0, "shl": 0, "shr": 0, "shru": 0}
_FROM_SCALAR = {OPCODES["vsplat.32"], OPCODES["mfirst"]}
_FOLDABLE = {OPCODES[name] for name in (*_ON_CONSTANTS, "add", "sel")}
_FOLDABLE |= {OPCODES["vfrommask"], OPCODES["vtomask"], *_FROM_SCALAR, *MOVES.values()}
_REMOVABLE = (Effect.NONE, Effect.LOAD)


def simplify(function: Function) -> None:
    _decide_branches(function)
    while True:
        function.blocks = cfg.reverse_postorder(function.blocks[0])
        folder = _Folder(function)
        _remove_trivial_parameters(function, folder.replaced)
        _merge_blocks(function)
        for block in function.blocks:
            folder.fold(block)
        if not _decide_branches(function):
            break
    _remove_dead_code(function)


def _decide_branches(function: Function) -> bool:
    decided = False
    for block in function.blocks:
        if block.branch and all(isinstance(operand, int) for operand in block.branch.inputs):
            relation, operands = block.branch.opcode.name[1:], block.branch.inputs
            if relation in GREATER:
                relation, operands = MIRRORED[relation], operands[::-1]
            edge = block.edges[0 if _ON_CONSTANTS[f"cmp.{relation}"](*operands) else 1]
            block.jump_to(edge.target, edge.arguments)
            decided = True
    return decided


def _remove_trivial_parameters(function: Function, replaced: dict[Value, Input]) -> None:
    """A parameter that only ever receives one value, or itself, is that value."""
    incoming: dict[BasicBlock, list[list[Input]]] = {block: [] for block in function.blocks[1:]}
    for block in function.blocks:
        for edge in block.edges:
            incoming[edge.target].append(edge.arguments)
    for block, lists in incoming.items():
        for place in reversed(range(len(block.parameters))):
            parameter = block.parameters[place]
            sources = {_resolve(arguments[place], replaced) for arguments in lists} - {parameter}
            if len(sources) == 1:
                replaced[parameter] = sources.pop()
                del block.parameters[place]
                for arguments in lists:
                    del arguments[place]


def _resolve(operand: Input, replaced: dict[Value, Input]) -> Input:
    while isinstance(operand, Value) and operand in replaced:
        operand = replaced[operand]
    return operand


def _merge_blocks(function: Function) -> None:
    predecessors = cfg.predecessors_of(function.blocks)
    merged = set()
    for block in function.blocks:
        while block not in merged and len(block.edges) == 1:
            following = block.edges[0].target
            if len(predecessors[following]) > 1 or following is block:
                break
            block.ops += following.ops
            block.scopes |= following.scopes
            block.end_like(following)
            merged.add(following)
    function.blocks = [block for block in function.blocks if block not in merged]


class _Folder:
    """Rewrites blocks, each after those that dominate it."""

    def __init__(self, function: Function) -> None:
        self.replaced: dict[Value, Input] = {}
        self._function = function
        self._masks: dict[Input, Input] = {}
        self._sums: dict[Input, tuple[Value, int]] = {}

    def fold(self, block: BasicBlock) -> None:
        kept = []
        pending = self.replaced.keys()
        for op in block.ops:
            if not pending.isdisjoint(op.inputs):
                op.inputs = self._resolved(op.inputs)
            # A kernel's ops have their cycles and colours, so they must stay as they are.
            if block.kernel or not self._folds_away(op):
                kept.append(op)
        block.ops = kept
        if block.branch:
            block.branch.inputs = self._resolved(block.branch.inputs)
        if block.trips is not None:
            block.trips = _resolve(block.trips, self.replaced)
        for edge in block.edges:
            edge.arguments = self._resolved(edge.arguments)
            # Looking through a loop's step from outside it would keep the old value alive too.
            if len(block.edges) > 1:
                for argument in edge.arguments:
                    self._sums.pop(argument, None)

    def _folds_away(self, op: Op) -> bool:
        if op.access:
            self._fold_address(op)
        elif op.opcode in _FOLDABLE and (same := self._equivalent(op)) is not None:
            self.replaced[op.results[0]] = same
            return True
        return False

    def _resolved(self, operands: list[Input]) -> list[Input]:
        return [_resolve(operand, self.replaced) for operand in operands]

    def _fold_address(self, op: Op) -> None:
        """[(p + a) + b] = [p + (a + b)]"""
        place = ADDRESS_AT[op.opcode]
        base = op.inputs[place]
        if isinstance(base, Value):
            if base in self._sums:
                op.inputs[place], offset = self._sums[base]
                op.offset = wrap(op.offset + offset)
        elif op.offset:
            op.inputs[place], op.offset = displaced(base, op.offset), 0

    def _equivalent(self, op: Op) -> Input | None:
        """What makes the op unnecessary, if anything does. It may rewrite the op instead."""
        name, first, last = op.opcode.name, op.inputs[0], op.inputs[-1]
        if op.opcode in _FROM_SCALAR:
            return self._function.constant(op.opcode, first) if isinstance(first, int) else None
        # vtomask(vfrommask(m)) = m
        if name == "vfrommask":
            self._masks[op.results[0]] = first
            return None
        if name == "vtomask":
            return self._masks.get(first)
        # mov(x) = x
        if len(op.inputs) == 1:
            return first
        # sel(1, x, y) = x, and sel(0, x, y) = y
        if name == "sel":
            return op.inputs[1 if first else 2] if isinstance(first, int) else None
        if name == "add":
            if isinstance(first, int):
                return self._sum(op, last, first)
            return self._sum(op, first, last) if isinstance(last, int) else None
        if isinstance(last, int):
            return self._with_constant(op, first, last)
        # (s + a) - (s + b) = a - b
        if name == "sub" and isinstance(first, Symbol) and isinstance(last, Symbol):
            return wrap(first.offset - last.offset) if first.name == last.name else None
        return None

    def _with_constant(self, op: Op, operand: Input, constant: int) -> Input | None:
        name = op.opcode.name
        if isinstance(operand, int):
            return wrap(int(_ON_CONSTANTS[name](operand, constant)))
        # x - c = x + -c
        if name == "sub":
            return self._sum(op, operand, -constant)
        # x * 1 = x | 0 = x << 0 = x, and so on
        if _RIGHT_IDENTITY.get(name) == constant:
            return operand
        # x * 2^n = x << n
        if name == "mul" and constant > 0 and constant.bit_count() == 1:
            op.opcode, op.inputs = OPCODES["shl"], [operand, constant.bit_length() - 1]
        return None

    def _sum(self, op: Op, operand: Input, constant: int) -> Input | None:
        """(x + a) + b = x + (a + b), and x + 0 = x"""
        if not isinstance(operand, Value):
            return displaced(operand, constant)
        root, offset = self._sums.get(operand, (operand, 0))
        offset = wrap(offset + constant)
        if not offset:
            return root
        op.opcode, op.inputs = ADD, [root, offset]
        self._sums[op.results[0]] = root, offset
        return None


def _remove_dead_code(function: Function) -> None:
    """Keeps what has an effect, and what that depends on."""
    sources: dict[Input, list[Input]] = {}
    waiting: list[Input] = []
    essential = set()
    for block in function.blocks:
        for op in block.instructions():
            has_effect = op.opcode.effect not in _REMOVABLE or op.opcode.sets_overflow
            if has_effect or (op.access and op.access.volatile):
                waiting += op.inputs
                essential.add(op)
            else:
                for result in op.results:
                    sources[result] = op.inputs
        for edge in block.edges:
            for parameter, argument in zip(edge.target.parameters, edge.arguments, strict=True):
                sources.setdefault(parameter, []).append(argument)
        if block.trips is not None:
            waiting.append(block.trips)
    while waiting:
        waiting += sources.pop(waiting.pop(), ())
    dead = sources.keys()
    if not dead:
        return
    for block in function.blocks:
        block.ops = [
            op for op in block.ops if op in essential or not all(map(dead.__contains__, op.results))
        ]
        for edge in block.edges:
            pairs = zip(edge.target.parameters, edge.arguments, strict=True)
            edge.arguments = [argument for parameter, argument in pairs if parameter not in dead]
    for block in function.blocks[1:]:
        block.parameters = [parameter for parameter in block.parameters if parameter not in dead]
