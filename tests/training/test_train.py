"""`rowcast train`. Most tests swap the compiled step for the evaluator, which starts sooner."""

import json
import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest

import rowcast
from rowcast.dialects.evaluate import Evaluator
from rowcast.passes.autodiff import differentiate
from rowcast.runtime.weights import load_weights, write_archive
from rowcast.training import loop, train
from tests.nnl.support import assert_close, normal
from tests.support.cli import run_rowcast

LINEAR = "x y = portblock(); f = Linear(4, 3); x -> f -> y"
X, LABELS = normal(10, 4), np.arange(10) % 3
START = {"f.w": normal(3, 4), "f.b": normal(3)}


class Evaluated:
    """Stands in for a compiled program, and presses Ctrl-C during the step `interrupt_at`."""

    interrupt_at = None

    def __init__(self, module, *_):
        differentiate(module)
        self.evaluator, self.steps = Evaluator(module), 0

    def run(self, inputs):
        self.steps += 1
        if self.steps == self.interrupt_at:
            os.kill(os.getpid(), signal.SIGINT)
        return SimpleNamespace(outputs=self.evaluator.run(inputs), cycles=None)

    def state(self):
        return dict(self.evaluator.state)


@pytest.fixture
def evaluated(monkeypatch):
    monkeypatch.setattr(loop, "compile_module", Evaluated)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.nnl").write_text(LINEAR)
    np.savez("data.npz", x=X, y=LABELS)
    np.savez("start.npz", **START)
    return tmp_path


def command(*flags):
    return run_rowcast("train", "net.nnl", "--data", "data.npz", "-o", "w.npz", *flags)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("loss", ["squared-error", "cross-entropy"])
def test_training_follows_keras(folder, evaluated, optimizer, loss):
    keras = pytest.importorskip("tensorflow").keras
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    model.set_weights([START["f.w"].T, START["f.b"]])
    model.compile(
        keras.optimizers.SGD(0.05, 0.9) if optimizer == "sgd" else keras.optimizers.Adam(0.05),
        "mse" if loss == "squared-error" else keras.losses.CategoricalCrossentropy(True),
        run_eagerly=True,
    )
    losses = []
    for epoch in range(2):
        order = np.random.default_rng([7, epoch]).permutation(10)
        history = model.fit(X[order], np.eye(3)[LABELS[order]], 4, shuffle=False, verbose=0)
        losses += history.history["loss"]

    recipe = {"epochs": 2, "batch_size": 4, "learning_rate": 0.05, "seed": 7}
    got = train(
        "net.nnl", "data.npz", weights="start.npz", optimizer=optimizer, loss=loss, **recipe
    )
    assert got.losses == pytest.approx(losses, rel=1e-4)
    assert_close(got.weights["f.w"], model.get_weights()[0].T, 1e-4)


@pytest.mark.parametrize(
    ("tail", "loss"),
    [
        ("s = Softmax(); f -> s -> y", None),
        ("block S() { In Out forward: Out = Exp(In) / Sum(Exp(In)) } s = S(); f -> s -> y", None),
        ("p = portblock(); s = SoftmaxCrossEntropy(); f -> s -> y  p -> s(Target)", "network"),
    ],
)
def test_cross_entropy_is_the_same_on_scores_on_probabilities_and_as_a_block(
    folder, evaluated, tail, loss
):
    data = {"x": X, "y": LABELS, "p": np.eye(3)[LABELS]}
    want = train("net.nnl", data, epochs=3)
    (folder / "net.nnl").write_text(LINEAR.removesuffix("-> y") + tail)
    assert train("net.nnl", data, epochs=3, loss=loss).losses == pytest.approx(want.losses, 1e-5)


@pytest.mark.parametrize("tail", ["-> y", "-> s -> y s = Sigmoid()"])
def test_cross_entropy_of_one_output_is_binary(folder, evaluated, tail):
    (folder / "net.nnl").write_text(f"x y = portblock(); f = Dense(4, 1); x -> f {tail}")
    np.savez("start.npz", **{"f.Weight": np.ones((1, 4))})
    got = train("net.nnl", {"x": X, "y": LABELS > 0}, loss="cross-entropy", weights="start.npz")
    assert got.losses[0] == pytest.approx(
        np.mean(np.logaddexp(0, X.sum(1)) - (LABELS > 0) * X.sum(1))
    )


def test_an_lstm_learns_to_remember(folder, evaluated):
    text = "Cycle = 4 x y = streamblock() r = LSTM(1, 8) f = Linear(8, 2) x -> r -> f -> y"
    (folder / "net.nnl").write_text(text)
    bits = np.random.default_rng(0).integers(2, size=(32, 4))
    data = {"x": 2.0 * bits - 1, "y": np.repeat(bits[:, :1], 4, axis=1)}
    assert train("net.nnl", data, epochs=40, learning_rate=0.05).losses[-1] < 0.05


SGD = {"epochs": 1, "batch_size": 4, "optimizer": "sgd", "momentum": 0.0, "learning_rate": 0.1}


@pytest.mark.parametrize(
    ("topology", "steps"),
    [
        ("x y = portblock() x -> f -> y", ()),
        ("Cycle = 3 x y = streamblock() x -> f -> y", (3,)),
        ("Cycle = 3 x y = streamblock() x -> f -> y  f<t-1> -> f", (3,)),
    ],
)
def test_a_short_batch_applies_backward_to_its_samples_alone(folder, evaluated, topology, steps):
    (folder / "net.nnl").write_text(
        f"""block F() {{ In[2] Weight[2] Out[2] once: Weight = 1 forward: Out = In * Weight
            backward: DeltaWeight = DeltaOut * In + 0.1 * Weight }} f = F() {topology}"""
    )
    x = np.zeros((6, *steps, 2))
    got = train("net.nnl", {"x": x, "y": x}, **SGD)
    assert_close(got.weights["f.Weight"], [(1 - 0.01 * np.prod(steps)) ** 2] * 2)


