"""Loops, branches and run-time checks. A body is a Python function that is called once."""

from collections.abc import Callable, Sequence

from mlir import ir

from rowcast.dialects.build.builder import current, inside, refuse, value_of
from rowcast.dialects.build.constants import as_tensor
from rowcast.dialects.build.tensor import Operand, Tensor
from rowcast.dialects.read import Value, terminator_of
from rowcast.dialects.sizes import Size
from rowcast.dialects.types import BOOL, I32, TensorType
from rowcast.support.errors import LimitError

MAX_TRIPS = (1 << 31) - 1


def _matching(results: Sequence[Operand], expected: Sequence[Tensor], what: str) -> list[Value]:
    tensors = [as_tensor(result) for result in results]
    found, wanted = ([str(tensor.type) for tensor in side] for side in (tensors, expected))
    if found != wanted:
        refuse(f"{what} gives {', '.join(found)} where {', '.join(wanted)} must be kept")
    return [value_of(tensor) for tensor in tensors]


def _like(patterns: Sequence[Operand], values: Sequence[Operand]) -> list[Tensor]:
    """The IR's types have lost which extents are bounded."""
    pairs = zip(patterns, values, strict=True)
    return [Tensor(as_tensor(pattern).type, value_of(value)) for pattern, value in pairs]


def _flag(condition: Operand) -> Tensor:
    flag = as_tensor(condition)
    if flag.dtype != BOOL or flag.size != 1:
        refuse(f"a condition must be one boolean, not a {flag.type}")
    return flag.reshape(())


def _scalar(flag: Tensor) -> Value:
    bit = ir.IntegerType.get_signless(1, current().context)
    return current().op("dsp.to_scalar", [value_of(flag)], [bit]).result


def check(ok: Operand, message: str) -> None:
    """Stop the running program with a message unless every element of `ok` holds."""
    flag = as_tensor(ok).all()
    if flag.array is None or not flag.array:
        current().op("dsp.check", [value_of(flag)], attributes={"message": message})


def for_loop(
    trips: int,
    body: Callable[[Tensor, list[Tensor]], Sequence[Operand]],
    initial: Sequence[Operand],
) -> list[Tensor]:
    """`carried = body(counter, carried)` for each counter from 0, a rank-0 i32."""
    if trips > MAX_TRIPS:
        raise LimitError(f"a loop of {trips:,} trips is past the limit of {MAX_TRIPS:,}")
    if isinstance(trips, Size):
        return while_loop(
            lambda carried: carried[0] < trips,
            lambda carried: [carried[0] + 1, *body(carried[0], carried[1:])],
            [0, *initial],
        )[1:]
    if trips <= 0:
        return [as_tensor(operand) for operand in initial]
    builder = current()
    i32 = ir.IntegerType.get_signless(32, builder.context)
    bounds = [
        builder.op("arith.constant", (), [i32], {"value": ir.IntegerAttr.get(i32, n)}).result
        for n in (0, int(trips), 1)
    ]
    values = [value_of(operand) for operand in initial]
    types = [value.type for value in values]
    loop = builder.op("scf.for", bounds + values, types, regions=1)
    with inside(loop, 0, [i32, *types]) as (index, *arguments):
        carried = _like(initial, arguments)
        counter_type = TensorType((), I32).to_mlir(builder.context)
        counter = current().op("dsp.from_scalar", [value_of(index)], [counter_type])
        results = body(Tensor.of(counter.result), list(carried))
        current().op("scf.yield", _matching(results, carried, "the loop's body"))
    return _like(initial, loop.results)


def while_loop(
    condition: Callable[[list[Tensor]], Operand],
    body: Callable[[list[Tensor]], Sequence[Operand]],
    initial: Sequence[Operand],
) -> list[Tensor]:
    """`while condition(carried): carried = body(carried)`."""
    values = [value_of(operand) for operand in initial]
    types = [value.type for value in values]
    loop = current().op("scf.while", values, types, regions=2)
    with inside(loop, 0, types) as arguments:
        proceed = _scalar(_flag(condition(_like(initial, arguments))))
        current().op("scf.condition", [proceed, *map(value_of, arguments)])
    with inside(loop, 1, types) as arguments:
        carried = _like(initial, arguments)
        current().op("scf.yield", _matching(body(list(carried)), carried, "the loop's body"))
    return _like(initial, loop.results)


def cond(
    condition: Operand,
    then: Callable[[], Sequence[Operand]],
    otherwise: Callable[[], Sequence[Operand]],
) -> list[Tensor]:
    """`then()` or `otherwise()`. With a constant condition, only that one is built."""
    flag = _flag(condition)
    if flag.array is not None:
        return [as_tensor(result) for result in (then if flag.array else otherwise)()]
    builder = current()
    scalar = _scalar(flag)
    # An op's result types are fixed when it is made, so the branches are drafted without them.
    draft = builder.op("scf.if", [scalar], regions=2)
    with inside(draft, 0):
        results = [as_tensor(result) for result in then()]
        current().op("scf.yield", [value_of(result) for result in results])
    with inside(draft, 1):
        current().op("scf.yield", _matching(otherwise(), results, "the second branch"))
    types = [value.type for value in terminator_of(draft.regions[0].blocks[0]).operands]
    branch = builder.op("scf.if", [scalar], types, regions=2)
    for drafted, region in zip(draft.regions, branch.regions, strict=True):
        drafted.blocks[0].append_to(region)
    draft.erase()
    return _like(results, branch.results)
