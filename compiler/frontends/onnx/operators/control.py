"""If, Loop and Scan.

A loop stays a loop on the DSP. It is unrolled only where its body needs the counter at compile
time, builds a sequence, or changes a shape from one trip to the next.
"""

import shlex
from collections.abc import Sequence

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import highest, larger
from rowcast.dialects.types import I64
from rowcast.frontends.limits import MAX_COUNTED_ITERATIONS, MAX_UNROLLED_ITERATIONS
from rowcast.frontends.onnx import probe
from rowcast.frontends.onnx.node import Node, Subgraph, operator
from rowcast.frontends.onnx.probe import Step
from rowcast.frontends.onnx.values import Refused, Value, model_dtype, typed
from rowcast.support.errors import LimitError, UnsupportedError

_MOST_TRIPS = np.iinfo(np.int32).max


@operator("If", "branches of one shape, unless the condition is constant")
def branch(node: Node, condition: Tensor) -> Sequence[Value]:
    then, otherwise = node.subgraph("then_branch"), node.subgraph("else_branch")
    if condition.array is not None:
        return (then if condition.array.item() else otherwise).run([])
    built: list[list[Tensor]] = []

    def build(body: Subgraph) -> list[Tensor]:
        built.append(_tensors(node, body.run([])))
        if _types(built[0]) != _types(built[-1]):
            raise UnsupportedError(
                "the branches of If give different shapes; pin its condition with --const"
            )
        return built[-1]

    try:
        results = b.cond(condition, lambda: build(then), lambda: build(otherwise))
    except Refused:
        if not built:
            otherwise.run([])  # Its refusals belong in the same list.
        raise
    return _like(results, built[0])


@operator("Loop", "scan outputs need a bound on the trips", takes_sequences=True)
def loop(
    node: Node, limit: Tensor | None = None, condition: Tensor | None = None, *initial: Value
) -> Sequence[Value]:
    body = node.subgraph("body")
    going = b.constant(True) if condition is None else condition
    trips = None
    if limit is None or limit.is_known:
        most = None if limit is None else larger(node.integer(limit, "trip count"), 0)
        trips = probe.count_trips(body, most, going, initial)
    if trips is None or trips >= _MOST_TRIPS:
        return _while_loop(node, limit, going, initial)

    def step(counter: Tensor, carried: Sequence[Value]) -> list[Value]:
        return body.run([typed(counter, I64), going, *carried])[1:]

    return _counted_loop(node, step, trips, initial, [False] * len(body.graph.output))


def _while_loop(
    node: Node, limit: Tensor | None, going: Tensor, initial: Sequence[Value]
) -> Sequence[Value]:
    body = node.subgraph("body")
    count, has_scans = len(initial), any(node.proto.output[len(initial) :])
    start = [b.constant(0), going.reshape(()), *_tensors(node, initial)]
    limit = None if limit is None else b.as_indices(limit)

    def trip(counter: Tensor, values: Sequence[Value]) -> list[Value]:
        arguments = [typed(counter, I64), b.full(going.shape, True), *values]
        return body.run(arguments, None if has_scans else range(1 + count))

    rows, most = [], 0
    if has_scans:
        sample = probe.results_of(body, trip, start[2:]) or trip(start[0], initial)
        rows, most = _tensors(node, sample[1 + count :]), _most_trips(node, limit)
        start += [typed(b.zeros((most, *row.shape), row.dtype), model_dtype(row)) for row in rows]

    def proceed(carried: list[Tensor]) -> Tensor:
        return carried[1] if limit is None else carried[1] & (carried[0] < limit)

    def step(carried: list[Tensor]) -> list[Tensor]:
        counter, _, *values = _like(carried, start)
        flag, *results = _tensors(node, trip(counter, values[:count]))
        if _types(results) != _types([*values[:count], *rows]):
            raise UnsupportedError(
                "Loop changes a shape on each trip; pin its trip count and condition with --const"
            )
        if has_scans:
            b.check(counter < most, f"{node.label} runs past its bound of {most} trips")
        stacks = zip(values[count:], results[count:], strict=True)
        stacked = [b.dynamic_update_slice(stack, row[None], counter) for stack, row in stacks]
        return [counter + 1, flag.reshape(()), *results[:count], *stacked]

    trips, _, *results = b.while_loop(proceed, step, start)
    length = b.run_time_size(trips, node.name, most) if has_scans else 0
    results[count:] = [stack[:length] for stack in results[count:]]
    return _like(results, start[2:])


def _most_trips(node: Node, limit: Tensor | None) -> int:
    if (given := b.current().padder.bounds.get(node.name)) is not None:
        return given
    if limit is not None and limit.is_known:
        most = highest(node.integer(limit, "trip count"))
        if most <= MAX_COUNTED_ITERATIONS:
            return max(most, 0)
    raise UnsupportedError(
        "Loop has scan outputs, whose length depends on the data; "
        f"bound it with --dim {shlex.quote(f'{node.name}=0..N')}"
    )


