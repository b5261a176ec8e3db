"""Connections against their definition: a Python loop over every link."""

import itertools
import random
from dataclasses import dataclass

import numpy as np
import pytest

from rowcast.dialects import read
from tests.nnl.support import around, assert_close, gradients, imported, normal, run

KERNELS = {
    "": lambda x, w: (x * w).sum(),
    "Sum(In * Weight)": lambda x, w: (x * w).sum(),
    "Sum(In)": lambda x, w: x.sum(),
    "Max(In)": lambda x, w: x.max(),
    "Min(Tanh(In))": lambda x, w: np.tanh(x).min(),
    "Avg(In)": lambda x, w: x.mean(),
    "Max(In + Weight)": lambda x, w: (x + w).max(),
    "Mean((In - Weight) * (In - Weight))": lambda x, w: ((x - w) ** 2).mean(),
    "Sum(Exp(In - Max(In)) * Weight)": lambda x, w: (np.exp(x - x.max()) * w).sum(),
}


@dataclass
class Case:
    """Loops are (start, end, step, shared). Bounds and indices are Python as well as NNL."""

    loops: list
    source: list
    target: list
    kernel: str = ""
    slack: int = 0

    def links(self, values=(), counters=()):
        scope = dict(zip("abcdefg", values, strict=False))
        if len(values) == len(self.loops):
            ends = (
                tuple(eval(index, scope) for index in end) for end in (self.source, self.target)
            )
            own = (n for n, loop in zip(counters, self.loops, strict=True) if not loop[3])
            yield *ends, tuple(own)
            return
        bounds = (eval(str(bound), scope) for bound in self.loops[len(values)][:3])
        for counter, value in enumerate(range(*bounds)):
            yield from self.links((*values, value), (*counters, counter))

    def shapes(self):
        reach = [np.max(column, axis=0) + 1 for column in zip(*self.links(), strict=True)]
        return [tuple(map(int, sizes + self.slack * (n < 2))) for n, sizes in enumerate(reach)]

    def text(self):
        def subscripts(items):
            return "".join(f"[{item}]" for item in items)

        loops = " ".join(
            f"{'share ' * shared}({name}; {start}; {end}; {step})"
            for name, (start, end, step, shared) in zip("abcdefg", self.loops, strict=False)
        )
        source, target, _ = self.shapes()
        block = f"""block F() {{ In{subscripts(source)} Out{subscripts(target)}
            connection {loops} In{subscripts(self.source)} <-> Out{subscripts(self.target)}
            {self.kernel and f"kernel Out = {self.kernel}"} }}"""
        return around(block, "F()")

    def expected(self, x, w):
        out = np.zeros(self.shapes()[1])
        for target, group in itertools.groupby(sorted(self.links(), key=at_out), key=at_out):
            pairs = np.array([(x[source], w[weight]) for source, _, weight in group], np.float64)
            out[target] = KERNELS[self.kernel](*pairs.T)
        return out


def at_out(link):
    return link[1]


def random_case(seed):
    rng = random.Random(seed)
    loops = []
    for depth in range(rng.randint(1, 5)):
        start, step, count = rng.randint(0, 2), rng.choice([1, 1, 1, 2, -1]), rng.randint(1, 4)
        end = start + step * count
        if depth and rng.random() < 0.15:
            outer = rng.choice("abcde"[:depth])
            start, end = f"{outer}+{start}", f"{outer}+{end}"
        elif depth == 1 and loops[0][2] > 0 and rng.random() < 0.2:
            start, end, step = 0, "a+1", 1
        loops.append((start, end, step, rng.random() < 0.4))

    def index():
        names = rng.sample("abcde"[: len(loops)], rng.randint(0, min(len(loops), 3)))
        return "+".join(
            [f"{rng.choice([1, 1, 1, 2, 3, 5, -1, -2])}*{name}" for name in names] or "0"
        )

    ends = [[index() for _ in range(rng.randint(1, 3))] for _ in range(2)]
    case = Case(loops, *ends, rng.choice(["", "", "", "", *KERNELS]), rng.randint(0, 1))
    for end, column in zip(ends, zip(*case.links(), strict=True), strict=False):
        least = np.min(column, axis=0)
        end[:] = [f"{i}+{rng.randint(0, 1) - low}" for i, low in zip(end, least, strict=True)]
    return case


