"""A finite value that fp16 cannot hold is kept in fp32, or stops the program."""

import numpy as np
import pytest

import rowcast
from rowcast.support.errors import TrapError
from tests.hosts.support import need_opencl
from tests.support.cli import run_rowcast
from tests.support.onnx_models import assert_close, check_model, node, normal, oracle, save_model

DSP_BUILDS = [
    {},
    {"opt_level": 0},
    {"opt_level": 1},
    {"fusion": False},
    {"library": True},
    {"target": "dsp1024"},
    {"fp16_accumulate": True},
]


def named(*nodes):
    for each in nodes:
        each.name = each.output[0]
    return list(nodes)


def two_layers(folder, rows=3, width=70, gain=1.0):
    """Feature 0 of the input reaches only the last feature between the layers, times `gain`."""
    w = normal(10, width) / 4
    w[0] = np.eye(width)[-1] * gain
    nodes = named(
        node("MatMul", "x w", "first"),
        node("Abs", "first", "size"),
        node("MatMul", "size v", "second"),
        node("Relu", "second", "y"),
    )
    x = normal(rows, 10)
    return save_model(folder, nodes, {"x": x}, {"w": w, "v": normal(width, 5) / 100}), x


def with_corner(x, value):
    changed = x.copy()
    changed[-1, 0] = value
    return {"x": changed}


@pytest.mark.parametrize("options", DSP_BUILDS, ids=str)
def test_the_dsp_names_the_layer_whose_operand_overflows(tmp_path, options):
    path, x = two_layers(tmp_path, gain=4)
    program = rowcast.compile(path, precision="fp16", **options)
    between = "sum.*'first'" if "fp16_accumulate" in options else "operand of layer 'second'"
    with pytest.raises(TrapError, match=between):
        program.run(with_corner(x, 20_000))
    with pytest.raises(TrapError, match="operand of layer 'first' overflows fp16"):
        program.run(with_corner(x, -65_520))
    inputs = with_corner(x, 16_000)
    assert_close(program.run(inputs).outputs, oracle(path, inputs), 2e-2)


@pytest.mark.parametrize("options", DSP_BUILDS, ids=str)
def test_an_infinity_that_was_there_is_no_overflow(tmp_path, options):
    path, x = two_layers(tmp_path)
    inputs = with_corner(x, -np.inf)
    got = rowcast.compile(path, precision="fp16", **options).run(inputs).outputs["y"]
    np.testing.assert_allclose(got[:-1], oracle(path, inputs)["y"][:-1], atol=2e-3)
    assert not (np.isfinite(got[-1]) & (got[-1] != 0)).any()


@pytest.mark.parametrize("options", [{}, {"library": True}, {"fp16_accumulate": True}], ids=str)
@pytest.mark.parametrize(("rows", "depth", "width"), [(1, 7, 3), (5, 34, 18), (19, 130, 67)])
def test_what_lies_in_idle_lanes_is_no_overflow(tmp_path, options, rows, depth, width):
    nodes = [node("MatMul", "x w", "p"), node("Add", "p c", "q"), node("MatMul", "q v", "y")]
    shapes = {"x": (rows, depth), "w": (depth, width), "c": (rows, width)}
    inputs = {name: normal(*shape) for name, shape in shapes.items()}
    path = save_model(tmp_path, nodes, inputs, {"v": normal(width, 9)})
    program = rowcast.compile(path, precision="fp16", **options)
    program.simulator.scramble()
    assert_close(program.run(inputs).outputs, oracle(path, inputs), 2e-2)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_hosts_round_only_the_weights(tmp_path, target):
    if target == "opencl":
        need_opencl()
    path, x = two_layers(tmp_path, gain=4)
    for inputs in (with_corner(x, 1e6), {"x": x * 1e-9}):
        got = rowcast.compile(path, precision="fp16", target=target).run(inputs).outputs["y"]
        want = oracle(path, inputs)["y"]
        assert 1e-6 < np.abs(got - want).max() / want.max() < 2e-3


def test_a_host_checks_a_graph_that_was_made_for_the_dsp(tmp_path):
    path, x = two_layers(tmp_path, gain=4)
    graph = tmp_path / "graph.mlir"
    assert run_rowcast("compile", path, "--precision", "fp16", "--emit", "dsp", "-o", graph)[0] == 0
    program = rowcast.compile(graph, target="cpu")
    assert_close(program.run({"x": x}).outputs, oracle(path, {"x": x}), 2e-2)
    program.run(with_corner(x, np.inf))
    with pytest.raises(TrapError, match="operand of layer 'second'"):
        program.run(with_corner(x, 20_000))


def test_mixed_precision_is_checked_and_calibration_avoids_the_overflow(tmp_path):
    path, x = two_layers(tmp_path, gain=4)
    loud = with_corner(x, 1e6)
    with pytest.raises(TrapError, match="operand of layer 'second'"):
        rowcast.compile(path, layer_precision={"second": "fp16"}).run(loud)
    check_model(path, loud, 2e-2, precision="fp16", calibration=[loud])
    check_model(path, loud, 2e-2, max_error=0.02, calibration=[loud])


def test_an_overflow_in_one_step_of_a_loop_is_reported(tmp_path):
    recurrence = node("RNN", "x w r", "y", hidden_size=40, activations=["Relu"])
    weights = {"w": np.ones((1, 40, 2), "f4"), "r": 100 * np.eye(40, dtype="f4")[None]}
    x = np.ones((5, 1, 2), "f4")
    path = save_model(tmp_path, named(recurrence), {"x": x}, weights)
    with pytest.raises(TrapError, match="operand of layer 'y'"):
        rowcast.compile(path, precision="fp16").run({"x": x})
    check_model(path, {"x": x / 1000}, 2e-2, precision="fp16")


@pytest.mark.parametrize("options", [{}, {"library": True}], ids=str)
def test_the_models_own_fp16_becomes_infinite_as_in_its_framework(tmp_path, options):
    nodes = [node("Cast", "loud", "half", to=10), node("MatMul", "x w", "y")]
    inputs = {"loud": np.float32([1, 1e5, -1e5]), "x": normal(2, 8)}
    path = save_model(tmp_path, nodes, inputs, {"w": normal(8, 8)}, ["half", "y"])
    result = check_model(path, inputs, 2e-2, precision="fp16", **options)
    assert result.outputs["half"].tolist() == [1, np.inf, -np.inf]
