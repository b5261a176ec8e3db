"""Takes the products that do not depend on the state out of a recurrence.

`x[t] @ w` in every trip loads all of w for one row of x. `(x @ w)[t]` is one large product, which
runs near the machine's peak, and leaves less on the loop's critical path.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.products import free_axes
from rowcast.dialects.read import Op, Value
from rowcast.passes.graph import simplify
from rowcast.passes.graph.batching import BATCHABLE, batched
from rowcast.passes.graph.concatenation import leaves_of
from rowcast.passes.graph.loops import hoist_invariants
from rowcast.passes.graph.match import rebuilt, sole_producer
from rowcast.passes.graph.regions import is_outside
from rowcast.passes.graph.rounding import is_ordinary_bias
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import Replacement, pattern, rewrite_and_clean
from rowcast.passes.settings import Settings

MAX_HOISTED_BYTES = 1 << 26
_DEEPEST = 8


@dataclass(frozen=True)
class Steps:
    """A value in a loop is one of `count` values that are known before it, chosen by `start`."""

    start: Value
    count: int


def _steps_of(value: Value, loop: Op, depth: int = _DEEPEST) -> Steps | None:
    op = read.producer(value, "dsp.dynamic_slice", *BATCHABLE)
    if op is None or depth == 0 or is_outside(value, loop):
        return None
    if op.name == "dsp.dynamic_slice":
        (source, start), axis = op.operands, read.attribute(op, "dimension")
        count = read.shape_of(source)[axis]
        is_step = read.shape_of(value)[axis] == 1 and count <= 2 * read.trip_count(loop)
        return Steps(start, count) if is_step and is_outside(source, loop) else None
    inside = [operand for operand in op.operands if not is_outside(operand, loop)]
    found = {_steps_of(operand, loop, depth - 1) for operand in inside}
    return found.pop() if len(found) == 1 else None


def _stacked(value: Value, loop: Op, count: int) -> Tensor:
    """A value of every step, along a new first axis."""
    shape = (count, *read.shape_of(value))
    op = read.producer(value)
    if op is None or is_outside(value, loop):
        return build.broadcast_to(value, shape)
    if op.name == "dsp.dynamic_slice":
        return build.moveaxis(op.operands[0], read.attribute(op, "dimension"), 0).reshape(shape)
    return batched(op, [_stacked(operand, loop, count) for operand in op.operands])


def _step(stacked: Tensor, steps: Steps) -> Tensor:
    return build.dynamic_slice(stacked, steps.start, 1).reshape(stacked.shape[1:])


def _varying_side(op: Op) -> int | None:
    """Of a product directly in a for loop, the one operand that changes from trip to trip."""
    if op.parent.name != "scf.for":
        return None
    sides = [side for side in (0, 1) if not is_outside(op.operands[side], op.parent)]
    return sides[0] if len(sides) == 1 else None


def _hoistable_steps(product: Op, operand: Value) -> Steps | None:
    """The steps of a product's operand, if all of them and of its results may be stored."""
    steps = _steps_of(operand, product.parent)
    largest = max(read.type_of(value).nbytes for value in (product.result, operand))
    return steps if steps is not None and steps.count * largest <= MAX_HOISTED_BYTES else None


def _before_loop(op: Op) -> AbstractContextManager[build.Builder]:
    """Build in front of the loop that holds an op, in the op's layer."""
    return build.Builder(ir.InsertionPoint(op.parent), op.location).active()


@pattern("dsp.dot_general")
def hoist_product(op: Op) -> Replacement | None:
    """x[t] @ w = (x @ w)[t]."""
    side = _varying_side(op)
    steps = None if side is None else _hoistable_steps(op, op.operands[side])
    if side is None or steps is None:
        return None
    found, name = read.parameters(op), ("lhs", "rhs")[side]
    position = len(found["lhs_batching"])
    if side:
        rank = len(read.shape_of(op.operands[0]))
        position += len(free_axes(rank, found["lhs_batching"], found["lhs_contracting"]))
    for key in (f"{name}_batching", f"{name}_contracting"):
        found[key] = [axis + 1 for axis in found[key]]
    with _before_loop(op):
        operands = [Tensor.of(operand) for operand in op.operands]
        operands[side] = _stacked(op.operands[side], op.parent, steps.count)
        hoisted = build.moveaxis(rebuilt(op, *operands, **found), position, 0)
        build.value_of(hoisted)
    return _step(hoisted, steps)


@pattern("dsp.dot_general")
def split_product(op: Op) -> Replacement | None:
    """concatenate(x[t], h) @ w = x[t] @ w[:n] + h @ w[n:]."""
    side = _varying_side(op)
    joined = None if side is None else sole_producer(op.operands[side], "dsp.concatenate")
    if side is None or joined is None:
        return None
    found, axis = read.parameters(op), read.attribute(joined, "dimension")
    contracted = found["lhs_contracting"], found["rhs_contracting"]
    parts = leaves_of(joined)
    if axis not in contracted[side] or not any(_hoistable_steps(op, part) for part in parts):
        return None
    weight_axis = contracted[1 - side][contracted[side].index(axis)]
    sizes = [read.shape_of(part)[axis] for part in parts]
    with _before_loop(op):
        blocks = list(map(build.value_of, build.split(op.operands[1 - side], sizes, weight_axis)))
    pairs = zip(blocks, parts, strict=True) if side else zip(parts, blocks, strict=True)
    first, *rest = (rebuilt(op, *pair) for pair in pairs)
    return sum(rest, first)


def _hoisted_product(value: Value, loop: Op) -> Op | None:
    """The product in front of the loop that a value is a step of, if nothing else reads it."""
    while view := sole_producer(value, "dsp.reshape", "dsp.transpose", "dsp.dynamic_slice"):
        value = view.operands[0]
    return sole_producer(value, "dsp.dot_general") if is_outside(value, loop) else None


@pattern("dsp.add")
def hoist_bias(op: Op) -> Replacement | None:
    """(p[t] + y) + b = (p + b)[t] + y, where b then costs nothing in the tail of the product p."""
    loop = op.parent
    if loop.name != "scf.for":
        return None
    biases = [operand for operand in op.operands if is_outside(operand, loop)]
    if len(biases) != 1:
        return None
    rest = next(operand for operand in op.operands if operand != biases[0])
    inner = sole_producer(rest, "dsp.add")
    terms = [rest] if inner is None else list(inner.operands)
    term = next((term for term in terms if _hoisted_product(term, loop)), terms[0])
    product, steps = _hoisted_product(term, loop), _steps_of(term, loop)
    if product is None or steps is None:
        return None
    if inner is not None and read.dtype_of(rest).kind == "f":
        bias = read.constant_of(biases[0])
        if bias is None or not is_ordinary_bias(bias, product):
            return None
    with _before_loop(op):
        hoisted = _stacked(term, loop, steps.count) + biases[0]
    return sum((Tensor.of(other) for other in terms if other != term), _step(hoisted, steps))


def _hoist_products(module: ir.Module, _settings: Settings) -> None:
    if any(op.name == "scf.for" for op in read.walk(module)):
        rewrite_and_clean(module, (*simplify.PATTERNS, hoist_product, split_product, hoist_bias))
        hoist_invariants(module)


HOIST_PRODUCTS = Pass(
    "hoist-products", "Compute a recurrence's input product for all steps at once.", _hoist_products
)
