"""Object code for each chip gives the framework's answers, under QEMU."""

import operator

import numpy as np
import pytest

import rowcast
from benchmarks.workloads import read_case
from rowcast.dialects import build as b
from rowcast.models.catalogue import save_example
from tests.chips.support import CHIPS, need_emulator, on_each_chip
from tests.fuzz.configuration import draw_configuration
from tests.fuzz.generate import generate_for
from tests.fuzz.judge import judge
from tests.hosts.support import compile_graph, running_sum, small_network
from tests.support.onnx_models import assert_close, node, normal, oracle, save_model


@pytest.fixture(autouse=True)
def emulator(chip):
    need_emulator(chip)


@pytest.mark.parametrize("chip", [*CHIPS, "cortex-m85", "cortex-m7"])
def test_a_float_network(tmp_path, chip):
    path, inputs = small_network(tmp_path)
    result = rowcast.compile(path, target=chip).run(inputs)
    assert_close(result.outputs, oracle(path, inputs))
    assert result.cycles is None and result.instructions > 10_000


@on_each_chip
@pytest.mark.parametrize(
    ("left", "right"), [(np.int8, np.int8), (np.uint8, np.int8), (np.uint8, np.uint8)]
)
@pytest.mark.parametrize("is_constant", [False, True])
def test_products_of_bytes(chip, left, right, is_constant):
    rng = np.random.default_rng(0)
    inputs, expected = {}, {}
    with b.Graph() as graph:
        for at, (m, k, n) in enumerate([(7, 37, 70), (5, 3, 9), (1, 64, 128), (6, 8, 16)]):
            x = inputs[f"x{at}"] = rng.integers(0, 256, (m, k)).astype(left)
            w = factor = rng.integers(0, 256, (k, n)).astype(right)
            if not is_constant:
                inputs[f"w{at}"], factor = w, graph.input(f"w{at}", w.shape, right)
            graph.output(f"y{at}", b.matmul(graph.input(f"x{at}", x.shape, left), factor, np.int32))
            expected[f"y{at}"] = x.astype(np.int32) @ w.astype(np.int32)
    np.testing.assert_equal(compile_graph(graph, target=chip).run(inputs).outputs, expected)


@on_each_chip
def test_functions_that_the_cores_lack(chip):
    x = np.float32([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.7, 4, 1e-30, 3e30, 2**23 + 1, np.inf, np.nan])
    with b.Graph() as graph, np.errstate(all="ignore"):
        given, expected = graph.input("x", x.shape), {}
        for name in ("floor", "ceil", "rint", "sqrt"):
            graph.output(name, getattr(b, name)(given))
            expected[name] = getattr(np, name)(x)
        graph.output("quotient", 3 / given)
        graph.output("half", given.astype(np.float16))
        expected |= {"quotient": 3 / x, "half": x.astype(np.float16)}
    for name, got in compile_graph(graph, target=chip).run({"x": x}).outputs.items():
        np.testing.assert_allclose(got, expected[name], 2e-7, err_msg=name)


@on_each_chip
def test_state_outlasts_a_failed_check(tmp_path, chip):
    compile_graph(running_sum(), target=chip).save(tmp_path / "m.o")
    program, ones = rowcast.load(tmp_path / "m.o"), {"x": np.ones(5, np.float32)}
    program.run(ones)
    with pytest.raises(rowcast.TrapError, match=r"negative.*guard"):
        program.run({"x": -ones["x"]})
    assert program.run(ones).outputs["y"].tolist() == [2, 3, 4, 5, 6]
    program.reset()
    assert program.state()["total"].tolist() == [0, 1, 2, 3, 4]


@on_each_chip
def test_results_overwrite_what_their_kernels_have_read(tmp_path, chip):
    inputs = {"c0": normal(1, 1, 40, 20)}
    weights = {f"w{at}": normal(8, 8 if at else 1, 3, 3, scale=0.2, seed=at) for at in range(3)}
    nodes = [node("Conv", f"c{at} w{at}", f"c{at + 1}", pads=[1] * 4) for at in range(3)]
    path = save_model(tmp_path, [*nodes, node("GlobalMaxPool", "c3", "y")], inputs, weights)
    program = rowcast.compile(path, target=chip)
    assert_close(program.run(inputs).outputs, oracle(path, inputs))
    assert program.description.workspace_bytes < 1.6 * (42 * 22 * 8 * 4)


