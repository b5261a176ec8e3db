"""The loop transformations, in order."""

from rowcast.targets.dsp.backend import cfg
from rowcast.targets.dsp.backend.loops.induction import count_loops
from rowcast.targets.dsp.backend.loops.plan import Planner
from rowcast.targets.dsp.backend.loops.pointers import reduce_addresses
from rowcast.targets.dsp.backend.loops.ranges import bound_accesses
from rowcast.targets.dsp.backend.loops.rotate import rotate_loops
from rowcast.targets.dsp.backend.mir import ADD, BasicBlock, Function, Input, Op
from rowcast.targets.dsp.backend.simplify import simplify
from rowcast.targets.dsp.backend.slots import Slots


def find_counted_loops(function: Function) -> None:
    """Leaves each loop with a trip count if it has one, and inner loops with plain pointers."""
    shape = cfg.analyse_with_preheaders(function)
    if not shape.loops:
        return
    if rotate_loops(function, shape):
        simplify(function)
        shape = cfg.analyse_with_preheaders(function)
    bound_accesses(function, count_loops(function, shape))
    simplify(function)
    _reduce_addresses(function, set())


def overlap_iterations(function: Function, slots: Slots, price: float) -> None:
    """Unrolls or pipelines inner loops, until no unrolling leaves a new inner loop."""
    seen: set[BasicBlock] = set()
    while loops := [loop for loop in _inner_loops(function, seen) if len(loop.blocks) == 1]:
        planner = Planner(function, slots, price)
        unrolled = [planner.transform(loop) for loop in loops if loop.trips]
        seen.update(loop.header for loop in loops)
        simplify(function)
        if not any(unrolled):
            break
        _reduce_addresses(function, seen)


def _inner_loops(function: Function, seen: set[BasicBlock]) -> list[cfg.Loop]:
    loops = cfg.analyse_with_preheaders(function).loops
    return [
        each for each in loops if each.is_counted and not each.children and each.header not in seen
    ]


def _reduce_addresses(function: Function, seen: set[BasicBlock]) -> None:
    loops = _inner_loops(function, seen)
    if not loops:
        return
    ops = (op for block in function.blocks for op in block.ops)
    sums: dict[Input, Op] = {op.results[0]: op for op in ops if op.opcode is ADD}
    changed = [reduce_addresses(loop, sums) for loop in loops]
    if any(changed):
        simplify(function)
