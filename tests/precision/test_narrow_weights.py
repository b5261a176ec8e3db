"""Weights stay at their stored width, and `w8`, `w4` and `int16` make such weights."""

import numpy as np
import onnx
import pytest

import rowcast
from tests.support.onnx_models import assert_close, check_model, make_model, node, normal, oracle

RNG = np.random.default_rng(0)
RESIDENT_BYTES = 640 * 1024  # A second copy of the tiles that start in SRAM, and the code.
TARGETS = [{}, {"opt_level": 0}, {"target": "dsp1024"}, {"target": "cpu"}]


def saved(folder, nodes, inputs, weights):
    """Operators that the standard lacks go into onnxruntime's domain."""
    own = [each for each in nodes if not onnx.defs.has(each.op_type)]
    stand_ins = [
        node("Identity", each.input[0], each.output[0]) if each in own else each for each in nodes
    ]
    model = make_model(stand_ins, inputs, weights)
    for made, wanted in zip(model.graph.node, nodes, strict=True):
        made.CopyFrom(wanted)
        made.domain = "com.microsoft" if wanted in own else ""
    model.graph.output[0].type.Clear()
    model.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def n_bits(folder, rows, depth, columns, bits=4, has_zeros=False):
    blocks = -(-depth // 32)
    weights = {
        "w": RNG.integers(0, 256, (columns, blocks, 4 * bits), np.uint8),
        "s": RNG.uniform(0.01, 0.03, (columns, blocks)).astype(np.float32),
    }
    if has_zeros:
        weights["z"] = RNG.integers(0, 256, (columns, -(-blocks * bits // 8)), np.uint8)
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    inputs = {"x": normal(rows, depth)}
    return saved(
        folder, [node("MatMulNBits", " ".join(["x", *weights]), "y", **sizes)], inputs, weights
    ), inputs


def dequantised(folder, operator, x, shape, axis, dtype=np.int8, zero=0):
    limits, count = np.iinfo(dtype), shape[axis]
    weights = {
        "q": RNG.integers(limits.min, limits.max + 1, shape, dtype),
        "s": RNG.uniform(0.001, 0.003, count).astype(np.float32),
        "z": np.full(count, zero, dtype),
    }
    operands = "w x" if operator == "Gather" else "x w"
    nodes = [node("DequantizeLinear", "q s z", "w", axis=axis), node(operator, operands, "y")]
    return saved(folder, nodes, {"x": x}, weights), {"x": x}


FILES = {
    "4 bits": lambda folder: n_bits(folder, 1, 256, 70),
    "4 bits, ragged": lambda folder: n_bits(folder, 5, 80, 9, has_zeros=True),
    "8 bits by block": lambda folder: n_bits(folder, 3, 96, 33, bits=8, has_zeros=True),
    "by column": lambda folder: dequantised(folder, "MatMul", normal(2, 3, 50), (50, 70), 1),
    "by row": lambda folder: dequantised(folder, "MatMul", normal(2, 50), (50, 70), 0),
    "with zeros": lambda folder: dequantised(
        folder, "MatMul", normal(2, 50), (50, 7), 1, np.uint8, 99
    ),
    "filters": lambda folder: dequantised(folder, "Conv", normal(1, 5, 6, 7), (9, 5, 3, 2), 0),
    "table": lambda folder: dequantised(
        folder, "Gather", np.int64([3, -1]), (40, 24), 0, np.uint8, 9
    ),
}


@pytest.mark.parametrize("options", TARGETS, ids=str)
@pytest.mark.parametrize("name", FILES)
def test_a_file_with_narrow_weights(tmp_path, name, options):
    model, inputs = FILES[name](tmp_path)
    assert_close(rowcast.compile(model, **options).run(inputs).outputs, oracle(model, inputs))


@pytest.mark.parametrize(("bits", "bytes_each"), [(4, 0.625), (8, 1.125)])
def test_one_row_runs_near_the_bound_of_the_dma(tmp_path, bits, bytes_each):
    model, inputs = n_bits(tmp_path, 1, 2048, 1024, bits)
    program, stored = rowcast.compile(model), 2048 * 1024 * bytes_each
    assert len(program.to_bytes()) < stored + RESIDENT_BYTES
    result = program.run(inputs)
    assert_close(result.outputs, oracle(model, inputs))
    assert result.cycles < stored / 32 / 0.8


def test_the_sums_of_a_very_wide_product_stay_in_sram(tmp_path):
    model, inputs = n_bits(tmp_path, 1, 640, 40_000)
    assert check_model(model, inputs).cycles < 640 * 40_000 * 0.625 / 32 / 0.8


def test_an_infinity_is_not_cancelled_by_a_zero_point(tmp_path):
    model, inputs = FILES["with zeros"](tmp_path)
    inputs["x"][1, 7] = np.inf
    with pytest.raises(rowcast.TrapError, match="an infinity meets weights"):
        rowcast.compile(model).run(inputs)


@pytest.fixture
def floats(tmp_path):
    inputs = {"ids": np.int64([[5, 299, 17]])}
    nodes = [
        node("Gather", "table ids", "rows"),
        node("MatMul", "rows first", "product"),
        node("Tanh", "product", "hidden"),
        node("MatMul", "hidden second", "y"),
    ]
    weights = {
        "table": normal(300, 256),
        "first": normal(256, 512, scale=0.05),
        "second": normal(512, 200, scale=0.05),
    }
    return saved(tmp_path, nodes, inputs, weights), inputs


@pytest.mark.parametrize(
    ("precision", "error", "share"),
    [("w8", 0.015, 0.33), ("w4", 0.2, 0.25), ("int16", 0.015, 0.65)],
)
def test_a_float_model_is_narrowed(floats, precision, error, share):
    model, inputs = floats
    samples = {"calibration": [inputs]} if precision == "int16" else {}
    program = rowcast.compile(model, precision=precision, **samples)
    assert_close(program.run(inputs).outputs, oracle(model, inputs), tolerance=error)
    assert len(program.to_bytes()) < share * model.stat().st_size


def loud_rows(folder):
    """One row of the input is a thousand times as loud as the others, which are then normalised."""
    x = normal(16, 64) * np.float32([1000, *[1] * 15])[:, None]
    nodes = [node("MatMul", "x w", "p"), node("LpNormalization", "p", "y")]
    return saved(folder, nodes, {"x": x}, {"w": normal(64, 64)}), {"x": x}


def test_int8_gives_rows_their_own_scales_where_they_need_them(tmp_path):
    (model, inputs), notes = loud_rows(tmp_path), []
    program = rowcast.compile(model, precision="int8", calibration=[inputs], note=notes.append)
    assert_close(program.run(inputs).outputs, oracle(model, inputs), tolerance=0.03)
    assert [note for note in notes if "dB above their error" in note]


def test_a_useless_result_is_refused_until_it_is_accepted(tmp_path):
    x = normal(4, 64) + 1000
    weights = normal(64, 8)
    model = saved(
        tmp_path,
        [node("MatMul", "x w", "y", name="cancels")],
        {"x": x},
        {"w": weights - weights.mean(0)},
    )
    options = {"layer_precision": {"cancels": "int8"}, "calibration": [{"x": x}]}
    with pytest.raises(rowcast.InputError, match=r"'cancels'.*--min-snr -?\d+"):
        rowcast.compile(model, **options)
    assert rowcast.compile(model, min_snr=-100, **options).run({"x": x}).cycles


def test_a_table_of_whole_numbers_that_are_cast_stays_exact(tmp_path):
    table, inputs = RNG.integers(0, 1000, (128, 8)), {"ids": np.int64([3, 77])}
    nodes = [node("Gather", "table ids", "rows"), node("Cast", "rows", "y", to=6)]
    path = saved(tmp_path, nodes, inputs, {"table": table.astype(np.float32)})
    program = rowcast.compile(path, precision="w8")
    np.testing.assert_array_equal(program.run(inputs).outputs["y"], table[[3, 77]])
