"""A cursor that builds MLIR ops, for the passes below the tensor level."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from mlir import ir

from rowcast.dialects.attributes import to_attribute
from rowcast.dialects.read import Op, Value
from rowcast.dialects.write import create_op, open_block
from rowcast.support.integers import wrap

# MLIR's numbers for the predicates of arith.cmpf and arith.cmpi, by the suffixes of `vcmp`.
# fmt: off
_PREDICATES = {
    "eq.40": 1, "ne.40": 13, "lt.40": 4, "le.40": 5,
    "eq.32": 0, "ne.32": 1, "lt.32": 2, "le.32": 3, "lt.u32": 6, "le.u32": 7,
}
# fmt: on
# Among the constant indices of `llvm.getelementptr`, the place of one that is an operand.
_RUN_TIME_INDEX = -(2**31)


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
        return create_op(self.point, self.location, name, operands, results, attributes, regions)

    def value(
        self, name: str, operands: Sequence[Value], result: ir.Type, **attributes: object
    ) -> Value:
        return self.op(name, operands, [result], attributes).result

    def call(
        self, name: str, operands: Sequence[Value], results: Sequence[ir.Type] = ()
    ) -> list[Value]:
        return list(self.op("func.call", operands, results, {"callee": self.symbol(name)}).results)

    def llvm_call(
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
        i32 = self.types.i32
        return self.value("arith.constant", (), i32, value=ir.IntegerAttr.get(i32, wrap(number)))

    def compare(self, test: str, left: Value, right: Value, result: ir.Type | None = None) -> Value:
        """`test` is spelled as for `vcmp`. The result is an i1, unless it is given."""
        op = "arith.cmpf" if test.endswith("40") else "arith.cmpi"
        kind = self.types.named("i1") if result is None else result
        return self.value(op, [left, right], kind, predicate=_PREDICATES[test])

    def moved(self, pointer: Value, offset: "int | Value") -> Value:
        """A pointer plus a number of bytes."""
        if isinstance(offset, int) and wrap(offset) != offset:
            i64 = self.types.named("i64")
            offset = self.value("arith.constant", (), i64, value=ir.IntegerAttr.get(i64, offset))
        if isinstance(offset, int):
            if offset == 0:
                return pointer
            operands, index = [pointer], offset
        else:
            operands, index = [pointer, offset], _RUN_TIME_INDEX
        return self.value(
            "llvm.getelementptr",
            operands,
            self.types.pointer,
            rawConstantIndices=ir.DenseI32ArrayAttr.get([index], self.types.context),
            elem_type=self.types.named("i8"),
        )

    def scaled(self, count: Value, factor: int) -> Value:
        return self.value("arith.muli", [count, self.integer(factor)], self.types.i32)

    def enter(
        self, op: Op, region: int = 0, arguments: Sequence[ir.Type] = ()
    ) -> tuple["Cursor", list[Value]]:
        """Open the block of a region: a cursor in it, and its arguments."""
        block = open_block(op, self.location, region, arguments)
        return replace(self, point=ir.InsertionPoint(block)), list(block.arguments)

    def function(
        self, name: str, pointers: int, attributes: Mapping[str, object] | None = None
    ) -> Op:
        """A function of pointers with no result, and as yet no body. All but @main are private."""
        named = {"sym_name": name, "function_type": self.signature(pointers)}
        hidden = {} if name == "main" else {"sym_visibility": "private"}
        return self.op("func.func", attributes={**named, **hidden, **(attributes or {})}, regions=1)

    def signature(self, pointers: int, results: Sequence[ir.Type] = ()) -> ir.Type:
        return ir.FunctionType.get([self.types.pointer] * pointers, results, self.types.context)

    def kernel_attributes(self, pointers: int) -> dict[str, ir.Attribute]:
        """A kernel is local to its object, and what it writes no other argument reads."""
        distinct = [self.parsed("{llvm.noalias}")] * pointers
        return {
            "function_type": self.attribute(self.signature(pointers)),
            "arg_attrs": ir.ArrayAttr.get(distinct, self.types.context),
            "llvm.linkage": self.linkage("internal"),
        }

    def loop(self, trips: int, carried: Sequence[Value] = ()) -> tuple[Op, "Cursor", list[Value]]:
        """An `scf.for`, a cursor in it, and its counter followed by the carried values."""
        types = [value.type for value in carried]
        bounds = [self.integer(bound) for bound in (0, trips, 1)]
        loop = self.op("scf.for", [*bounds, *carried], types, regions=1)
        return loop, *self.enter(loop, 0, [self.types.i32, *types])

    def attribute(self, value: object) -> ir.Attribute:
        return to_attribute(value, self.types.context)

    def parsed(self, text: str) -> ir.Attribute:
        """An attribute for which the bindings have no constructor."""
        return ir.Attribute.parse(text, self.types.context)

    def linkage(self, kind: str) -> ir.Attribute:
        return self.parsed(f"#llvm.linkage<{kind}>")

    def strings(self, texts: Sequence[str]) -> ir.Attribute:
        return ir.ArrayAttr.get([self.attribute(text) for text in texts], self.types.context)

    def symbol(self, name: str) -> ir.Attribute:
        return ir.FlatSymbolRefAttr.get(name, self.types.context)

    def flag(self) -> ir.Attribute:
        return ir.UnitAttr.get(self.types.context)
