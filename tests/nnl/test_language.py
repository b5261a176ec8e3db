"""Each construct of the language, against NumPy or a sum done on paper."""

import codecs
import math

import numpy as np
import pytest

from rowcast.dialects import read
from rowcast.dialects.evaluate import Evaluator
from rowcast.support.errors import ModelError
from tests.nnl.support import around, assert_close, gradients, imported, normal, run

X = np.array([-1.5, -0.25, 0, 0.5, 2], np.float32)

RECURRENT = """
# A recurrent layer over 10 steps: réseau, 网络.
Cycle = 10
block Dense(n, m) {
\tIn[n]  Out[m]
\tconnection (o; 0; m; 1) (i; 0; n; 1) In[i] <-> Out[o]
}
block Sigmoid(n) {
  In[n]  Out[n]
  forward:  Out = 1 / (1 + Exp(-In))
  backward: DeltaIn = DeltaOut * Out * (1 - Out)
}
x y = streamblock();
w u = portblock();
feed = Dense(26, 93);
loop = Dense(93, 93);
act = Sigmoid(93);
x -> feed -> act -> y
act<t-1> -> loop -> act
w ^ feed
u ^ loop
"""


def steps(*values):
    return np.array(values, np.float32).reshape(len(values), -1)


def streamed(body, x, **request):
    text = f"Cycle = {len(x)}\nx = streamblock({x.shape[1]}); y = streamblock();\n{body}"
    return run(text, {"x": x}, **request)["y"].ravel().tolist()


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: text.encode("cp1252", errors="replace"),
    ],
)
def test_a_recurrent_layer_however_it_is_saved(encode):
    x, w, u = normal(10, 26), normal(93, 26), normal(93, 93) / 4
    want = [np.zeros(93)]
    for row in x:
        want.append(1 / (1 + np.exp(-(w @ row + u @ want[-1]))))
    assert_close(run(encode(RECURRENT), {"x": x}, constants={"w": w, "u": u})["y"], want[1:])


