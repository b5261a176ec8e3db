"""A random graph while it grows.

Each node is run through onnxruntime as it is added, which gives its shape and proves it valid.
A value is *exact* when any right implementation gives the same bits for it. Only exact values feed
steps such as comparisons and casts, where a last-bit difference would change the answer.
"""

import copy
import itertools
import math
from collections import ChainMap
from dataclasses import dataclass

import numpy as np
from onnx import defs, helper

from tests.fuzz.sample import Rejected, Sample, names_read

LARGEST_MAGNITUDE = 60
# The tolerance follows the values outside a subgraph, so those inside must not be much larger.
LARGEST_IN_A_SUBGRAPH = 8
LARGEST_SUMMED_INTEGER = 2**24
"""onnxruntime's integer reductions do not wrap as its other operators do."""
SPECIAL_FLOATS = [math.inf, -math.inf, math.nan, -0.0, 1e-40, -1e-45]
# The operators for which IEEE 754 alone says what becomes of an infinity or a NaN. For the rest,
# such as Relu, ArgMax and Softmax, the answer depends on which of onnxruntime's kernels runs.
TAKE_ANY_FLOAT = {
    *("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Max", "Min", "Floor", "Ceil", "Round", "Cast"),
    *("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual", "Where", "Sqrt", "Reciprocal"),
    *("MatMul", "Gemm", "Conv", "ConvTranspose", "AveragePool", "ReduceSum", "ReduceMean"),
    *("Reshape", "Transpose", "Slice", "Split", "Concat", "Pad", "Tile", "Expand", "CumSum"),
    *("Gather", "GatherElements", "SpaceToDepth", "DepthToSpace", "Identity"),
}
SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9]
LANE_SIZES = [15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 130, 255, 257]


@dataclass(frozen=True)
class Value:
    name: str
    array: np.ndarray
    exact: bool

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim


