"""Decodes a program once, into the plans that the core follows.

A bundle reads all its registers before it writes any, but the core carries out its operations one
after another. So they are put in an order in which few results overwrite a later one's input, and
those that would are written to a spare register and moved at the end.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rowcast.dsp_sim.core.records import CAUSE_BITS, IMMEDIATE, Plan, Site, Stall
from rowcast.intrinsics.assembly import (
    LINK,
    STACK_POINTER,
    ZERO,
    Address,
    Bundle,
    Instruction,
    Register,
)
from rowcast.intrinsics.encoding import (
    IMMEDIATE_OFFSETS,
    INSTRUCTION,
    MAX_BUNDLE_INSTRUCTIONS,
    bundle_starts,
    decode_bundle,
    heads_of,
)
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.objects import Object
from rowcast.intrinsics.opcode import Effect, Opcode, Resource, Slot
from rowcast.intrinsics.rules import broken_rule
from rowcast.intrinsics.table import OPCODES

HANDLERS = {opcode: number for number, opcode in enumerate(OPCODES.values())}

_FIRST_SPARE = 32
_SINK = Register("r", _FIRST_SPARE + 2 * MAX_BUNDLE_INSTRUCTIONS)
_FILE_SIZE = _SINK.number + 1
_FILES = "vmr"
_DIVIDER = len(_FILES) * _FILE_SIZE
_OVERFLOW = _DIVIDER + 1
READY_ENTRIES = _OVERFLOW + 1

# The instructions of a bundle take effect in this order.
_PHASES = {Effect.FLAG: 0, Effect.WAIT: 0, Effect.LOAD: 2, Effect.STORE: 3, Effect.DMA: 4}
_VECTOR_PHASE, _CONTROL_PHASE, _SCALAR_PHASE = 1, 5, 6


def register_offset(register: Register, vector_bytes: int) -> int:
    """Where a register lies in the core's storage for them."""
    size = 4 if register.file == "r" else vector_bytes
    return _FILES.index(register.file) * _FILE_SIZE * vector_bytes + register.number * size


def register_storage_bytes(vector_bytes: int) -> int:
    return register_offset(_SINK, vector_bytes) + 4


@dataclass(frozen=True)
class Decoded:
    """The arrays that the core reads. They point at one another, so they live together."""

    sites: NDArray[np.void]
    plans: NDArray[np.void]
    steps: NDArray[np.int64]
    text: NDArray[np.uint8]


@dataclass
class _Operation:
    opcode: Opcode
    results: list[Register]
    inputs: list[Register | int]
    """An integer is the offset of an immediate in the bundle's bytes."""


def decode_program(program: Object) -> Decoded:
    heads, starts = heads_of(program.text).tolist(), bundle_starts(program.text)
    steps: list[int] = []
    plans: list[tuple[int, ...]] = []
    known: dict[tuple[int, ...], int] = {}
    chosen = []
    for start, end in pairwise(starts.tolist()):
        key = tuple(heads[start:end])
        if key not in known:
            known[key] = len(plans)
            plans.append(_plan(key, program.machine, steps))
        chosen.append(known[key])
    decoded = Decoded(
        np.zeros(len(chosen), Site.dtype()),
        np.array(plans, Plan.dtype()),
        np.array(steps, np.int64),
        np.frombuffer(program.text, np.uint8),
    )
    decoded.sites["plan"] = decoded.plans.ctypes.data + Plan.dtype().itemsize * np.array(chosen)
    decoded.sites["text"] = decoded.text.ctypes.data + INSTRUCTION.size * starts[:-1]
    decoded.sites["layer"] = program.bundle_layers
    return decoded


def _plan(heads: tuple[int, ...], machine: Machine, steps: list[int]) -> tuple[int, ...]:
    """The fields of a `Plan`. Its steps are appended to `steps`."""
    # Each immediate is decoded as its own offset in the bundle.
    places = [
        [INSTRUCTION.size * index + offset for offset in IMMEDIATE_OFFSETS]
        for index in range(len(heads))
    ]
    bundle = decode_bundle(heads, places)
    fields: Counter[str] = Counter()
    if broken_rule(bundle, machine):
        fields["illegal"] = 1
    else:
        fields.update(_usage(bundle, machine))
        stretches = {
            "reads": _reads(bundle),
            "writes": _writes(bundle, machine),
            "operations": _flatten(_operations(bundle), machine.vector_bytes),
        }
        for name, stretch in stretches.items():
            fields[name] = len(steps)
            steps += stretch
        fields["end"] = len(steps)
    return tuple(fields[name] for name in Plan.fields())