FORMULAS = {
    "1 + 2 * In - In / 4 - 1 / 2": 1 + 2 * X - X / 4 - 0.5,
    "-In % 0.4": np.fmod(-X, np.float32(0.4)),
    "(In > 0) + 2 * (In < 0) + 4 * (In >= 0.5) + 8 * (In <= -1)": [10, 2, 0, 5, 5],
    "In > 1 || In < 0 && In > -1": [0, 1, 0, 0, 1],
    "!In + 2 * (In == 2) + 4 * (In != 2 && In)": [4, 4, 1, 4, 2],
    "Exp(In) + Log(Abs(In) + 1)": np.exp(X) + np.log(np.abs(X) + 1),
    "sin(In) + 2 * Cos(In) + 3 * tanh(In)": np.sin(X) + 2 * np.cos(X) + 3 * np.tanh(X),
    "Sinh(In) + 2 * Cosh(In)": np.sinh(X) + 2 * np.cosh(X),
    "In * Sum(In) + Mean(In) + 2 * Avg(In) + Max(In) / Min(In)": X * 0.75 + 0.45 - 2 / 1.5,
    "Max(In, 0.1) + Min(In, -n)": np.maximum(X, 0.1) - 5,
    "Sqrt(Pow(In, 2)) + Floor(In) + 2 * Ceil(In)": np.abs(X) + np.floor(X) + 2 * np.ceil(X),
    "Erf(In) + Logistic(In)": [math.erf(v) + 1 / (1 + math.exp(-v)) for v in X],
    "In[4] + t": [3] * 5,
    "0; if (In > 0) Out = 1 else if (In < -1) { v = 2; Out = v * In }": [-3, 0, 0, 1, 1],
    "In; if (n == 5) Out = 2 * Out else Out = Log(missing)": 2 * X,
    "In; if (Sum(In) > 0) { Out = Out + 1 Out = Out * Out }": (X + 1) ** 2,
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_formula(formula):
    text = around(f"block F(n) {{ In[n] Out[n] forward: Out = {formula} }}", "F(5)")
    assert_close(run(text, {"x": X})["y"], FORMULAS[formula])


@pytest.mark.parametrize(("source", "target"), [((2, 2), (4,)), ((4,), (2, 2)), ((4,), (4, 1))])
def test_a_condition_is_reshaped_like_the_value_that_it_chooses(source, target):
    sizes = ("".join(f"[{size}]" for size in shape) for shape in (source, target))
    block = "block F() {{ In{} Out{} forward: if (In > 0) Out = In else Out = 0 }}".format(*sizes)
    x = np.float32([1, -1, -2, 2]).reshape(source)
    assert_close(run(around(block, "F()"), {"x": x})["y"], np.maximum(x, 0).reshape(target))


def test_a_common_block_has_any_ports():
    text = """block Mix(n) { A[n] B[n] Sum[n] Dot forward: Sum = A + B  Dot = Sum(A * B) }
        block Dot() { A B Out forward: Out = Sum(A * B) }
        p q s d = portblock(); mix = Mix(5); dot = Dot();
        p -> mix(A)   q -> mix(B)   mix(Sum) -> s   p -> dot(A) -> d   q -> dot(B)"""
    got = run(text, {"p": X, "q": X * 2})
    assert_close(got["s"], X * 3)
    assert_close(got["d"], [2 * X @ X])


def test_formulas_follow_the_weighted_sum():
    block = """block F(n, m) { In[n] Offset[m] Out[m]
        connection (o; 0; m; 1) (i; 0; n; 1) In[i] <-> Out[o]
        forward: Out = Tanh(Out + Offset) }"""
    w, c = normal(3, 5), normal(3)
    text = around(block, "F(5, 3)") + "c = portblock(); c ^ f(Offset)"
    got = run(text, {"x": X}, constants={"f.Weight": w, "c": c})
    assert_close(got["y"], np.tanh(w @ X + c))


def test_edges_add_up_and_reshape_in_row_major_order():
    text = """block Turn(r, c) { In[r][c] Out[c][r]
          connection (i; 0; r; 1) (j; 0; c; 1) In[i][j] <-> Out[j][i] kernel Out = In }
        x = portblock(6); y = portblock(); turn = Turn(2, 3); on = passblock();
        x -> turn -> y   x -> on -> y"""
    x = np.arange(6, dtype=np.float32)
    assert run(text, {"x": x})["y"].tolist() == [[0, 4], [3, 7], [6, 10]]


def test_blocks_nest_and_name_their_parameters_by_path():
    text = """block Residual(n) { In[n] Out[n] fc = Linear(n, n); In -> fc -> Out  In -> Out }
        block Twice(n) { a z = portblock(); one two = Residual(n); a -> one -> two -> z }"""
    weights = {f"f.{name}.fc.w": normal(5, 5, seed=n) for n, name in enumerate(["one", "two"])}
    biases = {"f.one.fc.b": np.ones(5), "f.two.fc.b": 0}
    hidden = X + weights["f.one.fc.w"] @ X + 1
    got = run(around(text, "Twice(5)"), {"x": X}, constants=weights | biases)
    assert_close(got["y"], hidden + weights["f.two.fc.w"] @ hidden)


def test_a_semicolon_parts_a_port_from_the_instance_after_it():
    text = """block R() { Early In Out Extra; act = Relu();
        In -> act -> Out Extra -> Out Early -> Out }
        x y = portblock(5); f = R(); x -> f -> y  x -> f(Extra)  x -> f(Early)"""
    assert_close(run(text, {"x": X})["y"], np.maximum(X, 0) + 2 * X)


def test_a_parameter_may_pass_through_a_block():
    text = "x y w = portblock() d = Dense(5, 2) s = Tanh() x -> d -> y  w ^ s(In)  s ^ d"
    w, x = normal(2, 5), normal(3, 5)
    got = run(text, {"x": x}, constants={"w": w}, dims={"batch": 3})
    assert_close(got["y"], x @ np.tanh(w).T)


def test_one_parameter_may_feed_several_blocks_and_nested_ones():
    text = """block Inner(n) { In Out Weight d = Dense(n, n); In -> d -> Out  Weight ^ d }
        x y w = portblock(); a = Inner(5); c = Dense(5, 5); x -> a -> c -> y  w ^ a  w ^ c"""
    w = normal(5, 5)
    got = gradients(text, {"x": X, "w": w}, {"y": np.ones(5, np.float32)})
    assert_close(got["y"], w @ w @ X)
    assert_close(got["w"], np.outer(np.ones(5), w @ X) + np.outer(w.sum(0), X))


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("x<t-1> -> y", [0, 1, 2, 3]),
        ("x<t> -> y<t+2>", [0, 0, 1, 2]),
        ("x<t+1> -> y", [2, 3, 4, 0]),
        ("x<t-9> -> y", [0, 0, 0, 0]),
        ("x<2> -> y  x<Cycle> -> y", [6, 6, 6, 6]),
        ("s = passblock(); x -> s -> y  s<t-1> -> s", [1, 3, 6, 10]),
        ("s = passblock(); x -> s -> y  s<t+1> -> s", [10, 9, 7, 4]),
        ("s = passblock(); x -> s -> y  s<t-1> -> s  s<t-2> -> s", [1, 3, 7, 14]),
        ("block T() { In Out forward: Out = In * t + Cycle } f = T() x -> f -> y", [5, 8, 13, 20]),
        (
            "block T() { In Out forward: Out = In * t } f = T() x -> f -> y f<t-1> -> f",
            [1, 6, 27, 124],
        ),
        (
            "block A() { In Out once: Out = 5 forward: Out = Out + In } f = A() x -> f -> y",
            [6, 8, 11, 15],
        ),
        (
            "block A() { In Out once: v = In forward: Out = In - v } f = A() x -> f -> y",
            [0, 1, 2, 3],
        ),
        (
            "block D() { In Out once: v = -1 forward: Out = v  v = In } f = D() x -> f -> y",
            [-1, 1, 2, 3],
        ),
    ],
)
def test_time(body, want):
    assert streamed(body, steps(1, 2, 3, 4)) == want