@pytest.mark.parametrize(
    "body",
    [
        "Weight[1] forward: Out = In * Weight backward: DeltaWeight = In * %s",
        "connection share (i; 0; 1; 1) (j; 0; 1; 1) In[i] <-> Out[i] backward: DeltaOut = %s",
    ],
)
def test_a_short_batch_puts_no_nan_into_a_normalised_gradient(folder, evaluated, body):
    block = f"block F() {{ In[1] Out[1] {body % 'DeltaOut / Abs(DeltaOut)'} once: Weight = 1 }}"
    (folder / "net.nnl").write_text(f"{block} x y = portblock() f = F() x -> f -> y")
    got = train("net.nnl", {"x": np.ones((5, 1)), "y": np.zeros((5, 1))}, **SGD)
    assert_close(got.weights["f.Weight"], [1 - 2 * 0.1])


def test_a_seed_fixes_the_run_and_a_constant_stays(folder, evaluated):
    runs = [train("net.nnl", "data.npz", seed=s, constants={"f.b": 2}).weights for s in (1, 1, 2)]
    assert np.array_equal(runs[0]["f.w"], runs[1]["f.w"])
    assert not np.array_equal(runs[0]["f.w"], runs[2]["f.w"])
    assert runs[0]["f.b"].tolist() == [2, 2, 2]


def test_ctrl_c_leaves_a_checkpoint_that_resumes_exactly(folder, evaluated, monkeypatch):
    flags = ("--batch-size", 4, "--epochs", 3, "--json")
    whole = command(*flags)[1], (folder / "w.npz").read_bytes()
    (folder / "w.npz").unlink()

    monkeypatch.setattr(Evaluated, "interrupt_at", 5)
    status, _, errors = command(*flags)
    assert (status, "repeat it to resume" in errors) == (130, True)
    assert not (folder / "w.npz").exists()
    assert "another seed; pass --restart" in command(*flags, "--seed", 1)[2]

    _, output, errors = command(*flags)
    assert "after 5 steps" in errors
    assert (output, (folder / "w.npz").read_bytes()) == whole
    assert not (folder / "w.npz.checkpoint").exists()


def test_a_named_checkpoint_lets_a_run_go_on(folder, evaluated):
    command("--checkpoint", "run", "--epochs", 2)
    assert json.loads(command("--checkpoint", "run", "--epochs", 5, "--json")[1])["steps"] == 5
    assert "is a checkpoint" in command("--weights", "run")[2]
    (folder / "run").write_bytes((folder / "run").read_bytes()[:-40])
    assert "is damaged" in command("--checkpoint", "run")[2]
    assert command("--checkpoint", "run", "--restart")[0] == 0


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        ({"x": X, "y": X[:, :3]}, ["--optimizer", "sgd", "--lr", "1e12"], "the loss became"),
        ({"x": X}, [], "no array for the target of 'y'; it has 'x'"),
        ({"x": X[:, :3], "y": LABELS}, [], "each sample of x is [3], not [4]"),
        ({"x": X, "y": LABELS[1:]}, [], "x has 10, y has 9"),
        ({"x": X, "y": LABELS + 1}, [], "so 3 is no label"),
        ({"x": X * np.nan, "y": LABELS}, [], "sample 0 of x holds a NaN"),
        ({"x": X[:0], "y": LABELS[:0]}, [], "no samples"),
        ({"x": X, "y": LABELS.astype(str)}, [], "must be an array of numbers"),
        (None, ["--epochs", "0"], "epochs must be"),
        (None, ["--lr", "nan"], "learning_rate must be"),
        (None, ["--precision", "fp16"], "training is in fp32"),
        (None, ["--resume"], "no checkpoint"),
        (None, ["-o", "data.npz"], "an input as well"),
        (None, ["-o", "missing/w.npz"], "cannot write"),
    ],
)
def test_a_refusal_keeps_the_old_weights(folder, evaluated, data, flags, message):
    if data:
        np.savez("data.npz", **data)
    (folder / "w.npz").write_text("old")
    status, _, errors = command(*flags)
    assert (status, message in errors) == (2, True), errors
    assert (folder / "w.npz").read_text() == "old"


def test_weights_of_a_later_format_are_refused(folder):
    write_archive("w.npz", START, "rowcast weights 2")
    with pytest.raises(rowcast.FormatError, match="newer format"):
        load_weights("w.npz")


def test_each_output_gets_the_loss_that_suits_its_targets(tmp_path):
    text = "x c r = portblock(); f = Linear(4, 3); g = Linear(4, 2); x -> f -> c; x -> g -> r"
    (model := tmp_path / "two.nnl").write_text(text)
    zeros = {"f.w": (3, 4), "f.b": (3,), "g.w": (2, 4), "g.b": (2,)}
    np.savez(start := tmp_path / "start.npz", **{name: np.zeros(n) for name, n in zeros.items()})
    data = {"x": X, "c": LABELS, "r": np.full((10, 2), -3, np.float32)}
    training = train(model, data, epochs=1, weights=start)
    assert training.losses == pytest.approx([np.log(3) + 9])
