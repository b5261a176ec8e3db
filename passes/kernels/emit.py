"""A cursor that builds MLIR ops, for the passes below the tensor level."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from mlir import ir

from rowcast.dialects.attributes import to_attribute
from rowcast.dialects.read import Op, Value


class Types:
    """The types and locations of one context, each made once."""

    def __init__(self, context: ir.Context) -> None:
        self.context = context
        self.named: Callable[[str], ir.Type] = cache(lambda text: ir.Type.parse(text, context))
        self.layer: Callable[[str], ir.Location] = cache(self._layer)
        self.pointer = self.named("!llvm.ptr")
        self.i32 = self.named("i32")

    def _layer(self, name: str) -> ir.Location:
        if not name:
            return ir.Location.unknown(self.context)
        return ir.Location.name(name, context=self.context)


@dataclass(frozen=True)
class Cursor:
    types: Types
    point: ir.InsertionPoint
    location: ir.Location

    @staticmethod
    def at_end_of(module: ir.Module) -> "Cursor":
        types = Types(module.context)
        return Cursor(types, ir.InsertionPoint(module.body), types.layer(""))

    def in_layer(self, name: str) -> "Cursor":
        return replace(self, location=self.types.layer(name))

    def before(self, op: Op) -> "Cursor":
        return replace(self, point=ir.InsertionPoint(op))

    def op(
        self,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[ir.Type] = (),
        attributes: Mapping[str, object] | None = None,
        regions: int = 0,
    ) -> Op:
        context = self.types.context
        named = attributes and {
            key: to_attribute(item, context) for key, item in attributes.items()
        }
        return ir.Operation.create(
            name, results, operands, named, None, regions, self.location, self.point
        ).operation

    def value(
        self, name: str, operands: Sequence[Value], result: ir.Type, **attributes: object
    ) -> Value:
        return self.op(name, operands, [result], attributes).result

    def call(
        self, name: str, operands: Sequence[Value], results: Sequence[ir.Type], **callee: object
    ) -> Op:
        """An `llvm.call` or an `llvm.call_intrinsic`."""
        context = self.types.context
        sizes = {
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(operands), 0], context),
            "op_bundle_sizes": ir.DenseI32ArrayAttr.get([], context),
        }
        return self.op(name, operands, results, sizes | callee)

    def integer(self, number: int) -> Value:
        signed = (number + 2**31) % 2**32 - 2**31
        i32 = self.types.i32
        return self.value("arith.constant", (), i32, value=ir.IntegerAttr.get(i32, signed))

    def moved(self, pointer: Value, offset: "int | Value") -> Value:
        """A pointer plus a number of bytes."""
        if isinstance(offset, int):
            if offset == 0:
                return pointer
            operands, index = [pointer], offset
        else:
            operands, index = [pointer, offset], -(2**31)
        context = self.types.context
        return self.value(
            "llvm.getelementptr",
            operands,
            self.types.pointer,
            rawConstantIndices=ir.DenseI32ArrayAttr.get([index], context),
            elem_type=ir.TypeAttr.get(self.types.named("i8"), context),
        )

    def scaled(self, count: Value, factor: int) -> Value:
        return self.value("arith.muli", [count, self.integer(factor)], self.types.i32)

    def enter(
        self, op: Op, region: int = 0, arguments: Sequence[ir.Type] = ()
    ) -> tuple["Cursor", list[Value]]:
        """Open the block of a region: a cursor in it, and its arguments."""
        with self.types.context, self.location:
            block = op.regions[region].blocks.append(*arguments)
        return replace(self, point=ir.InsertionPoint(block)), list(block.arguments)

    def function(
        self, name: str, pointers: int, attributes: Mapping[str, object] | None = None
    ) -> Op:
        """A function of pointers with no result, and as yet no body. All but @main are private."""
        context = self.types.context
        signature = ir.FunctionType.get([self.types.pointer] * pointers, [], context)
        named = {"sym_name": name, "function_type": ir.TypeAttr.get(signature, context)}
        hidden = {} if name == "main" else {"sym_visibility": "private"}
        return self.op("func.func", attributes={**named, **hidden, **(attributes or {})}, regions=1)

    def loop(self, trips: int, carried: Sequence[Value] = ()) -> tuple[Op, "Cursor", list[Value]]:
        """An `scf.for`, a cursor in it, and its counter followed by the carried values."""
        types = [value.type for value in carried]
        bounds = [self.integer(bound) for bound in (0, trips, 1)]
        loop = self.op("scf.for", [*bounds, *carried], types, regions=1)
        return loop, *self.enter(loop, 0, [self.types.i32, *types])

    def attribute(self, value: object) -> ir.Attribute:
        return to_attribute(value, self.types.context)

    def symbol(self, name: str) -> ir.Attribute:
        return ir.FlatSymbolRefAttr.get(name, self.types.context)

    def flag(self) -> ir.Attribute:
        return ir.UnitAttr.get(self.types.context)
