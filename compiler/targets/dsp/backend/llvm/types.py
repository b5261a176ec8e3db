"""LLVM's types, and how a 32-bit little-endian machine lays them out."""

import functools
from dataclasses import dataclass

from rowcast.support.integers import ceil_div, power_of_two_from, round_up

POINTER_BYTES = 4


@dataclass(frozen=True, slots=True)
class Type:
    """`kind` is int, float, ptr, vector, array, struct, void or other."""

    kind: str
    text: str
    size: int = 0
    """Bytes from one element of an array of this type to the next."""
    align: int = 1
    bits: int = 0
    count: int = 0
    members: tuple["Type", ...] = ()
    """A struct's fields, or the one element type of a vector or an array."""
    offsets: tuple[int, ...] = ()

    def member(self, index: int) -> tuple["Type", int]:
        """The type and byte offset of a field or an element."""
        if self.kind == "struct":
            return self.members[index], self.offsets[index]
        return self.members[0], index * self.members[0].size


VOID = Type("void", "void")
POINTER = Type("ptr", "ptr", POINTER_BYTES, POINTER_BYTES, 32)
_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}


@functools.lru_cache(maxsize=256)
def primitive(word: str, wide_align: int = 4) -> Type | None:
    """The type that one word names, if it names one. 64-bit types align to `wide_align`."""
    if word[0] == "i" and word[1:].isdecimal():
        bits = int(word[1:])
        size = power_of_two_from(ceil_div(bits, 8) or 1)
        return Type("int", word, size, min(size, wide_align), bits)
    if word in _FLOAT_BITS:
        size = _FLOAT_BITS[word] // 8
        return Type("float", word, size, min(size, wide_align), _FLOAT_BITS[word])
    if word in ("metadata", "label", "token", "bfloat", "fp128", "x86_fp80", "ppc_fp128"):
        return Type("other", word)
    return {"void": VOID, "ptr": POINTER}.get(word)


def vector(count: int, element: Type) -> Type:
    bits = count * element.bits
    size = power_of_two_from(ceil_div(bits, 8) or 1)
    return Type("vector", f"<{count} x {element.text}>", size, size, bits, count, (element,))


def array(count: int, element: Type) -> Type:
    text = f"[{count} x {element.text}]"
    return Type("array", text, count * element.size, element.align, 0, count, (element,))


def struct(members: list[Type], packed: bool) -> Type:
    offsets, end, align = [], 0, 1
    for member in members:
        member_align = 1 if packed else member.align
        offsets.append(round_up(end, member_align))
        end = offsets[-1] + member.size
        align = max(align, member_align)
    text = "{ " + ", ".join(member.text for member in members)[:200] + " }"
    size = round_up(end, align)
    return Type("struct", text, size, align, 0, len(members), tuple(members), tuple(offsets))
