"""`backward:` is used where it is given. Most rules here are false on purpose, to tell."""

import numpy as np
import pytest

from tests.nnl.support import around, assert_close, gradients, normal

X, W, G = normal(2, 4), normal(3, 4), normal(2, 3)
DENSE = "block F() { In[4] Out[3] connection (o; 0; 3; 1) (i; 0; 4; 1) In[i] <-> Out[o] %s }"


def test_a_stated_gradient_replaces_the_derived_one():
    block = "block F() { In[4] Out[4] forward: Out = In > 0 backward: DeltaIn = DeltaOut * In }"
    assert_close(gradients(around(block, "F()"), {"x": X}, {"y": X + 1}, 2)["x"], (X + 1) * X)


@pytest.mark.parametrize(
    ("body", "for_x", "for_w"),
    [
        ("", G @ W, G.T @ X),
        ("backward: DeltaWeight = 0", G @ W, 0 * W),
        ("backward: DeltaWeight = Weight", G @ W, 2 * W),
        ("backward: DeltaIn = In", X, G.T @ X),
        ("forward: Out = Floor(Out) backward: DeltaOut = 3 * DeltaOut", 3 * G @ W, 3 * G.T @ X),
        ("backward: kernel DeltaIn = DeltaOut * Abs(Weight)", G @ np.abs(W), G.T @ X),
        ("backward: kernel DeltaWeight = In * Out", G @ W, (X @ W.T).T @ X),
        ("backward: DeltaOut = -DeltaOut  kernel DeltaIn = DeltaOut", -G @ W**0, -G.T @ X),
    ],
)
def test_backward_beside_a_connection(body, for_x, for_w):
    got = gradients(around(DENSE % body, "F()"), {"x": X, "f.Weight": W}, {"y": G}, batch=2)
    assert_close(got["x"], for_x)
    assert_close(got["f.Weight"], for_w)


def test_a_backward_kernel_with_a_branch():
    block = """block F() { In[4] Out[2] connection (o; 0; 2; 1) (p; 0; 2; 1) In[2*o+p] <-> Out[o]
        forward: kernel Out = Max(In)
        backward: kernel if (In >= Out) DeltaIn = DeltaOut else DeltaIn = 0 }"""
    x, g = np.float32([1, 1, 2, 5]), np.float32([3, 4])
    assert gradients(around(block, "F()"), {"x": x}, {"y": g})["x"].tolist() == [3, 3, 0, 4]


def test_a_branch_that_is_not_taken_leaves_no_nan():
    block = "block F() { In[3] Out[3] forward: if (In > 0) Out = In * Log(In) else Out = In }"
    x = np.float32([-1, 0, np.e])
    assert_close(gradients(around(block, "F()"), {"x": x}, {"y": x**0})["x"], [1, 1, 2])


LINKED = "In[2] Out[2] connection share (i; 0; 2; 1) (j; 0; 1; 1) In[i] <-> Out[i] forward: kernel"


@pytest.mark.parametrize(
    "head", ["In[2] Weight[1] Out[2] forward:", "In[2][1] Weight[1] Out[2] forward:", LINKED]
)
@pytest.mark.parametrize(
    ("branch", "for_x", "for_w"),
    [
        ("if (In < 0) Out = Weight * In / (1 - In)", [0.5 / 4, 1], -1 / 2),
        ("if (In < 0) Out = Weight * Log(1 - In)", [-0.5 / 2, 1], np.log(2)),
        ("if (In > 5) Out = Sqrt(-Weight) * In", [1, 1], 0),
    ],
)
def test_a_branch_that_is_not_taken_leaves_no_nan_in_a_smaller_operand(head, branch, for_x, for_w):
    text = around(f"block F() {{ {head} {branch} else Out = In }}", "F()")
    sources = {"x": np.float32([-1, 2]), "f.Weight": np.float32([0.5])}
    got = gradients(text, sources, {"y": np.ones(2, np.float32)})
    assert_close(got["x"], for_x)
    assert_close(got["f.Weight"], [for_w])


@pytest.mark.parametrize("shape", ["[2][2]", "[4][1]"])
def test_a_branch_may_assign_an_operand_of_another_shape(shape):
    block = f"""block F() {{ In{shape} Weight[4] Out{shape}
        forward: s = Max(In)  if (In > 0) Out = s * Weight else Out = 0 }}"""
    sources = {"x": np.float32([2, -1, 1, -1]), "f.Weight": np.float32([1, 2, 3, 4])}
    got = gradients(around(block, "F()"), sources, {"y": 1.0})
    assert got["y"].ravel().tolist() == [2, 0, 6, 0]
    assert got["f.Weight"].tolist() == [2, 0, 2, 0]


@pytest.mark.parametrize(
    ("rule", "want"),
    [("", [7, 3, 1]), ("backward: Deltav = DeltaOut + Deltav  DeltaIn = Deltav", [3, 2, 1])],
)
def test_gradients_flow_through_a_lasting_variable(rule, want):
    block = (
        f"Cycle = 3 block F() {{ In[1] Out[1] once: v = 0 forward: v = 2*v + In Out = v {rule} }}"
    )
    ones = np.ones((3, 1), np.float32)
    got = gradients(around(block, "F()", "x y = streamblock()"), {"x": ones}, {"y": ones})
    assert got["x"].ravel().tolist() == want


def test_backward_alone_may_read_a_chain_of_lasting_variables():
    block = """Cycle = 4 block F() { In[1] Out[1] once: a = 0 b = 0
        forward: old = a  a = b  b = In  Out = In
        backward: DeltaIn = DeltaOut * old }"""
    x = np.float32([[5], [6], [7], [8]])
    got = gradients(around(block, "F()", "x y = streamblock()"), {"x": x}, {"y": x**0})
    assert got["x"].ravel().tolist() == [0, 0, 5, 6]
