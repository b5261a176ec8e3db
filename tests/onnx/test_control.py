"""If, Loop, Scan, sequences and functions."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper

from rowcast.dialects import read
from rowcast.passes.graph import CLEAN_UP
from rowcast.passes.manager import PassRunner
from rowcast.support.errors import LimitError, ModelError, UnsupportedError
from tests.graph.support import SETTINGS
from tests.onnx.support import check, floats, ints, load, ops_named, subgraph
from tests.support.onnx_models import check_model, make_model, node, normal

X = {"x": normal(4, 3)}
LOOP_INPUTS = {"i": np.int64(0), "going": np.True_, "h": X["x"]}
KEEP_GOING = node("Identity", "going", "still")


def branching(otherwise):
    then = subgraph([node("Relu", "x", "a")], {}, "a")
    return [node("If", "flag", "y", then_branch=then, else_branch=subgraph([otherwise], {}, "b"))]


@pytest.mark.parametrize("flag", [np.True_, np.False_])
def test_if(tmp_path, flag):
    inputs = X | {"flag": np.array(flag)}
    module = check(tmp_path, make_model(branching(node("Neg", "x", "b")), inputs), inputs)
    assert len(ops_named(module, "scf.if")) == 1


def test_a_pinned_condition_leaves_the_other_branch_unread(tmp_path):
    model = make_model(branching(node("RandomNormalLike", "x", "b")), X | {"flag": np.True_})
    assert not ops_named(load(tmp_path, model, constants={"flag": True}), "scf.if")
    with pytest.raises(UnsupportedError, match="random"):
        load(tmp_path, model)


def test_branches_of_different_shapes_are_refused(tmp_path):
    model = make_model(branching(node("Transpose", "x", "b")), X | {"flag": np.True_})
    with pytest.raises(UnsupportedError, match=r"different shapes.*--const"):
        load(tmp_path, model)


def looping(nodes, outputs, weights, inputs=X, results="y"):
    loop = node("Loop", "n start x", results, body=subgraph(nodes, LOOP_INPUTS, outputs))
    return make_model([loop], inputs, {"start": np.True_} | weights)


@pytest.mark.parametrize("trips", [1, 3, 5000])
def test_a_counted_loop_is_not_unrolled(tmp_path, trips):
    nodes = [KEEP_GOING, node("Sin", "h", "next"), node("Identity", "i", "row")]
    model = looping(nodes, "still next row", {"n": np.int64(trips)}, results="y rows")
    assert len(ops_named(check(tmp_path, model, X, 1e-3), "dsp.sine")) == 1


@pytest.mark.parametrize(("trips", "checks"), [(4, 0), (5, 1)])
def test_indexing_by_the_counter_is_checked_only_if_it_can_fail(tmp_path, trips, checks):
    nodes = [KEEP_GOING, node("Gather", "x i", "row"), node("Add", "h row", "next")]
    model = looping(nodes, "still next", {"n": np.int64(trips)})
    module = load(tmp_path, model) if checks else check(tmp_path, model, X)
    PassRunner(SETTINGS).run(module, CLEAN_UP)
    assert len(ops_named(module, "dsp.check")) == checks
    assert not ops_named(module, "dsp.gather")


def test_a_condition_on_the_counter_gives_a_trip_count(tmp_path):
    nodes = [node("Less", "i six", "still"), node("Sin", "h", "next"), node("Neg", "h", "row")]
    weights = {"n": np.iinfo(np.int64).max, "six": np.int64(6)}
    module = check(tmp_path, looping(nodes, "still next row", weights, results="y rows"), X)
    assert [read.trip_count(loop) for loop in ops_named(module, "scf.for")] == [7]


UNTIL_LARGE = [
    node("Add", "h h", "next"),
    node("ReduceMax", "next", "peak", keepdims=0),
    node("Less", "peak bound", "still"),
]


@pytest.mark.parametrize("limit", [0, 2, 2**40])
def test_a_condition_on_the_data_gives_a_while_loop(tmp_path, limit):
    model = looping(UNTIL_LARGE, "still next", {"n": np.int64(limit), "bound": floats(99)[0]})
    assert len(ops_named(check(tmp_path, model, X), "scf.while")) == (limit > 0)


def test_scan_outputs_are_bounded_by_the_trip_count(tmp_path):
    weights = {"n": np.int64(9), "bound": floats(99)[0]}
    onnx.save(looping(UNTIL_LARGE, "still next peak", weights, results="y peaks"), "loop.onnx")
    check_model(tmp_path / "loop.onnx", X)


def growing(trips):
    nodes = [KEEP_GOING, node("Concat", "h x", "next", axis=0)]
    return looping(nodes, "still next", {"n": np.int64(trips)})


def test_a_loop_that_changes_a_shape_is_unrolled_up_to_a_limit(tmp_path):
    assert not ops_named(check(tmp_path, growing(3), X), "scf.for")
    with pytest.raises(LimitError, match="must be unrolled"):
        load(tmp_path, growing(10**6))


def test_a_loop_that_needs_its_counter_for_a_shape_is_unrolled(tmp_path):
    nodes = [
        KEEP_GOING,
        node("Unsqueeze", "i zero", "end"),
        node("Slice", "x zero end", "head"),
        node("ReduceSum", "head zero", "total"),
        node("Add", "h total", "next"),
    ]
    check(tmp_path, looping(nodes, "still next", {"n": np.int64(4), "zero": ints(0)}), X)


def test_scan_axes_and_directions(tmp_path):
    row = normal(4)
    body = subgraph(
        [node("Add", "h item", "next"), node("Neg", "next", "row")],
        {"h": row, "item": row},
        "next row",
    )
    directions = {"scan_input_directions": [1], "scan_output_directions": [1]}
    axes = {"scan_input_axes": [1], "scan_output_axes": [-1]}
    scan = node("Scan", "h0 x", "y rows", body=body, num_scan_inputs=1, **directions, **axes)
    check(tmp_path, make_model([scan], X, {"h0": row}), X)


def test_sequences(tmp_path):
    nodes = [
        node("SplitToSequence", "x", "rows", keepdims=0),
        node("SequenceAt", "rows last", "row"),
        node("SequenceErase", "rows one", "fewer"),
        node("SequenceInsert", "fewer row one", "more"),
        node("ConcatFromSequence", "more", "y", axis=1, new_axis=1),
    ]
    check(tmp_path, make_model(nodes, X, {"last": np.int64(-1), "one": np.int64(1)}), X)


def test_an_insertion_past_the_end_of_a_sequence_is_refused(tmp_path):
    nodes = [
        node("SequenceConstruct", "x", "one"),
        node("SequenceInsert", "one x far", "two"),
        node("ConcatFromSequence", "two", "y", axis=0),
    ]
    with pytest.raises(ModelError, match="no position 2"):
        load(tmp_path, make_model(nodes, X, {"far": np.int64(2)}))


def function(name, nodes, **keywords):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, **keywords)


def calling(nodes, *functions):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, (4, 3))],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def test_functions_pass_attributes_on_and_have_defaults(tmp_path):
    leak = node("LeakyRelu", "a", "b", name="leak")
    leak.attribute.append(
        AttributeProto(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    )
    inner = function("Leak", [leak], attribute_protos=[helper.make_attribute("slope", 0.5)])
    calls = [
        node("Leak", "x", "t", domain="local", slope=3.0, name="first"),
        node("Leak", "t", "y", domain="local"),
    ]
    module = check(tmp_path, calling(calls, inner), X)
    assert read.layer_of(ops_named(module, "dsp.select")[0]) == "first/leak"


def test_a_function_that_calls_itself_is_refused(tmp_path):
    again = function("Again", [node("Again", "a", "b", domain="local")])
    with pytest.raises(LimitError, match="calls itself"):
        load(tmp_path, calling([node("Again", "x", "y", domain="local")], again))


def test_functions_that_multiply_are_refused_before_they_are_inlined(tmp_path):
    functions = [function("F0", [node("Neg", "a", "b")])]
    for level in range(1, 30):
        calls = [node(f"F{level - 1}", *ends, domain="local") for ends in ("at", "tb")]
        functions.append(function(f"F{level}", calls))
    with pytest.raises(LimitError, match="nodes; the limit"):
        load(tmp_path, calling([node("F29", "x", "y", domain="local")], *functions))
