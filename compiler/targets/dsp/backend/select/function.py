"""Selects a function, block by block."""

from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Effect
from rowcast.intrinsics.table import OPCODES
from rowcast.support.errors import UnsupportedError
from rowcast.targets.dsp.backend import cfg, convention
from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.mir import BasicBlock, Edge, Function, Op, Value, file_of
from rowcast.targets.dsp.backend.select import accesses, arithmetic, calls
from rowcast.targets.dsp.backend.select.builder import Builder
from rowcast.targets.dsp.backend.select.data import ConstantPool

_RULES = {**arithmetic.RULES, **accesses.RULES, "call": calls.select_call}


def select_function(source: ir.Function, machine: Machine, pool: ConstantPool) -> Function:
    return _Selection(source, Builder(source, machine, pool)).run()


class _Selection:
    def __init__(self, source: ir.Function, builder: Builder) -> None:
        self._source = source
        self._builder = builder
        self._blocks = {label: BasicBlock() for label in source.blocks}
        self._comparisons: dict[str, ir.Operation] = {}

    def run(self) -> Function:
        source, builder = self._source, self._builder
        labels = {block: label for label, block in self._blocks.items()}
        for block, label in labels.items():
            block.edges = [Edge(self._blocks[each]) for each in source.blocks[label][-1].labels]
        order = cfg.reverse_postorder(next(iter(labels)))
        builder.block.jump_to(order[0])
        builder.function.blocks += order
        operation = None
        try:
            calls.reserve_outgoing_arguments(builder, source)
            calls.receive_arguments(builder, source)
            for block in order:
                builder.block = block
                for operation in source.blocks[labels[block]]:
                    builder.layer = operation.line or builder.layer
                    self._select(operation, labels[block])
        except UnsupportedError as error:
            what = ""
            if operation:
                what = f", {operation.result} = " if operation.result else ", "
                what += f"{operation.opcode} {operation.detail}".strip()
            raise UnsupportedError(f"in @{source.name}{what}: {error}") from None
        return builder.function

    def _select(self, operation: ir.Operation, label: str) -> None:
        builder, opcode = self._builder, operation.opcode
        if opcode in _RULES:
            builder.values[operation.result] = _RULES[opcode](builder, operation)
            if opcode == "icmp":
                self._comparisons[operation.result] = operation
        elif opcode == "phi":
            parameters = [Value(file) for file in builder.files(operation.type)]
            builder.block.parameters += parameters
            builder.values[operation.result] = list(parameters)
        elif opcode == "br":
            self._branch(operation, label)
        elif opcode == "ret":
            results = [part for each in operation.operands for part in builder.parts(each)]
            if None in convention.argument_registers([file_of(each) for each in results]):
                raise UnsupportedError("the result has too many fields to go back in registers")
            builder.append(OPCODES["ret"], results)
        elif not builder.block.ops or builder.block.ops[-1].opcode.effect is not Effect.TRAP:
            builder.append(OPCODES["trap"], [calls.UNREACHABLE_TRAP])

    def _branch(self, operation: ir.Operation, label: str) -> None:
        builder = self._builder
        for edge, target in zip(builder.block.edges, operation.labels, strict=True):
            for phi in self._source.blocks[target]:
                if phi.opcode != "phi":
                    break
                edge.arguments += builder.parts(phi.operands[phi.labels.index(label)])
        if not operation.operands:
            return
        condition = operation.operands[0]
        if isinstance(condition, ir.Local) and condition.name in self._comparisons:
            comparison = self._comparisons[condition.name]
            relation, left, right = arithmetic.integer_comparison(builder, comparison)
        else:
            relation, left, right = "ne", builder.operand(condition), 0
        builder.block.branch = Op(OPCODES[f"b{relation}"], [], [left, right], builder.layer)
