"""Builds @main again, with every 64-bit value as its two words.

By now float64 is only moved, selected and read as an integer. A 64-bit port gains a last axis of
two words, which is how memory holds it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.dialects.ports import Port, Ports, read_ports, write_ports
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import I32, NARROWED, U32, Array, TensorType
from rowcast.passes.graph.wide import words
from rowcast.passes.graph.wide.words import Words

Split: TypeAlias = Tensor | Words

_ARITHMETIC: dict[str, Callable[[Words, Words], Words]] = {
    "dsp.add": words.add,
    "dsp.subtract": words.subtract,
    "dsp.multiply": words.multiply,
    "dsp.shift_left": words.shift_left,
    "dsp.shift_right_logical": words.shift_right_logical,
    "dsp.shift_right_arithmetic": words.shift_right_arithmetic,
}


def split_words(module: ir.Module) -> None:
    main, ports = read.function_named(module), read_ports(module)
    body = read.body_of(main)
    old_ops, old_arguments = read.ops_in(body), list(body.arguments)
    split = Ports(*(tuple(map(_split_port, side)) for side in (ports.arguments, ports.results)))
    with b.before(old_ops[-1]) as builder:
        arguments = []
        for old, new in zip(ports.arguments, split.arguments, strict=True):
            x = Tensor.of(body.add_argument(new.type.to_mlir(module.context), builder.location))
            arguments.append(x if new is old else Words(x[..., 0], x[..., 1]))
        results = _Splitter().ops(old_ops, dict(zip(old_arguments, arguments, strict=True)))
        joined = [b.stack(each, -1) if isinstance(each, Words) else each for each in results]
        builder.op("func.return", list(map(b.value_of, joined)))
    for op in reversed(old_ops):
        op.erase()
    for _ in old_arguments:
        body.erase_argument(0)
    write_ports(main, split)


def _split_port(port: Port) -> Port:
    if port.type.dtype not in NARROWED:
        return port
    split = replace(port, type=TensorType((*port.type.shape, 2), U32), is_split=True)
    return split if port.initial is None else replace(split, initial=split.stored(port.initial))


def _flattened(values: Iterable[Split]) -> list[Tensor]:
    return [part for each in values for part in (each if isinstance(each, Words) else [each])]


def _regrouped(tensors: Iterable[Tensor], like: Iterable[Value]) -> list[Split]:
    """The inverse of `_flattened`."""
    rest: Iterator[Tensor] = iter(tensors)
    return [
        Words(next(rest), next(rest)) if read.dtype_of(value) in NARROWED else next(rest)
        for value in like
    ]


class _Splitter:
    """Maps each old value to what stands for it."""

    def __init__(self) -> None:
        self._values: dict[Value, Split] = {}

    def ops(self, ops: Sequence[Op], arguments: dict[Value, Split]) -> list[Split]:
        """Builds the ops of a block, and gives the operands of its terminator."""
        self._values |= arguments
        for op in ops[:-1]:
            with b.located(op.location):
                self._values.update(zip(op.results, self._results(op), strict=True))
        return [self._values[value] for value in ops[-1].operands]

    def _block(self, block: ir.Block, arguments: Iterable[Tensor]) -> list[Tensor]:
        given = dict(zip(block.arguments, _regrouped(arguments, block.arguments), strict=True))
        return _flattened(self.ops(read.ops_in(block), given))

    def _results(self, op: Op) -> Sequence[Split]:
        operands = [self._values[value] for value in op.operands]
        if len(op.regions):
            return _regrouped(self._control_flow(op, _flattened(operands)), op.results)
        if op.name == "arith.constant":
            return [b.constant(read.attribute(op, "value"), I32)]
        if op.name in ("dsp.from_scalar", "dsp.to_scalar"):
            return operands
        if op.name == "dsp.check":
            b.check(_flattened(operands)[0], read.attribute(op, "message"))
            return []
        return [_computed(op, operands)]

    def _control_flow(self, op: Op, operands: list[Tensor]) -> list[Tensor]:
        first, *others = read.blocks_of(op)
        if op.name == "scf.for":
            return b.for_loop(
                read.trip_count(op),
                lambda trip, rest: self._block(first, [trip, *rest]),
                operands[3:],
            )
        if op.name == "scf.while":
            return b.while_loop(
                lambda carried: self._block(first, carried)[0],
                partial(self._block, others[0]),
                operands,
            )
        otherwise = partial(self._block, others[0], []) if others else list
        return b.cond(operands[0], partial(self._block, first, []), otherwise)


def _computed(op: Op, operands: list[Split]) -> Split:
    given, dtype = read.parameters(op), read.dtype_of(op.result)
    pairs = [each for each in operands if isinstance(each, Words)]
    is_signed = bool(pairs) and read.dtype_of(op.operands[0]).kind == "i"
    if op.name == "dsp.constant":
        return _constant_words(given["value"]) if dtype in NARROWED else b.constant(given["value"])
    if not pairs and dtype not in NARROWED:
        return b.emit(op.name, *_flattened(operands), **given)
    match op.name:
        case "dsp.iota":
            return words.from_narrow(b.emit(op.name, **given | {"dtype": U32}), dtype)
        case "dsp.convert" | "dsp.bitcast_convert" if pairs:
            return pairs[0] if dtype in NARROWED else words.to_narrow(pairs[0], is_signed, dtype)
        case "dsp.convert":
            return words.from_narrow(_flattened(operands)[0], dtype)
        case "dsp.compare":
            return words.compare(pairs[0], pairs[1], given["direction"], is_signed)
    if op.name in _ARITHMETIC:
        return _ARITHMETIC[op.name](*pairs)
    # What is left moves bits or combines them in place, and does the same to each word.
    both = [each if isinstance(each, Words) else Words(each, each) for each in operands]
    return words.wordwise(partial(b.emit, op.name, **given), *both)


def _constant_words(array: Array) -> Words:
    pairs = np.ascontiguousarray(compact(array))[..., None].view(U32)
    parts = (pairs[..., word].reshape(compact(array).shape) for word in range(2))
    # A word that is the same everywhere, as a high one often is, becomes a splat.
    stored = (
        part.flat[0] if part.size and (part == part.flat[0]).all() else part for part in parts
    )
    return Words(*(b.constant(np.broadcast_to(part, array.shape)) for part in stored))
