"""Writes docs/reference/instructions.md from the instruction table."""

from string import ascii_lowercase

from rowcast.intrinsics.machine import Machine, load_machine
from rowcast.intrinsics.opcode import Opcode, OperandKind, Slot
from rowcast.intrinsics.table import FUNCTIONS, NUMBERS, SECTIONS

_SLOTS = {
    Slot.SCALAR: "scalar",
    Slot.BRANCH: "scalar, branch",
    Slot.DIVIDE: "scalar, divider",
    Slot.MEMORY: "memory",
    Slot.STORE: "memory, store",
    Slot.UNALIGNED_LOAD: "2 memory",
    Slot.UNALIGNED_STORE: "2 memory, store",
    Slot.MULTIPLY: "multiply",
    Slot.ALU: "ALU",
    Slot.EITHER_VECTOR: "multiply or ALU",
}
_INTRODUCTION = """\
# Instructions

Generated from `intrinsics/table.py`. [The machine](../machine.md) has the timing rules, and
[Assembly](../assembly.md) the syntax.

An instruction's results come first, then its inputs, which its meaning calls `a`, `b`, `c` and so
on. The inputs are read as elements of the type shown, and the meaning applies to each element. The
meaning of a store is what it writes, and that of a conditional branch is its condition. Latencies
are those of `dsp2048`. An instruction marked * is also the LLVM intrinsic `llvm.dsp.<name>`, with
the same inputs in the same order.

| operand | in assembly | in LLVM IR, with L lanes |
|---|---|---|
| `r` | a scalar register | `i32`, `float` or `ptr` |
| `x` | a scalar register, or a 32-bit number, symbol or label | `i32` or `float` |
| `v` | a vector register | `<L x i32>`, whatever it holds |
| `m` | a mask register, which has a bit for each byte of a vector | `<4L x i1>` |
| `[p]` | an address: `[r1 + 256] += r2` | `ptr` |

Suffixes name the elements: `.40` fp32, `.20` fp16, `.10` bytes, `.32` int32, `.u32` unsigned. Of
two types, the first is the result's. A comparison gives 0 or 1 in a scalar register, and in a mask
sets the bits of all its lane's bytes. A result that is narrower than its register is padded with
zeros. A floating result that is NaN is `0x7fc00000`, or `0x7e00` in fp16.

An instruction that ends in `.o` sets the sticky overflow flag if, in any lane, finite inputs give
an infinity. `overflow` waits for all such instructions of earlier bundles, reads the flag and
clears it. The flag is clear when a run starts.
"""


def render() -> str:
    machine = load_machine("dsp2048")
    lines = [_INTRODUCTION]
    for title, opcodes in SECTIONS.items():
        lines += [f"## {title}\n", "| number | instruction | slot | latency | type | meaning |"]
        lines += ["|---" * 6 + "|", *(_row(opcode, machine) for opcode in opcodes), ""]
    lines += ["## The words in a meaning\n", "| word | what it does |", "|---|---|"]
    lines += [f"| `{word}` | {text} |" for word, text in FUNCTIONS.items()]
    return "\n".join(lines) + "\n"


def _row(opcode: Opcode, machine: Machine) -> str:
    inputs = [
        "[p]" if kind is OperandKind.ADDRESS else f"{name}:{kind}"
        for name, kind in zip(ascii_lowercase, opcode.inputs, strict=False)
    ]
    spelling = f"{opcode.name} {', '.join([*opcode.results, *inputs])}".rstrip()
    cells = [
        f"{NUMBERS[opcode]:#x}",
        f"`{spelling}`" + " *" * opcode.intrinsic,
        _SLOTS[opcode.slot],
        str(machine.latency(opcode)) if opcode.results else "",
        opcode.element,
        "`" + opcode.meaning.replace("|", "\\|") + "`",
    ]
    return "| " + " | ".join(cells) + " |"