@pytest.mark.parametrize(
    ("chip", "most"), [("cortex-m55", 700_000), ("cortex-m4", 4_000_000), ("hexagon", 35_000)]
)
def test_int8_from_a_float_model(tmp_path, chip, most):
    path, inputs, notes = save_example("speech", tmp_path), {"mfcc": normal(1, 1, 49, 10)}, []
    options = {"precision": "int8", "calibration": [inputs], "note": notes.append}
    result = rowcast.compile(path, target=chip, **options).run(inputs)
    assert_close(result.outputs, oracle(path, inputs), tolerance=0.05)
    assert result.instructions < most
    assert not [note for note in notes if "scalar unit" in note and "wise" in note]


@on_each_chip
@pytest.mark.parametrize("seed", range(4))
def test_random_graphs(chip, seed):
    configuration = draw_configuration(seed, [chip])
    sample = generate_for(seed, configuration, largest=300)
    assert judge(sample, configuration) is None, sample.describe()


@pytest.mark.sweep
@on_each_chip
@pytest.mark.parametrize("folder", ["cases/operators", "cases/quantised", "models/quantised"])
def test_third_party_models(shared, chip, folder):
    for file in sorted((shared / folder).glob("*/case.json")):
        workload = read_case(file.parent).workload
        workload.check(workload.compile(target=chip).run(workload.inputs).outputs)


@on_each_chip
@pytest.mark.parametrize("is_constant", [False, True])
def test_nan_beside_a_number_that_all_lanes_share(chip, is_constant):
    """LLVM swaps the operands of such a comparison, and Helium's are not symmetric in NaN."""
    x, c = np.float32([np.nan, 1, 2.1, 3] * 4), np.float32(2.1)
    compare = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
    with b.Graph() as graph:
        given, expected = graph.input("x", x.shape), {}
        other = b.constant(c) if is_constant else graph.input("c", ())
        for name, function in compare.items():
            graph.output(name, function(given, other))
            graph.output(f"not {name}", b.where(function(other, given), 5, given))
            expected |= {name: function(x, c), f"not {name}": np.where(function(c, x), 5, x)}
        for name in ("maximum", "minimum"):
            graph.output(name, getattr(b, name)(other, given))
            graph.output(f"{name}'", getattr(b, name)(-given, other))
            expected |= {name: getattr(np, name)(c, x), f"{name}'": getattr(np, name)(-x, c)}
        graph.output("isnan", b.isnan(given))
        graph.output("largest", given.reshape(2, 8).max(1))
        expected |= {"isnan": np.isnan(x), "largest": np.float32([np.nan] * 2)}
    inputs = {"x": x} if is_constant else {"x": x, "c": c}
    outputs = compile_graph(graph, target=chip).run(inputs).outputs
    assert not [k for k in expected if not np.array_equal(outputs[k], expected[k], True)]


@pytest.mark.parametrize("chip", ["hexagon"])
@pytest.mark.parametrize(
    "tail",
    [
        [node("Add", "p mask", "m"), node("Softmax", "m", "y")],
        [node("Min", "p huge", "y")],
        [node("ReduceL2", "p", "y")],
    ],
    ids=lambda tail: tail[0].op_type,
)
def test_fixed_point_keeps_its_bits(tmp_path, chip, tail):
    inputs, mask = {"x": normal(32, 512)}, np.triu(np.full((32, 32), -1e9, np.float32), 1)
    weights = {"w": normal(512, 32) / 20, "mask": mask, "huge": np.float32(1e9)}
    path = save_model(tmp_path, [node("MatMul", "x w", "p"), *tail], inputs, weights)
    program = rowcast.compile(path, target=chip, precision="int8", calibration=[inputs])
    assert_close(program.run(inputs).outputs, oracle(path, inputs), 0.03)
