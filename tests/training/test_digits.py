"""Training on real data, with the compiled step."""

import numpy as np
import pytest

import rowcast
from tests.support.cli import run_rowcast


@pytest.fixture(scope="module")
def digits():
    """Images scaled to 0..1, and their labels. The first 360 are held out."""
    bunch = pytest.importorskip("sklearn.datasets").load_digits()
    order = np.random.default_rng(0).permutation(len(bunch.target))
    return bunch.images[order] / 16, bunch.target[order]


def test_a_cnn_trains_on_the_cpu_and_then_runs_on_the_dsp(root, digits, tmp_path):
    images, labels = digits
    model, data, weights = root / "models/digits.nnl", tmp_path / "data.npz", tmp_path / "w.npz"
    np.savez(data, x=images[360:], y=labels[360:])
    assert run_rowcast("train", model, "--data", data, "-o", weights, "--target", "cpu")[0] == 0
    assert run_rowcast("compile", model, "--weights", weights, "-o", tmp_path / "digits.o")[0] == 0
    program = rowcast.load(tmp_path / "digits.o")
    guesses = [program.run({"x": image[None]}).outputs["y"].argmax() for image in images[:360]]
    assert np.mean(guesses == labels[:360]) >= 0.95


def test_the_loss_of_the_mlp_falls_on_the_dsp(root, digits):
    data = {"x": digits[0][:256], "y": digits[1][:256]}
    training = rowcast.train(root / "models/mlp.nnl", data, epochs=8, learning_rate=0.01)
    assert training.step_cycles > 0
    assert training.losses[-1] < training.losses[0] / 2
