"""64-bit types in 32-bit words, against NumPy."""

import math

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.evaluate import evaluate
from rowcast.dialects.types import NARROWED
from rowcast.passes.graph import CLEAN_UP
from rowcast.passes.manager import PassRunner
from rowcast.support.errors import TrapError
from tests.graph.support import SETTINGS

COUNT = 20_000
EDGES = [0, 1, 2, 3, 10, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**53 + 1, 2**63 - 1, 2**63]
SPECIALS = [0, 0.25, 0.5, 1, 1.5, 2.5, 5e-324, 2.3e-308, 1e-45, 3.4028235677973366e38, 1.7e308]
SPECIALS += [2.0**31, 2.0**52 + 1, 2.0**52 - 0.5, 2.0**63, 2.0**64, math.inf, math.nan]


def sample(dtype, seed):
    """Numbers of every size, and every pair of the special ones when two samples meet."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    bits = rng.integers(0, 2**64, COUNT, np.uint64)
    if dtype.kind == "f":
        specials = np.array([*SPECIALS, *(-x for x in SPECIALS)])
        scaled = rng.normal(size=COUNT) * 2.0 ** rng.integers(-70, 70, COUNT)
        subnormal = (bits >> np.uint64(11)).view(np.float64)
        choices = [bits.view(np.float64), scaled, np.round(rng.normal(size=COUNT) * 50) / 2]
        values = np.choose(rng.integers(0, 4, COUNT), [*choices, subnormal])
    else:
        specials = np.array([x % 2**64 for edge in EDGES for x in (edge, -edge)], np.uint64)
        shifted = bits >> rng.integers(0, 64, COUNT, np.uint64)
        values = np.where(rng.random(COUNT) < 0.5, shifted, -shifted)
    grid = np.meshgrid(specials, specials)[seed % 2].ravel()
    values[: grid.size] = grid
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def emulated(function, *arrays):
    inputs = {f"x{number}": array for number, array in enumerate(arrays)}
    with b.Graph() as graph, b.layer("tested"):
        graph.output("y", function(*(graph.input(k, x.shape, x.dtype) for k, x in inputs.items())))
    PassRunner(SETTINGS).run(graph.module, CLEAN_UP)
    types = {read.dtype_of(value) for op in read.walk(graph.module) for value in op.results}
    assert not types & set(NARROWED)
    return evaluate(graph.module, inputs)["y"]


def assert_same(function, reference, *arrays):
    with np.errstate(all="ignore"):
        want = reference(*arrays)
    got = emulated(function, *arrays)
    np.testing.assert_array_equal(got, want, strict=True)
    if want.dtype.kind == "f" and reference not in (np.maximum, np.minimum, np.sign):
        assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


BINARY = {
    "add": (b.add, np.add),
    "subtract": (b.subtract, np.subtract),
    "multiply": (b.multiply, np.multiply),
    "maximum": (b.maximum, np.maximum),
    "minimum": (b.minimum, np.minimum),
    "equal": (lambda x, y: x == y, np.equal),
    "unequal": (lambda x, y: x != y, np.not_equal),
    "less": (lambda x, y: x < y, np.less),
    "not less": (lambda x, y: x >= y, np.greater_equal),
}
UNARY = {"negate": (b.negate, np.negative), "abs": (b.absolute, np.abs), "sign": (b.sign, np.sign)}


@pytest.mark.parametrize("dtype", list(NARROWED))
@pytest.mark.parametrize("name", [*BINARY, *UNARY])
def test_arithmetic_is_exact(name, dtype):
    operands = [sample(dtype, seed) for seed in range(1 + (name in BINARY))]
    assert_same(*(BINARY | UNARY)[name], *operands)


@pytest.mark.parametrize(
    ("function", "reference", "count"),
    [
        (b.divide, np.divide, 2),
        (b.remainder, np.fmod, 2),
        (b.floor, np.floor, 1),
        (b.ceil, np.ceil, 1),
        (b.rint, np.rint, 1),
    ],
)
def test_float64_division_and_rounding_are_exact(function, reference, count):
    assert_same(function, reference, *(sample(np.float64, seed) for seed in range(count)))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integer_division_is_exact(dtype):
    x, y = sample(dtype, 0), sample(dtype, 1)
    y[y == 0] = 7
    assert_same(b.remainder, np.fmod, x, y)
    assert_same(b.divide, lambda x, y: (x - np.fmod(x, y)) // y, x, y)
    for divisor in (101, 2**20, 10**12 + 39):
        assert_same(lambda x, n=divisor: b.remainder(x, n), lambda x, n=divisor: np.fmod(x, n), x)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_shifts_and_powers(dtype):
    x, counts = sample(dtype, 0), (np.arange(COUNT) % 70).astype(dtype)
    assert_same(b.shift_left, np.left_shift, x, counts)
    assert_same(b.shift_right, np.right_shift, x, counts)
    assert_same(lambda x: (x >> 40) ^ (x << 7) ^ ~x, lambda x: (x >> 40) ^ (x << 7) ^ ~x, x)
    assert_same(lambda x: x**7, lambda x: x**7, x)


def converted(x, dtype):
    """NumPy's conversion, where that is defined; elsewhere saturation, and 0 for NaN."""
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    bounded = np.nan_to_num(x.astype(np.float64), nan=0).clip(-(2.0**65), 2.0**65)
    return np.array([min(max(int(each), limits.min), limits.max) for each in bounded], dtype)


