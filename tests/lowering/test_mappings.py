"""The code generator must be right for every mapping, not only for those that the search likes."""

import random
from dataclasses import replace

import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.passes.vectorize import choose, search
from rowcast.support.integers import ceil_div
from tests.lowering.support import check, conv, convolve, small_machine
from tests.support.onnx_models import normal


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def dense_layer():
    x, w, bias = normal(7, 37), normal(37, 21, seed=1), normal(21, seed=2)
    return lambda x: b.relu(x @ w + bias), np.maximum(x @ w + bias, 0), x


def run_time_product():
    x, y = normal(2, 5, 19), normal(2, 19, 11, seed=1)
    return lambda x, y: x @ y, x @ y, x, y


def strided_convolution():
    x, w = normal(1, 9, 11, 3), normal(3, 3, 3, 6, seed=1)
    return lambda x: conv(x, w, 2, 1), convolve(x, w, 2, 1), x


def row_maximum():
    x = -np.abs(normal(13, 3, 21))
    return lambda x: x.max((0, 2)), x.max((0, 2)), x


def byte_product():
    x, w = integers(np.uint8, 5, 22), integers(np.int8, 22, 9)
    return lambda x: b.matmul(x, w, np.int32), x.astype(np.int32) @ w.astype(np.int32), x


def half_product():
    x, w = normal(5, 23).astype(np.float16), normal(23, 9, seed=1).astype(np.float16)
    return lambda x: b.matmul(x, w, np.float32), x.astype(np.float32) @ w.astype(np.float32), x


def transposed_bytes():
    x = integers(np.int8, 5, 7, 9)
    return lambda x: (x + x).transpose((2, 0, 1))[::-1], (x + x).transpose(2, 0, 1)[::-1], x


CASES = [
    dense_layer,
    run_time_product,
    strided_convolution,
    row_maximum,
    byte_product,
    half_product,
    transposed_bytes,
]


def check_random_mapping(case, seed, monkeypatch, folder):
    rng = random.Random(seed)

    def any_mapping(model):
        mapping = rng.choice(search.lane_mappings(model))
        vectors = map(ceil_div, model.nest.extents, mapping.lanes)
        return replace(mapping, block=tuple(rng.randint(1, min(count, 3)) for count in vectors))

    monkeypatch.setattr(choose, "best_mapping", any_mapping)
    target = small_machine(folder, 32768, rng.choice([512, 2048]))
    check(*case(), target=target)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", CASES)
def test_any_mapping_is_right(case, seed, monkeypatch, tmp_path):
    check_random_mapping(case, seed, monkeypatch, tmp_path)


@pytest.mark.sweep
@pytest.mark.parametrize("case", CASES)
def test_many_mappings_are_right(case, monkeypatch, tmp_path):
    for seed in range(3, 40):
        check_random_mapping(case, seed, monkeypatch, tmp_path)


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("case", CASES)
def test_every_level_is_right(case, level):
    check(*case(), opt_level=level)
