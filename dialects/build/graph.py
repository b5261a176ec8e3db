"""Builds a module: @main and its ports."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import numpy as np
from mlir import ir
from numpy.typing import DTypeLike

from rowcast.dialects import read
from rowcast.dialects.build.bounded import at_bounds
from rowcast.dialects.build.builder import Builder, refuse, require_within_limits, value_of
from rowcast.dialects.build.constants import as_tensor, constant
from rowcast.dialects.build.movement import strided_slice
from rowcast.dialects.build.tensor import Operand, Tensor
from rowcast.dialects.context import new_context
from rowcast.dialects.ports import Port, Ports, write_ports
from rowcast.dialects.sizes import NotBoundable, Size, highest, lowest
from rowcast.dialects.types import Array, Shape, TensorType


class Graph:
    """A model under construction. Leaving the `with` block completes `module`.

    with Graph() as graph:
        x = graph.input("x", (1, 8))
        with layer("dense"):
            graph.output("y", relu(x @ weights + bias))
    """

    def __init__(self, bounds: Mapping[str, int] | None = None) -> None:
        """`bounds` are for the sizes that depend on data, by name."""
        self._unknown = ir.Location.unknown(new_context())
        self.module = ir.Module.create(self._unknown)
        top = Builder(ir.InsertionPoint(self.module.body), self._unknown)
        self._main = top.op("func.func", attributes={"sym_name": "main"}, regions=1)
        self._body = top.open_block(self._main)
        self._builder = Builder(ir.InsertionPoint(self._body), self._unknown)
        self._builder.padder.bounds = bounds or {}
        self._arguments: dict[str, tuple[Port, Tensor]] = {}
        self._outputs: dict[str, tuple[Port, Tensor]] = {}
        self._updates: dict[str, Tensor] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(self._builder.active())
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            if error_type is None:
                self._finish()

    def input(self, name: str, shape: Sequence[int], dtype: DTypeLike = np.float32) -> Tensor:
        tensor_type = TensorType(tuple(map(int, shape)), dtype)
        return self._argument(Port(name, tensor_type, tensor_type.dtype))

    def state(self, name: str, initial: Array) -> Tensor:
        """A tensor that lasts from call to call, and keeps its value unless `update` is called."""
        start = constant(initial)
        return self._argument(Port(name, start.type, start.dtype, initial=start.array))

    def output(self, name: str, tensor: Operand, dtype: DTypeLike | None = None) -> None:
        """An output. `dtype` is the type that the model declares for it."""
        result = as_tensor(tensor)
        if dtype is not None and dtype != result.dtype:
            refuse(f"output {name!r} is declared as {np.dtype(dtype)}, but is {result.dtype}")
        if result.element.is_packed:
            refuse(f"output {name!r} cannot be of {result.element}; convert it first")
        if name in self._outputs:
            refuse(f"two outputs are named {name!r}")
        sizes = tuple(
            f"{name}.size{axis}" if isinstance(extent, Size) else ""
            for axis, extent in enumerate(result.shape)
        )
        padded = at_bounds(result)
        port = Port(name, padded.type, result.dtype, sizes=sizes if any(sizes) else ())
        self._outputs[name] = port, padded
        for size, extent in zip(sizes, result.shape, strict=True):
            if size:
                self.output(size, constant(extent))
                self.describe(size, bounds=(lowest(extent), highest(extent)))

    def describe(self, name: str, **fields: Any) -> None:
        """Set more fields of the ports of this name, such as a scale."""
        for ports in (self._arguments, self._outputs):
            if name in ports:
                port, tensor = ports[name]
                ports[name] = replace(port, **fields), tensor

    def shape_of(self, name: str) -> Shape:
        return self._arguments[name][0].type.shape

    def grow(self, name: str, shape: Shape) -> None:
        """Give a state tensor more room, whose elements are zeros. Its readers see no change."""
        port, argument = self._arguments[name]
        value, larger = value_of(argument), TensorType(shape, port.type.element)
        if larger == port.type:
            return
        uses = [(use.owner.operation, use.operand_number) for use in value.uses]
        value.set_type(larger.to_mlir(self._builder.context))
        with Builder(ir.InsertionPoint.at_block_begin(self._body), self._unknown).active():
            part = value_of(strided_slice(Tensor.of(value), [0] * len(shape), port.type.shape))
        for user, number in uses:
            user.operands[number] = part
            if user.name == "dsp.pad" and user.result.type == value.type and _adds_zeros(user):
                user.result.replace_all_uses_with(value)
        assert port.initial is not None
        spare = [(0, new - old) for new, old in zip(shape, port.type.shape, strict=True)]
        initial = np.pad(port.initial, spare)
        self._arguments[name] = replace(port, type=larger, initial=initial), Tensor.of(value)

    def update(self, name: str, tensor: Operand) -> None:
        """The value of a state tensor in the next call."""
        port, _ = self._arguments[name]
        result = as_tensor(tensor)
        if result.type != port.type:
            refuse(f"state {name!r} is a {port.type}, but is updated with a {result.type}")
        self._updates[name] = result

    def _argument(self, port: Port) -> Tensor:
        require_within_limits(port.type)
        if port.name in self._arguments:
            refuse(f"two inputs are named {port.name!r}")
        value = self._body.add_argument(port.type.to_mlir(self._builder.context), self._unknown)
        self._arguments[port.name] = port, Tensor(port.type, value)
        return self._arguments[port.name][1]

    def _finish(self) -> None:
        for name in self._builder.padder.unbounded:
            raise NotBoundable(
                f"layer {name!r} has a result whose size depends on the data, and no bound "
                f"follows from the graph; give one with --dim {shlex.quote(f'{name}=0..N')}"
            )
        results = list(self._outputs.values())
        for name, (port, argument) in self._arguments.items():
            if port.is_state:
                updated = Port(name, port.type, port.host_dtype, updates=name)
                results.append((updated, self._updates.get(name, argument)))
        self._builder.op("func.return", [self._builder.value_of(tensor) for _, tensor in results])
        arguments = tuple(port for port, _ in self._arguments.values())
        write_ports(self._main, Ports(arguments, tuple(port for port, _ in results)))


def _adds_zeros(pad: read.Op) -> bool:
    """At the ends alone."""
    is_shifted = any(read.attribute(pad, "low")) or any(read.attribute(pad, "interior"))
    return not is_shifted and Tensor.of(pad.operands[1]).splat == 0
