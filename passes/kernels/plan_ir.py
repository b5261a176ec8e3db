"""Writes a plan as a module in the `dspk` dialect, and reads it back."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.indexing import Layout
from rowcast.dialects.read import Op, Value
from rowcast.dialects.structure import is_graph
from rowcast.dialects.types import I8, I32, ElementType, ShapeError, from_mlir
from rowcast.passes.kernels.check import check_nest
from rowcast.passes.kernels.nest_ir import is_nest, kind_of, read_nest, write_nest
from rowcast.passes.kernels.step_writer import CALLS, StepWriter
from rowcast.passes.manager import Pass
from rowcast.passes.plan import steps
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Buffer, Plan, Role, Scalar, Space, Step, Transfer, View
from rowcast.passes.settings import Settings
from rowcast.support.errors import FormatError

_PORT_ROLES = (Role.INPUT, Role.OUTPUT, Role.STATE)
_CELL = Layout(I32, (), ())
_EXTERNAL = "dspk.external"


def plan_pass(name: str, summary: str, edit: Callable[[Plan, Settings], None]) -> Pass:
    """A pass that changes the plan in place."""
    return Pass(name, summary, edit, form=editing)


@contextmanager
def editing(module: ir.Module) -> Iterator[Plan]:
    """The module's plan, which replaces it when the block ends."""
    plan = read_plan(module)
    yield plan
    write_plan(plan)


def write_plan(plan: Plan) -> None:
    _Writer(Cursor.at_end_of(plan.module), clear(plan)).write(plan)


def clear(plan: Plan) -> set[str]:
    """Erase what the plan stands for. Gives the names of the functions that stay."""
    is_lowered = not is_graph(plan.module)
    called, kept = {call.kernel for call in plan.calls()}, set()
    for op in read.ops_in(plan.module.body):
        name = read.attribute(op, "sym_name")
        is_code = is_lowered and op.name == "func.func" and name != "main" and not is_nest(op)
        if is_code and (name in called or _EXTERNAL not in op.attributes):
            kept.add(name)
        else:
            op.erase()
    return kept


def read_plan(module: ir.Module) -> Plan:
    with _reading("the module"):
        symbols = {read.attribute(op, "sym_name"): op for op in read.ops_in(module.body)}
    nests = {name: _checked_nest(name, op) for name, op in symbols.items() if is_nest(op)}
    with _reading("@main"):
        reader = _Reader(symbols, nests)
        return Plan(module, reader.block(read.body_of(symbols["main"])), reader.ports)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """IR that MLIR accepts may still lack an attribute, or use a value out of its place."""
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{what}: {error}") from None
    except (LookupError, ValueError, TypeError, AttributeError, ShapeError) as error:
        detail = textwrap.shorten(f"{type(error).__name__}: {error}", 200)
        raise FormatError(f"{what} is not in the form that form-kernels gives ({detail})") from None


def _checked_nest(name: str, function: Op) -> Nest:
    with _reading(f"@{name}"):
        nest = read_nest(function)
        check_nest(nest)
    return nest