def check(case, target=None):
    """Values for a batch of two, and gradients along a random direction."""
    source, out, weight = case.shapes()
    x, w, cotangent = normal(2, *source), normal(*weight, seed=1), normal(2, *out, seed=2)
    sources = {"x": x} | ({"f.Weight": w} if "Weight" in case.kernel or not case.kernel else {})
    got = gradients(case.text(), sources, {"y": cotangent}, batch=2, target=target)
    want = np.stack([case.expected(sample, w) for sample in x])
    np.testing.assert_allclose(got["y"], want, rtol=1e-4, atol=1e-4)

    def total(step):
        moved = [v.astype(np.float64) + step * normal(*v.shape, seed=3) for v in (x, w)]
        return (
            np.stack([case.expected(sample, moved[1]) for sample in moved[0]]) * cotangent
        ).sum()

    slope = sum((got[name] * normal(*v.shape, seed=3)).sum() for name, v in sources.items())
    assert slope == pytest.approx((total(1e-7) - total(-1e-7)) / 2e-7, rel=1e-3, abs=1e-3)


def box(*counts, shared=""):
    return [(0, n, 1, name in shared) for name, n in zip("abcdefg", counts, strict=False)]


NAMED = {
    "dense": (Case(box(3, 5), ["b"], ["a"]), "dot_general"),
    "convolution": (
        Case(box(3, 4, 5, 2, 3, 2, shared="bc"), ["d", "b+e", "c+f"], ["a", "b", "c"]),
        "convolution",
    ),
    "channels last": (Case(box(4, 3, 2, 3, shared="a"), ["a+d", "c"], ["a", "b"]), "convolution"),
    "strided, dilated": (Case(box(4, 3, shared="a"), ["2*a+3*b+1"], ["a"]), "convolution"),
    "flipped": (Case(box(5, 3, shared="a"), ["a-b+2"], ["a"]), "convolution"),
    "grouped": (
        Case(box(2, 3, 4, 2, 3, shared="c"), ["a*2+d", "c+e"], ["a*3+b", "c"]),
        "convolution",
    ),
    "flat image": (
        Case(box(2, 3, 3, 2, 2, 2, shared="bc"), ["d*16+(b+e)*4+c+f"], ["a*9+b*3+c"]),
        "convolution",
    ),
    "transposed": (Case(box(2, 4, 3, 3, shared="b"), ["c", "b"], ["a", "2*b+d"]), "dot_general"),
    "locally connected": (Case(box(5, 3), ["a+b"], ["a"]), "dot_general"),
    "sliding bounds": (
        Case([(0, 5, 1, True), ("a", "a+3", 1, False)], ["b"], ["a"]),
        "convolution",
    ),
    "triangular": (Case([(0, 4, 1, False), (0, "a+1", 1, False)], ["b"], ["a"]), "dot_general"),
    "diagonal": (Case(box(4, 2), ["a", "a"], ["b"]), "dot_general"),
    "pooling": (Case(box(2, 3, 3), ["a", "2*b+c"], ["a", "b"], "Max(In)"), "reduce_window"),
}


@pytest.mark.parametrize("name", NAMED)
def test_a_connection_expands_into_one_op(name):
    case, op = NAMED[name]
    check(case)
    heavy = {"dsp.dot_general", "dsp.convolution", "dsp.reduce_window"}
    assert [o.name for o in read.walk(imported(case.text())) if o.name in heavy] == [f"dsp.{op}"]


@pytest.mark.parametrize("seed", range(40))
def test_random_connection(seed):
    check(random_case(seed))


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(40, 3000))
def test_many_random_connections(seed):
    check(random_case(seed))


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["dsp2048", "cpu", "opencl"])
@pytest.mark.parametrize("seed", [*NAMED, *range(60)])
def test_connections_on_targets(seed, target):
    check(NAMED[seed][0] if seed in NAMED else random_case(seed), target)


