"""Checks what IRDL cannot express: the shape rule of every `dsp` op."""

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.dsp import OPS, Kind
from rowcast.dialects.read import Op
from rowcast.dialects.types import ShapeError

_ATTRIBUTE_CLASSES = {
    Kind.INT: ir.IntegerAttr,
    Kind.INTS: ir.DenseI64ArrayAttr,
    Kind.STRING: ir.StringAttr,
    Kind.DENSE: ir.DenseElementsAttr,
}
_LOOPS = ("scf.for", "scf.while")


class VerificationError(Exception):
    """IR breaks a rule of its dialects."""


def verify(module: ir.Module) -> None:
    """Run MLIR's verifier, then the shape rules, in every function."""
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise VerificationError(str(error)) from None
    passed: set[tuple[object, ...]] = set()
    for op in _checked_ops(module):
        if op.name in _LOOPS:
            _verify_loop(op)
            continue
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
            _verify_shapes(op)
        except ShapeError as error:
            text = op.get_asm(large_elements_limit=8, use_local_scope=True)
            raise VerificationError(f"{op.name}: {error}, in {text}") from None
        passed.add(kind)


def _checked_ops(module: ir.Module) -> list[Op]:
    found = []

    def visit(op: Op) -> ir.WalkResult:
        if op.name in OPS or op.name in _LOOPS:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def _verify_shapes(op: Op) -> None:
    definition = OPS[op.name]
    for name, kind in definition.attributes.items():
        if not isinstance(op.attributes[name], _ATTRIBUTE_CLASSES[kind]):
            raise ShapeError(f"attribute {name} is of the wrong kind")
    types = [read.type_of(value) for value in (*op.operands, *op.results)]
    if any(extent < 0 for tensor_type in types for extent in tensor_type.shape):
        raise ShapeError("shapes must be static")
    expected = definition.infer(*types[: len(definition.operands)], **read.parameters(op))
    if expected is not None and expected != types[-1]:
        raise ShapeError(f"the result must be {expected}")


def _verify_loop(loop: Op) -> None:
    """A loop over tensors has the one form that the passes know. Loops in kernels have any."""
    if not any(isinstance(result.type, ir.RankedTensorType) for result in loop.results):
        return
    body = read.body_of(loop)
    if loop.name == "scf.while":
        if read.producer(read.terminator_of(body).operands[0], "dsp.to_scalar") is None:
            raise VerificationError("scf.while: its condition must come from dsp.to_scalar")
        return
    sources = [read.producer(bound, "arith.constant") for bound in list(loop.operands)[:3]]
    start, stop, step = (source and read.attribute(source, "value") for source in sources)
    if (start, step) != (0, 1) or stop is None:
        raise VerificationError("scf.for: it must count from 0 by 1 to a constant")
    if any(user.name != "dsp.from_scalar" for user in read.users(body.arguments[0])):
        raise VerificationError("scf.for: only dsp.from_scalar may read its counter")
