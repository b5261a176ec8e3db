"""Writes a plan as a module in the `dspk` dialect, and reads it back."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import SPELLINGS, ShapeError, from_mlir
from rowcast.passes.kernels import plan as steps
from rowcast.passes.kernels.check import check_nest, check_plan
from rowcast.passes.kernels.emit import Cursor
from rowcast.passes.kernels.nest import Nest
from rowcast.passes.kernels.nest_ir import is_nest, kind_of, read_nest, write_nest
from rowcast.passes.kernels.plan import Buffer, Plan, Role, Scalar, Space, Step, Transfer, View
from rowcast.passes.kernels.step_writer import StepWriter
from rowcast.support.errors import FormatError

_PORT_ROLES = (Role.INPUT, Role.OUTPUT, Role.STATE)


@contextmanager
def editing(module: ir.Module) -> Iterator[Plan]:
    """The module's plan, which replaces it when the block ends."""
    plan = read_plan(module)
    yield plan
    write_plan(module, plan)


def write_plan(module: ir.Module, plan: Plan) -> None:
    """Replace a module's contents with a plan."""
    _Writer(Cursor.at_end_of(module), clear(module, plan)).write(plan)


def clear(module: ir.Module, plan: Plan) -> set[str]:
    """Erase all but the functions that the plan calls by name, and give the names of those."""
    called = {run.kernel for run in plan.runs() if isinstance(run.kernel, str)}
    kept = set()
    for op in read.ops_in(module.body):
        name = read.attribute(op, "sym_name")
        if name in called:
            kept.add(name)
        else:
            op.erase()
    return kept


