"""Cuts the range of a model's bounded sizes into versions, each compiled for its own upper bounds.

A call runs the version that holds its sizes. So its cycles follow them, in steps, and every
version has the fixed schedule of transfers and bundles that a fixed size would get.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.ports import Port, Ports, read_ports, write_ports
from rowcast.driver.work import products_of, weight_bytes
from rowcast.intrinsics.signature import SIZE_PREFIX
from rowcast.passes.hardware import Hardware

Box = Mapping[str, tuple[int, int]]
"""The bounds of each dimension."""

# By default there are as many versions as keep all their graphs within so many ops.
_OPS_IN_ALL, _FEWEST, _MOST = 1500, 2, 16
# A cut must save this share of the mean time, divided by the number of versions.
_LEAST_GAIN = 0.02
# Between two powers of two, cuts lie at most so many halvings apart.
_FINEST, _LEAST_STEP = 3, 16
# For a rough time: the cycles of starting on an op, which are about those of filling a pipeline.
_OP_CYCLES = 10


def box_of(module: ir.Module) -> Box:
    return {
        port.name.removeprefix(SIZE_PREFIX): (port.bounds[0], port.bounds[1])
        for port in read_ports(module).arguments
        if port.bounds and port.name.startswith(SIZE_PREFIX)
    }


def cut_into_versions(
    whole: ir.Module, imported: Callable[[Box], ir.Module], most: int | None, hardware: Hardware
) -> list[Box]:
    """Cuts greedily where most time is saved, at powers of two first and then between them.

    Calls are taken to have small sizes more often than large ones.
    """
    box = box_of(whole)
    most = most or min(max(_OPS_IN_ALL // max(len(_computing(whole)), 1), _FEWEST), _MOST)
    if most == 1:
        return [box]

    def time_of(part: Box) -> float:
        return _time(imported(part), hardware)

    times = {name: _time_along(name, box, _time(whole, hardware), time_of) for name in box}

    def share(part: Box) -> float:
        roots = (
            (np.sqrt(np.add(part[name], (0, 1))), np.sqrt(np.add(box[name], (0, 1))))
            for name in box
        )
        return math.prod(float(np.ptp(own) / np.ptp(all_)) for own, all_ in roots)

    def cuts(part: Box, fineness: int) -> Iterator[tuple[float, Box, Box, Box]]:
        for name, (least, greatest) in part.items():
            for size in (each for each in _round_sizes(greatest, fineness) if each >= least):
                below, above = {**part, name: (least, size)}, {**part, name: (size + 1, greatest)}
                gain = share(below) * math.log(times[name](greatest) / times[name](size))
                yield gain, part, below, above

    boxes = [box]
    for fineness in range(_FINEST + 1):
        while len(boxes) < most:
            choices = [cut for part in boxes for cut in cuts(part, fineness)]
            gain, part, *halves = max(choices, key=lambda cut: cut[0], default=(0, box, box, box))
            if gain < _LEAST_GAIN / most:
                break
            boxes[boxes.index(part) : boxes.index(part) + 1] = halves
    return boxes


def _round_sizes(below: int, fineness: int) -> list[int]:
    """Those that fill vectors well: powers of two, and even steps of 16 or more between them."""
    sizes: list[int] = []
    for power in (1 << bits for bits in range(below.bit_length())):
        sizes += range(power, 2 * power, max(power >> fineness, _LEAST_STEP))
    return [size for size in sizes if size < below]


def _time_along(
    name: str, box: Box, at_most: float, time_of: Callable[[Box], float]
) -> Callable[[int], float]:
    """The time as one size grows, by a parabola through three."""
    least, most = box[name]
    sizes = sorted({min(least + 1, most), (least + most + 1) // 2} - {most})
    times = [time_of({name: (size - 1, size)}) for size in sizes]
    curve = np.polynomial.Polynomial.fit([*sizes, most], [*times, at_most], len(sizes))
    return lambda size: max(float(curve(size)), min(times, default=at_most))


def _computing(module: ir.Module) -> list[read.Op]:
    groups = (Group.PRIMITIVE, Group.EXPANDED, Group.REDUCTION, Group.PRODUCT)
    return [op for op in read.walk(module) if op.name in OPS and OPS[op.name].group in groups]


def _time(module: ir.Module, hardware: Hardware) -> float:
    ops = _computing(module)
    work = sum(read.type_of(op.operands[0]).size for op in ops)
    work += sum(product.macs for product in products_of(module))
    moved = weight_bytes(module) + sum(port.type.nbytes for port in read_ports(module).arguments)
    memory = hardware.memory
    per_byte = 1 / memory.dma.bytes_per_cycle if memory.dma else memory.cycles_per_byte
    return work / hardware.isa.lanes + moved * per_byte + _OP_CYCLES * len(ops)


def conform(version: ir.Module, whole: Ports) -> None:
    """Give a version the buffers of the whole model, and every size among its outputs."""
    main, own = read.function_named(version), read_ports(version)
    ending = read.terminator_of(read.body_of(main))
    given = {
        (port.name, port.is_state): (port, value)
        for port, value in zip(own.results, ending.operands, strict=True)
    }
    with build.before(ending):
        for port in whole.outputs:
            for axis, name in enumerate(port.sizes):
                if name and (name, False) not in given:
                    size = build.constant(given[port.name, False][0].type.shape[axis])
                    given[name, False] = Port(name, size.type, size.dtype), build.value_of(size)
        ports, values = zip(
            *(given[port.name, port.is_state] for port in whole.results), strict=True
        )
        build.current().op("func.return", values)
    ending.erase()

    def widened(port: Port, like: Port) -> Port:
        capacity, bounds = like.type.shape if like.sizes else (), port.bounds or like.bounds
        return replace(port, capacity=capacity, sizes=like.sizes, bounds=bounds)

    arguments = tuple(map(widened, own.arguments, whole.arguments))
    write_ports(main, Ports(arguments, tuple(map(widened, ports, whole.results))))
