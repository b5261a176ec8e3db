"""Builds a module: @main and its ports."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

import numpy as np
from mlir import ir
from numpy.typing import DTypeLike

from rowcast.dialects.build.builder import Builder, refuse, require_within_limits
from rowcast.dialects.build.constants import as_tensor, constant
from rowcast.dialects.build.tensor import Operand, Tensor
from rowcast.dialects.context import new_context
from rowcast.dialects.ports import Port, Ports, write_ports
from rowcast.dialects.types import Array, TensorType


class Graph:
    """A model under construction. Leaving the `with` block completes `module`.

    with Graph() as graph:
        x = graph.input("x", (1, 8))
        with layer("dense"):
            graph.output("y", relu(x @ weights + bias))
    """

    def __init__(self) -> None:
        self._unknown = ir.Location.unknown(new_context())
        self.module = ir.Module.create(self._unknown)
        top = Builder(ir.InsertionPoint(self.module.body), self._unknown)
        self._main = top.op("func.func", attributes={"sym_name": "main"}, regions=1)
        self._body = top.open_block(self._main)
        self._builder = Builder(ir.InsertionPoint(self._body), self._unknown)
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
        self._outputs[name] = Port(name, result.type, result.dtype), result

    def quantised(self, name: str, scale: float, zero_point: int) -> None:
        """Say what the integers of an input or an output stand for."""
        for ports in (self._arguments, self._outputs):
            if name in ports:
                port, tensor = ports[name]
                ports[name] = replace(port, scale=scale, zero_point=zero_point), tensor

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
        results = list(self._outputs.values())
        for name, (port, argument) in self._arguments.items():
            if port.is_state:
                updated = Port(name, port.type, port.host_dtype, updates=name)
                results.append((updated, self._updates.get(name, argument)))
        self._builder.op("func.return", [self._builder.value_of(tensor) for _, tensor in results])
        arguments = tuple(port for port, _ in self._arguments.values())
        write_ports(self._main, Ports(arguments, tuple(port for port, _ in results)))
