"""Compiles the meaning that the instruction table gives an instruction."""

import ast
from collections.abc import Callable, Mapping

from llvmlite import ir

from rowcast.dsp_sim.native.lanes import ELEMENTS, I32, INDEX, TRUTH, U32, Lanes, Value
from rowcast.dsp_sim.native.subset import COMPARISONS

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Mod: "rem",
    ast.LShift: "shl", ast.RShift: "shr", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
}  # fmt: skip
_LLVM_FUNCTIONS = {
    "sqrt": "sqrt", "round": "roundeven", "floor": "floor", "ceil": "ceil", "trunc": "trunc",
    "minnum": "minimumnum", "maxnum": "maximumnum",
}  # fmt: skip


class Meaning:
    def __init__(
        self,
        lanes: Lanes,
        vector_bits: int,
        inputs: Mapping[str, Value],
        act: Callable[[str, list[Value]], Value],
        spare: ir.Value,
    ) -> None:
        """`act` calls the core's function of that name. `spare` points to four vectors' room."""
        self.lanes = lanes
        self.vector_bits = vector_bits
        self.inputs = inputs
        self.act = act
        self.spare = spare

    def results(self, text: str) -> list[Value]:
        tree = ast.parse(text, mode="eval").body
        return [self.value(node) for node in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]

    def value(self, node: ast.expr) -> Value:
        lanes = self.lanes
        match node:
            case ast.Name(name):
                return self.inputs[name]
            case ast.Constant(int() as number):
                return Value(INDEX(number), U32)
            case ast.BinOp(left, operator, right):
                return lanes.binary(_OPERATORS[type(operator)], *self.pair(left, right))
            case ast.Compare(left, [comparison], [right]):
                return lanes.compare(COMPARISONS[type(comparison)], *self.pair(left, right))
            case ast.UnaryOp(ast.USub(), operand):
                return lanes.negate(self.value(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                x = self.value(operand)
                return lanes.binary("xor", x, lanes.constant(1 if x.element == TRUTH else -1, x))
            case ast.IfExp(test, chosen, other):
                return lanes.select(self.value(test), *self.pair(chosen, other))
            case ast.Subscript(table, index):
                return self.look_up(self.value(table), self.value(index))
            case ast.Call(ast.Name("view"), [operand, ast.Name(element)]):
                return lanes.view(self.value(operand), ELEMENTS[element])
            case ast.Call(ast.Name("saturate"), [operand, ast.Name(element)]):
                return lanes.saturate(self.value(operand), ELEMENTS[element])
            case ast.Call(ast.Name("sum_groups"), [operand, ast.Constant(int() as size)]):
                return self.sum_groups(self.value(operand), size)
            case ast.Call(ast.Name("fold"), [ast.Name(name), operand]):
                return self.fold(name, self.value(operand))
            case ast.Call(ast.Name(name), arguments):
                return self.call(name, [self.value(argument) for argument in arguments])
        raise NotImplementedError(f"a meaning cannot hold {ast.unparse(node)}")

    def pair(self, left: ast.expr, right: ast.expr) -> tuple[Value, Value]:
        """Two operands. A number takes the other's type, and a scalar the other's count."""
        if isinstance(left, ast.Constant):
            second, first = self.pair(right, left)
            return first, second
        first = self.value(left)
        if isinstance(right, ast.Constant) and isinstance(right.value, int):
            return first, self.lanes.constant(right.value, first)
        second = self.value(right)
        return first, second if second.count else self.lanes.repeat(second, first.count)

    def call(self, name: str, operands: list[Value]) -> Value:
        lanes = self.lanes
        match name, operands:
            case _, [x] if name in ELEMENTS:
                return lanes.convert(x, ELEMENTS[name])
            case _ if name in _LLVM_FUNCTIONS:
                return lanes.intrinsic(_LLVM_FUNCTIONS[name], *operands)
            case "add", [x, y]:
                return lanes.binary("add", x, y)
            case "min" | "max", [x, y]:
                return lanes.extreme(name, x, y)
            case "fma", [x, y, z]:
                return lanes.fma(x, y, z)
            case "abs", [x]:
                return lanes.extreme("max", x, lanes.negate(x))
            case "leading_zeros", [x]:
                return lanes.intrinsic("ctlz", x, Value(ir.IntType(1)(0), TRUTH))
            case "estimate", [x]:
                return lanes.estimate(x)
            case "even" | "odd", [x]:
                return lanes.shuffle(x, range(name == "odd", x.count or 0, 2))
            case "first", [x]:
                return lanes.shuffle(x, range(self.vector_bits // 32))
            case "join", [x, y]:
                return lanes.shuffle(x, range(2 * (x.count or 0)), y)
            case "splat", [x]:
                return lanes.repeat(x, self.vector_bits // x.bits)
            case "byte_index", []:
                count = self.vector_bits // 8
                return Value(ir.Constant(I32.llvm(count), list(range(count))), I32)
        return self.act(name, operands)

    def sum_groups(self, x: Value, size: int) -> Value:
        parts = [self.lanes.shuffle(x, range(place, x.count or 0, size)) for place in range(size)]
        total = parts[0]
        for part in parts[1:]:
            total = self.lanes.binary("add", total, part)
        return total

    def fold(self, name: str, x: Value) -> Value:
        while (count := x.count or 0) > 1:
            halves = range(count // 2), range(count // 2, count)
            x = self.call(name, [self.lanes.shuffle(x, half) for half in halves])
        return Value(self.lanes.builder.extract_element(x.ir, INDEX(0)), x.element)

    def look_up(self, table: Value, index: Value) -> Value:
        """Through memory and in a loop, as a host has no permute this wide."""
        builder, scalar, size = self.lanes.builder, table.element.llvm(None), table.count or 0
        index = self.lanes.binary("and_", index, self.lanes.constant(size - 1, index))
        builder.store(table.ir, self.spare, align=1)

        def element(place: ir.Value) -> ir.Value:
            return builder.gep(self.spare, [builder.zext(place, INDEX)], source_etype=scalar)

        if index.count is None:
            return Value(builder.load(element(index.ir), typ=scalar), table.element)
        results = element(INDEX(size))
        builder.store(index.ir, results, align=1)
        before, loop, after = builder.block, *(builder.append_basic_block("at") for _ in range(2))
        builder.branch(loop)
        builder.position_at_end(loop)
        place = builder.phi(INDEX)
        found = builder.load(element(builder.load(element(place), typ=scalar)), typ=scalar)
        builder.store(found, element(place))
        following = builder.add(place, INDEX(1))
        place.add_incoming(INDEX(size), before)
        place.add_incoming(following, loop)
        builder.cbranch(
            builder.icmp_unsigned("<", following, INDEX(size + index.count)), loop, after
        )
        builder.position_at_end(after)
        return Value(builder.load(results, typ=index.ir.type, align=1), table.element)
