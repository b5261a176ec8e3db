"""Puts ops into a block: checked first, and folded where their operands are constant."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from mlir import ir

from rowcast.dialects.attributes import compact
from rowcast.dialects.build.constants import as_tensor, constant, fold
from rowcast.dialects.build.tensor import Operand, Tensor
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.dsp import OPS, AttributeKind, OpDef
from rowcast.dialects.dsp.definition import require
from rowcast.dialects.read import Op, Value
from rowcast.dialects.sizes import as_extent
from rowcast.dialects.types import ElementType, ShapeError, TensorType
from rowcast.support.errors import LimitError

MAX_TENSOR_BYTES = 1 << 30
MAX_RANK = 16
MAX_OPS = 100_000

_current: ContextVar["Builder"] = ContextVar("builder")


@dataclass
class Padder:
    """What the builders of one graph share about bounded sizes. `bounded.py` sets the functions."""

    emit: Callable[[OpDef, list[Tensor], dict[str, Any]], Tensor | None] | None = None
    compute: Callable[[Tensor], Tensor] = as_tensor
    bounds: Mapping[str, int] = field(default_factory=dict)
    """By name, those of sizes that depend on data."""
    unbounded: list[str] = field(default_factory=list)
    clears_padding: bool = False
    """Zero all the padding of products' operands, where it would set their ranges or overflow."""


class Builder(Cursor):
    """A cursor for tensors. Inside `with builder.active():`, ops go there."""

    def __init__(
        self, point: ir.InsertionPoint, location: ir.Location, outer: "Builder | None" = None
    ) -> None:
        super().__init__(point, location, outer)
        self._placed: dict[Tensor, Value] = {}
        self.made: list[Op] = outer.made if outer else []
        self.padder: Padder = outer.padder if outer else Padder()

    @contextmanager
    def active(self) -> Iterator["Builder"]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def op(
        self,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[ir.Type] = (),
        attributes: Mapping[str, object] | None = None,
        regions: int = 0,
    ) -> Op:
        """An op of any dialect, unchecked."""
        if len(self.made) >= MAX_OPS:
            raise LimitError(f"the model needs more than {MAX_OPS:,} operations, the limit")
        self.made.append(super().op(name, operands, results, attributes, regions))
        return self.made[-1]

    def value_of(self, tensor: Tensor) -> Value:
        """A tensor's value in the IR. A constant enters it here, still unexpanded."""
        if tensor.value is not None:
            return tensor.value
        if tensor not in self._placed:
            self._placed[tensor] = self._place(tensor)
        return self._placed[tensor]

    def _place(self, tensor: Tensor) -> Value:
        if tensor.array is None:
            return self.value_of(self.padder.compute(tensor))
        require_within_limits(tensor.type)
        array = tensor.array
        stored = compact(array)
        result = [tensor.type.to_mlir(self.context)]
        if stored.size in (1, array.size):
            return self.op("dsp.constant", (), result, {"value": array}).result
        kept = [axis for axis, extent in enumerate(stored.shape) if extent > 1]
        source = self._place(constant(stored.squeeze(), tensor.element))
        return self.op("dsp.broadcast_in_dim", [source], result, {"dimensions": kept}).result


def current() -> Builder:
    """The builder that is active."""
    builder = _current.get(None)
    if builder is None:
        raise RuntimeError("ops can be built only inside `with Graph()` or `with before(op)`")
    return builder


def before(op: Op) -> AbstractContextManager[Builder]:
    """Build in front of an existing op, in its layer."""
    return Builder(ir.InsertionPoint(op), op.location).active()


def layer(name: str) -> AbstractContextManager[None]:
    """Name the source layer of the ops that are built inside."""
    printable = name.encode(errors="replace").decode()
    return located(ir.Location.name(printable or "unnamed", context=current().context))


