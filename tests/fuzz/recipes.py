"""Ways to grow a random graph. Each adds a few nodes and returns the values worth using again."""

import contextlib
import math

import numpy as np
from onnx import helper

from tests.fuzz.sample import Rejected

RECIPES = {}
F32 = np.float32
SOME_AXES = range(1, 7)


def recipe(weight):
    def register(function):
        RECIPES[function] = weight
        return function

    return register


def grow(draft, steps):
    """Follows some recipes, and gives the list of values that each has made."""
    odds = np.array(list(RECIPES.values())) / sum(RECIPES.values())
    made = []
    while len(made) < steps:
        with contextlib.suppress(Rejected):
            result = list(RECIPES)[draft.rng.choice(len(odds), p=odds)](draft)
            made.append(result if isinstance(result, list) else [result])
            draft.values += made[-1]
    return made


def positive(draft, value):
    """Keeps a divisor or a logarithm's operand away from zero, where errors grow."""
    return draft.add("Add", draft.add("Abs", value), draft.weight(0.5, F32))


def some_axes(draft, rank):
    axes = draft.rng.permutation(rank)[: draft.between(1, rank)]
    return [int(axis) - rank * draft.chance(0.3) for axis in axes]


@recipe(10)
def unary(draft):
    value = draft.pick()
    if draft.chance(0.4):
        return draft.add(draft.choose(["Relu", "Relu", "Neg", "Abs"]), value, exact=True)
    if draft.chance(0.25):
        return draft.add(draft.choose(["Log", "Sqrt", "Reciprocal"]), positive(draft, value))
    if draft.chance(0.15):
        return draft.add("Clip", value, draft.weight(-0.5, F32), draft.weight(1, F32), exact=True)
    smooth = "Tanh Sigmoid Exp Erf Sin Cos Atan Softplus Softsign Elu LeakyRelu HardSwish Gelu"
    return draft.add(draft.choose(smooth.split()), value)


