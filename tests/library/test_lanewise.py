"""The elementwise and moving routines, called directly, against NumPy."""

import math

import numpy as np
import pytest

from rowcast.targets.dsp.library.call import B, Clamp, LoopRole
from rowcast.targets.dsp.library.routines.lanewise import Lanewise
from rowcast.targets.dsp.library.routines.lookup import AllBelow, Lookup
from rowcast.targets.dsp.library.routines.shuffle import Pick, StridedCopy, Transpose
from tests.library.bench import check, loop, normal, run

spaces = pytest.mark.parametrize("dram", ["", "a b out"])
SHAPES = [(1, 1, 1), (1, 1, 257), (1, 9, 64), (3, 5, 7), (2, 3, 1100), (4, 23, 130)]
SPECIAL = np.float32([0, -0.0, 1, -1, 4, 1e-30, 3e38, 100, -100, np.inf, -np.inf, np.nan])
BINARY = {
    "add_f32": np.add,
    "subtract_f32": np.subtract,
    "rsubtract_f32": lambda a, b: b - a,
    "multiply_f32": np.multiply,
    "maximum_f32": np.maximum,
    "minimum_f32": np.minimum,
    "divide_f32": np.divide,
    "rdivide_f32": lambda a, b: b / a,
    "add_clamp_f32": lambda a, b: np.clip(a + b, -1, 1),
    "leaky_relu_f32": lambda a, b: np.where(a < 0, a * b, a),
    "add_i32": np.add,
    "subtract_i32": np.subtract,
    "rsubtract_i32": lambda a, b: b - a,
    "multiply_i32": np.multiply,
    "and_i32": np.bitwise_and,
    "wrap_i32": lambda a, b: np.where(a < 0, a + b, a),
}
FUNCTIONS = {
    "exponential_f32": np.exp,
    "logistic_f32": lambda x: 1 / (1 + np.exp(-x)),
    "tanh_f32": np.tanh,
    "erf_f32": np.vectorize(math.erf),
    "sqrt_f32": np.sqrt,
    "rsqrt_f32": lambda x: 1 / np.sqrt(x),
    "clamp_f32": lambda x: np.clip(x, -1, 1),
}
UNIT = tuple(Clamp(-1, 1).words())


def loops_over(want, *inputs):
    views = [np.broadcast_to(each, want.shape) for each in inputs]
    strides = [*(view.strides for view in views), *[(0,) * want.ndim] * (3 - len(views))]
    *outer, lane = (loop(*each) for each in zip(want.shape, *strides, want.strides, strict=True))
    sizes = [each.itemsize * (each.shape[-1] == want.shape[-1]) for each in inputs]
    lane = lane._replace(strides=(*sizes, *[0] * (3 - len(sizes)), want.itemsize))
    return [*outer, lane._replace(kind=LoopRole.LANE, granule=64)]


@spaces
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", ["same", "row", "scalar"])
def test_every_walk(form, shape, dram):
    other = {"same": shape, "row": shape[-1:], "scalar": (*shape[:2], 1)}[form]
    a, b = normal(*shape), normal(*other, seed=5)
    symbol = "subtract_f32" + ".scalar" * (other[-1] != shape[-1])
    routine = Lanewise(symbol, has_aligned_form=True)
    check(routine, loops_over(a - b, a, b), [a, b], a - b, 0, dram=dram)


@pytest.mark.parametrize("symbol", BINARY)
def test_arithmetic(symbol):
    a, b = (
        np.concatenate([side.ravel(), normal(700, seed=at) * 9])
        for at, side in enumerate(np.meshgrid(SPECIAL, SPECIAL))
    )
    with np.errstate(all="ignore"):
        if symbol.endswith("i32"):
            a, b = a[-700:].astype("i4"), b[-700:].astype("i4")
        want = BINARY[symbol](a, b)
    got, _ = run(Lanewise(symbol, UNIT), loops_over(want, a, b), [a, b], want)
    np.testing.assert_allclose(got, want, rtol=1.3e-7, atol=1e-38)


