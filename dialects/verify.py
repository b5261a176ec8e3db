"""Checks what IRDL cannot express: the shape rule of every `dsp` op, and a graph's structure."""

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.dsp import OPS, AttributeKind
from rowcast.dialects.read import Op
from rowcast.dialects.structure import check_graph, check_tensor_type, is_graph
from rowcast.dialects.types import ShapeError

_ATTRIBUTE_CLASSES = {
    AttributeKind.INT: ir.IntegerAttr,
    AttributeKind.INTS: ir.DenseI64ArrayAttr,
    AttributeKind.STRING: ir.StringAttr,
    AttributeKind.DENSE: ir.DenseElementsAttr,
}


class VerificationError(Exception):
    """IR breaks a rule of its dialects."""


def verify(module: ir.Module) -> None:
    """Run MLIR's verifier, then the shape rules, and those of a graph if the module is one."""
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise VerificationError(str(error)) from None
    try:
        _check_dsp_ops(module)
        if is_graph(module):
            check_graph(module)
    except ShapeError as error:
        raise VerificationError(str(error)) from None


def _check_dsp_ops(module: ir.Module) -> None:
    passed: set[tuple[object, ...]] = set()
    for op in _dsp_ops(module):
        # Deep models repeat a few kinds of op many times, and MLIR's types compare by address.
        kind = (
            op.name,
            *(value.type for value in op.operands),
            *op.results.types,
            *(op.attributes[name] for name in OPS[op.name].attributes),
        )
        if kind in passed:
            continue
        try:
            _check_shapes(op)
        except ShapeError as error:
            text = op.get_asm(large_elements_limit=8, use_local_scope=True)
            raise ShapeError(f"{op.name}: {error}, in {text}") from None
        passed.add(kind)


def _dsp_ops(module: ir.Module) -> list[Op]:
    found = []

    def visit(op: Op) -> ir.WalkResult:
        if op.name in OPS:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def _check_shapes(op: Op) -> None:
    definition = OPS[op.name]
    for name, kind in definition.attributes.items():
        if not isinstance(op.attributes[name], _ATTRIBUTE_CLASSES[kind]):
            raise ShapeError(f"attribute {name} is of the wrong kind")
    values = [*op.operands, *op.results]
    if not definition.scalars:
        for value in values:
            check_tensor_type(value.type)
    types = [read.type_of(value) for value in values]
    expected = definition.infer(*types[: len(definition.operands)], **read.parameters(op))
    if expected is not None and expected != types[-1]:
        raise ShapeError(f"the result must be {expected}")
