"""A second, plain reading of docs/machine.md, which the native simulator must agree with.

It shares no method with the simulator. It runs bundles that were never encoded, sorts instructions
by their names, keeps a bundle's writes aside until its end, and moves a transfer's bytes only when
the transfer is over. It checks neither slots nor the stack, so it cannot vouch for those two traps.
"""

import operator
import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from rowcast.intrinsics.assembly import LINK, STACK_POINTER, ZERO, Address, M, R, Register, V
from rowcast.intrinsics.machine import DRAM_BASE, SRAM_BASE
from tests.machine.reference_values import compute

EXIT = 2**32 - 1
LATENCIES = {
    r"v?load.*": "load",
    r"div|divu|rem|remu|fdiv|fsqrt": "divide",
    r"mul.*": "multiply",
    r"[fv](recip|rsqrt).*": "estimate",
    r"v(sum|maxall|minall).*": "reduce",
    r"vsplat.*|vperm.*|vextract.*|mfirst": "permute",
    r"vfm..\.10.*|vmac\.16|vmulh?\.32": "vector_multiply",
    r"f(add|sub|mul|mac|msb)|v(add|sub)\.[24]0|vfm.*": "float",
    r"[fv](cvt|round|floor|ceil|trunc|widen|narrow).*": "float",
    r"v.*|m(and|or|xor|not|mov)": "vector_integer",
    r".*": "integer",
}


class Trapped(Exception):
    pass


@dataclass
class Transfer:
    end: int
    runs: list
    """Pairs of arrays: the address of each byte written, and of each byte read."""


@cache
def latency_class(name):
    return next(kind for pattern, kind in LATENCIES.items() if re.fullmatch(pattern, name))


def word(number):
    return np.array([number % 2**32], "<u4").view(np.uint8)


def unsigned(value):
    return int(value.view("<u4")[0])


def signed(value):
    return int(value.view("<i4")[0])


