"""A module's ports, as a compiled program describes them."""

from collections.abc import Iterable

from mlir import ir

from rowcast.dialects import ports
from rowcast.intrinsics.signature import Port, Signature


def signature_of(module: ir.Module) -> Signature:
    """Read before the lowering, which keeps only the order of the ports."""
    model = ports.read_ports(module)
    return Signature(_described(model.inputs), _described(model.outputs), _described(model.state))


def _described(group: Iterable[ports.Port]) -> tuple[Port, ...]:
    return tuple(
        Port(
            port.name,
            port.capacity or port.host_shape,
            port.host_dtype.name,
            (port.host_dtype if port.is_split else port.type.dtype).name,
            scale=port.scale,
            zero_point=port.zero_point,
            sizes=port.sizes,
            bounds=port.bounds,
        )
        for port in group
    )