class _Writer(StepWriter):
    def __init__(self, top: Cursor, functions: set[str]) -> None:
        super().__init__()
        self.top = top
        self.functions: dict[Nest | str, str] = {name: name for name in sorted(functions)}
        self.buffers: dict[Buffer, Value] = {}
        self.argument_types: dict[Nest | str, list[ir.Type]] = {}

    def write(self, plan: Plan) -> None:
        buffers = plan.buffers()
        symbols = [buffer for buffer in buffers if not buffer.in_arena]
        names = {buffer: buffer.name or f"constant.{at}" for at, buffer in enumerate(symbols)}
        for buffer, name in names.items():
            self._define(buffer, name)
        for call in plan.calls():
            self._declare(call)
        body, _ = self.top.enter(self.top.function("main", 0))
        for buffer in buffers:
            if buffer.in_arena:
                sizes = ir.DenseI32ArrayAttr.get([0, 0], body.context)
                named = {"operandSegmentSizes": sizes, **_placement(buffer)}
                op = body.op("memref.alloc", (), [self._type(buffer)], named)
            else:
                symbol = {"name": body.symbol(names[buffer])}
                op = body.op("memref.get_global", (), [self._type(buffer)], symbol)
            self.buffers[buffer] = op.result
        self.block(body, plan.steps, "func.return")

    def _type(self, buffer: Buffer) -> ir.Type:
        return self.top.types.named(f"memref<{buffer.count}x{ElementType.of(buffer.dtype)}>")

    def _define(self, buffer: Buffer, name: str) -> None:
        attributes = {
            "sym_name": name,
            "type": self._type(buffer),
            "initial_value": self.top.flag() if buffer.data is None else buffer.data,
        }
        self.top.op("memref.global", attributes=attributes | _placement(buffer))

    def _declare(self, call: steps.Call) -> None:
        kernel = call.kernel
        if kernel in self.functions:
            return
        if isinstance(kernel, str):
            self.functions[kernel] = kernel
            self.top.function(kernel, len(call.views), {_EXTERNAL: self.top.flag()})
        else:
            name = self.functions[kernel] = f"{kind_of(kernel)}_{len(self.functions)}"
            self.argument_types[kernel] = write_nest(self.top.in_layer(call.layer), name, kernel)

    def action(self, cursor: Cursor, step: Step, pointers: list[Value]) -> None:
        i32 = cursor.types.i32
        match step:
            case steps.Call():
                callee = {"callee": cursor.symbol(self.functions[step.kernel])}
                estimate = {"dspk.cycles": step.cycles} if step.cycles else {}
                cursor.op("func.call", pointers, (), {**callee, **estimate})
            case Transfer():
                self.values[step] = cursor.value("dspk.transfer", pointers, i32)
            case steps.Wait():
                cursor.op("dspk.wait", [self.values[step.transfer]])
            case steps.Load():
                self.values[step.scalar] = cursor.value("dspk.load", pointers, i32)
            case steps.Store():
                cursor.op("dspk.store", [self.values[step.scalar], *pointers])
            case steps.Trap():
                cursor.op("dspk.trap", attributes={"message": step.message})
            case steps.CheckOverflow():
                cursor.op("dspk.check_overflow", attributes={"message": step.message})

    def operands(self, cursor: Cursor, step: Step) -> list[Value]:
        views = steps.views_of(step)
        if isinstance(step, steps.Call):
            types = self.argument_types.get(step.kernel, [cursor.types.pointer] * len(views))
        else:
            layouts = _byte_layouts(step) if isinstance(step, Transfer) else [_CELL] * len(views)
            types = [cursor.types.named(str(layout)) for layout in layouts]
        return [self._view(cursor, view, kind) for view, kind in zip(views, types, strict=True)]

    def _view(self, cursor: Cursor, view: View, kind: ir.Type) -> Value:
        operands = [self.buffers[view.buffer], *(self.values[count] for count, _ in view.terms)]
        moves = [step for _, step in view.terms]
        return cursor.value("dspk.view", operands, kind, offset=view.offset, steps=moves)


def _byte_layouts(transfer: Transfer) -> list[Layout]:
    """Of the source and of the target."""
    outward = transfer.strides[::-1]
    sizes = (*(each.count for each in outward), transfer.run)
    return [
        Layout(I8, sizes, (*(getattr(each, side) for each in outward), 1))
        for side in ("source", "target")
    ]


def _placement(buffer: Buffer) -> dict[str, object]:
    fields = {"role": buffer.role, "space": buffer.space, "address": buffer.address}
    return {f"dspk.{key}": value for key, value in fields.items() if value is not None}


