"""The form of a tensor graph around its `dsp` ops: functions, ports and control flow.

MLIR accepts far more than this. The passes count on these rules and do not test them again.
"""

from collections import Counter

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.attributes import from_attribute
from rowcast.dialects.build.builder import require_within_limits
from rowcast.dialects.dsp import OPS
from rowcast.dialects.dsp.definition import require
from rowcast.dialects.ports import Port, read_ports
from rowcast.dialects.read import Op
from rowcast.dialects.types import F16, F32, NARROWED, U32, ShapeError, from_mlir

MAX_REGION_DEPTH = 100

_WITH_REGIONS = ("scf.for", "scf.while", "scf.if")
_PLAIN = frozenset({*OPS, "func.call", "func.return", "scf.yield", "scf.condition"})
_PORT_ATTRIBUTES = {
    "dsp.name": ir.StringAttr,
    "dsp.host_type": ir.StringAttr,
    "dsp.initial": ir.DenseElementsAttr,
    "dsp.updates": ir.StringAttr,
    "dsp.split": ir.UnitAttr,
}
_HOST_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


def is_graph(module: ir.Module) -> bool:
    """Whether a function takes or gives tensors. None does once kernels are formed."""
    functions = (op for op in read.ops_in(module.body) if op.name == "func.func")
    return any(
        isinstance(port, ir.RankedTensorType | ir.UnrankedTensorType)
        for signature in map(read.signature_of, functions)
        for port in (*signature.inputs, *signature.results)
    )


def check_graph(module: ir.Module) -> None:
    """Raises a `ShapeError` for the first rule that is broken."""
    for function in read.ops_in(module.body):
        require(function.name == "func.func", f"{function.name} cannot stand outside a function")
        name, blocks = read.attribute(function, "sym_name"), read.blocks_of(function)
        require(len(blocks) <= 1, f"@{name} has more than one block")
        for block in blocks:
            _check_block(block, depth=0)
        signature = read.signature_of(function)
        for port in (*signature.inputs, *signature.results):
            _check_passed_type(port)
        if name == "main":
            require(bool(blocks), "@main has no body")
            _check_port_attributes(function)
            _check_ports(module)


def check_tensor_type(mlir_type: ir.Type) -> None:
    if not isinstance(mlir_type, ir.RankedTensorType) or mlir_type.encoding is not None:
        raise ShapeError(f"{mlir_type} is not a plain tensor type")
    require(mlir_type.has_static_shape, "shapes must be static")
    require_within_limits(from_mlir(mlir_type))


def _check_passed_type(mlir_type: ir.Type) -> None:
    """The type of a value that enters or leaves a function or a region."""
    check_tensor_type(mlir_type)
    element = from_mlir(mlir_type).element
    require(not element.is_packed, f"no port, loop or branch can pass on {element}; convert it")


def _check_block(block: ir.Block, depth: int) -> None:
    require(depth <= MAX_REGION_DEPTH, f"regions nest more than {MAX_REGION_DEPTH} deep")
    for op in read.ops_in(block):
        name = op.name
        if name in _WITH_REGIONS:
            _check_control_flow(op)
            for inner in read.blocks_of(op):
                _check_block(inner, depth + 1)
        elif name == "dsp.from_scalar":
            is_counter = op.parent.name == "scf.for" and op.operands[0] == block.arguments[0]
            require(is_counter, f"{name} must read the counter of the scf.for that holds it")
        elif name == "arith.constant":
            require(str(op.result.type) == "i32", f"{name} may only give a loop its i32 bounds")
        elif name not in _PLAIN:
            raise ShapeError(f"{name} has no place in a tensor graph")


def _check_control_flow(op: Op) -> None:
    arguments = list(read.body_of(op).arguments)
    if op.name == "scf.for":
        sources = [read.producer(bound, "arith.constant") for bound in list(op.operands)[:3]]
        start, stop, step = (source and read.attribute(source, "value") for source in sources)
        is_counted = (start, step) == (0, 1) and stop is not None and stop >= 0
        require(is_counted, "scf.for: it must count from 0 by 1 to a constant")
        readers = {user.name for user in read.users(arguments.pop(0))}
        require(
            readers <= {"dsp.from_scalar"}, "scf.for: only dsp.from_scalar may read its counter"
        )
    for value in (*arguments, *op.results):
        _check_passed_type(value.type)
    if op.name == "scf.while":
        handed_on = list(read.terminator_of(read.body_of(op)).operands)[1:]
        require(handed_on == arguments, "scf.while: its condition must hand its arguments on")


def _check_port_attributes(main: Op) -> None:
    groups = [main.attributes[key] for key in ("arg_attrs", "res_attrs") if key in main.attributes]
    for port in (port for group in groups for port in group):
        for key, kind in _PORT_ATTRIBUTES.items():
            require(key not in port or isinstance(port[key], kind), f"{key} is of the wrong kind")
        if "dsp.host_type" in port:
            name = from_attribute(port["dsp.host_type"])
            require(name in _HOST_TYPES, f"{name!r} is no dsp.host_type")


def _check_ports(module: ir.Module) -> None:
    ports = read_ports(module)
    for group in (ports.arguments, ports.outputs):
        for name, count in Counter(port.name for port in group).items():
            require(count == 1, f"two ports are named {name!r}")
    for port in (*ports.arguments, *ports.results):
        message = f"port {port.name!r} is a {port.type}, not of {port.host_dtype}"
        require(_stores_host_type(port), message)
    for port in ports.state:
        require(_has_fitting_start(port), f"state {port.name!r} needs a dsp.initial of its type")
    updated = Counter((port.updates, port.type) for port in ports.results if port.is_state)
    require(
        updated == Counter((port.name, port.type) for port in ports.state),
        "each state needs one result of its type, whose dsp.updates names it",
    )


def _stores_host_type(port: Port) -> bool:
    if port.is_state and (port.host_dtype, port.type.dtype) == (F32, F16):
        return True
    if port.is_split:
        is_pairs = port.type.dtype == U32 and port.type.shape[-1:] == (2,)
        return is_pairs and port.host_dtype in NARROWED
    return port.type.dtype in (port.host_dtype, NARROWED.get(port.host_dtype, port.host_dtype))


def _has_fitting_start(port: Port) -> bool:
    start = port.initial
    return start is not None and (start.shape, start.dtype) == (port.type.shape, port.type.dtype)
