"""Random machines and random programs, dense in dependences, which end or trap."""

import numpy as np

from rowcast.intrinsics.assembly import (
    LINK,
    Address,
    Bundle,
    Instruction,
    Label,
    M,
    R,
    Symbol,
    Unit,
    V,
)
from rowcast.intrinsics.machine import DRAM_BASE, SRAM_BASE
from rowcast.intrinsics.opcode import Effect, OperandKind
from rowcast.intrinsics.rules import broken_rule
from rowcast.intrinsics.table import OPCODES
from tests.machine.support import DSP, IDEAL, changed

MEMORY_BYTES = 1 << 17
DATA = {
    OperandKind.REGISTER: R[:6],
    OperandKind.SCALAR: R[:6],
    OperandKind.VECTOR: V[:5],
    OperandKind.MASK: M[:3],
}
NEAR, FAR, STEP, TICKET, SAVED_LINK = R[6:11]
DESCRIPTION = R[11:20]
COMPUTING, MEMORY, BRANCHES = (
    [opcode for opcode in OPCODES.values() if opcode.effect in effects]
    for effects in ([Effect.NONE, Effect.FLAG], [Effect.LOAD, Effect.STORE], [Effect.BRANCH])
)


def random_machine(random, widths):
    def figures(table, low, high):
        return {key: random.randint(low, high) for key in DSP.to_dict()[table]}

    size = {"vector_bits": random.choice(widths), "sram_bytes": MEMORY_BYTES}
    if random.random() < 0.5:
        return changed(random.choice([DSP, DSP, IDEAL]), **size)
    return changed(
        **size,
        branch_penalty=random.randint(0, 5),
        slots=figures("slots", 1, 3),
        latencies=figures("latencies", 1, 9),
        dram=figures("dram", 1, 40),
        dma=figures("dma", 1, 60) | {"queue": random.randint(1, 3)},
    )


