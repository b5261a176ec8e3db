"""Makes the result of every layer an output, so that a compiled program shows it."""

from dataclasses import replace

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.ports import Port, read_ports, write_ports
from rowcast.dialects.read import Value


def _layer_results(module: ir.Module) -> list[tuple[str, Value]]:
    """The run-time tensors that leave a layer, in order. A loop counts as one layer."""
    found = []
    for op in read.ops_in(read.body_of(read.function_named(module))):
        layer = read.layer_of(op)
        for result in op.results:
            is_tensor = isinstance(result.type, ir.RankedTensorType)
            if not layer or not is_tensor or read.constant_of(result) is not None:
                continue
            if any(read.layer_of(user) != layer for user in read.users(result)):
                found.append((layer, result))
    return found


def tap_layers(module: ir.Module) -> dict[str, str]:
    """Add an output for each layer's results, and give the layer of each new output."""
    main, ports = read.function_named(module), read_ports(module)
    results = _layer_results(module)
    names = {f"layer {number}: {layer}": layer for number, (layer, _) in enumerate(results)}
    taps = [
        Port(name, read.type_of(value), read.dtype_of(value))
        for name, (_, value) in zip(names, results, strict=True)
    ]
    ending = read.terminator_of(read.body_of(main))
    with build.before(ending) as builder:
        builder.op("func.return", [*(value for _, value in results), *ending.operands])
    ending.erase()
    write_ports(main, replace(ports, results=(*taps, *ports.results)))
    return names


def constant_outputs(module: ir.Module) -> set[str]:
    ending = read.terminator_of(read.body_of(read.function_named(module)))
    pairs = zip(read_ports(module).results, ending.operands, strict=True)
    return {port.name for port, value in pairs if read.constant_of(value) is not None}
