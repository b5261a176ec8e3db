"""`--max-error` picks a mix that holds on samples that it has not seen."""

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects.evaluate import Evaluator
from rowcast.passes.precision.extremes import expected_peak
from rowcast.support.errors import InputError
from tests.graph.support import normal
from tests.precision.support import Narrowed, dense
from tests.precision.test_int8 import W, three_layers

SAMPLES = normal(16, 8, 16)
FILTERS = normal(3, 4, 4) / 3


def bounded(function, bound, samples=SAMPLES, **options):
    calibration = [{"x": x} for x in samples]
    return Narrowed(function, samples[0], max_error=bound, calibration=calibration, **options)


def softmax(x):
    powers = b.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def classifier(x):
    return softmax(dense("head", b.relu(dense("hidden", x[:1], W)), W.T * 4))


def attention(x):
    scores = dense("scores", dense("query", x, W / 4), b.transpose(x, (1, 0)))
    return dense("mix", softmax(scores), dense("value", x, W.T))


def convolutions(x):
    x = x.reshape(1, 32, 4)
    for name in ("first", "second"):
        with b.layer(name):
            x = b.relu(b.convolution(x, FILTERS))
    return x


@pytest.mark.parametrize(
    ("bound", "expected"), [(1e-7, {"fp32"}), (5e-3, {"fp16"}), (0.5, {"int8"})]
)
def test_it_goes_as_low_as_it_may(bound, expected):
    result = bounded(three_layers, bound)
    assert set(result.precisions.values()) == expected and result.error() <= bound


def test_it_spares_the_layer_that_matters():
    def network(x):
        return dense("loud", x, W) + dense("quiet", b.tanh(x), W.T / 100)

    assert bounded(network, 2e-3).precisions == {"loud": "fp16", "quiet": "int8"}


@pytest.mark.parametrize("network", [three_layers, classifier, attention, convolutions])
@pytest.mark.parametrize(("count", "loudness"), [(3, 0), (12, 0), (32, 0.5)])
def test_it_holds_on_unseen_samples(network, count, loudness):
    rng = np.random.default_rng(count)
    gains = np.exp(loudness * rng.normal(size=(count + 200, 1, 1)))
    samples = (rng.normal(size=(count + 200, 8, 16)) * gains).astype(np.float32)
    result = bounded(network, 0.05, samples[:count])
    got, want = (
        np.array([evaluator.run({"x": x})["y"] for x in samples[count:]])
        for evaluator in map(Evaluator, (result.module, result.exact))
    )
    assert 0 < np.abs(got - want).max() <= 1.5 * 0.05 * np.abs(want).max()


def test_confident_samples_do_not_make_it_timid():
    def confident(x):
        return softmax(dense("head", x[:1], W * 30))

    assert bounded(confident, 0.1, normal(32, 8, 16)).precisions == {"head": "fp16"}


def test_few_samples_allow_no_int8():
    result = bounded(three_layers, 0.5, SAMPLES[:7])
    assert set(result.precisions.values()) == {"fp16"} and "8 samples" in result.notes[0]


def test_a_mask_does_not_loosen_it():
    mask = np.float32([0] * 15 + [-1e9])
    assert bounded(lambda x: dense("a", x, W) + mask, 1e-5).precisions == {"a": "fp32"}


def test_named_layers_must_hold_on_unseen_samples_too():
    options = {"layer_precision": {"a": "int8"}, "calibration_method": "minmax"}
    with pytest.raises(InputError, match="--layer-precision alone"):
        bounded(lambda x: dense("a", x, W), 0.02, SAMPLES[:, :1], **options)


def test_peaks_are_extrapolated_by_their_tail():
    assert expected_peak([6, 6, 6, 6, 6, 6, 1, 0]) == 6
    assert expected_peak([0, 0]) == 0
    # Quantiles of the exponential distribution, whose one in 1,000 is log(1,000).
    quantiles = -np.log(np.arange(1, 201) / 201)
    assert 1 < expected_peak(quantiles) / np.log(1000) < 1.25
