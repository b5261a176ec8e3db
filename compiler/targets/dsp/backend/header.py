"""The C header of the machine's intrinsics, made from the instruction table."""

from pathlib import Path

from rowcast.intrinsics.opcode import Effect, Opcode, OperandKind
from rowcast.intrinsics.table import SECTIONS

INCLUDE = Path(__file__).parent / "include"
CLANG_FLAGS = (
    "--target=i386",
    "-O2",
    "-ffreestanding",
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-S",
    "-emit-llvm",
)
"""Clang's i386 convention is the 32-bit one that passes vectors of any size by value."""

_PREAMBLE = f"""\
/* The intrinsics of rowcast's DSP, for C. Generated from the instruction table.
 *
 *     clang {" ".join(CLANG_FLAGS)} kernel.c
 *     rowcast llc kernel.ll
 *
 * A vector is DSP_LANES words, whatever it holds. For a machine that does not have 64 lanes, define
 * DSP_LANES. A mask is a vector of 0 and 0xFF bytes here, and a mask register once compiled.
 */
#ifndef ROWCAST_DSP_H
#define ROWCAST_DSP_H

#ifndef DSP_LANES
#define DSP_LANES 64
#endif
#define DSP_VECTOR_BYTES (4 * DSP_LANES)

typedef int dsp_vector __attribute__((vector_size(DSP_VECTOR_BYTES)));
typedef dsp_vector dsp_mask;
typedef struct {{ dsp_vector even, odd; }} dsp_pair;

/* For variables. One that names no memory goes to SRAM, unless it would fill half of that. */
#define DSP_ALIGNED __attribute__((aligned(DSP_VECTOR_BYTES)))
#define DSP_SRAM __attribute__((section(".sram.data")))
#define DSP_DRAM __attribute__((section(".dram.data")))

#define DSP_INTRINSIC(name, ...) __asm__("llvm.dsp." name) __attribute__((nothrow, __VA_ARGS__))
"""
_ATTRIBUTES = {Effect.NONE: "const", Effect.LOAD: "pure", Effect.TRAP: "noreturn"}


def render() -> str:
    lines = [_PREAMBLE]
    for title, opcodes in SECTIONS.items():
        lines += [f"/* {title} */", *(_prototype(each) for each in opcodes if each.intrinsic), ""]
    return "\n".join([*lines, "#endif", ""])


def _prototype(opcode: Opcode) -> str:
    results = [_type(opcode, kind) for kind in opcode.results]
    result = "dsp_pair" if len(results) > 1 else "".join(results) or "void"
    parameters = [_type(opcode, kind) for kind in opcode.inputs]
    if opcode.effect is Effect.DMA:
        parameters[:2] = ["void *", "const void *"]
    name, attribute = opcode.name.replace(".", "_"), _ATTRIBUTES.get(opcode.effect, "leaf")
    attribute = "leaf" if opcode.sets_overflow else attribute
    suffix = f'DSP_INTRINSIC("{opcode.name}", {attribute})'
    return f"{result} dsp_{name}({', '.join(parameters) or 'void'}) {suffix};"


def _type(opcode: Opcode, kind: OperandKind) -> str:
    if kind is OperandKind.ADDRESS:
        return "const void *" if opcode.effect is Effect.LOAD else "void *"
    scalar = "float" if opcode.element == "f32" else "int"
    return {OperandKind.VECTOR: "dsp_vector", OperandKind.MASK: "dsp_mask"}.get(kind, scalar)
