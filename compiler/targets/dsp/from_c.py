"""A compiled model as part of a C program for the DSP: its header, and its unit to link."""

from dataclasses import replace

from rowcast.intrinsics.assembly import Label, Unit
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.signature import SELECTOR, Signature
from rowcast.targets.c_names import c_type, describe, entries_of, identifiers

_RUN = "model_run"
_TEMPLATE = """\
/* Written by rowcast, for the DSP. Compile the program that includes it with clang and
 * `rowcast llc -c`, and link both with `rowcast as model.o program.o`. */
#ifndef MODEL_H
#define MODEL_H

#include <stdint.h>

#define MODEL_VECTOR_BYTES {vector_bytes}
{tensors}
/* The tensors have fixed places in DRAM. */
{arrays}

/* Runs the model once. A check that fails stops the whole program. */
void {run}(void);
{entries}
#endif
"""


def c_header(signature: Signature, machine: Machine) -> str:
    ports = identifiers("in", signature.inputs) | identifiers("out", signature.outputs)
    functions = []
    for ending, own in entries_of(signature).items():
        sizes = [
            word
            for word, port in ports.items()
            if port.bounds and port.name.startswith(own) and port in signature.inputs
        ]
        lines = [f"    model_{word}[0] = {word};\n" for word in sizes]
        if own:
            lines.append(f"    model_in_{SELECTOR}[0] = {signature.models.index(own[:-1])};\n")
        parameters = ", ".join(f"int32_t {word}" for word in sizes) or "void"
        head = f"static inline void model_{ending}({parameters})"
        functions.append(f"\n{head} {{\n{''.join(lines)}    {_RUN}();\n}}\n")
    return _TEMPLATE.format(
        vector_bytes=machine.vector_bytes,
        tensors="".join(describe(f"MODEL_{word.upper()}", port) for word, port in ports.items()),
        arrays="\n".join(
            f'extern {c_type(port)} model_{word}[] __asm__("{port.symbol}");'
            for word, port in ports.items()
        ),
        run=_RUN,
        entries="".join(functions),
    )


def as_callee(model: Unit) -> Unit:
    """The model gives up the name `main`, and shows its ports."""
    assert model.signature is not None
    entry = model.signature.entry
    text = [Label(_RUN) if item == Label(entry) else item for item in model.text]
    exports = {_RUN, *(port.symbol for port in model.signature.ports)}
    return replace(model, text=text, exports=exports)
