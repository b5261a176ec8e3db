"""Convolutions, pooling and resizing, against onnxruntime."""

import itertools

import numpy as np
import pytest

from rowcast.dialects import read
from rowcast.dialects.evaluate import evaluate
from rowcast.support.errors import UnsupportedError
from tests.onnx.support import Fed, check_node, floats, ints, load, one_node, ops_named
from tests.support.onnx_models import normal

PADDINGS = [{"auto_pad": mode} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")] + [{}]


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("spatial", [(11,), (6, 9), (5, 4, 7)])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_convolution(tmp_path, padding, spatial, stride):
    rank = len(spatial)
    attributes = padding or {"pads": [1] * rank + [2] * rank, "dilations": [2] * rank}
    x, w = normal(2, 4, *spatial), normal(6, 2, *(2, 3, 2)[:rank])
    check_node(tmp_path, "Conv", x, w, normal(6), group=2, strides=[stride] * rank, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"strides": [2, 3]},
        {"strides": [5, 4], "output_padding": [3, 1]},
        {"strides": [2, 1], "dilations": [2, 3], "pads": [1, 0, 2, 3]},
        {"strides": [3, 2], "pads": [4, 1, 0, 1], "output_padding": [1, 1]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 3], "auto_pad": "SAME_LOWER"},
        {"strides": [4, 5], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 2], "output_shape": [8, 9]},
        {"strides": [2, 2], "output_shape": [10, 13]},
    ],
)
@pytest.mark.parametrize("groups", [1, 2])
def test_transposed_convolution(tmp_path, attributes, groups):
    x, w, bias = normal(2, 4, 4, 5), normal(4, 3, 3, 4), normal(3 * groups)
    check_node(tmp_path, "ConvTranspose", x, w, bias, group=groups, **attributes)


def test_transposed_convolution_multiplies_no_inserted_zeros(tmp_path):
    module = check_node(tmp_path, "ConvTranspose", normal(1, 8, 10), normal(8, 4, 6), strides=[3])
    (convolution,) = ops_named(module, "dsp.convolution")
    assert [read.shape_of(operand) for operand in convolution.operands] == [(1, 10, 8), (2, 8, 12)]


@pytest.mark.parametrize(("op_type", "extra"), [
    ("MaxPool", {}),
    ("MaxPool", {"results": 2}),
    ("MaxPool", {"results": 2, "storage_order": 1}),
    ("AveragePool", {}),
    ("AveragePool", {"count_include_pad": 1}),
    ("LpPool", {"p": 3}),
])  # fmt: skip
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_pooling(tmp_path, op_type, extra, ceil_mode):
    x = -np.abs(normal(2, 3, 8, 7)).round(1)
    for strides, pads in itertools.product([[1, 2], [3, 3]], [[0, 0, 0, 0], [2, 1, 1, 1]]):
        window = {"kernel_shape": [3, 2], "strides": strides, "pads": pads, "ceil_mode": ceil_mode}
        check_node(tmp_path, op_type, x, opset=22, **window, **extra)


def test_a_pooling_whose_divisor_the_references_disagree_on_is_refused(tmp_path):
    window = {"kernel_shape": [3], "strides": [3], "dilations": [2], "ceil_mode": 1}
    model, _ = one_node("AveragePool", normal(1, 1, 10), count_include_pad=1, **window)
    with pytest.raises(UnsupportedError, match="no agreed divisor"):
        load(tmp_path, model)


TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(tmp_path, mode, transform):
    x, attributes = normal(1, 2, 5, 6), {"mode": mode, "coordinate_transformation_mode": transform}
    for scales in [(2, 3), (0.5, 1.7), (0.3, 1)]:
        check_node(tmp_path, "Resize", x, None, floats(1, 1, *scales), **attributes)
    for sizes in [(10, 3), (7, 13), (1, 6)]:
        check_node(tmp_path, "Resize", x, None, None, ints(1, 2, *sizes), **attributes)


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("transform", ["asymmetric", "half_pixel", "align_corners"])
def test_nearest_resize_breaks_ties_as_onnxruntime_does(tmp_path, rounding, transform):
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": transform}
    for before, after in [(3, 9), (6, 4), (7, 21), (10, 3), (14, 6), (52, 14), (40, 84)]:
        x = normal(1, 1, before)
        check_node(tmp_path, "Resize", x, None, None, ints(1, 1, after), **attributes)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiased_resize(tmp_path, mode):
    x = normal(1, 2, 31, 9)
    check_node(tmp_path, "Resize", x, None, None, ints(1, 2, 4, 7), mode=mode, antialias=1)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_early_opsets(tmp_path, mode):
    x = normal(1, 2, 5, 6)
    check_node(tmp_path, "Upsample", x, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    check_node(tmp_path, "Upsample", x, floats(1, 1, 3, 2), opset=9, mode=mode)
    check_node(tmp_path, "Resize", x, floats(1, 1, 0.6, 2.5), opset=10, mode=mode)
    check_node(tmp_path, "Resize", x, floats(), floats(), ints(1, 2, 7, 4), opset=11, mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_whole_number_upsampling_needs_no_gather(tmp_path, mode):
    module = check_node(tmp_path, "Resize", normal(1, 3, 4, 5), None, floats(1, 1, 2, 4), mode=mode)
    assert not ops_named(module, "dsp.gather")


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(tmp_path, mode, padding, corners):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    check_node(tmp_path, "GridSample", normal(2, 3, 5, 4), Fed(normal(2, 6, 7, 2)), **attributes)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("transform", ["half_pixel", "output_half_pixel"])
def test_roi_align(tmp_path, mode, transform):
    regions = Fed(floats([0, 1, 9, 7], [-5, -4, 3.5, 30], [4, 4, 4.5, 5]))
    attributes = {"mode": mode, "coordinate_transformation_mode": transform, "sampling_ratio": 2}
    sizes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    x = normal(2, 3, 6, 7)
    check_node(tmp_path, "RoiAlign", x, regions, Fed(ints(1, 0, 1)), **attributes, **sizes)


def test_columns_to_image(tmp_path):
    attributes = {"strides": [2, 1], "pads": [1, 0, 0, 1], "dilations": [1, 2]}
    check_node(tmp_path, "Col2Im", normal(2, 12, 15), ints(7, 6), ints(3, 2), **attributes)


def test_linear_resize_is_exact_far_along_an_axis(tmp_path):
    """Against NumPy: onnxruntime finds positions in fp32, and is off by 1e-3 here."""
    model, inputs = one_node("Resize", normal(10_000), None, floats(3), mode="linear")
    want = np.interp((np.arange(30_000) - 1) / 3, np.arange(10_000), inputs["in0"])
    np.testing.assert_allclose(evaluate(load(tmp_path, model), inputs)["out0"], want, atol=1e-6)