OTHERS = [np.float32, np.int32, np.uint32, np.int8, np.bool_]
PAIRS = {(a, c) for a in NARROWED for c in map(np.dtype, [*NARROWED, *OTHERS]) if a != c}


@pytest.mark.parametrize(("source", "target"), sorted(PAIRS | {p[::-1] for p in PAIRS}, key=str))
def test_conversions_are_exact(source, target):
    x = sample(source, 0)
    if (source, target) == (np.float64, np.float32):
        assert_same(lambda x: (-x).astype(target), lambda x: (-x).astype(target), x)
    else:
        assert_same(lambda x: x.astype(target), lambda x: converted(x, target), x)


def test_a_round_trip_through_float64_is_not_skipped():
    def there_and_back(x):
        return x.astype(np.float64).astype(np.int64)

    assert_same(there_and_back, there_and_back, np.int64([2**53 + 1, -(2**60) - 3]))


@pytest.mark.parametrize("dtype", list(NARROWED))
def test_moves_and_extremes_keep_every_bit(dtype):
    x = sample(dtype, 0)[-105:].reshape(3, 5, 7)
    assert_same(lambda x: x.max((0, 2)), lambda x: x.max((0, 2)), x)
    assert_same(
        lambda x: b.concatenate([x.T[::-2], b.take(x, [2, 0, 1]).T]),
        lambda x: np.concatenate([x.T[::-2], x[[2, 0, 1]].T]),
        x,
    )
    assert_same(
        lambda x: b.reduce_window(x, "minimum", (1, 2, 3), (1, 2, 2)),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, (2, 3), (1, 2))[:, ::2, ::2].min(
            (3, 4)
        ),
        x,
    )


def test_integer_sums_products_and_scatters():
    x, w = sample(np.int64, 0)[-30:].reshape(2, 3, 5), sample(np.int64, 1)[-40:].reshape(2, 5, 4)
    assert_same(lambda x: x.sum(2) * x.prod(2), lambda x: x.sum(2) * x.prod(2), x)
    assert_same(b.matmul, np.matmul, x, w)
    rows, want = np.int32([1, 1, 0]), w[0].copy()
    np.add.at(want, rows, w[1, :3])
    assert_same(lambda w, rows: b.scatter(w[0], rows, w[1, :3], "add"), lambda *_: want, w, rows)


def test_loops_and_branches_carry_both_words():
    def collatz(n):
        def step(carried):
            (n,) = carried
            return b.cond((n & 1) == 0, lambda: [n >> 1], lambda: [n * 3 + 1])

        def doubled(trip, carried):
            return [carried[0] * 2 + trip.astype(np.int64)]

        return b.for_loop(20, doubled, b.while_loop(lambda c: c[0] >= 2**40, step, [n]))[0]

    n = 2**50 + 27
    while n >= 2**40:
        n = n * 3 + 1 if n % 2 else n // 2
    for trip in range(20):
        n = n * 2 + trip
    assert emulated(collatz, np.array(2**50 + 27)) == n


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "sqrt", "sin", "tanh"])
def test_elementary_functions_keep_the_range_of_float64(name):
    x = np.array([0, 1e-300, 1e-5, 0.5, 3, 100, -200, 700, 1.7e9, 1e300, math.inf, math.nan])
    x = x[(x < 1e10) | (name != "sin")]
    with np.errstate(all="ignore"):
        want = getattr(np, name)(x)
    np.testing.assert_allclose(emulated(getattr(b, name), x), want, rtol=2e-6, atol=1e-40)


@pytest.mark.parametrize("function", [b.Tensor.sum, lambda x: (x + 1) @ x, lambda x: x ** (x - 1)])
@pytest.mark.parametrize("large", [3e38, 1e300])
def test_what_fp32_cannot_hold_stops_the_program(function, large):
    assert emulated(function, np.array([1.0, 2.0])).max() in (2, 3, 8)
    with pytest.raises(TrapError, match="layer 'tested': a float64 value is beyond the range"):
        emulated(function, np.array([large, large]))
