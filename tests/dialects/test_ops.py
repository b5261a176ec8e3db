"""Each op's meaning, against figures worked out on paper or plain loops."""

import itertools

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects.dsp import OPS
from rowcast.dialects.reference import render

f32, i32, i8, u8 = np.float32, np.int32, np.int8, np.uint8
LOWEST, HIGHEST = -(2**31), 2**31 - 1


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("divide", (i32([7, -7, 7, 5]), i32([2, 2, -2, 0])), i32([3, -3, -3, -1])),
        ("remainder", (i32([7, -7, 5]), i32([-2, 2, 0])), i32([1, -1, 5])),
        ("power", (i32([2, 2, -1, 1]), i32([5, -1, -3, -2])), i32([32, 0, -1, 1])),
        ("shift_left", (i8([1, 1, 1]), i8([7, 8, -1])), i8([-128, 0, 0])),
        ("shift_right_logical", (i32([-1, -1]), i32([28, 32])), i32([15, 0])),
        ("shift_right_arithmetic", (u8([128, 128, 64]), u8([1, 9, 9])), u8([192, 255, 0])),
        (
            "multiply_high",
            (i32([LOWEST, 3, -3]), i32([LOWEST, 2**30, 2**30])),
            i32([HIGHEST, 2, -1]),
        ),
        ("maximum", (f32([np.nan, 1]), f32([0, np.nan])), f32([np.nan, np.nan])),
        ("round_nearest_even", (f32([0.5, 1.5, -2.5]),), f32([0, 2, -2])),
        ("fma", (f32([1 + 2**-12]), f32([1 + 2**-12]), f32([-1])), f32([2**-11 + 2**-24])),
        ("reciprocal_estimate", (f32([3, 0]),), f32([2731 / 8192, np.inf])),
        ("logistic", (f32([-np.inf, 0, 200]),), f32([0, 0.5, 1])),
        ("sign", (f32([-3, 0, np.nan]),), f32([-1, 0, np.nan])),
    ],
)
def test_elementwise_corners(name, operands, expected):
    np.testing.assert_array_equal(b.emit(name, *operands).array, expected, strict=True)


def test_conversion_saturates_floats_and_wraps_integers():
    floats = f32([-1.9, 300, np.nan, -np.inf, 3e9])
    assert b.convert(floats, i8).array.tolist() == [-1, 127, 0, -128, 127]
    assert b.convert(floats, i32).array.tolist() == [-1, 300, 0, LOWEST, HIGHEST]
    assert b.convert(i32([300, -1]), u8).array.tolist() == [44, 255]


def test_padding_crops_after_spreading():
    assert b.pad(i32([1, 2, 3]), [-1], [1], 9, interior=1).array.tolist() == [9, 2, 9, 3, 9]
    assert b.pad(i32([1, 2]), [-3], [3], 9).array.tolist() == [9, 9]


def test_indices_stay_inside():
    x = i32([10, 20, 30])
    assert b.take(x, i32([-5, 1, 7])).array.tolist() == [10, 20, 30]
    assert b.dynamic_slice(x, i32(5), 2).array.tolist() == [20, 30]
    assert b.dynamic_update_slice(x, i32([0]), i32(-4)).array.tolist() == [0, 20, 30]
    rows, updates = i32([1, 3, 1, -1]), i32([1, 2, 3, 4])
    assert b.scatter(x, rows, updates).array.tolist() == [10, 3, 30]
    assert b.scatter(x, rows, updates, "add").array.tolist() == [10, 24, 30]


def test_byte_products_widen():
    product = b.matmul(np.full((1, 4), 255, u8), np.full((4, 1), -128, i8), dtype=i32)
    np.testing.assert_array_equal(product.array, i32([[-130560]]), strict=True)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_convolution_matches_its_definition(groups):
    rng = np.random.default_rng(groups)
    x, w = rng.normal(size=(2, 9, 4)), rng.normal(size=(3, 4 // groups, 8))
    got = b.convolution(x, w, strides=2, dilations=2, low=3, high=1, groups=groups).array
    want = np.zeros((2, 5, 8))
    for place, tap, channel, feature in itertools.product(*map(range, (5, *w.shape))):
        if 0 <= (at := 2 * place + 2 * tap - 3) < 9:
            first = feature // (8 // groups) * w.shape[1]
            want[:, place, feature] += x[:, at, first + channel] * w[tap, channel, feature]
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_windows_stride_and_dilate():
    sums = b.reduce_window(i32([1, 2, 4, 8, 16, 32]), "add", [2], strides=2, dilations=3)
    assert sums.array.tolist() == [9, 36]


def test_every_op_has_a_summary():
    assert all(definition.summary.endswith(".") for definition in OPS.values())


def test_dialect_page_is_current(assert_current):
    assert_current("docs/reference/dialect.md", render())
