"""The paper's four networks and the standard blocks, against TensorFlow and ONNX."""

import numpy as np
import pytest

import rowcast
from rowcast.frontends import ImportRequest
from rowcast.frontends.nnl import read_network
from rowcast.frontends.nnl.parameters import first_values
from tests.hosts.support import need_opencl
from tests.nnl.support import around, assert_close, gradients, normal, saved
from tests.support.onnx_models import node, save_model

NETWORKS = ["mlp", "lenet5", "lstm", "lrcn"]
TARGETS = ["dsp2048", "cpu", "opencl"]


def runs(*quick):
    """Every network on every target. All but the `quick` pairs belong to the long sweep."""
    return [
        pytest.param(name, target, marks=[] if (name, target) in quick else [pytest.mark.sweep])
        for name in NETWORKS
        for target in TARGETS
    ]


@pytest.fixture(scope="module")
def reference():
    pytest.importorskip("tensorflow")
    from tests.nnl import reference

    return reference


def sample(path, batch=2):
    """A batch and seeded weights, and a gradient for the output."""
    network = read_network(path, ImportRequest())
    x, y = (normal(batch, *network.host_shape(*ends)) for ends in (network.inputs, network.outputs))
    return {"x": x} | first_values(network, {}, seed=1), y


def needs(target):
    if target == "opencl":
        need_opencl()


@pytest.mark.parametrize(
    ("name", "target"), [*((name, None) for name in NETWORKS), *runs(("lstm", "cpu"))]
)
def test_gradients_match_tensorflow(root, reference, name, target):
    needs(target)
    path = root / "models" / f"{name}.nnl"
    sources, cotangent = sample(path)
    want = reference.value_and_gradients(getattr(reference, name), sources, cotangent)
    got = gradients(path.read_text(), sources, {"y": cotangent}, batch=2, target=target)
    for key, value in want.items():
        assert_close(got[key], value)


@pytest.mark.parametrize(("name", "target"), runs(("mlp", "opencl"), ("lstm", "dsp2048")))
def test_outputs_match_tensorflow(root, reference, name, target):
    needs(target)
    path = root / "models" / f"{name}.nnl"
    weights, _ = sample(path, batch=1)
    x = weights.pop("x")
    got = rowcast.compile(path, target=target, constants=weights).run({"x": x[0]}).outputs["y"]
    assert_close(got, getattr(reference, name)(x, weights)[0])


def test_standard_blocks_match_tensorflow(reference):
    for call, function in reference.BLOCKS.items():
        text = around("", call, "x = portblock(4, 7, 6); y = portblock();")
        with saved(text) as path:
            sources, cotangent = sample(path)
        got = gradients(text, sources, {"y": cotangent}, batch=2)
        for key, value in reference.value_and_gradients(function, sources, cotangent).items():
            assert_close(got[key], value)


def test_standard_losses_match_tensorflow(reference):
    x, target = np.random.default_rng(0).dirichlet(np.ones(5), (2, 3)).astype(np.float32)
    for call, loss in reference.LOSSES.items():
        text = around("", call, "x target = portblock(5); y = portblock(); target -> f(Target)")
        got = gradients(text, {"x": x, "target": target}, {"y": normal(3, 1)}, batch=3)
        want = reference.value_and_gradients(
            lambda x, _, loss=loss: loss(target, x)[:, None], {"x": x}, normal(3, 1)
        )
        for key, value in want.items():
            assert_close(got[key], value)


def test_lenet5_takes_the_cycles_of_its_onnx_form(root, tmp_path):
    path = root / "models" / "lenet5.nnl"
    weights, _ = sample(path, batch=1)
    x = weights.pop("x")
    nodes, value = [], "x"
    for name in ("c1", "c2"):
        nodes += [
            node("Conv", f"{value} {name}.w {name}.b", name),
            node("Relu", name, f"{name}.act"),
            node("MaxPool", f"{name}.act", f"{name}.pool", kernel_shape=[2, 2], strides=[2, 2]),
        ]
        value = f"{name}.pool"
    nodes += [
        node("Flatten", value, "flat"),
        node("Gemm", "flat f1.w f1.b", "f1", transB=1),
        node("Relu", "f1", "f1.act"),
        node("Gemm", "f1.act f2.w f2.b", "f2", transB=1),
        node("Relu", "f2", "f2.act"),
        node("Gemm", "f2.act out.w out.b", "y", transB=1),
    ]
    flat = {name: w.ravel() if name.endswith(".b") else w for name, w in weights.items()}
    imported = rowcast.compile(save_model(tmp_path, nodes, {"x": x}, flat, ["y"])).run({"x": x})
    native = rowcast.compile(path, constants=weights).run({"x": x[0]})
    assert_close(native.outputs["y"], imported.outputs["y"][0])
    assert native.cycles <= 1.05 * imported.cycles
