"""TFLite's quantised operators built with --library, against LiteRT: bit for bit."""

import numpy as np
import pytest

import rowcast
from rowcast.frontends import ImportRequest
from rowcast.frontends.tflite import reference_runner
from rowcast.targets.dsp.library.linking import routine_files
from tests.tflite.flatbuffer import Operator, write_model
from tests.tflite.test_quantised import EXACT, Draw

TARGETS = ["dsp2048", "dsp1024"]
VALID = {"padding": 1}


def routines_for(path, operator, target="dsp2048"):
    """Those that a right program calls. None of its layers may be compiled."""
    inputs = write_model(path, operator)
    program = rowcast.compile(path, library=True, target=target)
    (got,), (want,) = (
        each.values()
        for each in (program.run(inputs).outputs, reference_runner(path, ImportRequest())(inputs))
    )
    assert len(np.unique(want)) > 1 or want.size < 8
    np.testing.assert_array_equal(got, want)
    assert program.signature.metadata["compiled_layers"] == []
    return {name.split(".")[0] for name in program.object.symbols} & set(routine_files())


def filters(draw, image, window, count, strides=(1, 1), gaps=(1, 1), is_depthwise=False):
    x = draw.tensor(image)
    axes = zip(image[1:3], window, strides, gaps, strict=True)
    pixels = [(size - (taps - 1) * gap - 1) // step + 1 for size, taps, step, gap in axes]
    terms = np.prod(window) * (1 if is_depthwise else image[-1])
    y = draw.tensor((image[0], *pixels, count), 0.03 * terms**0.5)
    options = VALID | draw.activation | dict(zip(("stride_h", "stride_w"), strides, strict=True))
    options |= dict(zip(("dilation_h_factor", "dilation_w_factor"), gaps, strict=True))
    if draw.seed % 4 == 2:  # as converters write a ReLU
        y.zero_point = -128
    if not is_depthwise:
        layer = draw.layer(x, (count, *window, image[-1]), 0)
        return Operator("CONV_2D", [x, *layer], [y], "Conv2D", options)
    options["depth_multiplier"] = count // image[-1]
    layer = draw.layer(x, (1, *window, count), 3)
    return Operator("DEPTHWISE_CONV_2D", [x, *layer], [y], "DepthwiseConv2D", options)


@pytest.mark.parametrize(
    ("routine", "shapes"),
    [
        ("gemm_s8", [(1, 9, 11, 3), (3, 3), 70, (2, 2)]),
        ("gemm_pairs_s8", [(1, 12, 13, 16), (3, 3), 16]),
        ("gemm_s8_i32", [(1, 5, 4, 80), (3, 3), 9]),
        ("gemv_s8_i32", [(1, 1, 1, 301), (1, 1), 600]),
        ("depthwise_s8", [(1, 9, 12, 8), (5, 5), 16, (2, 2), (1, 1), True]),
        ("depthwise_sliding_s8", [(1, 22, 5, 72), (3, 3), 72, (1, 1), (1, 1), True]),
    ],
)
def test_a_layer_gets_its_routine(routine, shapes, tmp_path):
    assert routine in routines_for(tmp_path / "m.tflite", filters(Draw(np.int8, 2), *shapes))


def random_filters(seed):
    draw = Draw(np.int8, seed)

    def pick(*choices):
        return int(draw.rng.choice(choices))

    is_depthwise, channels = seed % 3 == 0, pick(1, 2, 3, 4, 8, 12, 16, 32, 40, 64, 130)
    window, gaps = [pick(1, 3, 3, 4, 7) for _ in "hw"], [pick(1, 1, 1, 2) for _ in "hw"]
    spans = [(taps - 1) * gap + pick(2, 3, 9, 14) for taps, gap in zip(window, gaps, strict=True)]
    count = channels * pick(1, 1, 2, 4) if is_depthwise else pick(3, 8, 16, 30, 32, 64, 100, 200)
    strides = [pick(1, 1, 2, 3) for _ in "hw"]
    return filters(draw, (pick(1, 2), *spans, channels), window, count, strides, gaps, is_depthwise)


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(12, 200))]
)
def test_random_filters(seed, tmp_path):
    routines_for(tmp_path / "m.tflite", random_filters(seed), TARGETS[seed % 5 % 2])


def of_equal_shapes(draw, name):
    operator = EXACT[name](draw)
    operator.inputs[1] = draw.tensor(operator.inputs[0].data.shape)
    return operator


def unpadded(draw, name):
    operator = EXACT[name](draw)
    operator.options |= VALID | {"fused_activation_function": 0}
    operator.outputs = [draw.like(operator.inputs[0], (2, 3, 3, 4))]
    return operator


PLAIN = ["conv", "depthwise", "dense", "mul", "quantize", "softmax", "logistic", "mean", "pad"]
CASES = dict.fromkeys(PLAIN, lambda draw, name: EXACT[name](draw))
CASES |= dict.fromkeys(["add", "sub"], of_equal_shapes)
CASES |= dict.fromkeys(["max pool", "average pool"], unpadded)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("case", CASES)
def test_operator(case, seed, tmp_path):
    routines_for(tmp_path / "m.tflite", CASES[case](Draw(np.int8, seed), case), TARGETS[seed // 2])