class _Reader:
    def __init__(self, symbols: dict[str, Op], nests: dict[str, Nest]) -> None:
        self.symbols, self.nests = symbols, nests
        self.views: dict[Value, View] = {}
        self.scalars: dict[Value, Scalar] = {}
        self.transfers: dict[Value, Transfer] = {}
        self.ports: list[Buffer] = []

    def block(self, block: ir.Block) -> list[Step]:
        return [step for op in read.ops_in(block)[:-1] if (step := self._step(op))]

    def _step(self, op: Op) -> Step | None:
        """The step that an op stands for; None for an op that only names something."""
        operands = list(op.operands)
        match op.name:
            case "dspk.view":
                view = self.views[operands[0]].moved(read.attribute(op, "offset"))
                for count, step in zip(operands[1:], read.attribute(op, "steps"), strict=True):
                    view = view.stepped(self.scalars[count], step)
                self.views[op.result] = view
            case "memref.alloc":
                self.views[op.result] = View(self._buffer(op, op.result))
            case "memref.get_global":
                self.views[op.result] = View(
                    self._buffer(self.symbols[op.attributes["name"].value], op.result)
                )
            case "arith.cmpi":
                self.scalars[op.result] = self.scalars[operands[0]]
            case "arith.constant":
                pass
            case _:
                return self._action(op, operands, read.layer_of(op))
        return None

    def _action(self, op: Op, operands: list[Value], layer: str) -> Step:
        views = [self.views[operand] for operand in operands if operand in self.views]
        match op.name:
            case "func.call":
                callee = op.attributes["callee"].value
                cycles = read.attribute(op, "dspk.cycles") if "dspk.cycles" in op.attributes else 0
                return steps.Call(self.nests.get(callee, callee), tuple(views), layer, cycles)
            case "dspk.transfer":
                source, target = (Layout.of(operand.type) for operand in operands)
                *counts, run = (size or 0 for size in source.sizes)
                strides = tuple(map(steps.Stride, counts, target.strides, source.strides))[::-1]
                transfer = Transfer(views[1], views[0], run, strides, layer)
                self.transfers[op.result] = transfer
                return transfer
            case "dspk.wait":
                return steps.Wait(self.transfers[operands[0]], layer)
            case "dspk.load":
                return steps.Load(self.scalars.setdefault(op.result, Scalar()), views[0], layer)
            case "dspk.store":
                return steps.Store(self.scalars[operands[0]], views[0], layer)
            case "dspk.trap":
                return steps.Trap(read.attribute(op, "message"), layer)
            case "dspk.check_overflow":
                return steps.CheckOverflow(read.attribute(op, "message"), layer)
            case "scf.for":
                body = read.body_of(op)
                counter = self.scalars.setdefault(body.arguments[0], Scalar(read.trip_count(op)))
                return steps.For(counter, self.block(body), layer)
            case "scf.while":
                head, body = map(self.block, read.blocks_of(op))
                condition = self.scalars[read.terminator_of(read.body_of(op)).operands[0]]
                return steps.While(head, condition, body, layer)
            case "scf.if":
                then, otherwise = map(self.block, read.blocks_of(op))
                branch = steps.If(self.scalars[operands[0]], then, otherwise, layer)
                if CALLS in op.attributes:
                    threshold = operands[0].owner.operands[1].owner.attributes["value"]
                    branch.threshold, branch.calls = threshold.value, read.attribute(op, CALLS)
                return branch
        raise FormatError(f"{op.name} has no place among kernel calls; run form-kernels first")

    def _buffer(self, op: Op, value: Value) -> Buffer:
        found = {key: read.attribute(op, key) for key in op.attributes}
        kind = from_mlir(value.type)
        buffer = Buffer(Role(found["dspk.role"]), kind.dtype, kind.size)
        buffer.space = Space(found["dspk.space"]) if "dspk.space" in found else None
        buffer.address = found.get("dspk.address")
        if isinstance(found.get("initial_value"), np.ndarray):
            buffer.data = np.ascontiguousarray(found["initial_value"])
        elif buffer.role is Role.CONSTANT:
            raise FormatError("a constant is empty")
        if buffer.role in _PORT_ROLES:
            buffer.name = found["sym_name"]
            self.ports.append(buffer)
        return buffer
