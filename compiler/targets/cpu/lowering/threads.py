"""Shares a large product out among POSIX threads, which last for that one kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from mlir import ir

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.passes.plan.nest import Nest
from rowcast.support.integers import ceil_div
from rowcast.targets.native.lowering.cutting import block_size, shortened, trips
from rowcast.targets.native.lowering.functions import (
    element_of,
    function,
    internal_function,
    pointers_from,
)

# Starting a thread and joining it takes about as long as a million multiply-accumulates.
_STEPS_WORTH_A_THREAD = 4_000_000
_UNEVENNESS_ALLOWED = 1.1
_DECLARATIONS = {
    "pthread_create": "(!llvm.ptr, !llvm.ptr, (!llvm.ptr) -> !llvm.ptr, !llvm.ptr) -> i32",
    "pthread_join": "(!llvm.ptr, !llvm.ptr) -> i32",
}


@dataclass(frozen=True)
class Share:
    nest: Nest
    offsets: tuple[int, ...]
    """In bytes, for each operand."""


def shares_of(nest: Nest, threads: int) -> list[Share]:
    """Cut the outermost loop that divides evenly. No sum is cut, so results do not change."""
    threads = min(threads, prod(nest.extents) // _STEPS_WORTH_A_THREAD)
    if threads < 2 or nest.accumulation is None or not nest.parallel:
        return [Share(nest, (0,) * len(nest.operands))]

    def size(loop: int) -> int:
        return ceil_div(trips(nest, loop), threads) * block_size(nest, loop)

    def largest_share(loop: int) -> float:
        return max(size(loop) / nest.extents[loop], _UNEVENNESS_ALLOWED / threads)

    loop = min(nest.parallel_loops, key=largest_share)
    return [
        Share(
            shortened(nest, loop, min(size(loop), nest.extents[loop] - start)),
            tuple(nest.bytes_along(at, loop, start) for at in range(len(nest.operands))),
        )
        for start in range(0, nest.extents[loop], size(loop))
    ]


def write_fork(top: Cursor, name: str, shares: Sequence[Share], parts: Mapping[Nest, str]) -> None:
    """The caller does the first share, and any share whose thread could not be started."""
    count, types = len(shares[0].offsets), top.types
    _declare_pthreads(top)
    for part in parts.values():
        body, (table,) = function(top, f"{part}.thread", 1, types.pointer, "internal")
        body.call(part, pointers_from(body, table, count))
        body.op("func.return", [table])

    body, bases = internal_function(top, name, count)
    null = body.value("llvm.mlir.zero", (), types.pointer)
    first, *others = ([*map(body.moved, bases, share.offsets)] for share in shares)
    started = []
    for share, pointers in zip(shares[1:], others, strict=True):
        table, handle = _on_stack(body, pointers), _on_stack(body, [null])
        entry = body.symbol(f"{parts[share.nest]}.thread")
        routine = body.value(
            "func.constant", (), types.named("(!llvm.ptr) -> !llvm.ptr"), value=entry
        )
        (status,) = body.call("pthread_create", [handle, null, routine, table], [types.i32])
        started.append((share, pointers, handle, status))
    body.call(parts[shares[0].nest], first)

    for share, pointers, handle, status in started:
        runs = body.compare("eq", status, body.integer(0))
        branch = body.op("scf.if", [runs], regions=2)
        joining, instead = (body.enter(branch, region)[0] for region in (0, 1))
        joining.call("pthread_join", [*pointers_from(joining, handle, 1), null], [types.i32])
        instead.call(parts[share.nest], pointers)
        joining.op("scf.yield")
        instead.op("scf.yield")
    body.op("func.return")


def _on_stack(cursor: Cursor, pointers: Sequence[Value]) -> Value:
    kind = cursor.types.pointer
    table = cursor.value("llvm.alloca", [cursor.integer(len(pointers))], kind, elem_type=kind)
    for at, pointer in enumerate(pointers):
        cursor.op("llvm.store", [pointer, element_of(cursor, table, at)])
    return table


def _declare_pthreads(top: Cursor) -> None:
    declared = ir.SymbolTable(top.point.block.owner.operation)
    for name, signature in _DECLARATIONS.items():
        if name not in declared:
            top.function(name, 0, {"function_type": top.types.named(signature)})