def _usage(bundle: Bundle, machine: Machine) -> dict[str, int]:
    opcodes = [instruction.opcode for instruction in bundle.instructions]
    used = dict.fromkeys(Resource, 0)
    for opcode in opcodes:
        for resource, amount in machine.usage(opcode).items():
            used[resource] += amount
    # A floating add takes an ALU slot if one is free, and else a multiply slot.
    alu = min(used[Resource.VECTOR] - used[Resource.MULTIPLY], machine.slots.alu)
    timed = sum(opcode.effect is not Effect.LOOP for opcode in opcodes)
    return {
        "cycles": timed if machine.serial and opcodes else 1,
        "ends_loops": sum(1 << level for level in bundle.ends_loops),
        "transfers": sum(opcode.effect is Effect.DMA for opcode in opcodes),
        "moves_stack": any(map(_moves_stack, bundle.instructions)),
        "instructions": len(opcodes),
        "scalar": used[Resource.SCALAR],
        "memory": used[Resource.MEMORY],
        "multiply": used[Resource.VECTOR] - alu,
        "alu": alu,
        "multiplies": used[Resource.MULTIPLY],
        "macs": machine.lanes * sum(opcode.macs for opcode in opcodes),
    }


def _moves_stack(instruction: Instruction) -> bool:
    """As opposed to setting up another stack, which may be anywhere."""
    return STACK_POINTER in instruction.writes() and STACK_POINTER in instruction.reads()


def _ready_index(register: Register) -> int:
    return _FILES.index(register.file) * _FILE_SIZE + register.number


def _reads(bundle: Bundle) -> list[int]:
    registers = {register for entry in bundle.instructions for register in entry.reads()} - {ZERO}
    divides = any(entry.opcode.slot is Slot.DIVIDE for entry in bundle.instructions)
    indices = sorted(map(_ready_index, registers))
    if any(entry.opcode.effect is Effect.FLAG for entry in bundle.instructions):
        indices.append(_OVERFLOW)
    return [*indices, _DIVIDER] if divides else indices


def _writes(bundle: Bundle, machine: Machine) -> list[int]:
    steps = []
    for instruction in bundle.instructions:
        opcode = instruction.opcode
        cause = Stall.LOAD if opcode.effect is Effect.LOAD else Stall.OPERAND
        results = instruction.operands[: len(opcode.results)]
        for register in instruction.writes():
            if register in results:
                steps += [_ready_index(register), machine.latency(opcode) << CAUSE_BITS | cause]
            else:
                steps += [_ready_index(register), machine.latencies.integer << CAUSE_BITS]
        if opcode.slot is Slot.DIVIDE:
            steps += [_DIVIDER, machine.latency(opcode) << CAUSE_BITS | Stall.DIVIDER]
        if opcode.sets_overflow:
            steps += [_OVERFLOW, machine.latency(opcode) << CAUSE_BITS]
    return steps


def _phase(instruction: Instruction) -> int:
    opcode = instruction.opcode
    if opcode.effect is Effect.NONE:
        return _VECTOR_PHASE if Resource.VECTOR in opcode.slot.value else _SCALAR_PHASE
    return _PHASES.get(opcode.effect, _CONTROL_PHASE)


def _operations(bundle: Bundle) -> list[_Operation]:
    operations, increments = [], []
    for instruction in sorted(bundle.instructions, key=_phase):
        opcode = instruction.opcode
        operation = _Operation(opcode, [LINK] if opcode.effect is Effect.CALL else [], [])
        for place, operand in enumerate(instruction.operands):
            if isinstance(operand, Address):
                assert isinstance(operand.offset, int)
                operation.inputs += [operand.base, operand.offset or ZERO]
                if operand.step:
                    inputs = [operand.base, operand.step]
                    increments.append(_Operation(OPCODES["add"], [operand.base], inputs))
            elif isinstance(operand, Register) and place < len(opcode.results):
                operation.results.append(operand)
            else:
                assert isinstance(operand, Register | int)
                operation.inputs.append(operand)
        if opcode.effect is Effect.RETURN:
            operation.inputs.append(LINK)
        operations.append(operation)
    return _protect_inputs(operations + increments)


def _protect_inputs(operations: list[_Operation]) -> list[_Operation]:
    moves: list[_Operation] = []
    read_later: set[Register | int] = set()
    for operation in reversed(operations):
        for place, register in enumerate(operation.results):
            if register == ZERO:
                operation.results[place] = _SINK
            elif register in read_later:
                spare = Register(register.file, _FIRST_SPARE + len(moves))
                operation.results[place] = spare
                move = OPCODES["mov" if register.file == "r" else "vmov"]
                moves.append(_Operation(move, [register], [spare]))
        read_later.update(operation.inputs)
    return operations + moves


def _flatten(operations: list[_Operation], vector_bytes: int) -> list[int]:
    steps = []
    for operation in operations:
        steps.append(HANDLERS[operation.opcode])
        steps += [
            IMMEDIATE + each if isinstance(each, int) else register_offset(each, vector_bytes)
            for each in (*operation.results, *operation.inputs)
        ]
    return steps