def test_a_block_needs_no_input():
    text = "Cycle = 3 y = streamblock() block T() { Out[1] forward: Out = t } f = T() f -> y"
    assert run(text, {})["y"].ravel().tolist() == [1, 2, 3]


def test_a_portblock_is_constant_in_time_and_shows_the_last_step():
    text = "Cycle = 3 x = portblock(1) y = portblock() s = passblock() x -> s -> y s<t-1> -> s"
    assert run(text, {"x": np.float32([2])})["y"].tolist() == [6]


def test_only_the_recurrence_runs_in_a_loop():
    module = imported(RECURRENT)
    (loop,) = (op for op in read.walk(module) if op.name == "scf.for")
    products = [read.layer_of(op) for op in read.walk(loop) if op.name == "dsp.dot_general"]
    assert products == ["loop"]


def test_a_batch_gives_each_sample_its_own_result():
    weights = {"w": normal(93, 26), "u": normal(93, 93) / 4}
    x = normal(3, 10, 26)
    want = [run(RECURRENT, {"x": sample}, constants=weights)["y"] for sample in x]
    for request in ({"dims": {"batch": 3}}, {"shapes": {"x": (3, 10, 26)}}):
        assert_close(run(RECURRENT, {"x": x}, constants=weights, **request)["y"], want)


def test_once_gives_a_weight_its_value():
    block = """block Blur(n) { In[n] Out[n-1]
        connection share (o; 0; n-1; 1) (p; 0; 2; 1) In[o+p] <-> Out[o]  once: Weight = 1 / 2 }"""
    notes = []
    assert_close(
        run(around(block, "Blur(5)"), {"x": X}, note=notes.append)["y"], (X[1:] + X[:-1]) / 2
    )
    assert not notes


def test_once_may_draw_a_weight():
    block = "block G(n) { In[n] Weight[n] Out[n] once: Weight = 1 + Normal(2, 0.5) "
    text = around(block + "forward: Out = In * Weight }", "G(4000)")
    weight = run(text, {"x": np.ones(4000, np.float32)})["y"]
    assert (weight.mean(), weight.std()) == pytest.approx((3, 0.5), abs=0.03)


@pytest.mark.parametrize("cycle", ["", "Cycle = 2"])
@pytest.mark.parametrize("first", ["1", "Uniform(0, 1)"])
def test_once_reads_the_value_that_a_weight_is_given(cycle, first):
    block = f"""{cycle} block F() {{ In[2] Weight[2] Out[2]
        once: Weight = {first}  s = Sum(Weight)  forward: Out = In * Weight / s }}"""
    got = run(around(block, "F()"), {"x": np.float32([1, 1])}, constants={"f.Weight": [1, 3]})
    assert got["y"].tolist() == [0.25, 0.75]


def test_once_may_build_a_first_value_in_several_statements():
    block = """block F() { In[4] Weight[4] Out[4]
        once: Weight = 3  s = Sum(Weight)  Weight = Weight / s  forward: Out = In * Weight }"""
    assert run(around(block, "F()"), {"x": np.ones(4, np.float32)})["y"].tolist() == [0.25] * 4


def test_weights_are_all_given_or_all_seeded():
    notes = []
    imported(RECURRENT, note=notes.append)
    assert "seeded" in notes[0]
    for constants, message in [
        ({"w": normal(93, 26)}, "no value is given for u"),
        ({"w": normal(26, 93), "u": 0}, r"w is \[93\]\[26\], but its value is \[26\]\[93\]"),
        ({"v": 1}, "no parameter or input named 'v'"),
        ({"w": "text", "u": 0}, "not an array of numbers"),
    ]:
        with pytest.raises(ModelError, match=message):
            imported(RECURRENT, constants=constants)


def test_the_request_cuts_pins_and_keeps_state():
    text = "x s y = portblock(5) a = Relu() c = Tanh() x -> a -> c -> y  s -> y"
    assert_close(run(text, {"x": X}, outputs=["a"])["a"], np.maximum(X, 0))
    assert_close(run(text, {"a": X}, inputs=["a"], constants={"s": 1})["y"], np.tanh(X) + 1)
    counter = "x s y z = portblock(5) p = passblock() x -> p -> y  s -> p -> z"
    evaluator = Evaluator(imported(counter, state={"s": "z"}))
    assert_close([evaluator.run({"x": X}) for _ in range(3)][-1]["y"], 3 * X)
    assert run(around("", "Relu()"), {"x": X}, shapes={"x": (5,)})["y"].shape == (5,)


@pytest.mark.parametrize(("cut", "source", "want"), [("outputs", "x", 3), ("inputs", "a", 4)])
def test_a_cut_takes_the_weights_of_the_whole_network_and_no_others(cut, source, want):
    text = "x y = portblock() a c = Bias(1) x -> a -> c -> y"
    weights = {"a.Weight": 2, "c.Weight": 3}
    (got,) = run(text, {source: np.float32([1])}, constants=weights, **{cut: ["a"]}).values()
    assert got.tolist() == [want]
    with pytest.raises(ModelError, match=r"no parameter or input named 'a\.weight'"):
        imported(text, constants=weights | {"a.weight": 2}, **{cut: ["a"]})