@recipe(12)
def binary(draft):
    value = draft.pick()
    operands = [value, draft.partner(value)][:: draft.choose([1, -1])]
    operator = draft.choose(["Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "Pow"])
    if operator == "Div":
        operands[1] = positive(draft, operands[1])
    if operator == "Pow":
        operands = [positive(draft, value), draft.weight(draft.choose([2, 3, 0.5, -1, 1.3]), F32)]
    return draft.add(operator, *operands, exact=operator in ("Max", "Min"))


@recipe(3)
def step(draft):
    value = draft.pick(exact=True)
    return draft.add(draft.choose(["Floor", "Ceil", "Round", "Sign"]), value, exact=True)


@recipe(4)
def compare_and_select(draft):
    value = draft.pick(draft.choose([F32, F32, F32, np.int32, np.int64]), exact=True)
    operator = draft.choose(["Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"])
    mask = draft.add(operator, value, draft.partner(value, exact=True), exact=True)
    if draft.chance(0.3):
        other = draft.partner(mask)
        mask = draft.add(draft.choose(["And", "Or", "Xor"]), mask, other, exact=True)
    if draft.chance(0.2):
        mask = draft.add("Not", mask, exact=True)
    branches = [draft.partner(value, F32), draft.partner(value, F32)]
    return [mask, draft.add("Where", mask, *branches, exact=True)]


@recipe(3)
def cast(draft):
    value = draft.pick(None, exact=True)
    targets = [F32, F32, np.int32, np.int64, np.bool_, np.int8, np.int16, np.float16]
    target = draft.choose(targets if value.array.dtype.kind == "f" else [*targets, np.uint8])
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    return draft.add("Cast", value, to=to, exact=True)


@recipe(3)
def integer(draft):
    dtype = draft.choose([np.int32, np.int32, np.int64, np.uint8, np.int8])
    value = draft.pick(dtype, exact=True)
    operator = draft.choose(
        ["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "BitwiseAnd", "BitwiseXor"]
    )
    other = draft.partner(value, exact=True)
    if operator in ("Div", "Mod"):
        other = draft.leaf(np.where(np.abs(other.array) < 2, 7, other.array).astype(dtype))
    return draft.add(operator, value, other, exact=True)


@recipe(5)
def reshape(draft):
    value = draft.pick(None, filled=True)
    sizes, rest = [], value.array.size
    for _ in range(draft.between(0, 4)):
        sizes.append(draft.choose(n for n in range(1, min(rest, 300) + 1) if rest % n == 0))
        rest //= sizes[-1]
    shape = [int(size) for size in draft.rng.permutation([*sizes, rest])]
    return draft.add("Reshape", value, shape, exact=True)


@recipe(6)
def transpose(draft):
    value = draft.pick(None, range(2, 7))
    permutation = draft.rng.permutation(value.rank).tolist()
    return draft.add("Transpose", value, perm=permutation, exact=True)


@recipe(5)
def cut(draft):
    value = draft.pick(None, SOME_AXES, filled=True)
    axes = some_axes(draft, value.rank)
    starts, ends, steps = [], [], []
    for axis in axes:
        size, stride = value.shape[axis], draft.choose([1, 1, 1, 2, 3, -1, -2])
        low = draft.between(0, (size - 1) // 2)
        high = draft.between((low + size) // 2, size - 1)
        starts.append(low if stride > 0 else high)
        ends.append(high + 1 if stride > 0 else low - size - 1)
        steps.append(stride)
    return draft.add("Slice", value, starts, ends, axes, steps, exact=True)


@recipe(2)
def split(draft):
    value = draft.pick(None, SOME_AXES)
    axis = draft.between(0, value.rank - 1)
    first = draft.between(0, value.shape[axis])
    sizes = [first, value.shape[axis] - first]
    return draft.add("Split", value, sizes, axis=axis, results=2, exact=True)


@recipe(5)
def concatenate(draft):
    value = draft.pick(None, SOME_AXES)
    axis = draft.between(0, value.rank - 1)
    parts = [value]
    for _ in range(draft.between(1, 3)):
        alike = [
            other
            for other in draft.values
            if (other.shape, other.array.dtype) == (value.shape, value.array.dtype)
        ]
        shape = [*value.shape[:axis], draft.between(0, 5), *value.shape[axis + 1 :]]
        fresh = draft.leaf(draft.array(shape, value.array.dtype), run_time=0.6)
        parts.insert(draft.between(0, len(parts)), draft.choose([fresh, draft.choose(alike)]))
    return draft.add("Concat", *parts, axis=axis, exact=True)


@recipe(4)
def pad(draft):
    value = draft.pick(F32, SOME_AXES, filled=True)
    mode = draft.choose(["constant", "constant", "edge", "reflect", "wrap"])
    least = -1 if mode == "constant" else 0
    amounts = [
        draft.between(least * (size > 2), min(3, size - 1 - least)) * draft.chance(0.6)
        for size in value.shape * 2
    ]
    fill = draft.leaf(draft.array(()), run_time=0.1) if draft.chance(0.5) else None
    return draft.add("Pad", value, amounts, fill, mode=mode, exact=True)


@recipe(1)
def shuffle_pixels(draft):
    value = draft.pick(F32, [4], filled=True)
    if draft.chance(0.5):
        return draft.add("SpaceToDepth", value, blocksize=draft.between(2, 3), exact=True)
    wider = draft.add("Concat", *[value, draft.add("Neg", value, exact=True)] * 2, axis=1)
    return draft.add("DepthToSpace", wider, blocksize=2, mode=draft.choose(["DCR", "CRD"]))


@recipe(1)
def of_nothing(draft):
    """Sums, multiplies or pads an empty tensor into one that may have elements."""
    value = draft.pick(F32, SOME_AXES, filled=True)
    empty = draft.add("Slice", value, [0], [0], [-1])
    operator, operand = draft.choose(
        [
            ("ReduceSum", [-1]),
            ("MatMul", draft.weight(draft.array((0, draft.size(70))))),
            ("Pad", [0] * (2 * value.rank - 1) + [draft.between(1, 3)]),
        ]
    )
    return draft.add(operator, empty, operand)


@recipe(2)
def repeat(draft):
    value = draft.pick(None, SOME_AXES, filled=True)
    if draft.chance(0.5):
        counts = [draft.choose([1, 1, 2, 3]) for _ in value.shape]
        return draft.add("Tile", value, counts, exact=True)
    shape = [draft.between(1, 5) if size == 1 else size for size in (1, *value.shape)]
    return draft.add("Expand", value, shape, exact=True)


@recipe(4)
def gather(draft):
    value = draft.pick(None, SOME_AXES, filled=True)
    axis = draft.between(0, value.rank - 1)
    elements = draft.chance(0.3)
    shape = [draft.size(20) for _ in range(draft.between(0, 2))]
    if elements:
        shape = [*value.shape[:axis], draft.size(9), *value.shape[axis + 1 :]]
    size = value.shape[axis]
    indices = draft.leaf(np.asarray(draft.rng.integers(-size, size, shape)), run_time=0.6)
    operator = "GatherElements" if elements else "Gather"
    return draft.add(operator, value, indices, axis=axis, exact=True)


@recipe(2)
def scatter(draft):
    value = draft.pick(F32, SOME_AXES, filled=True)
    depth = draft.between(1, min(2, value.rank))
    cells = math.prod(value.shape[:depth])
    rows = draft.rng.permutation(cells)[: draft.between(1, 6)]
    reduction = draft.choose(["none", "none", "add", "mul", "max"])
    if reduction != "none":
        rows = draft.rng.choice(rows, draft.size(20))
    indices = np.stack(np.unravel_index(rows, value.shape[:depth]), axis=-1)
    updates = draft.leaf(draft.array((len(rows), *value.shape[depth:])), run_time=0.7)
    return draft.add("ScatterND", value, draft.leaf(indices, 0.6), updates, reduction=reduction)


@recipe(7)
def reduce(draft):
    value = draft.pick(draft.choose([F32] * 5 + [np.int32]), SOME_AXES, filled=True)
    is_float = value.array.dtype == F32
    kind = draft.choose(["Sum", "Max", "Min"] + ["Mean", "Mean", "L2", "LogSumExp"] * is_float)
    axes, keep = some_axes(draft, value.rank), draft.between(0, 1)
    exact = kind in ("Max", "Min") or not is_float
    return draft.add(f"Reduce{kind}", value, axes, keepdims=keep, exact=exact)


@recipe(4)
def normalise(draft):
    value = draft.pick(F32, SOME_AXES, filled=True)
    axis = draft.choose([-1, draft.between(0, value.rank - 1)])
    if draft.chance(0.6):
        return draft.add(draft.choose(["Softmax", "LogSoftmax"]), value, axis=axis)
    scale, bias = (draft.weight(draft.array(value.shape[axis:])) for _ in range(2))
    return draft.add("LayerNormalization", value, scale, bias, axis=axis, epsilon=0.1)


@recipe(2)
def rank(draft):
    value = draft.pick(F32, SOME_AXES, exact=True, filled=True)
    axis, flag = draft.between(0, value.rank - 1), draft.between(0, 1)
    if draft.chance(0.6):
        operator = draft.choose(["ArgMax", "ArgMin"])
        return draft.add(operator, value, axis=axis, select_last_index=flag, exact=True)
    count = draft.between(1, min(value.shape[axis], 20))
    return draft.add("TopK", value, [count], axis=axis, largest=flag, results=2, exact=True)


@recipe(1)
def running_sum(draft):
    value = draft.pick(F32, SOME_AXES, filled=True)
    axis = draft.weight(draft.between(0, value.rank - 1), np.int64)
    flags = {"exclusive": draft.between(0, 1), "reverse": draft.between(0, 1)}
    return draft.add("CumSum", value, axis, **flags)
