"""Makes ops and blocks of any dialect from Python objects. Nothing here checks them."""

from collections.abc import Mapping, Sequence

from mlir import ir

from rowcast.dialects.attributes import to_attribute
from rowcast.dialects.read import Op, Value


def create_op(
    point: ir.InsertionPoint,
    location: ir.Location,
    name: str,
    operands: Sequence[Value] = (),
    results: Sequence[ir.Type] = (),
    attributes: Mapping[str, object] | None = None,
    regions: int = 0,
) -> Op:
    converted = None
    if attributes:
        context = location.context
        converted = {key: to_attribute(item, context) for key, item in attributes.items()}
    return ir.Operation.create(
        name, results, operands, converted, regions=regions, loc=location, ip=point
    ).operation


def open_block(
    op: Op, location: ir.Location, region: int = 0, arguments: Sequence[ir.Type] = ()
) -> ir.Block:
    """Gives a region its block."""
    with location.context, location:
        return op.regions[region].blocks.append(*arguments)


def set_signature(function: Op, inputs: Sequence[ir.Type], results: Sequence[ir.Type]) -> None:
    signature = ir.FunctionType.get(inputs, results, function.context)
    function.attributes["function_type"] = ir.TypeAttr.get(signature, function.context)
