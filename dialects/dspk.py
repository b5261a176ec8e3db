"""The `dspk` dialect: kernels over buffers, and the steps of @main that run them.

A kernel is a `func.func` of pointers. Its attributes `dspk.parallel` and `dspk.reduced` give the
extents of its loops, and its body is one point of that loop nest, in `dsp` ops on rank-0 tensors.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rowcast.dialects import irdl
from rowcast.dialects.dsp import AttributeKind

POINTER, SCALAR, ELEMENT, BUFFER = "!llvm.ptr", "i32", "tensor<T>", "memref<NxT>"
_CONSTRAINTS = {
    POINTER: "irdl.is !llvm.ptr",
    SCALAR: "irdl.is i32",
    ELEMENT: 'irdl.base "!builtin.tensor"',
    BUFFER: 'irdl.base "!builtin.memref"',
}


@dataclass(frozen=True)
class KernelOp:
    name: str
    summary: str
    operands: Mapping[str, str]
    result: str | None = None
    attributes: Mapping[str, AttributeKind] = field(default_factory=dict)


OPS = (
    KernelOp(
        "read",
        "The element at the sum of each loop's index times its stride.",
        {"base": POINTER},
        ELEMENT,
        {"strides": AttributeKind.INTS},
    ),
    KernelOp(
        "write",
        "Stores the kernel's result, at an address found as for `read`.",
        {"value": ELEMENT, "base": POINTER},
        attributes={"strides": AttributeKind.INTS},
    ),
    KernelOp(
        "lookup",
        "The base moved by `stride` elements for each unit of a run-time index.",
        {"base": POINTER, "index": ELEMENT},
        POINTER,
        {"stride": AttributeKind.INT},
    ),
    KernelOp(
        "accumulate",
        "The term combined over the reduced loops by the `dsp` op named `kind`.",
        {"term": ELEMENT},
        ELEMENT,
        {"kind": AttributeKind.STRING},
    ),
    KernelOp(
        "dot",
        "The sum of the products of the narrow `elements` that two 32-bit words hold.",
        {"left": ELEMENT, "right": ELEMENT},
        ELEMENT,
        {"elements": AttributeKind.STRING},
    ),
    KernelOp(
        "at",
        "The address `offset` bytes into a buffer.",
        {"buffer": BUFFER},
        POINTER,
        {"offset": AttributeKind.INT},
    ),
    KernelOp(
        "step",
        "The base moved by `bytes` for each unit of a scalar.",
        {"base": POINTER, "count": SCALAR},
        POINTER,
        {"bytes": AttributeKind.INT},
    ),
    KernelOp("fetch", "Reads an i32 from memory.", {"address": POINTER}, SCALAR),
    KernelOp("put", "Writes an i32 to memory.", {"value": SCALAR, "address": POINTER}),
    KernelOp(
        "transfer",
        "Queues a DMA of runs of `run` bytes over strided dimensions, and gives its ticket.",
        {"target": POINTER, "source": POINTER},
        SCALAR,
        {
            "run": AttributeKind.INT,
            "counts": AttributeKind.INTS,
            "target_steps": AttributeKind.INTS,
            "source_steps": AttributeKind.INTS,
        },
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
    results = {"result": op.result} if op.result else {}
    constraints = {name: _CONSTRAINTS[kind] for name, kind in {**op.operands, **results}.items()}
    constraints |= {name: kind.value for name, kind in op.attributes.items()}
    operands, given = ({name: name for name in names} for names in (op.operands, results))
    return irdl.operation(op.name, constraints, operands, given, op.attributes)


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
