"""The `dspk` dialect: kernels over buffers, and the steps of @main that run them.

A kernel has the iterator types and the indexing maps of `linalg.generic`, which cannot serve here:
it has no place for the tail after a reduction, nor for a run-time index in the result's address.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rowcast.dialects import irdl
from rowcast.dialects.dsp import AttributeKind

SCALAR, ANY = "irdl.is i32", "irdl.any"
ELEMENT, BUFFER = 'irdl.base "!builtin.tensor"', 'irdl.base "!builtin.memref"'


@dataclass(frozen=True)
class KernelOp:
    """An operand whose name ends in `...` may be left out or repeated."""

    name: str
    summary: str
    operands: Mapping[str, str]
    result: str | None = None
    attributes: Mapping[str, AttributeKind] = field(default_factory=dict)
    has_region: bool = False


OPS = (
    KernelOp(
        "kernel",
        "A nest of loops of these `extents`, whose region is one point of it. The loops of type "
        "`parallel` come first, and those of type `reduction` go with a `dspk.accumulate`.",
        {},
        attributes={"extents": AttributeKind.INTS, "iterator_types": AttributeKind.ARRAY},
        has_region=True,
    ),
    KernelOp(
        "read",
        "The element at the place that `map` gives for the loops' indices. A run-time index is "
        "the map's symbol.",
        {"operand": BUFFER, "index...": ELEMENT},
        ELEMENT,
        {"map": AttributeKind.MAP},
    ),
    KernelOp(
        "write",
        "Stores the kernel's result, at a place found as for `read`.",
        {"value": ELEMENT, "operand": BUFFER, "index...": ELEMENT},
        attributes={"map": AttributeKind.MAP},
    ),
    KernelOp(
        "accumulate",
        "The term, combined over the reduction loops by the `dsp` op named `kind`. What uses it "
        "runs once for each result.",
        {"term": ELEMENT},
        ELEMENT,
        {"kind": AttributeKind.STRING},
    ),
    KernelOp(
        "dot",
        "The sum of the products of the narrow `elements` that two 32-bit words hold. Of "
        "narrow operands, it takes as many iterations of the last loop as fill a word.",
        {"left": ELEMENT, "right": ELEMENT},
        ELEMENT,
        {"elements": AttributeKind.STRING},
    ),
    KernelOp("saturate", "An i32, clamped to a narrower type.", {"value": ELEMENT}, ELEMENT),
    KernelOp(
        "view",
        "A strided memref, or a pointer, into a buffer. It starts at `offset` bytes, plus each "
        "count times its number of bytes in `steps`.",
        {"buffer": BUFFER, "counts...": SCALAR},
        ANY,
        {"offset": AttributeKind.INT, "steps": AttributeKind.INTS},
    ),
    KernelOp("load", "Reads an i32.", {"cell": BUFFER}, SCALAR),
    KernelOp("store", "Writes an i32.", {"value": SCALAR, "cell": BUFFER}),
    KernelOp(
        "transfer",
        "Queues a DMA between two views of bytes that have one shape, and gives its ticket.",
        {"source": BUFFER, "target": BUFFER},
        SCALAR,
    ),
    KernelOp("wait", "Waits for a transfer, and so for all before it.", {"ticket": SCALAR}),
    KernelOp(
        "trap",
        "Stops the program with a message.",
        {},
        attributes={"message": AttributeKind.STRING},
    ),
    KernelOp(
        "check_overflow",
        "Stops the program if a kernel since the last check overflowed fp16. With an empty "
        "message, it only clears the flag.",
        {},
        attributes={"message": AttributeKind.STRING},
    ),
)


def _irdl_operation(op: KernelOp) -> str:
    names = {name.removesuffix("..."): name for name in op.operands}
    results = {"result": op.result} if op.result else {}
    constraints = {short: op.operands[name] for short, name in names.items()} | results
    constraints |= {name: kind.value for name, kind in op.attributes.items()}
    repeated = [short for short, name in names.items() if short != name]
    operands, given = ({name: name for name in group} for group in (names, results))
    return irdl.operation(
        op.name, constraints, operands, given, op.attributes, repeated, op.has_region
    )


def irdl_text() -> str:
    """The dialect, in the form that `irdl.load_dialects` registers."""
    return irdl.dialect("dspk", map(_irdl_operation, OPS))


def render() -> str:
    """The table of ops in the manual."""
    rows = ["| op | operands | attributes | meaning |", "|---|---|---|---|"]
    for op in OPS:
        operands, attributes = (", ".join(names) for names in (op.operands, op.attributes))
        rows.append(f"| `dspk.{op.name}` | {operands} | {attributes} | {op.summary} |")
    return "\n".join(rows) + "\n"
