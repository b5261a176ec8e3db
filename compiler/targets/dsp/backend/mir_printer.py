"""Machine IR as text, for dumps."""

from rowcast.intrinsics.assembly import Symbol
from rowcast.targets.dsp.backend.mir import ADDRESS_AT, BasicBlock, Edge, Function, Input, Op, Value


def format_functions(functions: list[Function]) -> str:
    return "\n".join(_Printer(function).text() for function in functions)


class _Printer:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._labels = {block: f"b{number}" for number, block in enumerate(function.blocks)}
        self._names: dict[Value, str] = {}

    def text(self) -> str:
        lines = [f"function {self._function.name}"]
        for block in self._function.blocks:
            note = f"  ; {block.note}" if block.note else ""
            lines.append(f"{self._labels[block]}({self._list(block.parameters)}):{note}")
            for op in block.ops:
                cycle = f"{op.cycle:3}: " if block.kernel else ""
                lines.append(f"    {cycle}{self._op(op)}")
            if block.edges:
                lines.append(f"    {self._ending(block)}")
        return "\n".join(lines) + "\n"

    def _ending(self, block: BasicBlock) -> str:
        edges = " else ".join(self._edge(edge) for edge in block.edges)
        if block.branch:
            return f"{self._op(block.branch)} to {edges}"
        if block.trips is not None:
            return f"repeat {self._operand(block.trips)} times {edges}"
        return f"jump {edges}"

    def _edge(self, edge: Edge) -> str:
        return f"{self._labels[edge.target]}({self._list(edge.arguments)})"

    def _op(self, op: Op) -> str:
        results = f"{self._list(op.results)} = " if op.results else ""
        inputs = [self._operand(operand) for operand in op.inputs]
        if op.opcode in ADDRESS_AT:
            offset = f"{op.offset:+}" if op.offset else ""
            step = f" += {op.step}" if op.step else ""
            inputs[ADDRESS_AT[op.opcode]] = f"[{self._operand(op.base)}{offset}]{step}"
        return f"{results}{op.opcode.name} {', '.join(inputs)}".rstrip()

    def _list(self, operands: list[Input] | list[Value]) -> str:
        return ", ".join(self._operand(operand) for operand in operands)

    def _operand(self, operand: Input) -> str:
        if isinstance(operand, Symbol):
            return f"@{operand.name}{operand.offset:+}" if operand.offset else f"@{operand.name}"
        if isinstance(operand, int):
            return str(operand)
        if operand.recipe:
            return f"{operand.recipe.opcode.name}({self._list(operand.recipe.inputs)})"
        return self._names.setdefault(operand, f"%{operand.file}{len(self._names)}")
