"""Compiles a small subset of Python to LLVM IR, so that the core can be written as plain code.

Every value is a 64-bit integer: a number, a truth value, or the address of a `Record` or `Array`,
whose type comes from annotations. There are assignments, `if`, `while`, `for` over `range`, calls,
`min` and `max`. A global name is an integer constant or another such function. `//` and `%` are
for operands that are not negative.
"""

import ast
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from llvmlite import ir

from rowcast.dsp_sim.core.records import Record

WORD = ir.IntType(64)
_WORD_BYTES = 8
_ARITHMETIC = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "udiv", ast.Mod: "urem",
    ast.LShift: "shl", ast.RShift: "ashr", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
}  # fmt: skip
COMPARISONS = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip


class _Typed(NamedTuple):
    value: ir.Value
    type: Any = int


class Functions:
    """The functions of one LLVM module, each compiled when it is first asked for."""

    def __init__(self, module: ir.Module) -> None:
        self.module = module

    def declare(self, source: Callable[..., Any]) -> ir.Function:
        """A function with this one's name and arguments, whose body the caller will build."""
        signature = ir.FunctionType(WORD, [WORD] * len(inspect.signature(source).parameters))
        function = ir.Function(self.module, signature, "dsp." + source.__name__)
        function.linkage = "internal"
        function.attributes.add("nounwind")
        return function

    def get(self, source: Callable[..., Any]) -> ir.Function:
        function = self.module.globals.get("dsp." + source.__name__)
        if function is None:
            function = self.declare(source)
            _Body(self, source, function).build()
        return function


