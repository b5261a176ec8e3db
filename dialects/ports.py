"""A model's inputs, outputs and state, kept as argument and result attributes of @main."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from mlir import ir

from rowcast.dialects.attributes import from_attribute, to_attribute
from rowcast.dialects.cursor import set_signature
from rowcast.dialects.read import Op, function_named, signature_of
from rowcast.dialects.types import Array, DType, Shape, TensorType, from_mlir


@dataclass(frozen=True, eq=False)
class Port:
    """One argument or result of @main."""

    name: str
    type: TensorType
    host_dtype: DType
    """The model's own element type. A 64-bit one may be stored in 32 bits, or in two words."""
    initial: Array | None = None
    """Of a state argument: its value before the first call."""
    updates: str | None = None
    """Of a state result: the name of the argument that it replaces in the next call."""
    is_split: bool = False
    """`type` has a last axis of its own: the low and the high word of each 64-bit element."""
    scale: float | None = None
    zero_point: int = 0
    """Of a quantised port: an element q stands for `(q - zero_point) * scale`."""
    sizes: tuple[str, ...] = ()
    """If it has bounded axes, for each axis the name of the port with its true size, or ""."""
    bounds: tuple[int, ...] = ()
    """Of a port that holds a size: the least and the most."""
    capacity: Shape = ()
    """The shape of its buffer, if that is larger, as other versions of the model need more."""

    @property
    def is_state(self) -> bool:
        return self.initial is not None or self.updates is not None

    @property
    def host_shape(self) -> Shape:
        return self.type.shape[:-1] if self.is_split else self.type.shape

    @property
    def buffer_shape(self) -> Shape:
        return (*self.capacity, *self.type.shape[len(self.capacity) :])

    def stored(self, array: Array) -> Array:
        """An array of the model's own shape, as @main takes it."""
        if self.is_split:
            return array.astype(self.host_dtype, order="C")[..., None].view(self.type.dtype)
        return array.astype(self.type.dtype, copy=False)

    def hosted(self, array: Array) -> Array:
        """The inverse of `stored`, as a new array."""
        if self.is_split:
            return np.array(array, order="C").view(self.host_dtype)[..., 0]
        return array.astype(self.host_dtype, order="C")


@dataclass(frozen=True)
class Ports:
    """The arguments and results of @main, in order, state among them."""

    arguments: tuple[Port, ...]
    results: tuple[Port, ...]

    @property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(port for port in self.arguments if not port.is_state)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(port for port in self.results if not port.is_state)

    @property
    def state(self) -> tuple[Port, ...]:
        return tuple(port for port in self.arguments if port.is_state)


def read_ports(module: ir.Module) -> Ports:
    """The ports of @main. One without attributes, as in handwritten IR, is named by position."""
    main = function_named(module)
    signature = signature_of(main)
    return Ports(
        _read(main, "arg_attrs", list(signature.inputs), "input"),
        _read(main, "res_attrs", list(signature.results), "output"),
    )


def write_ports(function: Op, ports: Ports) -> None:
    """Give a function the type and the attributes of these ports."""
    context = function.context
    set_signature(
        function,
        [port.type.to_mlir(context) for port in ports.arguments],
        [port.type.to_mlir(context) for port in ports.results],
    )
    for key, group in (("arg_attrs", ports.arguments), ("res_attrs", ports.results)):
        entries = [_write(port, context) for port in group]
        function.attributes[key] = ir.ArrayAttr.get(entries, context)


def _read(function: Op, key: str, types: Sequence[ir.Type], stem: str) -> tuple[Port, ...]:
    ports = []
    for index, mlir_type in enumerate(types):
        found = {}
        if key in function.attributes:
            entries = ir.DictAttr(ir.ArrayAttr(function.attributes[key])[index])
            named = (entries[position] for position in range(len(entries)))
            found = {entry.name: from_attribute(entry.attr) for entry in named}
        tensor_type = from_mlir(mlir_type)
        name = found.get("dsp.name", f"{stem}{index}")
        host_dtype = np.dtype(found.get("dsp.host_type", tensor_type.dtype))
        initial, updates = found.get("dsp.initial"), found.get("dsp.updates")
        port = Port(name, tensor_type, host_dtype, initial, updates, "dsp.split" in found)
        if "dsp.scale" in found:
            port = replace(
                port, scale=found["dsp.scale"].item(), zero_point=found["dsp.zero_point"]
            )
        sizes = tuple(name.value for name in found.get("dsp.sizes", ()))
        bounds, capacity = (tuple(found.get(f"dsp.{key}", ())) for key in ("bounds", "capacity"))
        ports.append(replace(port, sizes=sizes, bounds=bounds, capacity=capacity))
    return tuple(ports)


def _write(port: Port, context: ir.Context) -> ir.Attribute:
    fields = {
        "dsp.name": port.name,
        "dsp.host_type": None if port.host_dtype == port.type.dtype else port.host_dtype.name,
        "dsp.initial": port.initial,
        "dsp.updates": port.updates,
        "dsp.split": ir.UnitAttr.get(context) if port.is_split else None,
    }
    if port.sizes:
        names = [ir.StringAttr.get(name, context) for name in port.sizes]
        fields["dsp.sizes"] = ir.ArrayAttr.get(names, context)
    fields |= {"dsp.bounds": list(port.bounds) or None, "dsp.capacity": list(port.capacity) or None}
    if port.scale is not None:
        fields |= {"dsp.scale": np.array(port.scale, np.float32), "dsp.zero_point": port.zero_point}
    present = {key: to_attribute(item, context) for key, item in fields.items() if item is not None}
    return ir.DictAttr.get(present, context)
