"""Sizes that are known only at run time: onnxruntime's result at every size, on every target."""

import numpy as np
import onnx
import pytest

import rowcast
from tests.chips.support import need_emulator
from tests.fuzz.bounds import junk_in_padding
from tests.fuzz.test_fuzz import run_imported
from tests.support.cli import run_rowcast
from tests.support.onnx_models import assert_close, make_model, node, normal, oracle


def ints(*values):
    return np.array(values, np.int64)


def saved(folder, nodes, shapes, weights=None, outputs=None):
    """A name among the sizes of `shapes` is a symbolic dimension."""
    examples = {name: np.zeros([1] * len(shape), np.float32) for name, shape in shapes.items()}
    model = make_model(nodes, examples, weights, outputs, opset=18)
    for port, shape in zip(model.graph.input, shapes.values(), strict=True):
        for dim, size in zip(port.type.tensor_type.shape.dim, shape, strict=True):
            setattr(dim, "dim_param" if isinstance(size, str) else "dim_value", size)
    del model.graph.value_info[:]
    for port in model.graph.output:
        port.ClearField("type")
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def one(op, *weights, results="y", **attributes):
    named = {f"w{at}": each for at, each in enumerate(weights)}
    inputs = ["x", *(name * (each is not None) for name, each in named.items())]
    return [node(op, inputs, results, **attributes)], {
        k: w for k, w in named.items() if w is not None
    }