@pytest.mark.parametrize("formula", ["", "kernel Out = Sum(In * Weight)"])
@pytest.mark.parametrize("share", ["", "share"])
@pytest.mark.parametrize("last", [np.nan, np.inf])
def test_a_ragged_sum_keeps_a_nan_or_an_infinity_to_its_links(formula, share, last):
    text = f"""block F() {{ In[3] Out[3]
        connection {share} (o; 0; 3; 1) (i; 0; o+1; 1) In[i] <-> Out[o] {formula} }}
        x y = portblock(); f = F(); x -> f -> y"""
    got = run(text, {"x": np.float32([1, 2, last])}, constants={"f.Weight": 2})
    np.testing.assert_array_equal(got["y"], [2, 6, last])


@pytest.mark.parametrize("name", ["sinh", "cosh"])
def test_hyperbolic_functions_are_finite_while_their_results_are(name):
    text = f"""block F() {{ In[6] Out forward: Out = {name}(In) }}
        x y = portblock(); f = F(); x -> f -> y"""
    x = np.float32([-89.3, -1e-20, 0.7, 89.3, np.inf, -np.inf])
    np.testing.assert_allclose(run(text, {"x": x})["y"], getattr(np, name)(np.float64(x)), 1e-6)


@pytest.mark.parametrize(("name", "slope"), [("Sinh", np.cosh), ("Cosh", np.sinh)])
def test_hyperbolic_functions_have_their_slopes_near_zero(name, slope):
    text = around(f"block F() {{ In[3] Out forward: Out = {name}(In) }}", "F()")
    x = np.float32([0, 1e-10, -0.5])
    np.testing.assert_allclose(gradients(text, {"x": x}, {"y": 1.0})["x"], slope(x), 1e-6)


def test_a_weight_may_be_computed_for_each_sample():
    text = """x k y = portblock(); f = Conv(1, 3, 3, 1, 2); g = Tanh();
        x -> f -> y   k -> g ^ f"""
    x, k = normal(2, 1, 3, 3), normal(2, 1, 1, 2, 2)
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3))
    want = (windows * np.tanh(k)[:, :, None]).sum((4, 5))
    assert_close(run(text, {"x": x, "k": k}, dims={"batch": 2})["y"], want)


@pytest.mark.parametrize(
    ("statement", "want"),
    [
        ("Out = B", [3, 6]),
        ("Out = B * 1", [3, 6]),
        ("if (B > 1) Out = B else Out = 0", [0, 6]),
        ("Out = In + B", [63, 66]),
        ("Out = Sum(In) + B", [61, 62]),
        ("{ top = Max(In)  Out = top * B }", [30, 60]),
    ],
)
def test_a_kernel_adds_from_every_link_unless_it_reduces(statement, want):
    block = f"""block F() {{ In[3] B[2] Out[2]
        connection (o; 0; 2; 1) (i; 0; 3; 1) In[i] <-> Out[o] kernel {statement} }}"""
    text = around(block, "F()") + "c = portblock(); c -> f(B)  x -> z  z = portblock()"
    assert run(text, {"x": np.float32([10, 20, 30]), "c": np.float32([1, 2])})["y"].tolist() == want


@pytest.mark.parametrize("scale", ["1", "s"])
def test_a_link_that_does_not_exist_has_no_gradient(scale):
    block = f"""block F() {{ In[2] Out[2] connection (o; 0; 2; 1) (i; o; 2; 1) In[i] <-> Out[o]
        forward: s = Max(In) / Max(In)  kernel Out = Sum({scale} * Weight / In) }}"""
    sources = {"x": np.float32([2, 4]), "f.Weight": np.ones((2, 2), np.float32)}
    got = gradients(around(block, "F()"), sources, {"y": np.ones(2, np.float32)})
    assert_close(got["f.Weight"], [[1 / 2, 1 / 4], [1 / 4, 0]])
    assert_close(got["x"], [-1 / 4, -2 / 16])
