"""Whole models built with --library, against onnxruntime."""

import json

import numpy as np
import pytest

import rowcast
from rowcast.intrinsics.assembler import assemble_file
from rowcast.intrinsics.machine import load_machine
from rowcast.models.catalogue import save_example
from rowcast.targets.dsp.library.linking import FOLDER, routine_files
from tests.support.cli import run_rowcast
from tests.support.onnx_models import assert_close, node, normal, oracle, save_model

FLOOR = FOLDER / "examples" / "floor.s"


def build_and_check(path, inputs, tolerance=1e-4, **options):
    """The routines that were linked, the layers that were compiled, and the cycles."""
    program = rowcast.compile(path, library=True, **options)
    program.run(inputs)
    result = program.run(inputs)
    assert_close(result.outputs, oracle(path, inputs), tolerance)
    routines = {name.split(".")[0] for name in program.object.symbols} & set(routine_files())
    return routines, program.signature.metadata["compiled_layers"], result.cycles


def conv(x, w, **attributes):
    nodes = [node("Conv", "x w b", "sum", **attributes), node("Relu", "sum", "y")]
    return nodes, {"x": normal(*x)}, {"w": normal(*w), "b": normal(w[0])}


def one(op, x, *weights, **attributes):
    named = {f"w{at}": weight for at, weight in enumerate(weights)}
    return [node(op, " ".join(["x", *named]), "y", **attributes)], {"x": normal(*x)}, named


def two(op, x, z):
    return [node(op, "x z", "y")], {"x": normal(*x), "z": normal(*z, seed=1)}, {}


OPERATORS = {
    "gemm_f32": one("Gemm", (19, 33), normal(33, 100), normal(100)),
    "gemv_f32": one("MatMul", (1, 70), normal(70, 192)),
    "dot_f32": one("MatMul", (9, 300), normal(300, 1)),
    "gemm_pairs_f32": two("MatMul", (3, 14, 40), (3, 40, 20)),
    "gemm_rows_f32": conv((1, 3, 17, 15), (8, 3, 3, 3), pads=[1] * 4, strides=[2, 1]),
    "depthwise3x3_f32": conv((1, 64, 6, 5), (64, 1, 3, 3), pads=[1] * 4, group=64),
    "depthwise_f32": conv((1, 64, 9), (64, 1, 4), group=64, dilations=[2]),
    "depthwise_planar_f32": conv((1, 2, 20, 30), (1, 2, 5, 5)),
    "pool_max_f32": one("MaxPool", (1, 3, 11, 12), kernel_shape=[3, 3], strides=[2, 2]),
    "pool_sum_f32": one("ReduceMean", (60, 40), axes=[0]),
    "row_sum_f32": one("GlobalAveragePool", (1, 6, 20, 20)),
    "softmax_f32": one("Softmax", (3, 70, 5), axis=1),
    "layer_norm_f32": one("LayerNormalization", (5, 90), normal(90), normal(90, seed=1)),
    "leaky_relu_f32": one("LeakyRelu", (3, 99)),
    "clamp_f32": one("Clip", (200,), np.float32(-1), np.float32(0.5)),
    "rdivide_f32": two("Div", (5, 1), (5, 80)),
    "tanh_f32": one("Tanh", (300, 500)),
    "transpose_32": one("Transpose", (200, 300)),
    "shuffle_32": one("Gather", (6, 90), np.arange(40) ** 2 % 90, axis=1),
}


@pytest.mark.parametrize("routine", OPERATORS)
def test_an_operator_gets_its_routine(routine, tmp_path):
    nodes, inputs, weights = OPERATORS[routine]
    routines, compiled, _ = build_and_check(save_model(tmp_path, nodes, inputs, weights), inputs)
    assert routine in routines
    assert compiled == []


@pytest.mark.parametrize(
    ("name", "most"), [("recommender-ncf", 29_500), ("recommender-dlrm", 145_000)]
)
def test_recommenders_need_no_compiled_code(name, most, tmp_path):
    path = save_example(name, tmp_path)
    rng = np.random.default_rng(0)
    ids = {"user": 16, "item": 16} if name.endswith("ncf") else {"sparse": (16, 26)}
    inputs = {key: rng.integers(0, 200, shape) for key, shape in ids.items()}
    inputs = inputs if name.endswith("ncf") else {"dense": normal(16, 13), **inputs}
    _, compiled, cycles = build_and_check(path, inputs)
    assert compiled == []
    assert cycles < most


