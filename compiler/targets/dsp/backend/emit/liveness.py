"""Which values each block needs, and how many registers each loop does. Constants never count:
they can be made again."""

from collections import Counter
from dataclasses import dataclass, field

from rowcast.targets.dsp.backend.cfg import Loop, Shape
from rowcast.targets.dsp.backend.mir import FILES, BasicBlock, Function, Value, variables
from rowcast.targets.dsp.backend.pressure import peak_pressure


@dataclass
class LoopNeeds:
    used: set[Value] = field(default_factory=set)
    constants: dict[Value, int] = field(default_factory=dict)
    """Each with an estimate of how often it is read."""
    pressure: dict[str, int] = field(default_factory=lambda: dict.fromkeys(FILES, 0))
    """The most values that are live at once, anywhere in the loop."""
    calls: bool = False


class Liveness:
    def __init__(self, function: Function, shape: Shape) -> None:
        self.live_in: dict[BasicBlock, set[Value]] = {}
        """Without the block's parameters."""
        self.live_out: dict[BasicBlock, set[Value]] = {}
        """With the arguments of its edges."""
        self.last_block: dict[Value, BasicBlock] = {}
        """For values that cross blocks, the last in the function's order that needs them."""
        self.loops = {loop: LoopNeeds() for loop in shape.loops}
        self._solve(function, shape)
        for block in function.blocks:
            self.last_block.update(dict.fromkeys(self.live_in[block] | self.live_out[block], block))
            if loop := shape.innermost.get(block):
                self._measure(block, loop)
        for loop in shape.loops:
            if loop.parent:
                _include(self.loops[loop.parent], self.loops[loop])

    def _solve(self, function: Function, shape: Shape) -> None:
        defined = {}
        for block in function.blocks:
            defined[block] = set(block.parameters).union(*(op.results for op in block.ops))
            self.live_in[block] = set(variables(block.uses())) - defined[block]
            arguments = (argument for edge in block.edges for argument in edge.arguments)
            self.live_out[block] = set(variables(arguments))
        waiting = list(function.blocks)
        while waiting:
            block = waiting.pop()
            for source in shape.predecessors[block]:
                new = self.live_in[block] - self.live_out[source]
                self.live_out[source] |= new
                new -= defined[source]
                if not new <= self.live_in[source]:
                    self.live_in[source] |= new
                    waiting.append(source)

    def _measure(self, block: BasicBlock, loop: Loop) -> None:
        needs, weight = self.loops[loop], loop.executions
        for operand in block.uses():
            if isinstance(operand, Value):
                needs.used.add(operand)
                if operand.recipe:
                    needs.constants[operand] = needs.constants.get(operand, 0) + weight
        needs.calls |= bool(block.callees())
        for file, count in self._pressure(block).items():
            needs.pressure[file] = max(needs.pressure[file], count)

    def _pressure(self, block: BasicBlock) -> dict[str, int]:
        if block.kernel:
            constants = {each for each in block.uses() if isinstance(each, Value) and each.recipe}
            count = Counter(value.file for value in self.live_in[block] | constants)
            return {file: count[file] + block.kernel.registers[file] for file in FILES}
        return peak_pressure(block.instructions(), self.live_out[block])


def _include(outer: LoopNeeds, inner: LoopNeeds) -> None:
    outer.used |= inner.used
    outer.calls |= inner.calls
    for constant, weight in inner.constants.items():
        outer.constants[constant] = outer.constants.get(constant, 0) + weight
    for file in FILES:
        outer.pressure[file] = max(outer.pressure[file], inner.pressure[file])