@operator("Scan", "without the sequence lengths of opset 8")
def scan(node: Node, *operands: Tensor) -> Sequence[Value]:
    if node.version >= 9:
        return _scan(node, operands)
    if operands[0] is not None:
        raise UnsupportedError("Scan-8 with sequence lengths; convert the model to opset 9")
    batch = operands[-1].shape[0]
    _require_unrollable(node, batch)
    runs = [_scan(node, [operand[item] for operand in operands[1:]]) for item in range(batch)]
    return _like([b.stack(parts) for parts in zip(*runs, strict=True)], runs[0])


def _scan(node: Node, operands: Sequence[Tensor]) -> list[Tensor]:
    body, count = node.subgraph("body"), node["num_scan_inputs"]
    initial, scanned = operands[:-count], operands[-count:]
    rows = len(body.graph.output) - len(initial)
    axes = node.get("scan_input_axes") or [0] * count
    reversed_inputs = node.get("scan_input_directions") or node.get("directions") or [0] * count
    sources = [b.moveaxis(x, axis, 0) for x, axis in zip(scanned, axes, strict=True)]
    trips = sources[0].shape[0]
    if any(source.shape[0] != trips for source in sources):
        b.refuse("the inputs of Scan have different lengths")

    def step(counter: Tensor, carried: Sequence[Value]) -> list[Value]:
        items = [
            b.dynamic_slice(source, trips - 1 - counter if backwards else counter, 1)[0]
            if trips
            else b.zeros(source.shape[1:], source.dtype)
            for source, backwards in zip(sources, reversed_inputs, strict=True)
        ]
        return body.run([*carried, *_like(items, scanned)])

    backwards = node.get("scan_output_directions") or [0] * rows
    results = _tensors(node, _counted_loop(node, step, trips, initial, backwards))
    targets = [None] * len(initial) + (node.get("scan_output_axes") or [0] * rows)
    placed = [
        result if axis is None else b.moveaxis(result, 0, axis)
        for result, axis in zip(results, targets, strict=True)
    ]
    return _like(placed, results)


def _counted_loop(
    node: Node, step: Step, trips: int, initial: Sequence[Value], backwards: Sequence[int]
) -> Sequence[Value]:
    """The final carried values, then the stacked rows. `backwards` stacks a scan from its end."""
    count = len(initial)
    start = [value for value in initial if isinstance(value, Tensor)]
    sample = None
    if trips != 1 and len(start) == count:
        sample = probe.results_of(node.subgraph("body"), step, start)
    if sample is None or _types(sample[:count]) != _types(start):
        return _unrolled(node, step, trips, initial, backwards)

    def body(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
        results = _tensors(node, step(counter, _like(carried[:count], start)))
        stacks = zip(carried[count:], results[count:], backwards, strict=False)
        return results[:count] + [
            b.dynamic_update_slice(stack, row[None], trips - 1 - counter if from_end else counter)
            for stack, row, from_end in stacks
        ]

    rows = _tensors(node, sample[count:])
    stacks = [b.zeros((trips, *row.shape), row.dtype) for row in rows]
    return _like(b.for_loop(trips, body, [*_tensors(node, start), *stacks]), [*start, *rows])


def _unrolled(
    node: Node, step: Step, trips: int, initial: Sequence[Value], backwards: Sequence[int]
) -> Sequence[Value]:
    carried, rows = list(initial), []
    for trip in range(trips):
        results = step(b.constant(trip), carried)
        _require_unrollable(node, trips)  # Only now, as a refusal in the body says more.
        carried = results[: len(initial)]
        rows.append(_tensors(node, results[len(initial) :]))
    if not rows:
        return carried
    stacks = [
        b.stack(parts[::-1] if from_end else parts)
        for parts, from_end in zip(zip(*rows, strict=True), backwards, strict=False)
    ]
    return [*carried, *_like(stacks, rows[0])]


def _require_unrollable(node: Node, trips: int) -> None:
    if trips > MAX_UNROLLED_ITERATIONS:
        raise LimitError(
            f"{node.label} must be unrolled, as its shapes depend on the trip, but has {trips:,} "
            f"trips; the limit is {MAX_UNROLLED_ITERATIONS:,}"
        )


def _tensors(node: Node, values: Sequence[Value]) -> list[Tensor]:
    """Values that cross run-time control flow, which only tensors can."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        raise UnsupportedError(
            f"{node.op_type} passes on a sequence or an optional that depends on the data; "
            "pin what steers it with --const"
        )
    return tensors


def _types(values: Sequence[Value]) -> list[object]:
    return [value.type if isinstance(value, Tensor) else None for value in values]


def _like(tensors: Sequence[Tensor], patterns: Sequence[Tensor]) -> list[Tensor]:
    """Restores the model's element types, which the builder's results do not carry."""
    return [typed(x, model_dtype(pattern)) for x, pattern in zip(tensors, patterns, strict=True)]
