"""Writes an allocated function as bundles and labels."""

import itertools
from collections.abc import Iterator

from rowcast.intrinsics.assembly import (
    STACK_POINTER,
    ZERO,
    Address,
    Bundle,
    Comment,
    Instruction,
    Label,
    Operand,
    Symbol,
)
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Effect, Opcode, OperandKind, Slot
from rowcast.intrinsics.table import OPCODES
from rowcast.targets.dsp.backend import convention
from rowcast.targets.dsp.backend.emit.allocate import Allocation
from rowcast.targets.dsp.backend.emit.timeline import Placed
from rowcast.targets.dsp.backend.immediates import in_frame
from rowcast.targets.dsp.backend.mir import CALLER, BasicBlock, Input, Value, displaced
from rowcast.targets.dsp.backend.relations import OPPOSITE

Text = list[Bundle | Label | Comment]


class Layout:
    def __init__(self, allocation: Allocation, machine: Machine) -> None:
        self._function, self._code, self._machine = allocation.function, allocation.code, machine
        self._frame = allocation.frame.layout(self._function)
        self.frame_bytes = self._frame[CALLER]
        loop_ends = (block for block in self._function.blocks if block.trips is not None)
        self._anchored = {self._function.blocks[0], *(end.edges[0].target for end in loop_ends)}
        self._blocks = [block for block in self._function.blocks if not self._only_jumps(block)]
        self._numbers = {block: number for number, block in enumerate(self._blocks)}
        self._referenced = {self._function.name}

    def text(self) -> Text:
        text: Text = [Label(self._function.name)]
        if self.frame_bytes:
            text.append(Bundle([self._move_stack(-self.frame_bytes)]))
        for block, following in itertools.zip_longest(self._blocks, self._blocks[1:]):
            text.append(Label(self._name(block)))
            if block.note:
                text.append(Comment(block.note))
            text += self._block(block, following)
        _fill_layers([item for item in text if isinstance(item, Bundle)])
        return [
            item for item in text if not isinstance(item, Label) or item.name in self._referenced
        ]

    def _only_jumps(self, block: BasicBlock) -> bool:
        if self._code[block] or len(block.edges) != 1 or block in self._anchored:
            return False
        target = block.edges[0].target
        return bool(self._code[target]) or len(target.edges) != 1

    def _destination(self, block: BasicBlock) -> BasicBlock:
        return block if block in self._numbers else block.edges[0].target

    def _name(self, block: BasicBlock) -> str:
        return f".L{self._function.name}.{self._numbers[block]}"

    def _label(self, block: BasicBlock) -> Symbol:
        name = self._name(self._destination(block))
        self._referenced.add(name)
        return Symbol(name)

    def _block(self, block: BasicBlock, following: BasicBlock | None) -> list[Bundle]:
        bundles = list(self._bundles(block))
        targets = [self._destination(edge.target) for edge in block.edges]
        if block.branch:
            last = bundles[-1].instructions
            branch = last.pop()
            opcode = branch.opcode
            if targets[0] is following:
                opcode, targets = OPCODES["b" + OPPOSITE[opcode.name[1:]]], targets[::-1]
            last.append(Instruction(opcode, (*branch.operands, self._label(targets[0]))))
        elif block.trips is not None:
            bundles = bundles or [Bundle()]
            bundles[-1].ends_loops = (block.level,)
        if targets and targets[-1] is not following:
            jump = Instruction(OPCODES["jump"], (self._label(targets[-1]),))
            if not bundles or len(targets) > 1 or not self._has_room(bundles[-1], jump.opcode):
                bundles.append(Bundle(layer=bundles[-1].layer if bundles else 0))
            bundles[-1].instructions.append(jump)
        if not targets and self.frame_bytes and block.ops[-1].opcode.effect is Effect.RETURN:
            self._pop_frame(bundles)
        return bundles

    def _has_room(self, bundle: Bundle, opcode: Opcode) -> bool:
        opcodes = [instruction.opcode for instruction in bundle.instructions]
        return self._machine.overused([*opcodes, opcode]) is None

    def _pop_frame(self, bundles: list[Bundle]) -> None:
        """Beside the return if there is a slot, and after every access to the frame."""
        last, pop = bundles[-1], self._move_stack(self.frame_bytes)
        if self._has_room(last, pop.opcode):
            last.instructions.insert(0, pop)
            return
        ret = last.instructions.pop()
        if not last.instructions:
            bundles.pop()
        bundles.append(Bundle([pop], layer=last.layer))
        if not self._has_room(bundles[-1], ret.opcode):
            bundles.append(Bundle(layer=last.layer))
        bundles[-1].instructions.append(ret)

    def _move_stack(self, distance: int) -> Instruction:
        return Instruction(OPCODES["add"], (STACK_POINTER, STACK_POINTER, distance))

    def _bundles(self, block: BasicBlock) -> Iterator[Bundle]:
        """The machine stalls by itself, so empty cycles take no bundle."""
        by_cycle = sorted(self._code[block], key=lambda placed: placed.cycle)
        for _, group in itertools.groupby(by_cycle, key=lambda placed: placed.cycle):
            together = list(group)
            leader = max(together, key=_claim_to_layer)
            instructions = [self._instruction(placed, block) for placed in together]
            bundle = Bundle(instructions, layer=leader.layer)
            if len({placed.op.layer for placed in together} - {0}) > 1:
                bundle.comment = "layers " + ", ".join(str(placed.layer) for placed in together)
            yield bundle

    def _instruction(self, placed: Placed, block: BasicBlock) -> Instruction:
        op, registers = placed.op, convention.REGISTERS
        opcode = op.opcode
        operands: list[Operand] = [registers[each] for each in placed.writes[: len(opcode.results)]]
        for kind, operand, read in zip(opcode.inputs, op.inputs, placed.reads, strict=False):
            if kind is OperandKind.ADDRESS:
                operands.append(self._address(operand, read, op.offset, op.step))
            elif read is not None:
                operands.append(registers[read])
            elif isinstance(operand, Symbol) and in_frame(operand):
                operands += [STACK_POINTER, self._frame[operand.name] + operand.offset]
            else:
                assert not isinstance(operand, Value)
                operands.append(ZERO if kind is OperandKind.REGISTER else operand)
        if opcode.effect is Effect.LOOP:
            operands[0] = self._label(block.edges[0].target)
        return Instruction(opcode, tuple(operands))

    def _address(self, base: Input, register: int | None, offset: int, step: int) -> Address:
        if register is not None:
            return Address(convention.REGISTERS[register], offset, step)
        if isinstance(base, Symbol) and in_frame(base):
            return Address(STACK_POINTER, self._frame[base.name] + base.offset + offset)
        assert not isinstance(base, Value)
        return Address(ZERO, displaced(base, offset))


def _fill_layers(bundles: list[Bundle]) -> None:
    """Bundles of pure bookkeeping go to the layer that they lead to."""
    layer = 0
    for bundle in reversed(bundles):
        layer = bundle.layer = bundle.layer or layer


def _claim_to_layer(placed: Placed) -> tuple[bool, ...]:
    """A bundle belongs to the layer of its call or transfer, which the profile charges to the
    bundle, or else to that of its multiply, or of any real work."""
    opcode = placed.op.opcode
    is_charged = opcode.effect in (Effect.CALL, Effect.DMA, Effect.WAIT)
    return (
        opcode.effect is Effect.CALL,
        is_charged,
        opcode.slot is Slot.MULTIPLY,
        placed.op.layer > 0,
    )
