"""The `dspv` dialect: one op for each intrinsic of the instruction table.

Its verifiers hold all the vectors of an op to one type, and all its masks to another.
"""

from rowcast.dialects import irdl
from rowcast.intrinsics.opcode import Opcode, OperandKind
from rowcast.intrinsics.table import INTRINSICS

_CONSTRAINTS = {
    "vector": 'irdl.base "!builtin.vector"',
    "mask": 'irdl.base "!builtin.vector"',
    "ptr": "irdl.is !llvm.ptr",
    "i32": "irdl.is i32",
    "float": "irdl.is f32",
}


def op_name(intrinsic: str) -> str:
    """IRDL allows no dots in a name, so `vfmac.40` is `dspv.vfmac_40`."""
    return "dspv." + intrinsic.replace(".", "_")


OPS: dict[str, Opcode] = {op_name(name): opcode for name, opcode in INTRINSICS.items()}
"""The instruction of each op."""


def _irdl_operation(name: str, opcode: Opcode) -> str:
    def constraints(kinds: tuple[OperandKind, ...], llvm_types: list[str]) -> list[str]:
        named = {OperandKind.VECTOR: "vector", OperandKind.MASK: "mask"}
        return [named.get(kind, spelt) for kind, spelt in zip(kinds, llvm_types, strict=True)]

    operands = constraints(opcode.inputs, opcode.llvm_arguments(1))
    results = constraints(opcode.results, opcode.llvm_results(1))
    return irdl.operation(
        name.removeprefix("dspv."),
        {kind: _CONSTRAINTS[kind] for kind in operands + results},
        {f"a{position}": kind for position, kind in enumerate(operands)},
        {f"r{position}": kind for position, kind in enumerate(results)},
    )


def irdl_text() -> str:
    """The dialect, in the form that `irdl.load_dialects` registers."""
    return irdl.dialect("dspv", (_irdl_operation(name, opcode) for name, opcode in OPS.items()))
