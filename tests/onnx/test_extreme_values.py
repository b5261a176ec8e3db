"""Composite operators on infinities, NaN, subnormals and large integers, after the graph passes."""

import numpy as np
import pytest

from rowcast.dialects.evaluate import evaluate
from rowcast.passes.graph import graph_passes
from rowcast.passes.manager import PassRunner
from tests.graph.support import SETTINGS, normal
from tests.onnx.support import Fed, ints, load, one_node
from tests.support.onnx_models import oracle


def computed(folder, model, inputs):
    module = load(folder, model)
    PassRunner(SETTINGS).run(module, graph_passes(SETTINGS))
    return evaluate(module, inputs)


def agrees(folder, *arguments, rtol=1e-5, atol=0, **keywords):
    model, inputs = one_node(*arguments, **keywords)
    got = computed(folder, model, inputs)
    for name, want in oracle(model, inputs).items():
        np.testing.assert_allclose(got[name], want, rtol, atol, strict=True)


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3]},
        {"strides": [5, 1], "output_padding": [3, 0]},
        {"strides": [2, 3], "dilations": [2, 2], "pads": [1, 0, 2, 3]},
        {"strides": [2, 4], "dilations": [5, 6], "pads": [13, 0, 0, 30]},
    ],
)
@pytest.mark.parametrize("infinite", ["input", "weight", "run-time weight"])
def test_an_infinity_in_a_transposed_convolution_stays_in_its_taps(tmp_path, attributes, infinite):
    x, w = normal(1, 4, 4, 5), normal(4, 3, 3, 4)
    (x if infinite == "input" else w)[0, 1, 2, 0] = np.inf
    w = Fed(w) if infinite == "run-time weight" else w
    agrees(tmp_path, "ConvTranspose", x, w, group=2, atol=1e-5, **attributes)


@pytest.mark.parametrize(
    ("size", "attributes"),
    [
        (48, {"mode": "linear"}),
        (72, {"mode": "cubic"}),
        (47, {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
        (8, {"mode": "linear"}),
        (5, {"mode": "linear", "antialias": 1}),
        (12, {"mode": "cubic", "antialias": 1}),
    ],
)
def test_an_infinity_in_a_resize_reaches_only_what_gives_it_weight(tmp_path, size, attributes):
    """onnxruntime gives the weights, as the resized rows of an identity matrix."""
    eye = np.eye(24, dtype=np.float32)
    model, _ = one_node("Resize", eye, None, None, ints(24, size), **attributes)
    weights = oracle(model, {"in0": eye})["out0"]
    got = computed(tmp_path, model, {"in0": np.where(eye == 1, np.inf, eye)})["out0"]
    want = np.where(abs(weights) < 1e-5, 0, np.copysign(np.inf, weights))
    np.testing.assert_array_equal(got[2:-2], want[2:-2])
