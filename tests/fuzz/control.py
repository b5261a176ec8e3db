"""Recipes for branches and loops. Their bodies grow by all the recipes, these among them."""

import numpy as np
from onnx import helper

from tests.fuzz.recipes import F32, grow, recipe
from tests.fuzz.sample import Rejected, Sample, port

DEEPEST = 2
MOST_SCANNED = 70


def open_body(draft):
    if draft.depth == DEEPEST:
        raise Rejected("nested too deep")
    return draft.nested()


def close_body(body, arguments, results):
    """The subgraph, without the nodes of recipes that were given up half way."""
    outputs = [body.add("Identity", result) for result in results]
    nodes = Sample(body.sample.nodes).with_outputs([value.name for value in outputs]).nodes
    inputs, outputs = (
        [port(value.name, value.array) for value in values] for values in (arguments, outputs)
    )
    return helper.make_graph(nodes, body.name("body"), inputs, outputs)


def work(body):
    """Grows a body by a few steps, and gives their last value as floats."""
    value = grow(body, body.between(1, 3))[-1][-1]
    if not value.array.size:
        raise Rejected("an empty result")
    return value if value.array.dtype == F32 else body.add("Cast", value, to=1)


def shaped_like(body, value, model):
    """The elements of `value`, repeated or cut to fill the shape of `model`."""
    if value.shape == model.shape:
        return value
    flat = body.add("Reshape", value, [-1])
    if value.array.size < model.array.size:
        flat = body.add("Tile", flat, [-(-model.array.size // value.array.size)])
    return body.add("Reshape", body.add("Slice", flat, [0], [model.array.size]), list(model.shape))


def next_value(body, own, carried, fresh, counter=None):
    """What a carried value becomes. It stays bounded, and rounding errors do not grow."""
    way = body.choose(["mix", "mix", "mix", "replace", "swap", "reverse", "row"])
    if way == "swap":
        return body.choose(other for other in carried if other.shape == own.shape)
    if way == "reverse" and own.rank:
        return body.add("Slice", own, [-1], [-own.shape[-1] - 1], [-1], [-1])
    if way == "row" and own.rank and counter:
        row = body.add("Mod", counter, body.weight(own.shape[0], np.int64))
        update = shaped_like(body, body.add("Tanh", fresh), body.add("Slice", own, [0], [1], [0]))
        return body.add("ScatterND", own, body.add("Reshape", row, [1, 1]), update)
    result = shaped_like(body, fresh, own)
    if way != "replace":
        result = body.add(body.choose(["Add", "Sub", "Max"]), own, result)
    return body.add(body.choose(["Sigmoid", "Sigmoid", "Softsign"]), result)


def initial_values(draft):
    first = draft.pick(filled=True)
    others = [first, draft.leaf(draft.array(first.shape)), draft.pick(filled=True)]
    return [first, *(draft.choose(others) for _ in range(draft.choose([0, 0, 1, 2])))]


def add_control(draft, operator, *operands, results, **attributes):
    made = draft.add(operator, *operands, results=results, **attributes)
    return made if results > 1 else [made]


@recipe(2)
def branch(draft):
    models, branches = initial_values(draft), {}
    for key in ("then_branch", "else_branch"):
        body = open_body(draft)
        fresh = work(body)
        results = [next_value(body, model, models, fresh) for model in models]
        branches[key] = close_body(body, [], results)
    condition = draft.leaf(draft.array((), np.bool_), run_time=0.85)
    return add_control(draft, "If", condition, results=len(models), **branches)


@recipe(3)
def loop(draft):
    """Its trips are a constant, an input, or end on a condition that the body computes."""
    initial, trips = initial_values(draft), np.array(draft.between(1, 4))
    kind = draft.choose(["constant", "constant", "input", "condition"])
    body = open_body(draft)
    counter, going = body.argument(0, exact=True), body.argument(True)
    carried = [body.argument(value.array) for value in initial]
    body.values += carried
    if body.chance(0.4):
        rows = body.leaf(body.array((int(trips), *carried[0].shape[:5])), run_time=0.6)
        body.values.append(body.add("Gather", rows, counter, axis=0))

    fresh = work(body)
    results = [next_value(body, own, carried, fresh, counter) for own in carried]
    still, limit = going, draft.weight(trips)
    if kind == "constant":
        results.append(fresh)
    elif kind == "input":
        limit = draft.input(np.array(trips - draft.chance(0.2)))
    else:
        still, limit = body.add("Less", counter, body.input(np.array(trips - 1))), None
    graph = close_body(body, [counter, going, *carried], [still, *results])
    operands = limit, draft.weight(True), *initial
    return add_control(draft, "Loop", *operands, results=len(results), body=graph)


@recipe(2)
def scan(draft):
    sequence = draft.pick(F32, range(1, 6), filled=True)
    axis = draft.choose(axis for axis, size in enumerate(sequence.shape) if size <= MOST_SCANNED)
    body = open_body(draft)
    item = body.argument(sequence.array.take(0, axis))
    initial = draft.leaf(draft.array(item.shape))
    carried = body.argument(initial.array)
    # Over so many trips, only a step that shrinks errors may read the carried value.
    body.values.append(item)
    fresh = work(body)
    result = next_value(body, carried, [carried, item], fresh)
    row = body.choose([fresh, body.add("Mul", result, item)])
    return draft.add(
        "Scan",
        initial,
        sequence,
        body=close_body(body, [carried, item], [result, row]),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=[draft.between(0, 1)],
        scan_output_axes=[draft.between(0, row.rank)],
        scan_output_directions=[draft.between(0, 1)],
        results=2,
    )