class Reference:
    def __init__(self, machine, bundles, labels, dram_bytes):
        self.machine, self.bundles, self.labels = machine, bundles, labels
        self.registers = {each: word(0) for each in R}
        self.registers |= {each: np.zeros(machine.vector_bytes, np.uint8) for each in (*V, *M)}
        self.sram = np.zeros(machine.sram_bytes, np.uint8)
        self.dram = np.zeros(dram_bytes, np.uint8)
        self.ready, self.divider_free = {}, 0
        self.loops = [[0, 0], [0, 0]]
        self.transfers, self.unfinished = [], []
        self.pc = self.now = 0
        self.overflow, self.overflow_ready = False, 0

    def run(self):
        self.registers[LINK] = word(EXIT)
        self.registers[STACK_POINTER] = word(SRAM_BASE + self.machine.sram_bytes)
        while self.pc != EXIT:
            self.issue(self.bundles[self.pc])
        self.now = max([self.now, *(transfer.end for transfer in self.transfers)])
        self.finish_transfers()
        return self.now

    def value(self, operand):
        if isinstance(operand, Register):
            return self.registers[operand]
        if isinstance(operand, Address):
            return word(unsigned(self.value(operand.base)) + operand.offset)
        return word(operand if isinstance(operand, int) else self.labels[operand.name])

    def issue(self, bundle):
        machine = self.machine
        self.wait_until_ready(bundle)
        self.finish_transfers()
        self.writes, self.stores, self.queued = [], [], []
        self.stop, self.target = 0, None
        self.overflow_before = self.overflow
        self.overflow &= all(each.opcode.name != "overflow" for each in bundle.instructions)
        for instruction in bundle.instructions:
            self.carry_out(instruction)
        for addresses, content in self.stores:
            self.poke(addresses, content)
        for description in self.queued:
            self.queue(*description)

        self.now += self.stop
        for register, value, kind in self.writes:
            done = self.now + getattr(machine.latencies, kind)
            if kind == "divide":
                self.divider_free = done
            if register != ZERO:
                padding = len(self.registers[register]) - len(value)
                self.registers[register] = np.concatenate([value, np.zeros(padding, np.uint8)])
                self.ready[register] = max(self.ready.get(register, 0), done)
        names = [instruction.opcode.name for instruction in bundle.instructions]
        if any(name.endswith(".o") for name in names):
            self.overflow_ready = self.now + machine.latencies.float
        paid = [name for name in names if not name.startswith("loop")]
        self.now += len(paid) if machine.serial and names else 1
        self.advance(bundle)

    def advance(self, bundle):
        if self.target is not None:
            self.now += self.machine.branch_penalty
            self.pc = self.target
            return
        for level in sorted(bundle.ends_loops):
            if self.loops[level][1] > 1:
                self.loops[level][1] -= 1
                self.pc = self.loops[level][0]
                return
        self.pc += 1

    def wait_until_ready(self, bundle):
        moments, queueing = [self.now], 0
        for instruction in bundle.instructions:
            name = instruction.opcode.name
            moments += [self.ready.get(register, 0) for register in instruction.reads()]
            if latency_class(name) == "divide":
                moments.append(self.divider_free)
            if name == "overflow":
                moments.append(self.overflow_ready)
            if name == "dma.wait" and (ticket := unsigned(self.value(instruction.operands[0]))):
                if ticket > len(self.transfers):
                    raise Trapped
                moments.append(self.transfers[ticket - 1].end)
            queueing += re.fullmatch(r"dma\..d", name) is not None
        self.now = max(moments)
        room = max(self.machine.dma.queue - queueing, 0)
        while queueing and sum(each.end > self.now for each in self.unfinished) > room:
            self.now += 1

    def carry_out(self, instruction):
        name, split = instruction.opcode.name, len(instruction.opcode.results)
        targets = instruction.operands[:split]
        inputs = [self.value(operand) for operand in instruction.operands[split:]]
        results = []
        if "load" in name:
            results = [self.load(name, *inputs)]
        elif "store" in name:
            addresses, enabled = self.access(name, *inputs[1:], store=True)
            self.stores.append((addresses[enabled], inputs[0][: len(enabled)][enabled]))
        elif re.fullmatch(r"dma\..d", name):
            self.queued.append(inputs + [word(1), word(0), word(0)] * (3 - int(name[4])))
            results = [word(len(self.transfers) + len(self.queued))]
        elif name == "overflow":
            results, self.overflow_before = [word(self.overflow_before)], False
        elif name.endswith(".o"):
            results = compute(name, inputs, self.machine.vector_bytes)
            finite = np.isfinite([each.view("<f2" if "mac" in name else "<f4") for each in inputs])
            self.overflow |= bool((np.isinf(results[0].view("<f2")) & finite.all(0)).any())
        elif targets:
            results = compute(name, inputs, self.machine.vector_bytes)
        elif name != "dma.wait":
            self.control(name, inputs)
        for target, result in zip(targets, results, strict=True):
            self.writes.append((target, result, latency_class(name)))
        for operand in instruction.operands:
            if isinstance(operand, Address) and operand.step != 0:
                total = unsigned(self.value(operand.base)) + unsigned(self.value(operand.step))
                self.writes.append((operand.base, word(total), "integer"))

    def control(self, name, inputs):
        if name == "trap":
            raise Trapped
        if name.startswith("loop"):
            self.loops[int(name[4])] = [unsigned(value) for value in inputs]
        elif name == "ret":
            self.target = unsigned(self.registers[LINK])
        elif name in ("jump", "call"):
            self.target = unsigned(inputs[0])
            self.writes += [(LINK, word(self.pc + 1), "integer")] * (name == "call")
        else:
            left, right = map(unsigned if name.endswith("u") else signed, inputs[:2])
            if getattr(operator, name[1:3])(left, right):
                self.target = unsigned(inputs[2])

    def load(self, name, address, mask=None):
        addresses, enabled = self.access(name, address, mask)
        content = np.zeros(len(addresses), np.uint8)
        content[enabled] = self.peek(addresses[enabled])
        if name.startswith("vloadr"):
            return np.tile(content, self.machine.vector_bytes // len(content))
        if name.startswith("load.s"):
            return word(int.from_bytes(content.tobytes(), "little", signed=True))
        return content

    def access(self, name, address, mask=None, store=False):
        """The address of each byte, and which of them the mask enables."""
        machine, (stem, suffix) = self.machine, name.split(".")
        whole = stem[0] == "v" and stem != "vloadr"
        size = machine.vector_bytes if whole else int(suffix.lstrip("su")) // 8
        if unsigned(address) % size and "u" not in stem and not machine.flat_memory:
            raise Trapped
        addresses = unsigned(address) + np.arange(size)
        enabled = np.ones(size, bool) if mask is None else mask != 0
        touched = addresses[enabled]
        self.peek(touched)
        for transfer in self.unfinished:
            for written, read in transfer.runs:
                for run in (written, read)[: 1 + store]:
                    if ((run[0] <= touched) & (touched <= run[-1])).any():
                        raise Trapped
        if len(touched) and touched[0] >= DRAM_BASE and not machine.flat_memory:
            self.stop += machine.dram.latency + -(-len(touched) // machine.dram.bytes_per_cycle)
        return addresses, enabled

    def memory_of(self, addresses):
        for memory, base in ((self.sram, SRAM_BASE), (self.dram, DRAM_BASE)):
            if ((base <= addresses) & (addresses < base + len(memory))).all():
                return memory, addresses - base
        raise Trapped

    def peek(self, addresses):
        memory, offsets = self.memory_of(addresses)
        return memory[offsets]

    def poke(self, addresses, content):
        memory, offsets = self.memory_of(addresses)
        memory[offsets] = content

    def queue(self, destination, source, size, rows, *rest):
        to_row, from_row, planes, to_plane, from_plane = map(signed, rest)
        run, dma = np.arange(unsigned(size)), self.machine.dma
        runs = [
            (
                unsigned(destination) + plane * to_plane + row * to_row + run,
                unsigned(source) + plane * from_plane + row * from_row + run,
            )
            for plane in range(planes if len(run) else 0)
            for row in range(unsigned(rows))
        ]
        for sides in runs:
            in_dram = [self.memory_of(side)[0] is self.dram for side in sides]
            if all(in_dram) and not self.machine.flat_memory:
                raise Trapped
        start = max([self.now + dma.latency, *(each.end for each in self.transfers[-1:])])
        transfer = Transfer(start + len(runs) * -(-len(run) // dma.bytes_per_cycle), runs)
        self.transfers.append(transfer)
        self.unfinished.append(transfer)

    def finish_transfers(self):
        while self.unfinished and self.unfinished[0].end <= self.now:
            for written, read in self.unfinished.pop(0).runs:
                self.poke(written, self.peek(read))