LENGTH = [node("Shape", "x", "length", start=2), node("Squeeze", "length", "n")]
# Each takes x of [2, 3, n].
LAYERS = {
    "mean": one("ReduceMean", ints(0, 2)),
    "softmax": one("Softmax"),
    "norm": one("InstanceNormalization", normal(3), normal(3, seed=1)),
    "argmin": one("ArgMin", axis=2, select_last_index=1),
    "top-k": one("TopK", ints(3), results="y i"),
    "running sum": one("CumSum", np.int64(2), reverse=1, exclusive=1),
    "same convolution": one("Conv", normal(4, 3, 4), strides=[3], auto_pad="SAME_UPPER"),
    "transposed convolution": one("ConvTranspose", normal(3, 2, 4), strides=[2], pads=[1, 1]),
    "average": one("AveragePool", kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1),
    "reflection": one("Pad", ints(0, 0, 2, 0, 0, 2), mode="reflect"),
    "padding": one("Pad", ints(0, 1, -1, 0, 0, 4), np.float32(7)),
    "backward slice": one("Slice", ints(-2), ints(-99), ints(2), ints(-2)),
    "last": one("Gather", np.int64(-1), axis=2),
    "flattened": one("Reshape", ints(3, -1)),
    "tiled": one("Tile", ints(1, 2, 3)),
    "resized": one("Resize", None, np.float32([1, 1, 3]), mode="linear"),
    "spectra": (
        [node("Reshape", "x rows", "signal"), node("STFT", "signal hop window", "y")],
        {"rows": ints(6, -1, 1), "hop": np.int64(2), "window": normal(3)},
    ),
    "recurrence": (
        [
            node("Transpose", "x", "steps", perm=[2, 0, 1]),
            node("GRU", "steps w r", "y h", hidden_size=20, direction="bidirectional"),
        ],
        {"w": normal(2, 60, 3), "r": normal(2, 60, 20) / 5},
    ),
    "positions": (
        [
            *LENGTH,
            node("Range", "zero n one", "places"),
            node("Gather", "table places", "rows"),
            node("Expand", "half length", "halves"),
            node("Sum", "x rows halves", "y"),
        ],
        {"zero": np.int64(0), "one": np.int64(1), "table": normal(20), "half": np.float32(0.5)},
    ),
    "unique": ([node("Round", "x", "r"), node("Unique", "r", "y i j k", sorted=0)], {}),
    "non-zero": ([node("Relu", "x", "r"), node("NonZero", "r", "y")], {}),
    "compress": (
        [
            node("ReduceSum", "x axes", "sums", keepdims=0),
            node("Greater", "sums zero", "keep"),
            node("Compress", "x keep", "y", axis=2),
        ],
        {"axes": ints(0, 1), "zero": np.float32(0)},
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_graph_is_right_at_every_size(name, tmp_path):
    nodes, weights = LAYERS[name]
    path = saved(tmp_path, nodes, {"x": (2, 3, "n")}, weights)
    calls = [{"x": normal(2, 3, size)} for size in range(3, 14)]
    for inputs, got in zip(calls, run_imported(path, calls, {"dims": {"n": (3, 13)}}), strict=True):
        assert_close(got, oracle(path, inputs))


@pytest.fixture
def attention(tmp_path):
    nodes = [node("MatMul", "q k", "s"), node("Softmax", "s", "p"), node("MatMul", "p v", "y")]
    return saved(tmp_path, nodes, {"q": ("rows", 8), "k": (8, "keys"), "v": ("keys", 8)})


def attention_inputs(rows, keys):
    return {"q": normal(rows, 8), "k": normal(8, keys), "v": normal(keys, 8, seed=1)}


@pytest.mark.parametrize("target", ["dsp2048", "cpu", "cortex-m55", "hexagon"])
def test_two_axes_at_once(target, attention):
    if target not in ("dsp2048", "cpu"):
        need_emulator(target)
    dims = {"rows": (1, 9), "keys": [1, 70]}
    rowcast.compile(attention, target=target, dims=dims, versions=3).save("model.o")
    program = rowcast.load("model.o")
    for sizes in ((1, 1), (9, 70), (4, 33)):
        inputs = attention_inputs(*sizes)
        with junk_in_padding():
            assert_close(program.run(inputs).outputs, oracle(attention, inputs))


def test_cycles_follow_the_size(attention):
    program = rowcast.compile(attention, dims={"rows": 64, "keys": (1, 1024)}, versions=5)
    exact = rowcast.compile(attention, dims={"rows": 64, "keys": 128})
    short, long = (program.run(attention_inputs(64, keys)).cycles for keys in (128, 1024))
    assert short < min(long / 5, 1.5 * exact.run(attention_inputs(64, 128)).cycles)


def test_sizes_that_do_not_fit_are_input_errors(attention):
    program = rowcast.compile(attention, dims={"rows": (2, 4), "keys": (1, 9)}, versions=1)
    for rows in (1, 5):
        with pytest.raises(rowcast.InputError, match=r"compiled for \[2\.\.4, 8\]"):
            program.run(attention_inputs(rows, 3))
    with pytest.raises(rowcast.InputError, match="must have as many as axis 1 of 'k'"):
        program.run(attention_inputs(2, 3) | {"v": normal(4, 8)})


def test_a_summed_size_of_one_broadcasts_only_in_an_einsum(tmp_path):
    shapes, dims = {"x": (2, "m"), "z": ("n", 3)}, {"m": (1, 5), "n": (1, 5)}
    inputs = {"x": normal(2, 4), "z": normal(1, 3)}
    path = saved(tmp_path, [node("Einsum", "x z", "y", equation="ij,jk->ik")], shapes)
    got = rowcast.compile(path, dims=dims, versions=1).run(inputs).outputs
    assert_close(got, {"y": np.einsum("ij,jk->ik", *inputs.values())})
    path = saved(tmp_path, [node("MatMul", "x z", "y")], shapes)
    with pytest.raises(rowcast.RowcastError, match="the sizes n and m differ"):
        rowcast.compile(path, dims=dims, versions=1).run(inputs)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_versions_share_one_calibration(precision, tmp_path):
    path = saved(tmp_path, [node("MatMul", "x w", "y")], {"x": ("n", 16)}, {"w": normal(16, 8)})
    samples = [{"x": normal(size, 16)} for size in (5, 90)]
    options = {"precision": precision, "calibration": samples, "versions": 3}
    program = rowcast.compile(path, dims={"n": (1, 99)}, **options)
    for inputs in samples:
        with junk_in_padding():
            assert_close(program.run(inputs).outputs, oracle(path, inputs), 0.05)


def test_what_cannot_be_bounded_is_refused_by_layer(tmp_path):
    nodes = [node("DFT", "x", "y", name="spectrum")]
    with pytest.raises(rowcast.UnsupportedError, match=r"'spectrum': .*bound"):
        rowcast.compile(saved(tmp_path, nodes, {"x": (1, "n", 1)}), dims={"n": (4, 9)})


@pytest.fixture
def cache(tmp_path):
    nodes = [
        node("Concat", "past.0 x", "present.0", axis=1),
        node("ReduceSum", "present.0 axis", "y", keepdims=0),
    ]
    shapes = {"x": (2, "new", 64), "past.0": (2, "old", 64)}
    return saved(tmp_path, nodes, shapes, {"axis": ints(1)}, ["present.0", "y"])


@pytest.mark.parametrize("target", ["dsp2048", "cpu"])
def test_a_cache_grows_until_it_is_full(target, cache):
    dims = {"new": (1, 3), "old": (0, 20)}
    program = rowcast.compile(cache, target=target, dims=dims, state={"past.*": "present.*"})
    rows = np.zeros((2, 0, 64), np.float32)
    while rows.shape[1] <= 20:
        new = normal(2, 1 + rows.shape[1] % 3, 64, seed=rows.shape[1])
        rows = np.concatenate([rows, new], 1)
        with junk_in_padding():
            np.testing.assert_allclose(program.run({"x": new}).outputs["y"], rows.sum(1), atol=1e-5)
    with pytest.raises(rowcast.TrapError, match="the state is full"):
        program.run({"x": new})
    np.testing.assert_array_equal(program.state()["past.0"], rows, strict=True)
    program.reset()
    assert program.state()["past.0"].shape == (2, 0, 64)


def test_a_short_cache_costs_less_than_a_copy_of_a_full_one(cache):
    dims = {"new": 1, "old": (0, 4000)}
    program = rowcast.compile(cache, dims=dims, state={"past.*": "present.*"})
    assert program.run({"x": normal(2, 1, 64)}).cycles < 2 * 4000 * 64 * 4 / 32 / 10


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_cache_is_stored_as_its_readers_want_it(precision, tmp_path):
    nodes = [node("Concat", "past x", "present", axis=0), node("MatMul", "present q", "y")]
    shapes = {"x": (1, 32), "past": ("old", 32), "q": (32, 1)}
    path = saved(tmp_path, nodes, shapes, outputs=["present", "y"])
    options = {"dims": {"old": (0, 9)}, "state": {"past": "present"}, "precision": precision}
    program, rows, q = rowcast.compile(path, **options), normal(4, 32), normal(32, 1)
    for row in rows:
        y = program.run({"x": row, "q": q}).outputs["y"]
    assert_close({"y": y, **program.state()}, {"y": rows @ q, "past": rows}, 2e-3)
    assert program.signature.state[0].storage == precision.replace("fp", "float")


def test_a_loop_stacks_as_many_rows_as_it_has_trips(tmp_path):
    nodes = [node("Mul", "value half", "next"), node("Greater", "next one", "more")]
    ports = [("trip", 7), ("going", 9), ("value", 1), ("more", 9), ("next", 1), ("row", 1)]
    ports = [onnx.helper.make_tensor_value_info(name, kind, []) for name, kind in ports]
    body = onnx.helper.make_graph([*nodes, node("Neg", "next", "row")], "b", ports[:3], ports[3:])
    loop = node("Loop", ["", "true", "x"], "last rows", body=body, name="halving")
    weights = {"half": np.float32(0.5), "one": np.float32(1), "true": np.True_}
    path = saved(tmp_path, [loop], {"x": ()}, weights)
    with pytest.raises(rowcast.UnsupportedError, match=r"--dim halving=0\.\.N"):
        rowcast.compile(path)
    program = rowcast.compile(path, dims={"halving": (0, 6)})
    for start in (1, 40):
        inputs = {"x": np.array(start, np.float32)}
        assert_close(program.run(inputs).outputs, oracle(path, inputs))
    with pytest.raises(rowcast.TrapError, match="past its bound of 6"):
        program.run({"x": np.float32(1000)})


def test_the_commands_take_bounds(attention):
    flags = "--dim", "rows=1..20", "--shape", "k=8x1..30", "--versions", "2"
    status, printed, _ = run_rowcast("verify", attention, *flags, "--layers", "--passes")
    assert status == 0, printed
    assert run_rowcast("compile", attention, *flags, "-o", "m.o", "--dump-ir", "dumps")[0] == 0
    assert "float32[20, 8]" in run_rowcast("run", "m.o", "--random")[1]
    for dump in ("*-join.mlir", "*-schedule.s"):
        (file,) = attention.parent.glob(f"dumps/{dump}")
        inputs = attention_inputs(3, 4)
        assert_close(rowcast.compile(file).run(inputs).outputs, oracle(attention, inputs))


def test_a_scatter_whose_sizes_agree_only_at_run_time(tmp_path):
    """PyTorch writes `x[mask] = -x[mask]` with one `NonZero` for each side."""
    nodes = [node("Relu", "x", "mask"), node("Neg", "x", "negated")]
    for side in "ab":
        nodes += [
            node("NonZero", "mask", f"found_{side}"),
            node("Transpose", f"found_{side}", side),
        ]
    nodes += [node("GatherND", "negated a", "values"), node("ScatterND", "x b values", "y")]
    path, x = saved(tmp_path, nodes, {"x": (2, 5)}), normal(2, 5)
    assert_close(rowcast.compile(path).run({"x": x}).outputs, {"y": -abs(x)})


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_padding_sets_no_range(tmp_path, precision):
    """The softmax of the padding is 10⁶ times that of the true rows."""
    nodes, w = [node("Softmax", "x", "s", axis=0), node("MatMul", "s w", "y")], normal(16, 16)
    path, inputs = saved(tmp_path, nodes, {"x": ("n", 16)}, {"w": w}), {"x": normal(5, 16) - 15}
    calibration = [inputs] if precision == "int8" else None
    options = {"precision": precision, "calibration": calibration, "versions": 1}
    program = rowcast.compile(path, dims={"n": (1, 8)}, **options)
    assert_close(program.run(inputs).outputs, oracle(path, inputs), 0.03)


def test_arithmetic_on_sizes_has_64_bits(tmp_path):
    nodes = [node("Shape", "x", "n"), node("Mul", "n up", "p"), node("Div", "p down", "q")]
    nodes.append(node("Concat", "q last", "y", axis=0))
    numbers = {"up": ints(48000), "down": ints(44100), "last": ints(2**63 - 1)}
    path = saved(tmp_path, nodes, {"x": ("n",)}, numbers)
    program = rowcast.compile(path, dims={"n": (1, 160_000)}, versions=1)
    assert program.run({"x": normal(100_000)}).outputs["y"].tolist() == [108843, 2**63 - 1]
