"""Makes an output hold its last values, as a classifier wants the last second of features."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.build.builder import current
from rowcast.dialects.ports import Port, Ports, read_ports, write_ports
from rowcast.dialects.types import TensorType
from rowcast.frontends.signature import check_names
from rowcast.support.errors import ModelError


def add_history(module: ir.Module, lengths: Mapping[str, int]) -> None:
    """Each named output gains a leading axis of calls, the oldest first. They start as zeros."""
    main, ports = read.function_named(module), read_ports(module)
    check_names(lengths, (port.name for port in ports.outputs), "`history`", "output")
    body, arguments, results = read.body_of(main), list(ports.arguments), list(ports.results)
    ending = read.ops_in(body)[-1]
    with b.before(ending):
        values = [b.Tensor.of(value) for value in ending.operands]
        for at, port in enumerate(ports.results):
            if port.is_state or port.name not in lengths:
                continue
            if port.sizes:
                raise ModelError(f"`history` cannot hold {port.name!r}, whose size is bounded")
            kept = TensorType((lengths[port.name] - 1, *port.type.shape), port.type.element)
            name, initial = f"{port.name}.history", np.full(kept.shape, port.zero_point, kept.dtype)
            earlier = b.Tensor.of(body.add_argument(kept.to_mlir(main.context), main.location))
            with b.layer(name):
                values[at] = b.concatenate([earlier, values[at][None]])
                values.append(values[at][1:])
            results[at] = replace(port, type=values[at].type)
            arguments.append(Port(name, kept, port.host_dtype, initial))
            results.append(Port(name, kept, port.host_dtype, updates=name))
        current().op("func.return", [b.value_of(value) for value in values])
    ending.erase()
    write_ports(main, Ports(tuple(arguments), tuple(results)))
