"""The C header of a native object."""

from collections.abc import Mapping

from rowcast.intrinsics.native_object import MISALIGNED, WRONG_VECTOR_LENGTH
from rowcast.intrinsics.signature import SELECTOR, Signature
from rowcast.targets.c_names import c_type, describe, entries_of, identifiers, literal
from rowcast.targets.native.description import Description

_TEMPLATE = """\
/* Written by rowcast, for {triple} ({cpu}). Link with the object, and {libraries}. */
#ifndef {prefix}_H
#define {prefix}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Scratch memory for one call. {alignment_rule} */
#define {prefix}_WORKSPACE_BYTES {workspace}
#define {prefix}_ALIGNMENT {alignment}
{sizes}{tensors}{state}
/* Runs the model once. Tensors are dense and row-major, and no output may overlap an argument.
 * Calls with their own outputs, state and workspace may run at the same time.
 * Returns 0, or a code for {name}_error. */
int {name}_run(
    {parameters});

/* The same, with the arguments in an array. */
int {name}_call(void *const *arguments);
{entries}
static inline const char *{name}_error(int code) {{
    switch (code) {{
{errors}
    default: return "unknown code";
    }}
}}

#ifdef __cplusplus
}}
#endif

#endif
"""
_STATE = """
/* What the model keeps between calls. {name}_reset gives it its first value, and returns 0. */
#define {prefix}_STATE_BYTES {size}
int {name}_reset(void *state);
"""


_SIZES = """
/* Flash holds the code and the weights. RAM is the sum of all the arguments. The stack does not
 * count what the C library's functions take. */
#define {prefix}_FLASH_BYTES {flash}
#define {prefix}_RAM_BYTES {ram}
#define {prefix}_STACK_BYTES {stack}
"""


_ENTRY = """
/* Runs one model, with its true sizes as plain integers. */
static inline int {function}(
    {parameters}) {{
    union {{ int32_t value; char room[{alignment}]; }}
        __attribute__((aligned({alignment}))) cells[{count}];
    int status;
{before}
    status = {name}_run(
        {arguments});
{after}    return status;
}}
"""


def c_header(
    signature: Signature, description: Description, sizes: Mapping[str, int] | None = None
) -> str:
    """`sizes` has the flash, RAM and stack of firmware."""
    name, prefix, processor = description.name, description.name.upper(), description.processor
    inputs, outputs = identifiers("in", signature.inputs), identifiers("out", signature.outputs)
    parameters = [f"const {c_type(port)} *{word}" for word, port in inputs.items()]
    parameters += [f"{c_type(port)} *{word}" for word, port in outputs.items()]
    parameters += ["void *state"] * bool(signature.state) + ["void *workspace"]
    errors = {0: "no error", **signature.traps}
    if processor.sve_bits:
        errors[WRONG_VECTOR_LENGTH] = f"needs SVE vectors of exactly {processor.sve_bits} bits"
    libraries = "-lm -pthread" if description.threads > 1 else "-lm"
    rule = f"Any alignment of 4 works, and {prefix}_ALIGNMENT is the fastest."
    if sizes:
        libraries, rule = "memcpy and memset", f"Every argument needs {prefix}_ALIGNMENT."
        errors[MISALIGNED] = f"an argument is not aligned to {description.alignment} bytes"
    state = _STATE.format(name=name, prefix=prefix, size=description.state_bytes)
    return _TEMPLATE.format(
        name=name,
        prefix=prefix,
        triple=processor.triple,
        cpu=processor.cpu,
        libraries=libraries,
        alignment=description.alignment,
        alignment_rule=rule,
        sizes=_SIZES.format(prefix=prefix, **sizes) if sizes else "",
        workspace=description.workspace_bytes,
        tensors="".join(
            describe(f"{prefix}_{word.upper()}", port) for word, port in (inputs | outputs).items()
        ),
        state=state if signature.state else "",
        parameters=",\n    ".join(parameters),
        entries="".join(
            _entry(f"{name}_{ending}", signature, own, name)
            for ending, own in entries_of(signature).items()
        ),
        errors="\n".join(
            f"    case {code}: return {literal(text)};" for code, text in errors.items()
        ),
    )


def _entry(function: str, signature: Signature, own: str, name: str) -> str:
    """Every argument must be aligned, so each size passes through a cell of its own."""
    parameters, arguments, before, after = (list[str]() for _ in range(4))
    for side, ports in (("in", signature.inputs), ("out", signature.outputs)):
        for word, port in identifiers(side, ports).items():
            cell = f"cells[{len(before) + len(after)}].value"
            if own and port.name == SELECTOR:
                before.append(f"    {cell} = {signature.models.index(own[:-1])};")
            elif not port.name.startswith(own):
                arguments.append("0")
                continue
            elif not port.bounds:
                parameters.append(f"{'const ' * (side == 'in')}{c_type(port)} *{word}")
                arguments.append(word)
                continue
            elif side == "in":
                parameters.append(f"int32_t {word}")
                before.append(f"    {cell} = {word};")
            else:
                parameters.append(f"int32_t *{word}")
                after.append(f"    if (!status) *{word} = {cell};\n")
            arguments.append(f"&{cell}")
    memory = ["state"] * bool(signature.state) + ["workspace"]
    return _ENTRY.format(
        function=function,
        name=name,
        alignment=f"{name.upper()}_ALIGNMENT",
        count=max(len(before) + len(after), 1),
        parameters=",\n    ".join([*parameters, *(f"void *{each}" for each in memory)]),
        arguments=",\n        ".join([*arguments, *memory]),
        before="\n".join(before),
        after="".join(after),
    )
