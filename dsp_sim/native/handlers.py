"""Builds `execute`: a switch with one handler for each row of the instruction table.

A handler's operands follow its number in `Core.steps`, as offsets into the registers or into the
bundle's bytes: the results, then the inputs, with a base and an offset for an address. A mask
register holds a byte, 0 or 255, for each of its bits.
"""

from collections.abc import Iterator
from itertools import count
from string import ascii_lowercase

from llvmlite import ir

from rowcast.dsp_sim.core import dma, memory, pipeline
from rowcast.dsp_sim.core.records import IMMEDIATE, Core
from rowcast.dsp_sim.native.lanes import ELEMENTS, TRUTH, U32, Element, Lanes, Value
from rowcast.dsp_sim.native.meanings import Meaning
from rowcast.dsp_sim.native.subset import WORD, Functions, field_of, word_at
from rowcast.dsp_sim.plans import HANDLERS
from rowcast.intrinsics.opcode import Effect, Opcode, OperandKind

_POINTER = ir.PointerType()
_BYTE, _WIDE = ELEMENTS["i8"], ELEMENTS["u64"]
_ALIGNMENT = 64
_ACTIONS = {
    action.__name__: action
    for action in (
        *(pipeline.jump, pipeline.call, pipeline.return_to, pipeline.start_loop, pipeline.trap),
        *(pipeline.take_overflow, dma.queue, dma.wait),
    )
}


def build_execute(functions: Functions, execute: ir.Function, vector_bytes: int) -> None:
    core, step, _ = execute.args
    builder = ir.IRBuilder(execute.append_basic_block("dispatch"))
    steps = builder.load(field_of(builder, core, Core, "steps"), typ=WORD)
    unknown = execute.append_basic_block("unknown")
    ir.IRBuilder(unknown).unreachable()
    switch = builder.switch(builder.load(word_at(builder, steps, step), typ=WORD), unknown)
    for opcode, number in HANDLERS.items():
        block = execute.append_basic_block(opcode.name)
        switch.add_case(WORD(number), block)
        _Handler(functions, ir.IRBuilder(block), steps, vector_bytes).build(opcode)


