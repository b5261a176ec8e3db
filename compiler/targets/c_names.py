"""How a C header names and describes a program's ports."""

import math
import re

from rowcast.intrinsics.signature import Port, Signature

_C_TYPES = {"float32": "float", "float64": "double", "float16": "uint16_t", "bool": "uint8_t"}
_REMARKS = {"float16": ", as its bits", "bool": ", as a byte that is 0 or 1"}
_LONGEST_IDENTIFIER = 40


def identifiers(side: str, ports: tuple[Port, ...]) -> dict[str, Port]:
    """A name in C for each port. Those that would clash are numbered."""
    named: dict[str, Port] = {}
    for number, port in enumerate(ports):
        words = re.findall("[a-z0-9]+", port.name.lower()[:_LONGEST_IDENTIFIER])
        word = "_".join([side, *(words or [str(number)])])
        while word in named:
            word += f"_{number}"
        named[word] = port
    return named


def describe(macro: str, port: Port) -> str:
    remark = _REMARKS.get(port.storage, "")
    if any(port.sizes):
        remark += ", always laid out so; the true elements come first along each axis"
    if port.bounds:
        remark += f", from {port.bounds[0]} to {port.bounds[1]}"
    return (
        f"\n/* {port.storage}{list(port.shape)}{remark} */\n"
        f"#define {macro}_NAME {literal(port.name)}\n"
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


def c_type(port: Port) -> str:
    return _C_TYPES.get(port.storage, f"{port.storage}_t")


def literal(text: str) -> str:
    """A string literal of the text's UTF-8. `?` is escaped because of trigraphs."""
    spelled = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="backslashreplace")
    )
    return f'"{"".join(spelled)}"'


def entries_of(signature: Signature) -> dict[str, str]:
    """The ending of each model's function, and the beginning of its ports' names."""
    if signature.models:
        return {f"{model}_run": f"{model}/" for model in signature.models}
    return {"run_sized": ""} if any(port.bounds for port in signature.ports) else {}
