"""Writes a nest as a function that holds one `dspk.kernel`, and reads it back."""

from dataclasses import replace

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.indexing import IndexingMap, Layout, map_text, read_map
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import ElementType
from rowcast.passes.plan.axes import axes_of, strides_of
from rowcast.passes.plan.body import Body, Node, constant_node
from rowcast.passes.plan.nest import Access, Lookup, Mapping, Nest
from rowcast.support.errors import FormatError

_MAPPING = ("lanes", "lane_order", "block", "fold_along")
# The ops that are not `dsp`'s own, and the attribute that holds each op's detail.
_OWN_OPS = ("accumulate", "dot", "saturate")
_DETAILS = {"accumulate": "kind", "dot": "elements", "compare": "direction", "narrow": "reader"}


def is_nest(function: Op) -> bool:
    blocks = read.blocks_of(function) if function.name == "func.func" else []
    return bool(blocks) and blocks[0].operations[0].operation.name == "dspk.kernel"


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


def write_nest(cursor: Cursor, name: str, nest: Nest) -> list[ir.Type]:
    """Gives the types of the function's arguments."""
    used = {node.operand for node in nest.body if node.op == "read"} | {len(nest.operands) - 1}
    used |= {access.lookup.operand for access in nest.operands if access.lookup}
    axes = {operand: axes_of(nest, operand) for operand in used}
    types = [
        cursor.types.named(str(axes[at][0] if at in axes else Layout(access.dtype, (0,), (1,))))
        for at, access in enumerate(nest.operands)
    ]
    signature = ir.FunctionType.get(types, [], cursor.context)
    outer, operands = cursor.enter(cursor.function(name, 0, {"function_type": signature}), 0, types)
    kinds = ["parallel"] * nest.parallel + ["reduction"] * len(nest.reduced_loops)
    loops = {"extents": nest.extents, "iterator_types": cursor.strings(kinds)}
    if nest.mapping:
        loops |= {name: getattr(nest.mapping, name) for name in _MAPPING}
    body, _ = outer.enter(outer.op("dspk.kernel", attributes=loops, regions=1))
    outer.op("func.return")

    def access(op: str, operand: int, *stored: Value) -> Op:
        walk = nest.operands[operand]
        indices = [access("read", walk.lookup.operand).result] if walk.lookup else []
        attributes: dict[str, object] = {"packed": walk.packed} if walk.packed else {}
        attributes |= {"in_dram": body.flag()} if walk.in_dram else {}
        attributes["map"] = body.parsed(map_text(axes[operand][1], len(nest.extents)))
        results = [] if stored else [body.types.named(f"tensor<{ElementType.of(walk.dtype)}>")]
        return body.op(f"dspk.{op}", [*stored, operands[operand], *indices], results, attributes)

    values: list[Value] = []
    for node in nest.body:
        if node.op == "read":
            values.append(access("read", node.operand).result)
            continue
        details: dict[str, object] = {_DETAILS[node.op]: node.detail} if node.op in _DETAILS else {}
        if node.op == "constant":
            details = {"value": np.asarray(node.value)}
        elif node.op == "lookup":
            details = {"table": node.table}
        op = f"{'dspk' if node.op in _OWN_OPS else 'dsp'}.{node.op}"
        element = body.types.named(f"tensor<{ElementType.of(node.dtype)}>")
        values.append(body.value(op, [values[arg] for arg in node.args], element, **details))
    access("write", len(nest.operands) - 1, values[-1])
    # An op that IRDL declares cannot end a block, and this one of MLIR's may stand in any.
    body.op("vector.yield")
    return types


def read_nest(function: Op) -> Nest:
    arguments = list(read.body_of(function).arguments)
    kernel, _ = read.ops_in(read.body_of(function))
    extents = read.attribute(kernel, "extents")
    numbers = {argument: number for number, argument in enumerate(arguments)}
    accesses: dict[int, Access] = {}
    maps: dict[int, IndexingMap] = {}
    positions: dict[Value, int] = {}
    body = Body()

    def note_access(op: Op, operand: Value, index: Value | None = None) -> int:
        number, layout = numbers[operand], Layout.of(operand.type)
        maps[number] = read_map(op.attributes["map"], len(extents))
        strides = strides_of(layout, maps[number], len(extents))
        lookup = index and Lookup(body.nodes[positions[index]].operand, strides.pop(None))
        packed = int(read.attribute(op, "packed")) if "packed" in op.attributes else 0
        in_dram = "in_dram" in op.attributes
        found = Access(layout.dtype, tuple(strides.values()), lookup, packed, in_dram=in_dram)
        if accesses.setdefault(number, found) != found:
            raise FormatError("a kernel must access each operand through one map")
        return number

    *ops, write, _ = read.ops_in(read.body_of(kernel))
    for op in ops:
        name, operands = op.name.partition(".")[2], list(op.operands)
        if name == "read":
            node = Node(name, (), read.dtype_of(op.result), note_access(op, *operands))
        elif name == "constant":
            value = read.attribute(op, "value")
            node = constant_node(value, value.dtype)
        else:
            detail = read.attribute(op, _DETAILS[name]) if name in _DETAILS else None
            detail = read.attribute(op, "table").tobytes() if name == "lookup" else detail
            args = tuple(positions[operand] for operand in operands)
            node = Node(name, args, read.dtype_of(op.result), detail)
        positions[op.result] = body.add(node)
    if (
        write.name != "dspk.write"
        or note_access(write, *list(write.operands)[1:]) != len(arguments) - 1
    ):
        raise FormatError("a kernel must end by writing its last operand")

    # A later pass may have made a read needless; its operand then stays, unwalked.
    unused = Access(np.dtype("int32"), (0,) * len(extents))
    in_order = tuple(accesses.get(at, unused) for at in range(len(arguments)))
    nodes = body.finish(positions[write.operands[0]])
    nest = Nest(extents, _parallel_loops(kernel), in_order, nodes)
    if "lanes" in kernel.attributes:
        given = {name: read.attribute(kernel, name) for name in _MAPPING}
        nest = replace(nest, mapping=Mapping(**given, word=nest.word))
    for number, indexing in maps.items():
        if _divisions(indexing) != _divisions(axes_of(nest, number)[1]):
            raise FormatError("only a packed operand's map divides, and then as the lanes do")
    return nest


def _parallel_loops(kernel: Op) -> int:
    kinds = [kind.value for kind in kernel.attributes["iterator_types"]]
    count, loops = kinds.count("parallel"), len(read.attribute(kernel, "extents"))
    if kinds != ["parallel"] * count + ["reduction"] * (loops - count):
        raise FormatError("iterator_types must name the parallel loops, and then the reductions")
    return count


def _divisions(indexing: IndexingMap) -> set[object]:
    return {term for terms in indexing for term in terms if term.part}
