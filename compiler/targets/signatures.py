"""The signature of a module that is compiled for a host."""

from mlir import ir

from rowcast.dialects import ports
from rowcast.intrinsics.signature import Port, Signature


def signature_of(module: ir.Module) -> Signature:
    """Read before the lowering, which keeps only the order of the ports."""
    model = ports.read_ports(module)
    inputs, outputs, state = (
        tuple(
            Port(port.name, port.type.shape, port.host_dtype.name, port.type.dtype.name)
            for port in group
        )
        for group in (model.inputs, model.outputs, model.state)
    )
    return Signature(inputs, outputs, state)