@pytest.mark.parametrize(
    "options", [{"precision": "fp16"}, {"target": "dsp1024"}, {"target": "ideal"}]
)
def test_speech_model(options, tmp_path):
    path, inputs = save_example("speech", tmp_path), {"mfcc": normal(1, 1, 49, 10)}
    _, compiled, _ = build_and_check(
        path, inputs, 1e-2 if "precision" in options else 1e-4, **options
    )
    assert compiled == []


def test_weights_that_exceed_the_sram_are_streamed_and_partly_kept(tmp_path):
    nodes, inputs, weights = one("Gemm", (1, 700), normal(700, 256), normal(256))
    *_, cycles = build_and_check(save_model(tmp_path, nodes, inputs, weights), inputs)
    assert cycles < 700 * 256 * 4 / 32 / 2


def test_weights_of_one_byte_are_partly_kept(tmp_path):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in [(1, 1024), (1024, 640)])
    model = save_model(tmp_path, [node("MatMulInteger", "x w", "y")], {"x": x}, {"w": w})
    *_, cycles = build_and_check(model, {"x": x})
    assert cycles < w.nbytes / 32 / 2


@pytest.mark.parametrize("axis", [0, 1])
def test_a_sum_over_a_divisor_that_has_no_reciprocal(tmp_path, axis):
    nodes = [node("ReduceSum", "x axes", "sum"), node("Div", "sum tiny", "y")]
    inputs = {"x": normal(4, 20, scale=1e-37)}
    weights = {"axes": np.int64([axis]), "tiny": np.float32(1e-39)}
    build_and_check(save_model(tmp_path, nodes, inputs, weights), inputs)


@pytest.mark.parametrize("library", [False, True])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_huge_bias_rounds_the_sum_and_not_its_terms(tmp_path, library, spread):
    nodes = [node("MatMul", "x w", "p"), node("Add", "p huge", "q"), node("Sub", "q huge", "y")]
    x, w = np.round(normal(8, 40) * 4) / 4, np.round(normal(40, 64) * 4) / 4
    huge = np.float32(1.5 * 2**23 + 2 * spread * np.arange(64))
    model = save_model(tmp_path, nodes, {"x": x}, {"w": w, "huge": huge})
    outputs = rowcast.compile(model, library=library).run({"x": x}).outputs
    np.testing.assert_array_equal(outputs["y"], np.rint(x @ w))


def test_a_layer_norm_whose_variance_overflows(tmp_path):
    nodes, inputs, weights = one("LayerNormalization", (3, 20), normal(20), normal(20, seed=1))
    inputs["x"] *= 1e20
    routines, *_ = build_and_check(save_model(tmp_path, nodes, inputs, weights), inputs)
    assert "layer_norm_f32" in routines


def test_weights_are_fetched_while_earlier_layers_run(tmp_path):
    """Six layers of 9,216 cycles of products, whose weights do not fit the SRAM together."""
    nodes = [node("MatMul", f"x{at} w{at}", f"p{at}") for at in range(6)]
    tanhs = [node("Tanh", f"p{at}", f"x{at + 1}" if at < 5 else "y") for at in range(6)]
    nodes = [each for pair in zip(nodes, tanhs, strict=True) for each in pair]
    weights = {f"w{at}": normal(192, 192, seed=at) / 14 for at in range(6)}
    inputs = {"x0": normal(16, 192)}
    *_, cycles = build_and_check(save_model(tmp_path, nodes, inputs, weights), inputs)
    unhidden = sum(each.nbytes for each in weights.values()) / 32
    assert cycles < 6 * 9_216 + unhidden / 2


@pytest.mark.parametrize("stride", [1, 2])
def test_few_depthwise_channels_share_the_lanes_with_neighbours(stride, tmp_path):
    """With one pixel to a vector, each of the results would take ten cycles."""
    size = 24 * stride
    depthwise = node("Conv", "planes w", "sums", group=16, strides=[stride] * 2)
    nodes = [
        node("Transpose", "x", "planes", perm=[0, 3, 1, 2]),
        depthwise,
        node("ReduceMax", "sums", "y", axes=[2, 3]),
    ]
    inputs = {"x": normal(1, size + 2, size + 2, 16)}
    path = save_model(tmp_path, nodes, inputs, {"w": normal(16, 1, 3, 3)})
    *_, cycles = build_and_check(path, inputs)
    assert cycles < inputs["x"].nbytes / 32 + 24 * 24 * 10


