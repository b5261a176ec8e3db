import json

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects import read
from tests.graph.support import normal
from tests.precision.support import Narrowed, dense
from tests.support.onnx_models import check_model

X, W = normal(4, 16), normal(16, 16) / 4


def fp16(function, x=X, **options):
    return Narrowed(function, x, precision="fp16", **options)


def test_a_filter_bank_before_a_logarithm_stays_fp32():
    def network(x):
        spectrum = dense("dft", dense("window", x, W), W.T)
        return dense("classify", b.log(dense("mel", spectrum * spectrum, abs(W)) + 1e-10), W)

    result = fp16(network)
    assert result.precisions == dict.fromkeys(("window", "dft", "mel"), "fp32") | {
        "classify": "fp16"
    }
    assert "feeds a logarithm" in result.notes[0]


def test_a_log_softmax_does_not_hold_its_logits_back():
    def network(x):
        logits = dense("logits", x, W)
        return logits - b.log(b.exp(logits).sum(-1, keepdims=True))

    assert fp16(network).precisions == {"logits": "fp16"}


@pytest.mark.parametrize(("scale", "note"), [(1e6, "overflows fp16"), (1e-7, "too small")])
def test_weights_that_do_not_fit_stay_fp32_even_when_named(scale, note):
    result = fp16(lambda x: dense("a", x, W * scale), layer_precision={"a": "fp16"})
    assert result.precisions == {"a": "fp32"}
    assert "'a'" in result.notes[0] and note in result.notes[0]


@pytest.mark.parametrize(
    "operand", [lambda x: x * x, lambda x: b.where(x > 0, x, -1e9), lambda x: x * 32768]
)
def test_operands_that_may_overflow_stay_fp32(operand):
    assert fp16(lambda x: dense("a", operand(x), W), X * 300).error() < 1e-6


@pytest.mark.parametrize(
    "operand", [lambda x: x * 1e-8, lambda x: b.relu(dense("faint", x, W / 1e4)) * 1e-4]
)
def test_operands_that_may_vanish_stay_fp32(operand):
    result = fp16(lambda x: dense("a", operand(x), W))
    assert result.precisions["a"] == "fp32" and result.error() < 2e-3


def test_measured_ranges_overrule_guesses():
    def power(x):
        return dense("a", x * x, W)

    assert fp16(power, calibration=[{"x": X}]).precisions == {"a": "fp16"}
    assert fp16(lambda x: dense("a", x, W), calibration=[{"x": X * 1e5}]).precisions == {
        "a": "fp32"
    }


def test_a_residual_stream_is_stored_once():
    def block(x):
        hidden = b.relu(dense("a", x, W))
        return hidden + dense("b", hidden, W.T)

    result = fp16(block)
    rectifier = next(op for op in read.walk(result.module) if op.name == "dsp.maximum")
    assert [user.name for user in read.users(rectifier.result)] == ["dsp.narrow"]
    assert 0 < result.error() < 2e-3


@pytest.mark.sweep
def test_basic_pitch_hears_a_pure_tone(shared):
    folder = shared / "models/more/basic-pitch-onnx"
    case = json.loads((folder / "case.json").read_text())
    ((name, audio),) = np.load(folder / "inputs.npz").items()
    tone = np.sin(2 * np.pi * 440 * np.arange(audio.size) / 22050) / 2
    inputs = {name: tone.astype(np.float32).reshape(audio.shape)}
    check_model(folder / case["model"], inputs, 2e-2, **case["options"], precision="fp16")