class _Handler:
    def __init__(
        self, functions: Functions, builder: ir.IRBuilder, steps: ir.Value, vector_bytes: int
    ) -> None:
        self.functions = functions
        self.builder = builder
        self.lanes = Lanes(builder)
        self.steps = steps
        self.vector_bytes = vector_bytes
        self.core, self.step, self.text = builder.function.args
        self.registers = self.field("registers")
        self.places: Iterator[int] = count(1)

    def build(self, opcode: Opcode) -> None:
        element = ELEMENTS[opcode.element]
        kinds = (OperandKind.REGISTER,) if opcode.effect is Effect.CALL else opcode.results
        targets = [self.operand(kind) for kind in kinds]
        inputs: dict[str, Value] = {}
        address, mask = None, WORD(0)
        for name, kind in zip(ascii_lowercase, opcode.inputs, strict=False):
            if kind is OperandKind.ADDRESS:
                base = self.read(self.operand(OperandKind.SCALAR), OperandKind.SCALAR, U32)
                offset = self.read(self.operand(OperandKind.SCALAR), OperandKind.SCALAR, U32)
                address = self.lanes.binary("add", base, offset)
            else:
                source = self.operand(kind)
                inputs[name] = self.read(source, kind, element)
                mask = source if kind is OperandKind.MASK else mask
        if opcode.effect is Effect.RETURN:
            inputs["lr"] = self.read(self.operand(OperandKind.REGISTER), OperandKind.REGISTER, U32)
        host = self.locate(opcode, address, mask) if address else None
        if opcode.effect is Effect.LOAD:
            inputs["memory"] = self.load_memory(opcode, host, mask)

        spare = self.builder.inttoptr(self.field("scratch"), _POINTER)
        meaning = Meaning(self.lanes, 8 * self.vector_bytes, inputs, self.act, spare)
        results = meaning.results(opcode.meaning)
        if opcode.effect is Effect.STORE:
            self.store_memory(opcode, results[0], host, mask)
        elif opcode.effect is Effect.BRANCH and results[0].element == TRUTH:
            with self.builder.if_then(results[0].ir):
                self.act("jump", [Value(inputs["c"].ir, U32)])
        if opcode.sets_overflow:
            with self.builder.if_then(self.lanes.overflowed(results[0], [*inputs.values()]).ir):
                self.builder.store(WORD(1), field_of(self.builder, self.core, Core, "overflow"))
        for kind, target, result in zip(kinds, targets, results, strict=False):
            self.write(target, kind, result)
        self.builder.ret(self.builder.add(self.step, WORD(next(self.places))))

    def field(self, name: str) -> ir.Value:
        return self.builder.load(field_of(self.builder, self.core, Core, name), typ=WORD)

    def operand(self, kind: OperandKind) -> ir.Value:
        """The host's address of the next operand."""
        builder = self.builder
        place = builder.add(self.step, WORD(next(self.places)))
        offset = builder.load(word_at(builder, self.steps, place), typ=WORD)
        if kind is not OperandKind.SCALAR:
            return builder.add(self.registers, offset)
        immediate = builder.icmp_signed(">=", offset, WORD(IMMEDIATE))
        text = builder.sub(self.text, WORD(IMMEDIATE))
        return builder.add(builder.select(immediate, text, self.registers), offset)

    def load(self, address: ir.Value, element: Element, vector: bool, align: int = 1) -> Value:
        kind = element.llvm(8 * self.vector_bytes // element.bits if vector else None)
        pointer = self.builder.inttoptr(address, _POINTER)
        return Value(self.builder.load(pointer, typ=kind, align=align), element)

    def store(self, address: ir.Value, value: Value, align: int = 1) -> None:
        self.builder.store(value.ir, self.builder.inttoptr(address, _POINTER), align=align)

    def read(self, address: ir.Value, kind: OperandKind, element: Element) -> Value:
        if kind is OperandKind.MASK:
            mask = self.load(address, _BYTE, True, _ALIGNMENT)
            return self.lanes.compare("<", mask, self.lanes.constant(0, mask))
        if kind is OperandKind.VECTOR:
            return self.load(address, element, True, _ALIGNMENT)
        return self.load(address, element, False)

    def write(self, address: ir.Value, kind: OperandKind, value: Value) -> None:
        lanes, vector_bits = self.lanes, 8 * self.vector_bytes
        if value.element.kind == "f":
            value = lanes.with_default_nan(value)
        if kind is OperandKind.REGISTER:
            bits = value if value.element == TRUTH else lanes.view(value, Element("u", value.bits))
            self.store(address, lanes.convert(bits, U32))
            return
        if kind is OperandKind.MASK:
            lane = Element("i", vector_bits // (value.count or 1))
            value = lanes.negate(lanes.convert(value, lane))
        if value.bits < vector_bits:
            self.store(address, Value(ir.Constant(_BYTE.llvm(self.vector_bytes), None), _BYTE))
        self.store(address, value, _ALIGNMENT)

    def locate(self, opcode: Opcode, address: Value, mask: ir.Value) -> ir.Value:
        size = opcode.access_bytes or self.vector_bytes
        constants = (size, 1 if opcode.unaligned else size, int(opcode.effect is Effect.STORE))
        arguments = [self.core, self.lanes.convert(address, _WIDE).ir, *map(WORD, constants), mask]
        return self.builder.call(self.functions.get(memory.locate), arguments)

    def load_memory(self, opcode: Opcode, host: ir.Value, mask: ir.Value) -> Value:
        value = self.load(host, ELEMENTS[opcode.element], opcode.access_bytes is None)
        if opcode.masked:
            return self.lanes.binary("and_", value, self.load(mask, value.element, True))
        return value

    def store_memory(self, opcode: Opcode, value: Value, host: ir.Value, mask: ir.Value) -> None:
        if opcode.masked:
            new, old = self.lanes.view(value, _BYTE), self.load(host, _BYTE, True)
            value = self.lanes.select(self.read(mask, OperandKind.MASK, _BYTE), new, old)
        self.store(host, value)

    def act(self, name: str, operands: list[Value]) -> Value:
        arguments = [self.core, *(self.lanes.convert(each, _WIDE).ir for each in operands)]
        return Value(self.builder.call(self.functions.get(_ACTIONS[name]), arguments), _WIDE)
