"""Kernels that share tiles, and state that is written where it lies."""

import numpy as np
import pytest

import rowcast
from tests.fuzz.reach import reached
from tests.lowering.support import small_machine
from tests.support.onnx_models import check_model, node, normal, save_model

DMA_BYTES_PER_CYCLE = 32


def grouped_cycles(path, inputs, **options):
    with reached() as names:
        cycles = check_model(path, inputs, **options).cycles
    assert "groups" in names
    return cycles


@pytest.mark.parametrize("operator", ["Softmax", "LayerNormalization"])
def test_rows_cross_the_dma_once_each_way(operator, tmp_path):
    x, scale = normal(700, 384), {"scale": normal(384)} if operator != "Softmax" else {}
    path = save_model(tmp_path, [node(operator, ["x", *scale], "y")], {"x": x}, scale)
    assert grouped_cycles(path, {"x": x}) < 1.35 * 2 * x.nbytes / DMA_BYTES_PER_CYCLE


def test_the_scores_of_attention_stay_in_sram(tmp_path):
    nodes = [node("MatMul", "q k", "s"), node("Softmax", "s", "p"), node("MatMul", "p v", "y")]
    inputs = {"q": normal(2, 301, 8), "k": normal(2, 8, 256), "v": normal(2, 256, 8, seed=1)}
    path, machine = save_model(tmp_path, nodes, inputs), small_machine(tmp_path, 65536)
    apart = check_model(path, inputs, target=machine, fusion=False).cycles
    assert grouped_cycles(path, inputs, target=machine) < apart / 2


@pytest.mark.parametrize("stride", [1, 2])
def test_a_depthwise_filter_keeps_its_halo(stride, tmp_path):
    nodes = [
        node("Conv", "x a", "wide"),
        node("Conv", "wide b", "filtered", group=128, pads=[1] * 4, strides=[stride] * 2),
        node("Relu", "filtered", "active"),
        node("Conv", "active c", "y"),
    ]
    weights = {"a": normal(128, 4, 1, 1), "b": normal(128, 1, 3, 3), "c": normal(4, 128, 1, 1)}
    inputs = {"x": normal(1, 4, 45, 20)}
    path = save_model(tmp_path, nodes, inputs, weights)
    grouped_cycles(path, inputs, target=small_machine(tmp_path, 131072))


@pytest.fixture
def cache(tmp_path):
    """A row is written, and then another is looked up, which may fail."""
    nodes = [node("ScatterND", "cache at row", "next"), node("Gather", "next wanted", "y")]
    inputs = {"at": np.int64([[3]]), "row": normal(1, 64), "wanted": np.int64(3)}
    ports = inputs | {"cache": np.zeros((4000, 64), np.float32)}
    path = save_model(tmp_path, nodes, ports, outputs=["next", "y"])
    return rowcast.compile(path, state={"cache": "next"}), inputs


def test_writing_a_row_of_state_does_not_copy_the_rest(cache):
    program, inputs = cache
    result = program.run(inputs)
    np.testing.assert_array_equal(result.outputs["y"], inputs["row"][0])
    assert result.cycles < 1500
    later = program.run(inputs | {"at": np.int64([[9]]), "row": normal(1, 64, seed=1)})
    np.testing.assert_array_equal(later.outputs["y"], inputs["row"][0])


def test_a_trap_after_the_write_leaves_the_state_as_it_was(cache):
    program, inputs = cache
    with pytest.raises(rowcast.RowcastError, match="out of range"):
        program.run(inputs | {"wanted": np.int64(4000)})
    assert not program.run(inputs | {"at": np.int64([[9]])}).outputs["y"].any()
