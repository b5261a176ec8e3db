"""Writes a syntax tree as NNL text that parses back to the same tree."""

from collections.abc import Iterator, Sequence

from rowcast.frontends.nnl import syntax
from rowcast.frontends.nnl.syntax import Expression, Statement

_LEVELS = (["||"], ["&&"], ["<", "<=", ">", ">=", "==", "!="], ["+", "-"], ["*", "/", "%"])
_PRECEDENCE = {operator: level for level, group in enumerate(_LEVELS) for operator in group}
_COMPARISON, _SUM, _UNARY, _ATOM = 2, 3, 5, 6
_INDENT = "  "


def format_program(program: syntax.Program) -> str:
    parts = [f"Cycle = {_expression(program.cycle)};"] if program.cycle else []
    parts += map(format_block, program.blocks)
    return "\n\n".join([*parts, "\n".join(_members(program.network))]) + "\n"


def format_block(block: syntax.Block) -> str:
    body = (_INDENT + line for line in _members(block))
    return "\n".join([f"block {block.name}({', '.join(block.parameters)}) {{", *body, "}"])


def _members(block: syntax.Block) -> Iterator[str]:
    if block.ports:
        yield "  ".join(map(_port, block.ports)) + ";"
    if connection := block.connection:
        yield "connection " + " ".join(map(_loop, connection.loops))
        yield f"{' ' * len('connection')} {_port(connection.source)} <-> {_port(connection.target)}"
    stages = {"once": block.once, "forward": block.forward, "backward": block.backward}
    for stage, statements in stages.items():
        if statements:
            yield f"{stage}:"
            yield from _statements(statements)
    for instance in block.instances:
        yield f"{instance.name} = {_expression(instance.block)};"
    for chain in block.chains:
        first, *rest = map(_endpoint, chain.endpoints)
        yield first + "".join(f" {a} {end}" for a, end in zip(chain.arrows, rest, strict=True))


def _port(port: syntax.Port) -> str:
    return port.name + "".join(f"[{_expression(subscript)}]" for subscript in port.subscripts)


def _loop(loop: syntax.Loop) -> str:
    bounds = "; ".join(map(_expression, (loop.start, loop.end, loop.step)))
    return f"{'share ' * loop.shared}({loop.variable}; {bounds})"


def _endpoint(end: syntax.Endpoint) -> str:
    port = f"({end.port})" if end.port else ""
    return end.instance + port + (f"<{_expression(end.time, _SUM)}>" if end.time else "")


def _statements(statements: Sequence[Statement]) -> Iterator[str]:
    for statement in statements:
        yield from (_INDENT + line for line in _statement(statement))


def _statement(statement: Statement) -> Iterator[str]:
    match statement:
        case syntax.Assign():
            yield f"{statement.target} = {_expression(statement.value)}"
        case syntax.Kernel():
            yield from ["kernel {", *_statements(statement.body), "}"]
        case syntax.If():
            yield from [f"if ({_expression(statement.condition)}) {{", *_statements(statement.then)]
            if statement.otherwise:
                yield from ["} else {", *_statements(statement.otherwise)]
            yield "}"


def _expression(expression: Expression, least: int = 0) -> str:
    """Adds parentheses if the expression binds less tightly than `least`."""
    level = _ATOM
    match expression:
        case syntax.Number():
            text = repr(float(expression.value)).removesuffix(".0").replace("inf", "1e999")
        case syntax.Name():
            text = expression.name
        case syntax.Call():
            text = f"{expression.function}({', '.join(map(_expression, expression.arguments))})"
        case syntax.Row():
            text = f"{_expression(expression.value, _ATOM)}[{_expression(expression.index)}]"
        case syntax.Unary():
            level, text = _UNARY, expression.operator + _expression(expression.operand, _UNARY)
        case syntax.Binary():
            level = _PRECEDENCE[expression.operator]
            left = _expression(expression.left, level + (level == _COMPARISON))
            text = f"{left} {expression.operator} {_expression(expression.right, level + 1)}"
    return f"({text})" if level < least else text
