"""Puts a function in the form that the allocator expects."""

from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Effect
from rowcast.intrinsics.table import OPCODES
from rowcast.targets.dsp.backend import cfg, convention
from rowcast.targets.dsp.backend.immediates import as_value, put_in_registers
from rowcast.targets.dsp.backend.loops.hardware import assign_hardware_loops
from rowcast.targets.dsp.backend.mir import (
    ADD,
    FILES,
    LOADS,
    STORES,
    Access,
    BasicBlock,
    Edge,
    Function,
    Input,
    Op,
    Value,
)

SPARE_AT_JOINS = {"r": 2, "v": 0, "m": 0}
"""Registers that a block's parameters leave free, for the operands of the branch to it."""
KEPT_FOR_CALLER = (*convention.PRESERVED, convention.LINK)


def prepare(function: Function, machine: Machine) -> cfg.Shape:
    """Afterwards every block has at most one edge to a block with other predecessors, and only
    such edges have arguments. The registers that the caller keeps are ordinary values: the last
    parameters of the entry block, and the last inputs of every return."""
    assign_hardware_loops(cfg.analyse_with_preheaders(function))
    predecessors = cfg.predecessors_of(function.blocks)
    for block in list(function.blocks):
        joins = [edge for edge in block.edges if len(predecessors[edge.target]) > 1]
        if len(joins) > 1:
            cfg.split_edge(function, joins[1])
    incoming: dict[BasicBlock, list[tuple[BasicBlock, Edge]]] = {}
    for block in function.blocks:
        for edge in block.edges:
            incoming.setdefault(edge.target, []).append((block, edge))
    for block, edges in incoming.items():
        if not block.kernel:
            _pass_excess_in_memory(function, block, edges, machine)
    kept = [Value("r") for _ in KEPT_FOR_CALLER]
    function.blocks[0].parameters += kept
    for block in function.blocks:
        if block.ops and block.ops[-1].opcode.effect is Effect.RETURN:
            block.ops[-1].inputs += kept
        put_in_registers(function, block)
        for edge in block.edges:
            edge.arguments = [as_value(function, argument) for argument in edge.arguments]
    return cfg.analyse(function)


def _pass_excess_in_memory(
    function: Function, block: BasicBlock, edges: list[tuple[BasicBlock, Edge]], machine: Machine
) -> None:
    """Parameters arrive in registers. Those that cannot are stored before and loaded after."""
    room = {file: len(convention.ALLOCATABLE[file]) - SPARE_AT_JOINS[file] for file in FILES}
    for place in reversed(range(len(block.parameters))):
        parameter = block.parameters[place]
        room[parameter.file] -= 1
        if room[parameter.file] >= 0:
            continue
        file = "r" if parameter.file == "r" else "v"
        size = 4 if file == "r" else machine.vector_bytes
        home, access = function.reserve(size, size), Access(size)
        for source, edge in edges:
            argument = edge.arguments.pop(place)
            if parameter.file == "m":
                argument = source.add("vfrommask", argument)
            source.ops.append(Op(STORES[file], [], [argument, home], access=access))
        loaded = Value("v") if parameter.file == "m" else parameter
        arrival = [Op(LOADS[file], [loaded], [home], access=access)]
        if parameter.file == "m":
            arrival.append(Op(OPCODES["vtomask"], [parameter], [loaded]))
        block.ops[:0] = arrival
        del block.parameters[place]


def fold_steps(block: BasicBlock, live_out: set[Value]) -> None:
    """Makes `next = pointer + step` a post-increment of the last access through `pointer`."""
    last_user: dict[Input, Op] = {}
    read = set(block.branch.inputs) if block.branch else set()
    steps = []
    for op in block.ops:
        if op.opcode is ADD and op.results[0] in live_out and isinstance(op.inputs[1], int):
            steps.append(op)
        else:
            last_user.update(dict.fromkeys(op.inputs, op))
    folded = set()
    stepped = [op.inputs[0] for op in steps]
    for op in steps:
        pointer, step = op.inputs
        user, result = last_user.get(pointer), op.results[0]
        if not (user and user.access and user.base is pointer) or user.inputs.count(pointer) > 1:
            continue
        unread = result not in last_user and result not in read and result not in stepped
        dies = pointer not in live_out and pointer not in read and stepped.count(pointer) == 1
        if unread and dies and isinstance(pointer, Value) and isinstance(step, int) and step:
            user.step = step
            user.results.append(result)
            folded.add(op)
    if folded:
        block.ops = [op for op in block.ops if op not in folded]
