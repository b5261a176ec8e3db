"""The one way to make MLIR ops: a cursor, which is an insertion point and a location.

Nothing here checks an op. `build.Builder` adds tensors and their shape rules.
"""

from collections.abc import Mapping, Sequence

from mlir import ir

from rowcast.dialects.attributes import to_attribute
from rowcast.dialects.read import Op, Value, ops_in
from rowcast.support.integers import wrap

# MLIR's numbers for the predicates of arith.cmpf and arith.cmpi.
_FLOAT_PREDICATES = {"oeq": 1, "olt": 4, "ole": 5, "une": 13}
_INTEGER_PREDICATES = {"eq": 0, "ne": 1, "slt": 2, "sle": 3, "sge": 5, "ult": 6, "ule": 7}
# Among the constant indices of `llvm.getelementptr`, the place of one that is an operand.
_RUN_TIME_INDEX = -(2**31)


class Types:
    """Parses each type of one context once."""

    def __init__(self, context: ir.Context) -> None:
        self.context = context
        self._parsed: dict[str, ir.Type] = {}

    def named(self, text: str) -> ir.Type:
        if text not in self._parsed:
            self._parsed[text] = ir.Type.parse(text, self.context)
        return self._parsed[text]

    @property
    def pointer(self) -> ir.Type:
        return self.named("!llvm.ptr")

    @property
    def i32(self) -> ir.Type:
        return self.named("i32")


class Cursor:
    def __init__(
        self, point: ir.InsertionPoint, location: ir.Location, outer: "Cursor | None" = None
    ) -> None:
        self.point, self.location = point, location
        self.context = location.context
        self.types: Types = outer.types if outer else Types(self.context)

    @staticmethod
    def at_end_of(module: ir.Module) -> "Cursor":
        return Cursor(ir.InsertionPoint(module.body), ir.Location.unknown(module.context))

    def in_layer(self, name: str) -> "Cursor":
        if not name:
            return Cursor(self.point, ir.Location.unknown(self.context), self)
        return Cursor(self.point, ir.Location.name(name, context=self.context), self)

    def before(self, op: Op) -> "Cursor":
        return Cursor(ir.InsertionPoint(op), self.location, self)

    def op(
        self,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[ir.Type] = (),
        attributes: Mapping[str, object] | None = None,
        regions: int = 0,
    ) -> Op:
        converted = None
        if attributes:
            converted = {key: to_attribute(item, self.context) for key, item in attributes.items()}
        return ir.Operation.create(
            name, results, operands, converted, regions=regions, loc=self.location, ip=self.point
        ).operation

    def open_block(self, op: Op, region: int = 0, arguments: Sequence[ir.Type] = ()) -> ir.Block:
        """Give a region its block."""
        with self.context, self.location:
            return op.regions[region].blocks.append(*arguments)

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
        context = self.context
        sizes = {
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(operands), 0], context),
            "op_bundle_sizes": ir.DenseI32ArrayAttr.get([], context),
        }
        return self.op(name, operands, results, sizes | callee)

    def integer(self, number: int) -> Value:
        i32 = self.types.i32
        return self.value("arith.constant", (), i32, value=ir.IntegerAttr.get(i32, wrap(number)))

    def compare(
        self, predicate: str, left: Value, right: Value, result: ir.Type | None = None
    ) -> Value:
        """`predicate` is spelled as in MLIR. The result is an i1, unless it is given."""
        op = "arith.cmpf" if predicate in _FLOAT_PREDICATES else "arith.cmpi"
        number = (_FLOAT_PREDICATES | _INTEGER_PREDICATES)[predicate]
        kind = self.types.named("i1") if result is None else result
        return self.value(op, [left, right], kind, predicate=number)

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
            rawConstantIndices=ir.DenseI32ArrayAttr.get([index], self.context),
            elem_type=self.types.named("i8"),
        )

    def load(self, address: Value, kind: ir.Type | None = None) -> Value:
        """By default, of an i32."""
        return self.value("llvm.load", [address], self.types.i32 if kind is None else kind)

    def scaled(self, count: Value, factor: int) -> Value:
        return self.value("arith.muli", [count, self.integer(factor)], self.types.i32)

    def enter(
        self, op: Op, region: int = 0, arguments: Sequence[ir.Type] = ()
    ) -> tuple["Cursor", list[Value]]:
        """Open the block of a region: a cursor in it, and its arguments."""
        block = self.open_block(op, region, arguments)
        return Cursor(ir.InsertionPoint(block), self.location, self), list(block.arguments)

    def function(
        self, name: str, pointers: int, attributes: Mapping[str, object] | None = None
    ) -> Op:
        """A function of pointers with no result, and as yet no body. All but @main are private."""
        named = {"sym_name": name, "function_type": self.signature(pointers)}
        hidden = {} if name == "main" else {"sym_visibility": "private"}
        return self.op("func.func", attributes={**named, **hidden, **(attributes or {})}, regions=1)

    def signature(self, pointers: int, results: Sequence[ir.Type] = ()) -> ir.Type:
        return ir.FunctionType.get([self.types.pointer] * pointers, results, self.context)

    def kernel_attributes(self, pointers: int) -> dict[str, ir.Attribute]:
        """A kernel is local to its object, and what it writes no other argument reads."""
        distinct = [self.parsed("{llvm.noalias}")] * pointers
        return {
            "function_type": self.attribute(self.signature(pointers)),
            "arg_attrs": ir.ArrayAttr.get(distinct, self.context),
            "llvm.linkage": self.linkage("internal"),
        }

    def loop(self, trips: int, carried: Sequence[Value] = ()) -> tuple[Op, "Cursor", list[Value]]:
        """An `scf.for`, a cursor in it, and its counter followed by the carried values."""
        types = [value.type for value in carried]
        bounds = [self.integer(bound) for bound in (0, trips, 1)]
        loop = self.op("scf.for", [*bounds, *carried], types, regions=1)
        return loop, *self.enter(loop, 0, [self.types.i32, *types])

    def attribute(self, value: object) -> ir.Attribute:
        return to_attribute(value, self.context)

    def parsed(self, text: str) -> ir.Attribute:
        """An attribute for which the bindings have no constructor."""
        return ir.Attribute.parse(text, self.context)

    def linkage(self, kind: str) -> ir.Attribute:
        return self.parsed(f"#llvm.linkage<{kind}>")

    def strings(self, texts: Sequence[str]) -> ir.Attribute:
        return ir.ArrayAttr.get([self.attribute(text) for text in texts], self.context)

    def symbol(self, name: str) -> ir.Attribute:
        return ir.FlatSymbolRefAttr.get(name, self.context)

    def flag(self) -> ir.Attribute:
        return ir.UnitAttr.get(self.context)


def set_signature(function: Op, inputs: Sequence[ir.Type], results: Sequence[ir.Type]) -> None:
    signature = ir.FunctionType.get(inputs, results, function.context)
    function.attributes["function_type"] = ir.TypeAttr.get(signature, function.context)


def copy_of(module: ir.Module) -> ir.Module:
    """A copy in the same context, which shares the constants."""
    copy = ir.Module.create(module.operation.location)
    for op in ops_in(module.body):
        op.clone(ir.InsertionPoint(copy.body))
    for name in module.operation.attributes:
        copy.operation.attributes[name] = module.operation.attributes[name]
    return copy