def word_at(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """A pointer to the word with this index from an address."""
    return builder.gep(builder.inttoptr(address, ir.PointerType()), [index], source_etype=WORD)


def field_of(builder: ir.IRBuilder, address: ir.Value, record: type[Record], name: str) -> ir.Value:
    return word_at(builder, address, WORD(list(record.fields()).index(name)))


class _Body:
    def __init__(self, functions: Functions, source: Callable[..., Any], function: ir.Function):
        self.functions = functions
        self.source = source
        self.frame = ir.IRBuilder(function.append_basic_block("frame"))
        self.builder = ir.IRBuilder(function.append_basic_block("start"))
        self.variables: dict[str, _Typed] = {}

    def build(self) -> None:
        start = self.builder.block
        definition = ast.parse(inspect.getsource(self.source)).body[0]
        assert isinstance(definition, ast.FunctionDef)
        for parameter, value in zip(definition.args.args, start.function.args, strict=True):
            typed = _Typed(value, self.source.__annotations__[parameter.arg])
            self.assign(ast.Name(parameter.arg), typed)
        self.statements(definition.body)
        self.builder.ret(WORD(0))
        self.frame.branch(start)

    def statements(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        builder = self.builder
        match node:
            case ast.Expr(ast.Constant(str())):
                pass
            case ast.Expr(value):
                self.expression(value)
            case ast.Assign(targets, value):
                typed = self.expression(value)
                for target in targets:
                    self.assign(target, typed)
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.expression(ast.BinOp(target, operator, value)))
            case ast.Return(result):
                builder.ret(self.number(result) if result else WORD(0))
                builder.position_at_end(builder.append_basic_block("unreached"))
            case ast.If(test, body, otherwise):
                with builder.if_else(self.truth(test)) as (then, other):
                    with then:
                        self.statements(body)
                    with other:
                        self.statements(otherwise)
            case ast.While(test, body, []):
                self.loop(test, body)
            case ast.For(ast.Name() as counter, ast.Call(ast.Name("range"), limits), body, []):
                low, high = [ast.Constant(0), *limits][-2:]
                self.assign(counter, self.expression(low))
                advance = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                self.loop(ast.Compare(counter, [ast.Lt()], [high]), [*body, advance])
            case _:
                raise self.unsupported(node)

    def loop(self, test: ast.expr, body: list[ast.stmt]) -> None:
        head, inside, after = (self.builder.append_basic_block("loop") for _ in range(3))
        self.builder.branch(head)
        self.builder.position_at_end(head)
        self.builder.cbranch(self.truth(test), inside, after)
        self.builder.position_at_end(inside)
        self.statements(body)
        self.builder.branch(head)
        self.builder.position_at_end(after)

    def assign(self, target: ast.expr, typed: _Typed) -> None:
        if isinstance(target, ast.Name) and target.id not in self.variables:
            self.variables[target.id] = _Typed(self.frame.alloca(WORD), typed.type)
        self.builder.store(typed.value, self.place(target).value)

    def place(self, node: ast.expr) -> _Typed:
        """A pointer to a variable, a field or an element, and the type of what is there."""
        match node:
            case ast.Name(name):
                return self.variables[name]
            case ast.Attribute(owner, name):
                address, record = self.expression(owner)
                pointer = field_of(self.builder, address, record, name)
                return _Typed(pointer, record.fields()[name])
            case ast.Subscript(owner, index):
                address, array = self.expression(owner)
                (element,) = get_args(array)
                words = 1 if element is int else element.dtype().itemsize // _WORD_BYTES
                offset = self.builder.mul(self.number(index), WORD(words))
                return _Typed(word_at(self.builder, address, offset), element)
        raise self.unsupported(node)

    def expression(self, node: ast.expr) -> _Typed:
        builder = self.builder
        match node:
            case ast.Constant(int() as value):
                return _Typed(WORD(int(value)))
            case ast.Name(name) if name not in self.variables:
                return _Typed(WORD(int(self.source.__globals__[name])))
            case ast.Attribute(ast.Name(name), member) if name not in self.variables:
                return _Typed(WORD(int(getattr(self.source.__globals__[name], member))))
            case ast.Name() | ast.Attribute() | ast.Subscript():
                pointer, kind = self.place(node)
                if isinstance(node, ast.Subscript) and kind is not int:
                    return _Typed(builder.ptrtoint(pointer, WORD), kind)
                return _Typed(builder.load(pointer, typ=WORD), kind)
            case ast.BinOp(left, operator, right):
                build = getattr(builder, _ARITHMETIC[type(operator)])
                return _Typed(build(self.number(left), self.number(right)))
            case ast.UnaryOp(ast.USub(), operand):
                return _Typed(builder.neg(self.number(operand)))
            case ast.IfExp(test, chosen, other):
                return self.choose(test, chosen, other)
            case ast.Call(ast.Name("min" | "max" as name), [left, right]):
                first, second = self.number(left), self.number(right)
                better = builder.icmp_signed("<" if name == "min" else ">", first, second)
                return _Typed(builder.select(better, first, second))
            case ast.Call(ast.Name(name), arguments):
                callee = self.functions.get(self.source.__globals__[name])
                return _Typed(builder.call(callee, [self.number(each) for each in arguments]))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return _Typed(builder.zext(self.truth(node), WORD))
        raise self.unsupported(node)

    def number(self, node: ast.expr) -> ir.Value:
        return self.expression(node).value

    def truth(self, node: ast.expr) -> ir.Value:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.builder.not_(self.truth(operand))
            case ast.Compare(left, [operator], [right]):
                symbol = COMPARISONS[type(operator)]
                return self.builder.icmp_signed(symbol, self.number(left), self.number(right))
            case ast.Compare(left, [operator, *operators], [right, *rest]):
                halves: list[ast.expr] = [
                    ast.Compare(left, [operator], [right]),
                    ast.Compare(right, operators, rest),
                ]
                return self.truth(ast.BoolOp(ast.And(), halves))
            case ast.BoolOp(operator, [first, *rest]):
                others = ast.BoolOp(operator, rest) if len(rest) > 1 else rest[0]
                if isinstance(operator, ast.And):
                    return self.truth(ast.IfExp(first, others, ast.Constant(0)))
                return self.truth(ast.IfExp(first, ast.Constant(1), others))
        return self.builder.icmp_signed("!=", self.number(node), WORD(0))

    def choose(self, test: ast.expr, chosen: ast.expr, other: ast.expr) -> _Typed:
        result = self.frame.alloca(WORD)
        with self.builder.if_else(self.truth(test)) as branches:
            for branch, node in zip(branches, (chosen, other), strict=True):
                with branch:
                    value, kind = self.expression(node)
                    self.builder.store(value, result)
        return _Typed(self.builder.load(result, typ=WORD), kind)

    def unsupported(self, node: ast.AST) -> NotImplementedError:
        return NotImplementedError(f"{self.source.__name__}: cannot compile {ast.unparse(node)}")