def test_an_index_out_of_range_stops_the_program(tmp_path):
    inputs = {"i": np.int64([3, -10])}
    path = save_model(tmp_path, [node("Gather", "table i", "y")], inputs, {"table": normal(10, 8)})
    build_and_check(path, inputs)
    with pytest.raises(rowcast.RowcastError, match="out of range"):
        rowcast.compile(path, library=True).run({"i": np.int64([3, 10])})


def floor_model(folder):
    nodes = [node("Tanh", "x", "t", name="squash"), node("Floor", "t", "y", name="down")]
    inputs = {"x": normal(300, 500)}
    return save_model(folder, nodes, inputs), inputs


def test_an_operator_without_a_routine_is_compiled_and_reported(tmp_path):
    path, inputs = floor_model(tmp_path)
    assert build_and_check(path, inputs)[1] == ["down"]
    status, output, _ = run_rowcast("compare", path, "--random")
    assert status == 0
    assert "the library has no routine" in output


def test_a_routine_of_your_own_is_called(tmp_path):
    path, inputs = floor_model(tmp_path)
    own = tmp_path / "floor.s"
    own.write_text(FLOOR.read_text())
    assert build_and_check(path, inputs, routines=[own])[1] == []


def test_a_routine_of_your_own_replaces_ours(tmp_path):
    nodes, inputs, _ = one("Tanh", (100,))
    own = tmp_path / "not_tanh.s"
    own.write_text(FLOOR.read_text().replace("floor_f32", "tanh_f32"))
    program = rowcast.compile(save_model(tmp_path, nodes, inputs), library=True, routines=[own])
    np.testing.assert_array_equal(program.run(inputs).outputs["y"], np.floor(inputs["x"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("floor_f32:\nret\n", "exports no routine"),
        (".global floor_f32\nfloor_f32:\nret\n", "floor_f32.streamed"),
        (FLOOR.read_text().replace("floor_f32", "flor_f32"), "flor_f32"),
    ],
)
def test_a_faulty_routine_is_refused(text, message, tmp_path):
    (own := tmp_path / "own.s").write_text(text)
    with pytest.raises(rowcast.RowcastError, match=message):
        rowcast.compile(floor_model(tmp_path)[0], library=True, routines=[own])


def test_a_machine_with_too_few_slots_is_refused(tmp_path):
    (machine := tmp_path / "small.toml").write_text(
        'version = 1\nname = "small"\n[slots]\nmemory = 1\n'
    )
    with pytest.raises(rowcast.RowcastError, match="2 memory slots"):
        rowcast.compile(floor_model(tmp_path)[0], library=True, target=machine)


@pytest.mark.sweep
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.s")), ids=lambda path: path.name)
def test_a_file_assembles_whole(path, monkeypatch):
    """A build assembles only the variants that it calls; all of them are past the limit."""
    monkeypatch.setattr("rowcast.intrinsics.assembler.expansion._MAX_EXPANSION", 1 << 26)
    names = {name for name, home in routine_files().items() if home == path}
    assert names <= assemble_file(path, load_machine("dsp2048")).exports


@pytest.mark.sweep
def test_the_large_product_is_near_the_peak(tmp_path):
    nodes, inputs, weights = one("MatMul", (1024, 1024), normal(1024, 1024, seed=1))
    *_, cycles = build_and_check(save_model(tmp_path, nodes, inputs, weights), inputs)
    assert 1024**3 / 64 / cycles > 0.97


@pytest.mark.sweep
def test_keyword_spotting_is_near_its_roofline(shared):
    folder = shared / "models/first/keyword-spotting"
    case = json.loads((folder / "case.json").read_text())
    program = rowcast.compile(folder / case["model"], **case["options"], library=True)
    result = program.run(dict(np.load(folder / "inputs.npz")))
    assert_close(result.outputs, dict(np.load(folder / "expected.npz")))
    assert program.signature.metadata["compiled_layers"] == []
    assert case["macs"] / 64 / result.cycles > 0.85
