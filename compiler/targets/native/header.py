"""The C header of a native object."""

import math
import re
from collections.abc import Mapping

from rowcast.intrinsics.native_object import MISALIGNED, WRONG_VECTOR_LENGTH
from rowcast.intrinsics.signature import Port, Signature
from rowcast.targets.native.description import Description

_C_TYPES = {"float32": "float", "float16": "uint16_t", "bool": "uint8_t"}
_REMARKS = {"float16": ", as its bits", "bool": ", as a byte that is 0 or 1"}
_LONGEST_IDENTIFIER = 40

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


def c_header(
    signature: Signature, description: Description, sizes: Mapping[str, int] | None = None
) -> str:
    """`sizes` has the flash, RAM and stack of firmware."""
    name, prefix, processor = description.name, description.name.upper(), description.processor
    inputs, outputs = _identifiers("in", signature.inputs), _identifiers("out", signature.outputs)
    parameters = [f"const {_c_type(port)} *{word}" for word, port in inputs.items()]
    parameters += [f"{_c_type(port)} *{word}" for word, port in outputs.items()]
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
            _describe(f"{prefix}_{word.upper()}", port) for word, port in (inputs | outputs).items()
        ),
        state=state if signature.state else "",
        parameters=",\n    ".join(parameters),
        errors="\n".join(
            f"    case {code}: return {_literal(text)};" for code, text in errors.items()
        ),
    )


def _identifiers(side: str, ports: tuple[Port, ...]) -> dict[str, Port]:
    """A name in C for each port. Those that would clash are numbered."""
    named: dict[str, Port] = {}
    for number, port in enumerate(ports):
        words = re.findall("[a-z0-9]+", port.name.lower()[:_LONGEST_IDENTIFIER])
        word = "_".join([side, *(words or [str(number)])])
        while word in named:
            word += f"_{number}"
        named[word] = port
    return named


def _describe(macro: str, port: Port) -> str:
    return (
        f"\n/* {port.storage}{list(port.shape)}{_REMARKS.get(port.storage, '')} */\n"
        f"#define {macro}_NAME {_literal(port.name)}\n"
        f"#define {macro}_RANK {len(port.shape)}\n"
        f"#define {macro}_SHAPE {{{', '.join(map(str, port.shape or (1,)))}}}\n"
        f"#define {macro}_ELEMENTS {math.prod(port.shape)}\n"
    ) + _quantisation(macro, port)


def _quantisation(macro: str, port: Port) -> str:
    if port.scale is None:
        return ""
    return (
        f"#define {macro}_SCALE {port.scale:.8e}f\n#define {macro}_ZERO_POINT ({port.zero_point})\n"
    )


def _c_type(port: Port) -> str:
    return _C_TYPES.get(port.storage, f"{port.storage}_t")


def _literal(text: str) -> str:
    """A string literal of the text's UTF-8. `?` is escaped because of trigraphs."""
    spelled = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="backslashreplace")
    )
    return f'"{"".join(spelled)}"'