class Draft:
    def __init__(self, rng, budget, on_grid, is_extreme=False):
        self.rng = rng
        self.budget = budget
        """About how many elements a new tensor may have."""
        self.on_grid = on_grid
        """Draw floats that fp16 holds exactly, and that often tie."""
        self.is_extreme = is_extreme
        """Inputs hold infinities, NaN, subnormals and integers of every size."""
        self.has_subnormals = True
        self.largest = budget
        """What a recipe that needs large tensors may raise the budget to."""
        self.sample = Sample()
        self.values = []
        self.depth = 0
        """How many subgraphs lie around this one."""
        self._arrays = ChainMap({}, self.sample.inputs, self.sample.weights)
        self._numbers = itertools.count(1)

    def nested(self):
        """A draft of a subgraph. It sees these values, and its leaves go to the outermost graph."""
        inner = copy.copy(self)
        inner.sample = Sample([], self.sample.inputs, self.sample.weights)
        inner.values, inner.depth = list(self.values), self.depth + 1
        inner._arrays = self._arrays.new_child()
        return inner

    def argument(self, array, exact=False):
        """An input of a subgraph, with the value that it has on the first trip."""
        value = Value(self.name("a"), np.asarray(array), exact)
        self._arrays[value.name] = value.array
        return value

    def choose(self, options):
        options = list(options)
        if not options:
            raise Rejected("nothing to choose from")
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def size(self, most=None):
        most = max(1, most or self.budget)
        draw = self.rng.random()
        if draw < 0.55:
            return min(self.choose(SMALL_SIZES), most)
        if draw < 0.85:
            return self.choose([size for size in LANE_SIZES if size <= most] or [most])
        return self.between(most // 2 + 1, most)

    def shape(self, rank=None):
        rank = self.choose([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6]) if rank is None else rank
        sizes = []
        for _ in range(rank):
            sizes.append(self.size(max(1, self.budget // math.prod(sizes))))
        if rank and self.chance(0.02):
            sizes[0] = 0
        return tuple(int(size) for size in self.rng.permutation(sizes))

    def extreme(self, shape, dtype):
        values = self.array(shape, dtype)
        if dtype in (np.int32, np.int64):
            limits = np.iinfo(dtype)
            large = self.rng.integers(limits.min, limits.max, shape, dtype)
            return np.asarray(large >> self.rng.integers(0, limits.bits, shape, dtype))
        if values.dtype.kind == "f" and values.size:
            places = self.rng.integers(values.size, size=self.between(1, 3))
            values.flat[places] = self.rng.choice(SPECIAL_FLOATS, places.size)
        return values

    def array(self, shape, dtype=np.float32, scale=1.0):
        if math.prod(shape) > 8 * self.budget + 4096:
            raise Rejected("too large")
        if dtype == np.bool_:
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype in (np.int8, np.uint8):
            return np.asarray(self.rng.integers(0, 256, shape)).astype(dtype)
        if dtype == np.float64:
            return np.asarray(self.rng.normal(size=shape) * 10.0 ** self.between(-3, 12))
        if dtype != np.float32:
            return np.asarray(self.rng.integers(-20, 21, shape), dtype)
        values = self.rng.normal(size=shape)
        return np.asarray((np.round(values * 16) / 16 if self.on_grid else values) * scale, dtype)

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def input(self, array):
        return self._leaf("x", array, self.sample.inputs)

    def weight(self, array, dtype=None):
        return self._leaf("w", np.asarray(array, dtype), self.sample.weights)

    def leaf(self, array, run_time=0.3):
        return self.input(array) if self.chance(run_time) else self.weight(array)

    def pick(self, dtype=np.float32, ranks=range(7), exact=False, filled=False):
        """A value of the graph, most often a recent one, or else a new input."""
        fitting = [
            value
            for value in self.values
            if dtype in (None, value.array.dtype)
            and value.rank in ranks
            and (value.exact or not exact)
            and (value.array.size or not filled)
        ]
        if fitting and self.chance(0.93):
            return fitting[-1] if self.chance(0.6) else self.choose(fitting)
        dtype = dtype or self.choose([np.float32] * 6 + [np.int32, np.int64, np.uint8, np.bool_])
        shape = self.shape(None if len(ranks) == 7 else self.choose(ranks))
        draw = self.extreme if self.is_extreme else self.array
        value = self.input(draw([max(size, int(filled)) for size in shape], dtype))
        self.values.append(value)
        return value

    def partner(self, value, dtype=None, exact=False):
        """A value that broadcasts to the shape of `value`."""
        dtype = dtype or value.array.dtype
        fitting = [
            other
            for other in self.values
            if other.array.dtype == dtype
            and (other.exact or not exact)
            and other.rank <= value.rank
            and all(a in (1, b) for a, b in zip(other.shape[::-1], value.shape[::-1], strict=False))
        ]
        if fitting and self.chance(0.45):
            return self.choose(fitting)
        shape = [size if self.chance(0.7) else 1 for size in value.shape]
        return self.leaf(self.array(shape[self.between(0, len(shape)) // 2 :], dtype))

    def add(self, operator, *operands, exact=False, results=1, **attributes):
        """Adds a node. `exact` says that it rounds nothing; lists become int64 constants."""
        operands = [
            self.weight(operand, np.int64) if isinstance(operand, list) else operand
            for operand in operands
        ]
        inputs = [operand.name if operand else "" for operand in operands]
        outputs = [self.name("v") for _ in range(results)]
        node = helper.make_node(operator, inputs, outputs, outputs[0], **attributes)
        node.domain = "" if defs.has(operator) else "com.microsoft"
        feeds = {name: self._arrays[name] for name in sorted(names_read(node) & set(self._arrays))}
        if not _has_one_answer(node, feeds.values()):
            raise Rejected("implementations may differ")
        arrays = Sample([node], feeds).reference()
        if not self.has_subnormals and any(map(_holds_subnormals, arrays.values())):
            raise Rejected("the target flushes subnormals")
        exact = exact and all(operand.exact for operand in operands if operand)
        values = [Value(name, self._checked(arrays[name]), exact) for name in outputs]
        self._arrays.update({value.name: value.array for value in values})
        self.sample.nodes.append(node)
        return values[0] if results == 1 else values

    def _checked(self, array):
        if array.size > 8 * self.budget or array.ndim > 6:
            raise Rejected("too large")
        if array.dtype in (np.float16, np.float32):
            sizes = np.abs(array[np.isfinite(array)] if self.is_extreme else array)
            if not (sizes <= (LARGEST_IN_A_SUBGRAPH if self.depth else LARGEST_MAGNITUDE)).all():
                raise Rejected("out of range")
        return array

    def _leaf(self, prefix, array, table):
        name = self.name(prefix)
        table[name] = array
        return Value(name, array, exact=True)


def _holds_subnormals(array):
    return array.dtype == np.float32 and ((array != 0) & (abs(array) < 2.0**-126)).any()


def _has_one_answer(node, arrays):
    floats = [array for array in arrays if array.dtype.kind == "f"]
    if node.op_type == "Cast" and floats:
        target = helper.tensor_dtype_to_np_dtype(helper.get_node_attr_value(node, "to"))
        return target.kind not in "iu" or bool((np.abs(floats[0]) < np.iinfo(target).max).all())
    if node.op_type.startswith("Reduce") and not floats:
        return all((np.abs(array.astype(float)) < LARGEST_SUMMED_INTEGER).all() for array in arrays)
    return node.op_type in TAKE_ANY_FLOAT or all(np.isfinite(array).all() for array in floats)
