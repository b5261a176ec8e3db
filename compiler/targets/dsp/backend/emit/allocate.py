"""Allocates and schedules a function, one block after another."""

from dataclasses import dataclass, field

from rowcast.targets.dsp.backend import cfg, convention
from rowcast.targets.dsp.backend.emit.block import BlockWalk, issue_kernel
from rowcast.targets.dsp.backend.emit.frame import Frame
from rowcast.targets.dsp.backend.emit.issuer import Issuer
from rowcast.targets.dsp.backend.emit.joins import choose_entry
from rowcast.targets.dsp.backend.emit.liveness import Liveness
from rowcast.targets.dsp.backend.emit.prepare import KEPT_FOR_CALLER, fold_steps, prepare
from rowcast.targets.dsp.backend.emit.registers import Locations
from rowcast.targets.dsp.backend.emit.reorder import STRATEGIES, by_critical_path
from rowcast.targets.dsp.backend.emit.shuffle import shuffle
from rowcast.targets.dsp.backend.emit.timeline import Placed, Timeline
from rowcast.targets.dsp.backend.mir import BasicBlock, Edge, Function, Value, by_number
from rowcast.targets.dsp.backend.slots import Slots

_LEAVING_A_LOOP = 1000
"""How many instructions off a use seems, for each loop that must end before it."""
_UNAVOIDABLE_IDLE = 16
_SHARE_RECOVERED = 0.3
"""A guess at how many of a block's other idle cycles a better order can fill."""


@dataclass
class Allocation:
    """A function in which every instruction has its registers and its cycle."""

    function: Function
    frame: Frame
    code: dict[BasicBlock, list[Placed]] = field(default_factory=dict)
    """In program order, which is not the order of the cycles."""
    entries: dict[BasicBlock, Locations] = field(default_factory=dict)


def allocate(function: Function, slots: Slots, price: float) -> Allocation:
    """`price` is the cycles that scheduling an op a second time must promise to save."""
    return _Allocator(function, prepare(function, slots.machine), slots, price).run()


