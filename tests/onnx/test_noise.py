"""Random operators, whose results become inputs."""

import numpy as np
import pytest

import rowcast
from rowcast.support.errors import UnsupportedError
from tests.support.cli import succeed
from tests.support.onnx_models import node, normal, save_model

X = normal(2, 5)
NOISY = [
    node("RandomNormalLike", "x", "noise", scale=0.5),
    node("RandomUniform", "", "gain", shape=[5], high=3.0),
    node("Add", "x noise", "sum"),
    node("Mul", "sum gain", "y"),
]


def test_each_random_operator_becomes_a_port(tmp_path):
    notes, path = [], save_model(tmp_path, NOISY, {"x": X})
    program = rowcast.compile(path, noise_inputs=True, note=notes.append)
    noise, gain = normal(2, 5, seed=1), normal(5)
    got = program.run({"x": X, "noise": noise, "gain": gain}).outputs["y"]
    np.testing.assert_allclose(got, (X + noise) * gain, rtol=1e-6)
    assert notes == [
        "input 'noise' takes random numbers: normal, with a mean of 0 and a deviation of 0.5",
        "input 'gain' takes random numbers: uniform, from 0 to 3",
    ]
    succeed("verify", path, "--noise-inputs")


def test_obstacles_behind_noise_are_listed_with_it(tmp_path):
    nodes = [*NOISY, node("Cast", "gain", "shape", to=7), node("Reshape", "y shape", "z")]
    nodes[1] = node("Identity", "size", "gain")
    path = save_model(tmp_path, nodes, {"x": X, "size": normal(5)})
    with pytest.raises(UnsupportedError, match=r"(?s)--noise-inputs.*Reshape needs its shape"):
        rowcast.compile(path)
