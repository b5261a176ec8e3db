import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import rowcast
from tests.support.cli import run_rowcast, succeed
from tests.support.onnx_models import assert_close, make_model, node, normal

X = normal(2, 5)
HEADER = """
from rowcast.dialects import build as b
from rowcast.frontends.onnx.node import operator
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import pattern
"""


@pytest.fixture
def example(root):
    return root / "examples/snake_plugin.py"


@pytest.fixture(autouse=True)
def _snake_model(_in_an_empty_folder):
    nodes = [node("Neg", "x", "n"), node("Abs", "n", "a"), node("Identity", "a", "y")]
    model = make_model(nodes, {"x": X})
    model.graph.node[2].CopyFrom(node("Snake", "a", "y", domain="com.example", alpha=0.5))
    model.opset_import.add(domain="com.example", version=1)
    onnx.save(model, "snake.onnx")


@pytest.mark.parametrize("target", ["dsp2048", "cpu"])
def test_the_example(example, target):
    notes = []
    program = rowcast.compile("snake.onnx", plugins=[example], target=target, note=notes.append)
    assert_close(program.run({"x": X}).outputs, {"y": abs(X) + 2 * np.sin(abs(X) / 2) ** 2})
    assert notes == ["the graph has 1 sine(s)"]


def test_its_model_verifies_against_the_imported_graph(example):
    assert "NumPy" in succeed("verify", "snake.onnx", "--plugin", example, "--layers")


def test_its_rewrite_applies(example):
    text = succeed("compile", "snake.onnx", "--plugin", example, "--emit", "dsp")
    assert "dsp.abs" in text
    assert "dsp.negate" not in text


def test_it_lasts_for_one_compilation(example):
    assert "com.example.Snake" in succeed("ops", "onnx", "--plugin", example)
    rowcast.compile("snake.onnx", plugins=[example])
    with pytest.raises(rowcast.UnsupportedError, match="Snake"):
        rowcast.compile("snake.onnx")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(", "SyntaxError"),
        ("import sys; sys.exit(3)", "line 6: SystemExit"),
        ("", "defines no operator"),
        ("operator('com.example.Snake')(lambda node, x: 1 // 0)", "line 6: ZeroDivisionError"),
        ("operator('com.example.Snake')(lambda node, x: 'y')", "must give tensors"),
        ("p = Pass('mine', '', lambda module, settings: 1 // 0)", "'mine': ZeroDivisionError"),
        ("p = Pass('mine', '', print, after='nothing')", "after 'nothing'"),
        ("p = Pass('fold', '', print)", "the name of another"),
        ("p = pattern('dsp.sine')(lambda op: b.zeros((1,)))", "cannot replace"),
    ],
)
def test_a_plugin_that_fails_is_named(example, source, message):
    Path("mine.py").write_text(HEADER + source)
    outcome = run_rowcast("compile", "snake.onnx", "--plugin", example, "--plugin", "mine.py")
    assert outcome.status == 2
    assert re.search(f"plug-in mine.py.*{message}", outcome.stderr, re.DOTALL)
    assert not Path("snake.o").exists()