class _Allocator:
    def __init__(self, function: Function, shape: cfg.Shape, slots: Slots, price: float) -> None:
        self._shape, self._slots, self._price = shape, slots, price
        self._liveness = Liveness(function, shape)
        self._result = Allocation(function, Frame(slots.machine))
        self._pending: dict[BasicBlock, list[int]] = {}
        self._hints: dict[Value, int] = {}
        self._layer = 0

    def run(self) -> Allocation:
        result = self._result
        entry = result.function.blocks[0]
        arguments = entry.parameters[: -len(KEPT_FOR_CALLER)]
        places = convention.argument_registers([value.file for value in arguments])
        registers = [place for place in (*places, *KEPT_FOR_CALLER) if place is not None]
        result.entries[entry] = Locations(dict(zip(entry.parameters, registers, strict=True)))
        self._pending[entry] = [0] * len(convention.REGISTERS)
        for block in result.function.blocks:
            self._emit(block)
        return result

    def _emit(self, block: BasicBlock) -> None:
        result, liveness = self._result, self._liveness
        live_out = liveness.live_out[block]
        crossing = liveness.live_in[block] | live_out
        lasting = {value for value in crossing if liveness.last_block[value] is not block}
        if block.kernel:
            issuer = self._start(block, result.frame)
            issue_kernel(block, issuer, live_out)
        else:
            issuer = self._walk_in_best_order(block, lasting)
        result.frame = issuer.frame
        self._leave(block, issuer)
        for value in sorted((crossing - lasting) & result.frame.slots.keys(), key=by_number):
            result.frame.release(value)
        result.code[block], self._layer = issuer.timeline.placed, issuer.layer

    def _start(self, block: BasicBlock, frame: Frame) -> Issuer:
        timeline = Timeline(self._slots, list(self._pending[block]))
        issuer = Issuer(timeline, frame, self._result.entries[block])
        issuer.hints, issuer.layer = self._hints, self._layer
        self._look_ahead(block, issuer)
        return issuer

    def _walk_in_best_order(self, block: BasicBlock, lasting: set[Value]) -> Issuer:
        """Source order, unless it leaves enough slots idle to be worth trying others."""
        live_out, loop = self._liveness.live_out[block], self._shape.innermost.get(block)
        fold_steps(block, live_out)
        best_ops = source_order = block.ops
        best = self._walk(block, lasting)
        unavoidable = self._slots.bound(op.opcode for op in block.ops) + _UNAVOIDABLE_IDLE
        for strategy in STRATEGIES:
            idle = (best.timeline.last - unavoidable) * (loop.executions if loop else 1)
            if idle * _SHARE_RECOVERED <= self._price * len(source_order):
                break
            block.ops = by_critical_path(source_order, live_out, strategy, self._slots)
            other = self._walk(block, lasting)
            if other.timeline.last < best.timeline.last and other.frame.size <= best.frame.size:
                best, best_ops = other, block.ops
        block.ops = best_ops
        return best

    def _walk(self, block: BasicBlock, lasting: set[Value]) -> Issuer:
        issuer = self._start(block, self._result.frame.copy())
        BlockWalk(block, issuer, lasting).run()
        return issuer

    def _look_ahead(self, block: BasicBlock, issuer: Issuer) -> None:
        """Tells the issuer what the loops around the block expect at their ends."""
        end, loop = len(block.ops), self._shape.innermost.get(block)
        loops = []
        while loop:
            loops.append(loop)
            loop = loop.parent
        headers = [self._result.entries[loop.header].registers for loop in loops]
        issuer.pinned = {value for each in headers for value in each if value.recipe}
        issuer.reserved = set(headers[0].values()) if headers else set()
        uses = [self._liveness.loops[loop].used for loop in loops]
        for value in self._liveness.live_out[block] | issuer.pinned:
            depth = next((level for level, used in enumerate(uses) if value in used), len(uses))
            issuer.next_use[value] = end + 1 + depth * _LEAVING_A_LOOP
        for value in self._result.function.blocks[0].parameters[-len(KEPT_FOR_CALLER) :]:
            if value in issuer.next_use:
                issuer.next_use[value] += 10 * _LEAVING_A_LOOP
        operands = block.branch.inputs if block.branch else []
        for operand in (*operands, *(each for edge in block.edges for each in edge.arguments)):
            if isinstance(operand, Value):
                issuer.next_use[operand] = end
        for registers in reversed(headers):
            issuer.hints.update(registers)

    def _leave(self, block: BasicBlock, issuer: Issuer) -> None:
        entries, timeline = self._result.entries, issuer.timeline
        joins = [edge for edge in block.edges if len(self._shape.predecessors[edge.target]) > 1]
        others = [edge.target for edge in block.edges if edge not in joins]
        if joins:
            live = set(issuer.pinned).union(*(self._liveness.live_in[each] for each in others))
            self._join(block, joins[0], issuer, live if others else set())
        if branch := block.branch:
            reads = issuer.fetch(branch)
            issuer.issue(branch, reads, timeline.earliest(branch, reads))
        for target in others:
            kept = self._liveness.live_in[target].union(issuer.pinned)
            entries[target] = issuer.file.locations().restricted(kept)
        for edge in block.edges:
            if edge.target not in self._result.code and edge.target is not block:
                self._pending[edge.target] = timeline.pending()

    def _join(self, block: BasicBlock, edge: Edge, issuer: Issuer, live: set[Value]) -> None:
        target, entries = edge.target, self._result.entries
        if target not in entries:
            loop = self._shape.innermost.get(target)
            starting = loop if loop and loop.header is target else None
            entries[target] = choose_entry(issuer, edge, starting, self._liveness)
            if starting:
                self._hint_next_values(starting)
        entry = entries[target]
        arguments = dict(zip(target.parameters, edge.arguments, strict=True))
        wanted = {register: arguments.get(each, each) for each, register in entry.registers.items()}
        targets = {register: each for register, each in wanted.items() if isinstance(each, Value)}
        inputs = block.branch.inputs if block.branch else []
        operands = [operand for operand in inputs if isinstance(operand, Value)]
        unsaved = sorted(entry.saved - issuer.file.saved, key=by_number)
        shuffle(issuer, targets, live, unsaved, operands)

    def _hint_next_values(self, loop: cfg.Loop) -> None:
        """What goes round a loop is best made in the register of its parameter."""
        header, registers = loop.header, self._result.entries[loop.header].registers
        for latch in loop.latches:
            back = next(edge for edge in latch.edges if edge.target is header)
            for parameter, argument in zip(header.parameters, back.arguments, strict=True):
                if isinstance(argument, Value) and not argument.recipe:
                    self._hints[argument] = registers[parameter]
