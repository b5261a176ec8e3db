"""Reads ops and values as Python and NumPy objects."""

from collections.abc import Container, Iterator
from typing import Any, TypeAlias

from mlir import ir

from rowcast.dialects.attributes import dense_array, from_attribute
from rowcast.dialects.attributes import items_of as items_of
from rowcast.dialects.dsp import OPS
from rowcast.dialects.types import Array, DType, ElementType, Shape, TensorType, from_mlir
from rowcast.support.errors import FormatError

Op: TypeAlias = ir.Operation
Value: TypeAlias = ir.Value

_ADVANCE = ir.WalkResult.ADVANCE


def type_of(value: Value) -> TensorType:
    return from_mlir(value.type)


def shape_of(value: Value) -> Shape:
    return tuple(value.type.shape)


def element_of(value: Value) -> ElementType:
    return from_mlir(value.type).element


def dtype_of(value: Value) -> DType:
    return from_mlir(value.type).dtype


def attribute(op: Op, name: str) -> Any:
    """One attribute as an int, a string, a tuple of ints or an array."""
    return from_attribute(op.attributes[name])


def parameters(op: Op) -> dict[str, Any]:
    """The keyword arguments of a `dsp` op: its attributes, and the stated parts of its type."""
    definition = OPS[op.name]
    found = {name: attribute(op, name) for name in definition.attributes}
    if definition.stated:
        result = type_of(op.result)
        found |= {name: getattr(result, name) for name in definition.stated}
    return found


def operands_of(op: Op) -> list[Value]:
    return items_of(op.operands)


def results_of(op: Op) -> list[Value]:
    return items_of(op.results)


def producer(value: Value, *names: str) -> Op | None:
    """The op that makes a value; None for a block argument, or for an op not among `names`."""
    owner = value.owner
    if isinstance(owner, ir.Block):
        return None
    op = owner.operation
    return op if not names or op.name in names else None


def users(value: Value) -> list[Op]:
    """The op of each use: one that uses the value twice is listed twice."""
    return [use.owner.operation for use in value.uses]


def is_used(value: Value) -> bool:
    return next(iter(value.uses), None) is not None


def has_one_use(value: Value) -> bool:
    uses = iter(value.uses)
    return next(uses, None) is not None and next(uses, None) is None


def constant_of(value: Value) -> Array | None:
    """The read-only array of a `dsp.constant`, or of a broadcast one, without a copy."""
    op = producer(value, "dsp.constant", "dsp.broadcast_in_dim")
    if op is None:
        return None
    if op.name == "dsp.constant":
        return dense_array(op.attributes["value"])
    source = constant_of(op.operands[0])
    return None if source is None else OPS[op.name].evaluate(source, **parameters(op))


def layer_of(op: Op) -> str:
    """The name of the source layer that an op comes from, or "" if it has none."""
    location = op.location
    return location.name_str if location.is_a_name() else ""


def body_of(op: Op, region: int = 0) -> ir.Block:
    """The one block of a function's or an `scf` op's region."""
    return op.regions[region].blocks[0]


def blocks_of(op: Op) -> list[ir.Block]:
    return [block for region in items_of(op.regions) for block in region.blocks]


def ops_in(block: ir.Block) -> list[Op]:
    """The ops directly in a block. The list stays as it is when the block changes."""
    return [op.operation for op in block.operations]


def terminator_of(block: ir.Block) -> Op:
    return block.operations[len(block.operations) - 1].operation


def walk(root: ir.Module | Op) -> Iterator[Op]:
    """Every op inside `root`, in the order of the text."""
    for block in blocks_of(root.operation):
        for op in ops_in(block):
            yield op
            if len(op.regions):
                yield from walk(op)


def ops_named(root: ir.Module | Op, names: Container[str]) -> list[Op]:
    """Those ops inside `root`, each after the ops that it holds. This is quicker than `walk`."""
    found = []

    def visit(op: Op) -> ir.WalkResult:
        if op.name in names:
            found.append(op)
        return _ADVANCE

    root.operation.walk(visit)
    return found


def function_named(module: ir.Module, name: str = "main") -> Op:
    for op in ops_in(module.body):
        if op.name == "func.func" and attribute(op, "sym_name") == name:
            return op
    raise FormatError(f"the module needs a func.func @{name}")


def signature_of(function: Op) -> ir.FunctionType:
    return ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)


def trip_count(loop: Op) -> int:
    """How often an `scf.for` runs: its bounds are constants, from 0 by 1."""
    bound = producer(loop.operands[1], "arith.constant")
    if bound is None:
        raise ValueError("an scf.for must have a constant bound")
    return int(attribute(bound, "value"))