@pytest.mark.parametrize("symbol", FUNCTIONS)
def test_functions(symbol):
    x = np.concatenate([SPECIAL, np.linspace(-86, 88.7, 999), normal(999) * 3]).astype("f4")
    with np.errstate(all="ignore"):
        want = FUNCTIONS[symbol](x.astype("f8")).astype("f4")
    got, _ = run(Lanewise(symbol, UNIT), loops_over(want, x), [x], want)
    np.testing.assert_allclose(got, want, rtol=6e-7, atol=2e-38)


@spaces
@pytest.mark.parametrize("shape", SHAPES[1::2])
@pytest.mark.parametrize(
    ("symbol", "source", "target"),
    [
        ("f32_to_f16", "f4", "f2"),
        ("f16_to_f32", "f2", "f4"),
        ("i32_to_f32", "i4", "f4"),
        ("copy", "i1", "i1"),
    ],
)
def test_conversions(symbol, source, target, shape, dram):
    whole = (normal(*shape[:2], shape[2] + 3) * 20).astype(source)
    part = whole[..., : shape[2]]
    want = part.astype(target)
    check(Lanewise(symbol), loops_over(want, part), [whole], want, 0, dram=dram)


@spaces
def test_fill_and_spread(dram):
    want, column = np.full((7, 300), 5, "i4"), normal(7, 1)
    check(Lanewise("fill", (5, 0)), loops_over(want), [], want, 0, dram=dram)
    want = np.repeat(column, 70, 1)
    check(Lanewise("spread_32"), loops_over(want, column), [column], want, 0, dram=dram)


@spaces
@pytest.mark.parametrize("shape", [(1, 16, 16), (2, 27, 16), (1, 50, 131), (3, 17, 60)])
@pytest.mark.parametrize("machine", ["dsp2048", "dsp1024"])
def test_transpose(machine, shape, dram):
    x = normal(*shape)
    want = x.transpose(0, 2, 1).copy()
    loops = [
        loop(shape[2], a=4, out=want.strides[1], granule=64),
        loop(shape[1], a=x.strides[1], out=4, granule=64),
        loop(shape[0], a=x.strides[0], out=want.strides[0]),
    ]
    check(Transpose(), loops, [x], want, 0, dram=dram, room=60_000, machine=machine)


@spaces
@pytest.mark.parametrize(
    "move",
    [
        lambda x: x[:, ::2, ::3],
        lambda x: x.transpose(2, 0, 1),
        lambda x: x[..., 0],
        lambda x: x.reshape(-1, 3).T,
    ],
)
def test_strided_copy(move, dram):
    x = normal(5, 21, 33)
    view = move(x)
    want = view.copy("C")
    loops = [
        loop(n, a=a, out=out)
        for n, a, out in zip(want.shape, view.strides, want.strides, strict=True)
    ]
    check(StridedCopy(), loops, [x], want, 0, dram=dram)


@spaces
def test_pick(dram):
    x, indices = normal(9, 400), np.random.default_rng(0).integers(0, 400, 150)
    loops = [
        loop(9, a=1600, out=600),
        loop(400, a=4, kind=LoopRole.DEPTH, granule=0),
        loop(150, out=4, kind=LoopRole.DEPTH, granule=0),
    ]
    check(Pick(tuple(indices.tolist())), loops, [x], x[:, indices].copy("C"), 0, dram=dram)


@pytest.mark.parametrize("dram", ["", "b", "a out", "a b out"])
@pytest.mark.parametrize(("count", "width"), [(1, 1), (40, 16), (33, 150)])
def test_lookup(count, width, dram):
    table, indices = normal(50, width), (normal(count) * 40).astype("i4")
    want = table[np.clip(indices, 0, 49)]
    loops = [
        loop(count, a=4, out=4 * width),
        loop(width, b=4, out=4, kind=LoopRole.LANE, granule=64),
    ]
    routine = Lookup(50, 4 * width, "b" in dram)
    check(routine, loops, [indices, table], want, 0, dram=dram, room=9000, reached=[B])


@spaces
@pytest.mark.parametrize(("place", "value"), [(0, 9), (0, 10), (4999, -1), (2500, 10)])
def test_all_below(place, value, dram):
    indices = np.zeros(5000, "i4")
    indices[place] = value
    loops = [loop(5000, a=4, kind=LoopRole.DEPTH, granule=64)]
    check(AllBelow(10), loops, [indices], np.int32([value == 9]), 0, dram=dram)