def read_plan(module: ir.Module) -> Plan:
    with _reading("the module"):
        symbols = {read.attribute(op, "sym_name"): op for op in read.ops_in(module.body)}
    nests = {name: _checked_nest(name, op) for name, op in symbols.items() if is_nest(op)}
    with _reading("@main"):
        plan = _Reader(symbols, nests).read()
        check_plan(plan)
    return plan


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

    def write(self, plan: Plan) -> None:
        buffers = plan.buffers()
        symbols = [buffer for buffer in buffers if not buffer.in_arena]
        names = {buffer: buffer.name or f"constant.{at}" for at, buffer in enumerate(symbols)}
        for buffer, name in names.items():
            self._define(buffer, name)
        for run in plan.runs():
            self._declare(run)
        body, _ = self.top.enter(self.top.function("main", 0))
        for buffer in buffers:
            if buffer.in_arena:
                sizes = ir.DenseI32ArrayAttr.get([0, 0], body.types.context)
                named = {"operandSegmentSizes": sizes, **_placement(buffer)}
                op = body.op("memref.alloc", (), [self._type(buffer)], named)
            else:
                symbol = {"name": body.symbol(names[buffer])}
                op = body.op("memref.get_global", (), [self._type(buffer)], symbol)
            self.buffers[buffer] = op.result
        self.block(body, plan.steps, "func.return")

    def _type(self, buffer: Buffer) -> ir.Type:
        return self.top.types.named(f"memref<{buffer.count}x{SPELLINGS[buffer.dtype]}>")

    def _define(self, buffer: Buffer, name: str) -> None:
        attributes = {
            "sym_name": name,
            "type": self._type(buffer),
            "initial_value": self.top.flag() if buffer.data is None else buffer.data,
        }
        self.top.op("memref.global", attributes=attributes | _placement(buffer))

    def _declare(self, run: steps.Call) -> None:
        if run.kernel in self.functions:
            return
        if isinstance(run.kernel, str):
            self.functions[run.kernel] = run.kernel
            self.top.function(run.kernel, len(run.views))
        else:
            name = f"{kind_of(run.kernel)}_{len(self.functions)}"
            self.functions[run.kernel] = name
            write_nest(self.top.in_layer(run.layer), name, run.kernel)

    def action(self, cursor: Cursor, step: Step, pointers: list[Value]) -> None:
        i32 = cursor.types.i32
        match step:
            case steps.Call():
                callee = {"callee": cursor.symbol(self.functions[step.kernel])}
                estimate = {"dspk.cycles": step.cycles} if step.cycles else {}
                cursor.op("func.call", pointers, (), {**callee, **estimate})
            case Transfer():
                self.values[step] = cursor.value(
                    "dspk.transfer",
                    pointers[::-1],
                    i32,
                    run=step.run,
                    counts=[stride.count for stride in step.strides],
                    target_steps=[stride.target for stride in step.strides],
                    source_steps=[stride.source for stride in step.strides],
                )
            case steps.Wait():
                cursor.op("dspk.wait", [self.values[step.transfer]])
            case steps.Load():
                self.values[step.scalar] = cursor.value("dspk.fetch", pointers, i32)
            case steps.Store():
                cursor.op("dspk.put", [self.values[step.scalar], *pointers])
            case steps.Trap():
                cursor.op("dspk.trap", attributes={"message": step.message})
            case steps.CheckOverflow():
                cursor.op("dspk.check_overflow", attributes={"message": step.message})

    def pointer(self, cursor: Cursor, view: View) -> Value:
        kind = cursor.types.pointer
        pointer = cursor.value("dspk.at", [self.buffers[view.buffer]], kind, offset=view.offset)
        for scalar, step in view.terms:
            pointer = cursor.value("dspk.step", [pointer, self.values[scalar]], kind, bytes=step)
        return pointer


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

    def read(self) -> Plan:
        return Plan(self._block(read.body_of(self.symbols["main"])), self.ports)

    def _block(self, block: ir.Block) -> list[Step]:
        return [step for op in read.ops_in(block)[:-1] if (step := self._step(op))]

    def _step(self, op: Op) -> Step | None:
        """The step that an op stands for; None for an op that only names something."""
        operands = list(op.operands)
        match op.name:
            case "dspk.at":
                self.views[op.result] = self.views[operands[0]].moved(read.attribute(op, "offset"))
            case "dspk.step":
                scalar, step = self.scalars[operands[1]], read.attribute(op, "bytes")
                self.views[op.result] = self.views[operands[0]].stepped(scalar, step)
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
                lists = (
                    read.attribute(op, key) for key in ("counts", "target_steps", "source_steps")
                )
                strides = tuple(map(steps.Stride, *lists))
                transfer = Transfer(views[0], views[1], read.attribute(op, "run"), strides, layer)
                self.transfers[op.result] = transfer
                return transfer
            case "dspk.wait":
                return steps.Wait(self.transfers[operands[0]], layer)
            case "dspk.fetch":
                return steps.Load(self.scalars.setdefault(op.result, Scalar()), views[0], layer)
            case "dspk.put":
                return steps.Store(self.scalars[operands[0]], views[0], layer)
            case "dspk.trap":
                return steps.Trap(read.attribute(op, "message"), layer)
            case "dspk.check_overflow":
                return steps.CheckOverflow(read.attribute(op, "message"), layer)
            case "scf.for":
                body = read.body_of(op)
                counter = self.scalars.setdefault(body.arguments[0], Scalar())
                return steps.For(counter, read.trip_count(op), self._block(body), layer)
            case "scf.while":
                head, body = map(self._block, read.blocks_of(op))
                condition = self.scalars[read.terminator_of(read.body_of(op)).operands[0]]
                return steps.While(head, condition, body, layer)
            case "scf.if":
                then, otherwise = map(self._block, read.blocks_of(op))
                return steps.If(self.scalars[operands[0]], then, otherwise, layer)
        raise FormatError(f"{op.name} has no place among kernel calls; run form-kernels first")

    def _buffer(self, op: Op, value: Value) -> Buffer:
        found = {key: read.attribute(op, key) for key in op.attributes}
        kind = from_mlir(value.type)
        buffer = Buffer(Role(found["dspk.role"]), kind.dtype, kind.size)
        buffer.space = Space(found["dspk.space"]) if "dspk.space" in found else None
        buffer.address = found.get("dspk.address")
        if isinstance(found.get("initial_value"), np.ndarray):
            buffer.data = np.ascontiguousarray(found["initial_value"])
        if buffer.role in _PORT_ROLES:
            buffer.name = found["sym_name"]
            self.ports.append(buffer)
        return buffer