@contextmanager
def located(location: ir.Location) -> Iterator[None]:
    """Give the ops that are built inside this location, which may be another op's."""
    builder = current()
    outer, builder.location = builder.location, location
    try:
        yield
    finally:
        builder.location = outer


@contextmanager
def inside(op: Op, region: int = 0, types: Sequence[ir.Type] = ()) -> Iterator[list[Tensor]]:
    """Open the block of a region, and build in it. Gives the block's arguments."""
    outer = current()
    block = outer.open_block(op, region, types)
    with Builder(ir.InsertionPoint(block), outer.location, outer).active():
        yield [Tensor.of(argument) for argument in block.arguments]


def value_of(operand: Operand) -> Value:
    """An operand's value in the IR; a constant is put at the insertion point."""
    return current().value_of(as_tensor(operand))


def _in_layer(message: str) -> str:
    builder = _current.get(None)
    if builder is None or not builder.location.is_a_name():
        return message
    return f"layer {builder.location.name_str!r}: {message}"


def refuse(message: str) -> NoReturn:
    """Raise a `ModelError` that names the current layer."""
    raise ShapeError(_in_layer(message))


def require_within_limits(tensor_type: TensorType) -> None:
    if any(extent < 0 for extent in tensor_type.shape):
        refuse(f"the shape {list(tensor_type.shape)} has a negative extent")
    if tensor_type.ndim > MAX_RANK:
        raise LimitError(_in_layer(f"a tensor of rank {tensor_type.ndim} is past {MAX_RANK}"))
    # Empty axes are left out, as NumPy refuses a huge shape even where it holds nothing.
    filled = TensorType(tuple(extent or 1 for extent in tensor_type.shape), tensor_type.element)
    if filled.nbytes > MAX_TENSOR_BYTES:
        limit = f"{MAX_TENSOR_BYTES >> 30} GiB"
        raise LimitError(_in_layer(f"{tensor_type} is past the limit of {limit} for one tensor"))


def _normalised(definition: OpDef, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as plain ints, tuples and dtypes, whatever NumPy objects they came as."""
    found = dict(parameters)
    for name, item in parameters.items():
        kind = definition.attributes.get(name)
        if kind is AttributeKind.INTS or name == "shape":
            found[name] = tuple(map(as_extent, item))
        elif kind is AttributeKind.INT:
            found[name] = int(item)
        elif name == "dtype":
            element = ElementType.of(item)
            require(not element.is_packed, f"only a constant can make {element}")
            found[name] = element.dtype
    return found


def emit(name: str, *operands: Operand, **parameters: Any) -> Tensor:
    """One `dsp` op, exactly as given: `emit("transpose", x, permutation=(1, 0))`."""
    name = name if name in OPS else f"dsp.{name}"
    definition = OPS[name]
    tensors = [as_tensor(operand) for operand in operands]
    builder = _current.get(None)
    if builder and (pads := builder.padder.emit):
        bounded = pads(definition, tensors, _normalised(definition, parameters))
        if bounded is not None:
            return bounded
    try:
        parameters = _normalised(definition, parameters)
        result = definition.result_type([tensor.type for tensor in tensors], parameters)
    except ShapeError as error:
        types = " and ".join(str(tensor.type) for tensor in tensors)
        refuse(f"{definition.name} of {types or 'nothing'}: {error}")
    assert result is not None, "use `check` for the op that has no result"
    require_within_limits(result)
    if result.size == 0:
        return Tensor(result, array=np.zeros(result.shape, result.dtype))
    arrays = [tensor.array for tensor in tensors if tensor.array is not None]
    if len(arrays) == len(tensors):
        folded = fold(definition, arrays, parameters, result)
        if folded is not None:
            return Tensor(result, array=folded)
    builder = current()
    values = [builder.value_of(tensor) for tensor in tensors]
    attributes = {key: parameters[key] for key in definition.attributes}
    op = builder.op(name, values, [result.to_mlir(builder.context)], attributes)
    return Tensor(result, op.result)