def awkward_bytes(random, size):
    """Random bits, mixed with ordinary floats, small integers and the edges of each type."""
    words = size // 4
    edges = [0, 1, 31, 32, 33, 127, 128, 255, 256, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
    edges += [0x7F800000, 0xFF800000, 0x7FC00000, 0x7F800001, 0x7FFFFFFF, 0x00800000, 0x7F7FFFFF]
    edges += [0x4F000000, 0xCF000000, 0x4F800000, 0x477FF000, 0x7C00FC00, 0x7BFF0001, 0x80008000]
    kinds = [
        random.integers(0, 2**32, words, dtype=np.uint32),
        random.normal(size=words).astype(np.float32).view(np.uint32),
        (random.integers(-9, 9, words) / 2).astype(np.float32).view(np.uint32),
        random.normal(size=2 * words).astype(np.float16).view(np.uint32),
        random.integers(-3, 40, words).astype(np.uint32),
        random.choice(np.array(edges, np.uint32), words),
    ]
    return np.choose(random.integers(len(kinds), size=words), kinds).view(np.uint8)


def instruction(name, *operands):
    return Instruction(OPCODES[name], operands)


class Generator:
    def __init__(self, random, machine):
        self.random, self.machine = random, machine
        self.text, self.labels = [], 0
        self.reach = random.choice([4, 30, 100])
        """How many vectors apart addresses may lie. The fewer, the more hazards."""

    def program(self):
        middle = MEMORY_BYTES // 2
        self.text.append(Label("main"))
        values = {NEAR: SRAM_BASE + middle, FAR: DRAM_BASE + middle, TICKET: 0, SAVED_LINK: LINK}
        for register, value in (values | {STEP: -self.machine.vector_bytes}).items():
            self.text.append(Bundle([instruction("mov", register, value)]))
        for _ in range(10):
            self.statement(level=1)
        self.bundle(instruction("mov", LINK, SAVED_LINK))
        self.bundle(instruction("ret"))
        self.text.append(Label("leaf"))
        self.bundle()
        self.bundle(instruction("ret"))
        return Unit(self.text)

    def label(self):
        self.labels += 1
        return f".L{self.labels}"

    def statement(self, level):
        kind = self.random.choice(["plain"] * 4 + ["loop", "branch", "call", "dma", "dma", "wait"])
        if kind == "loop" and level >= 0:
            self.loop(level)
        elif kind == "branch":
            self.branch()
        elif kind == "call":
            self.bundle(instruction("call", Symbol("leaf")))
        elif kind == "dma":
            self.transfer()
        elif kind == "wait":
            self.bundle(instruction("dma.wait", self.random.choice([TICKET] * 30 + [0, 1, 2])))
        else:
            self.bundle()
            self.bundle()

    def loop(self, level):
        start = self.label()
        self.bundle(instruction(f"loop{level}", Symbol(start), self.random.randint(0, 3)))
        self.text.append(Label(start))
        for _ in range(self.random.randint(0, 3)):
            self.statement(level - 1)
        last = self.text[-1]
        if isinstance(last, Bundle) and last.ends_loops == (0,) and level == 1:
            last.ends_loops = (0, 1)
        elif self.random.random() < 0.2:
            self.branch(ends=(level,))
        else:
            self.bundle(ends=(level,))

    def branch(self, ends=()):
        opcode, target = self.random.choice(BRANCHES), self.label()
        operands = [*map(self.input, opcode.inputs[:-1]), Symbol(target)]
        self.bundle(Instruction(opcode, tuple(operands)), ends=ends)
        self.bundle()
        self.text.append(Label(target))

    def transfer(self):
        random, width = self.random, self.machine.vector_bytes
        bases = random.choice([(SRAM_BASE, DRAM_BASE), (DRAM_BASE, SRAM_BASE), (SRAM_BASE,) * 2])
        spread = self.reach * width
        values = [base + MEMORY_BYTES // 2 + random.randint(-spread, spread) for base in bases]
        values.append(random.choice([0, 1, 4, 33, width, width + 5]))
        dimensions = random.randint(1, 3)
        for _ in range(dimensions - 1):
            steps = [random.choice([0, 7, -40, width, -2 * width, 3 * width]) for _ in range(2)]
            values += [random.choice([0, 1, 2, 2, 3, 3]), *steps]
        for register, value in zip(DESCRIPTION, values, strict=False):
            self.text.append(Bundle([instruction("mov", register, value)]))
        name, registers = f"dma.{dimensions}d", DESCRIPTION[: len(values)]
        for _ in range(random.choice([1, 1, 3])):
            twice = [instruction(name, R[0], *registers)] * (random.random() < 0.2)
            self.bundle(instruction(name, TICKET, *registers), *twice)

    def bundle(self, *wanted, ends=()):
        bundle = Bundle([], ends)
        fillers = [self.filler() for _ in range(self.random.randint(0, 6))]
        for candidate in [*wanted, *fillers]:
            place = self.random.randint(0, len(bundle.instructions))
            bundle.instructions.insert(place, candidate)
            if broken_rule(bundle, self.machine):
                del bundle.instructions[place]
        self.text.append(bundle)

    def filler(self):
        opcode = self.random.choice(MEMORY if self.random.random() < 0.3 else COMPUTING)
        results = [self.random.choice(DATA[kind]) for kind in opcode.results]
        inputs = [self.input(kind, opcode) for kind in opcode.inputs]
        return Instruction(opcode, (*results, *inputs))

    def input(self, kind, opcode=None):
        random = self.random
        if kind is OperandKind.ADDRESS:
            return self.address(opcode)
        if kind is OperandKind.SCALAR and random.random() < 0.3:
            return random.choice([random.randint(-4, 300), random.getrandbits(32)])
        return random.choice(DATA[kind])

    def address(self, opcode):
        random, width = self.random, self.machine.vector_bytes
        unit = 1 if opcode.unaligned or random.random() < 0.003 else opcode.access_bytes or width
        offset = random.randint(-self.reach * width, self.reach * width) // unit * unit
        if random.random() < 0.003:
            return Address(R[0], SRAM_BASE + random.choice([0, MEMORY_BYTES]) + offset % width - 64)
        step = random.choice([0, 0, 0, width, STEP])
        return Address(random.choice([NEAR] * 5 + [FAR]), offset, step)
