"""Writes a nest as a `dspk` kernel function, and reads it back."""

from dataclasses import fields
from typing import Any

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import SPELLINGS
from rowcast.passes.kernels.body import Body, Node, constant_node
from rowcast.passes.kernels.emit import Cursor
from rowcast.passes.kernels.nest import Access, Lookup, Mapping, Nest

_FLAGS = ("packed", "in_dram")
# The ops that are not `dsp`'s own, and the attribute that holds each op's detail.
_OWN_OPS = ("accumulate", "dot")
_DETAILS = {"accumulate": "kind", "dot": "elements", "compare": "direction", "narrow": "reader"}


def is_nest(function: Op) -> bool:
    return function.name == "func.func" and "dspk.parallel" in function.attributes


def kind_of(nest: Nest) -> str:
    """A word for what a nest does, which names its function."""
    if any(access.lookup for access in nest.operands):
        return "scatter" if nest.output.lookup else "gather"
    if nest.accumulation is not None:
        term = nest.body[nest.body[nest.accumulation].args[0]]
        return "product" if term.op in ("multiply", "dot") else "reduce"
    if len(nest.body) == 1:
        return "copy" if nest.is_copy else "fill"
    return "map"


def write_nest(cursor: Cursor, name: str, nest: Nest) -> None:
    loops: dict[str, object] = {
        "dspk.parallel": nest.extents[: nest.parallel],
        "dspk.reduced": nest.extents[nest.parallel :],
    }
    if nest.mapping:
        loops |= {f"dspk.{key}": sizes for key, sizes in vars(nest.mapping).items()}
    function = cursor.function(name, len(nest.operands), loops)
    body, pointers = cursor.enter(function, 0, [cursor.types.pointer] * len(nest.operands))

    def access(op: str, operand: int, *stored: Value) -> Op:
        walk, base = nest.operands[operand], pointers[operand]
        if walk.lookup:
            index = access("read", walk.lookup.operand).result
            base = body.value("dspk.lookup", [base, index], base.type, stride=walk.lookup.stride)
        flags = {flag: body.flag() for flag in _FLAGS if getattr(walk, flag)}
        if walk.alignment > 1:
            flags["alignment"] = body.attribute(walk.alignment)
        results = [] if stored else [body.types.named(f"tensor<{SPELLINGS[walk.dtype]}>")]
        return body.op(f"dspk.{op}", [*stored, base], results, {"strides": walk.strides, **flags})

    values: list[Value] = []
    for node in nest.body:
        if node.op == "read":
            values.append(access("read", node.operand).result)
            continue
        details: dict[str, object] = {_DETAILS[node.op]: node.detail} if node.op in _DETAILS else {}
        if node.op == "constant":
            details = {"value": np.asarray(node.value)}
        op = f"{'dspk' if node.op in _OWN_OPS else 'dsp'}.{node.op}"
        element = body.types.named(f"tensor<{SPELLINGS[node.dtype]}>")
        values.append(body.value(op, [values[arg] for arg in node.args], element, **details))
    access("write", len(nest.operands) - 1, values[-1])
    body.op("func.return")


def read_nest(function: Op) -> Nest:
    block = read.body_of(function)
    numbers = {pointer: number for number, pointer in enumerate(block.arguments)}
    accesses: dict[int, Access] = {}
    lookups: dict[Value, Lookup] = {}
    positions: dict[Value, int] = {}
    body = Body()
    result = 0

    def note_access(op: Op, element: Value, base: Value) -> int:
        flags: dict[str, Any] = {flag: flag in op.attributes for flag in _FLAGS}
        if "alignment" in op.attributes:
            flags["alignment"] = read.attribute(op, "alignment")
        strides = read.attribute(op, "strides")
        accesses[numbers[base]] = Access(
            read.dtype_of(element), strides, lookups.get(base), **flags
        )
        return numbers[base]

    for op in read.ops_in(block)[:-1]:
        name, operands = op.name.partition(".")[2], list(op.operands)
        if name == "write":
            note_access(op, *operands)
            result = positions[operands[0]]
        elif name == "lookup":
            index = body.nodes[positions[operands[1]]].operand
            numbers[op.result] = numbers[operands[0]]
            lookups[op.result] = Lookup(index, read.attribute(op, "stride"))
        elif name == "read":
            operand = note_access(op, op.result, operands[0])
            positions[op.result] = body.add(Node(name, (), read.dtype_of(op.result), operand))
        elif name == "constant":
            value = read.attribute(op, "value")
            positions[op.result] = body.add(constant_node(value, value.dtype))
        else:
            detail = read.attribute(op, _DETAILS[name]) if name in _DETAILS else None
            args = tuple(positions[operand] for operand in operands)
            positions[op.result] = body.add(Node(name, args, read.dtype_of(op.result), detail))

    parallel, reduced = (read.attribute(function, f"dspk.{key}") for key in ("parallel", "reduced"))
    mapping = None
    if "dspk.lanes" in function.attributes:
        keys = (field.name for field in fields(Mapping))
        mapping = Mapping(*(read.attribute(function, f"dspk.{key}") for key in keys))
    # A later pass may have made a read needless; its operand then stays, unwalked.
    unused = Access(np.dtype("int32"), (0,) * len(parallel + reduced))
    operands_in_order = tuple(accesses.get(at, unused) for at in range(len(block.arguments)))
    return Nest(parallel + reduced, len(parallel), operands_in_order, body.finish(result), mapping)
