"""Checks what IRDL cannot express: shape rules, a graph's structure, and the bounds of buffers."""

from mlir import ir

from rowcast.dialects import bounds, read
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
_CHECKED = frozenset({*OPS, *bounds.CHECKS})


class VerificationError(Exception):
    """IR breaks a rule of its dialects."""


def verify(module: ir.Module) -> None:
    """Run MLIR's verifier, then the shape rules, and those of a graph if the module is one."""
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise VerificationError(str(error)) from None
    try:
        _check_ops(module)
        if is_graph(module):
            check_graph(module)
    except ShapeError as error:
        raise VerificationError(str(error)) from None


def _check_ops(module: ir.Module) -> None:
    passed: set[tuple[object, ...]] = set()
    for op in read.ops_named(module, _CHECKED):
        name = op.name
        try:
            if name in bounds.CHECKS:
                bounds.CHECKS[name](op)
                continue
            # Deep models repeat a few kinds of op many times, and MLIR's types compare by address.
            attributes = op.attributes
            kind = (
                name,
                *(value.type for value in op.operands),
                *op.results.types,
                *(attributes[key] for key in OPS[name].attributes),
            )
            if kind not in passed:
                _check_shapes(op)
                passed.add(kind)
        except (ShapeError, TypeError) as error:
            text = op.get_asm(large_elements_limit=8, use_local_scope=True)
            raise ShapeError(f"{name}: {error}, in {text}") from None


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
    expected = definition.result_type(types[: len(definition.operands)], read.parameters(op))
    if expected is not None and expected != types[-1]:
        raise ShapeError(f"the result must be {expected}")
