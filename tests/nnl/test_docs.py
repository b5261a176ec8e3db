"""The examples in the manual work, and its list of blocks is that of the library."""

import itertools
import re

import numpy as np

from rowcast.frontends.nnl.importer import LIBRARY
from rowcast.reports.table import markdown_table
from tests.nnl.support import run


def examples(root, language):
    return re.findall(f"```{language}\n(.*?)```", (root / "docs/nnl.md").read_text(), re.DOTALL)


def dilated(x, weights):
    w = weights["conv.Weight"]
    return sum(w[:, :, tap] @ x[:, 4 * tap : 4 * tap + 92] for tap in range(3))


def linear(x, weights, name):
    return weights[f"{name}.w"] @ x + weights[f"{name}.b"]


def residual(x, weights, name):
    return x + np.maximum(linear(x, weights, f"{name}.fc"), 0)


def recurrence(frames, step):
    return np.array(list(itertools.accumulate(frames, step, initial=np.zeros(93)))[1:])


def linear_shapes(name, n, m):
    return {f"{name}.w": (m, n), f"{name}.b": (m,)}


# For each example in order: the shapes of x and of the parameters, and what the text says it does.
MEANINGS = [
    (
        (64,),
        linear_shapes("hidden", 64, 150) | linear_shapes("out", 150, 14),
        lambda x, w: linear(1 / (1 + np.exp(-linear(x, w, "hidden"))), w, "out"),
    ),
    ((26,), {"w": (93, 26)}, lambda x, w: w["w"] @ x),
    ((8, 100), {"conv.Weight": (16, 8, 3)}, dilated),
    ((10,), {}, lambda x, _: np.where(x / (1 + np.exp(-1.5 * x)) >= 0, 1, -1)),
    (
        (84,),
        {"centres.Weight": (10, 84)},
        lambda x, w: np.exp(-((x - w["centres.Weight"]) ** 2).mean(1)),
    ),
    (
        (10, 26),
        linear_shapes("feed", 26, 93) | {"loop.Weight": (93, 93)},
        lambda x, w: recurrence(
            x, lambda state, row: np.tanh(linear(row, w, "feed") + w["loop.Weight"] @ state)
        ),
    ),
    (
        (32,),
        linear_shapes("first.fc", 32, 32) | linear_shapes("second.fc", 32, 32),
        lambda x, w: residual(residual(x, w, "first"), w, "second"),
    ),
]


def test_every_example_computes_what_the_manual_says(root):
    rng = np.random.default_rng(0)
    for text, (shape, shapes, meaning) in zip(examples(root, "nnl"), MEANINGS, strict=True):
        x = np.float32(rng.normal(size=shape))
        weights = {name: np.float32(rng.normal(0, 0.1, size)) for name, size in shapes.items()}
        got = run(text, {"x": x}, constants=weights)["y"]
        np.testing.assert_allclose(got, meaning(x, weights), atol=1e-5, err_msg=text)


def test_the_python_example_computes_its_recurrence(root):
    (script,), names = examples(root, "python"), {}
    exec(script, names)
    w, u = names["w"], names["u"]
    want = recurrence(names["frames"], lambda state, row: np.tanh((w @ row + u @ state) / 2))
    np.testing.assert_allclose(names["states"], want, atol=1e-5)


BLOCKS_HEADING = """\
# NNL's standard blocks

<!-- Generated from library.nnl; `make docs` rewrites it. -->

[The NNL language](../nnl-language.md#standard-blocks) says how these blocks are defined.

"""


def test_the_list_of_blocks_is_current(assert_current):
    blocks = re.findall(r"((?:^# .*\n)+)block (.*) \{", LIBRARY.read_text(), re.MULTILINE)
    rows = [(f"`{head}`", " ".join(comment.replace("#", "").split())) for comment, head in blocks]
    table = markdown_table(("block", "meaning"), rows)
    assert_current("docs/reference/nnl-blocks.md", f"{BLOCKS_HEADING}{table}\n")
