"""IF, WHILE and variables, against LiteRT."""

import numpy as np
import pytest

import rowcast
from rowcast.frontends.tflite import interpreter
from rowcast.support.errors import LimitError, UnsupportedError
from tests.tensorflow.running import assert_same, both_ways, evaluated, simulated
from tests.tflite.flatbuffer import Operator, Subgraph, Tensor, ints, weight, write_model
from tests.tflite.test_float import X, Y, assert_matches, op, state, w

FLAG = Tensor(np.array([True]))


def branch(flag, operands, then, otherwise, count=1):
    indices = {"then_subgraph_index": then, "else_subgraph_index": otherwise}
    return op("IF", [flag, *operands], table="If", count=count, **indices)


def loop(operands, condition, body):
    results = [Tensor(x.data) for x in operands]
    indices = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    return Operator("WHILE", operands, results, "While", indices)


def giving(operator, *inputs):
    return Subgraph([operator], list(inputs), operator.outputs)


@pytest.mark.parametrize("load", [evaluated, simulated])
def test_if(tmp_path, litert, load):
    path, product, negated = tmp_path / "m.tflite", op("MUL", [X, Y], table="Mul"), op("NEG", [Y])
    then = Subgraph([product, negated], [X, Y], product.outputs + negated.outputs)
    otherwise = Subgraph([], [X, Y], [Y, X])
    inputs = write_model(path, branch(FLAG, [X, Y], 1, 2, count=2), called=[then, otherwise])
    run, reference = load(path), litert(path)
    for flag in (True, False):
        assert_matches(run, reference, inputs | {"t0": np.array([flag])})


@pytest.mark.parametrize("flag", [True, False])
def test_if_on_a_constant(tmp_path, litert, flag):
    path, called = tmp_path / "m.tflite", [giving(op(name, [X]), X) for name in ("NEG", "ABS")]
    inputs = write_model(path, branch(weight([flag]), [X], 1, 2), called=called)
    assert_matches(evaluated(path), litert(path), inputs)


@both_ways
def test_a_branch_in_a_loop(tmp_path, litert, load):
    count = Tensor(np.array(0, np.int32))
    following = op("ADD", [count, ints(1)], (), "Add", np.int32)
    is_early = op("LESS", [count, ints(2)], (), dtype=np.bool_)
    chosen = branch(*is_early.outputs, [X], 3, 4)
    called = [
        giving(op("LESS", [count, ints(5)], (), dtype=np.bool_), count, X),
        Subgraph([following, is_early, chosen], [count, X], following.outputs + chosen.outputs),
        *(giving(op(name, [X]), X) for name in ("SIN", "NEG")),
    ]
    path = tmp_path / "m.tflite"
    inputs = write_model(path, loop([count, X], 1, 2), called=called)
    assert_matches(load(path), litert(path), inputs)


HANDLE = Tensor(np.zeros((), np.int32), kind="RESOURCE")
FIND = Operator("VAR_HANDLE", [], [HANDLE], "VarHandle", {"shared_name": "total"})
INITIALISER = Subgraph([FIND, Operator("ASSIGN_VARIABLE", [HANDLE, w(4, 6)], [])], [], [])
INITIALISE = Operator("CALL_ONCE", [], [], "CallOnce", {"init_subgraph_index": 1})


def accumulating(x):
    """The operators of `total += x`."""
    before = op("READ_VARIABLE", [HANDLE])
    after = op("ADD", [*before.outputs, x], table="Add")
    return [FIND, before, after, Operator("ASSIGN_VARIABLE", [HANDLE, *after.outputs], [])]


@both_ways
@pytest.mark.parametrize("branches", [(2, 3), (3, 2)])
def test_a_branch_assigns_a_variable_even_if_its_results_are_unused(
    tmp_path, litert, load, branches
):
    path, read = tmp_path / "m.tflite", op("READ_VARIABLE", [HANDLE])
    called = [INITIALISER, Subgraph(accumulating(X), [X], [X]), Subgraph([], [X], [X])]
    operators = INITIALISE, branch(FLAG, [X], *branches), FIND, read
    inputs = write_model(path, *operators, called=called)
    run, reference = load(path), litert(path)
    for flag in (False, True, False):
        assert_matches(run, reference, inputs | {"t0": np.array([flag])})


@both_ways
@pytest.mark.parametrize("trips", [0, 3])
def test_a_loop_assigns_a_variable(tmp_path, litert, load, trips):
    count = Tensor(np.array(0, np.int32))
    following = op("ADD", [count, ints(1)], (), "Add", np.int32)
    called = [
        INITIALISER,
        giving(op("LESS", [count, ints(trips)], (), dtype=np.bool_), count, X),
        Subgraph([following, *accumulating(X)], [count, X], [*following.outputs, X]),
    ]
    operators = INITIALISE, loop([count, X], 2, 3), FIND, op("READ_VARIABLE", [HANDLE])
    inputs = write_model(tmp_path / "m.tflite", *operators, called=called)
    assert_matches(load(tmp_path / "m.tflite"), litert(tmp_path / "m.tflite"), inputs)


def test_a_fused_recurrent_layer_in_a_branch_is_refused(tmp_path):
    layer = giving(op("RNN", [X, w(6, 6), w(6, 6), w(6), state(4, 6)], table="RNN"), X)
    write_model(tmp_path / "m.tflite", branch(FLAG, [X], 1, 1), called=[layer])
    with pytest.raises(UnsupportedError, match="'t5': a fused recurrent layer inside"):
        evaluated(tmp_path / "m.tflite")


@pytest.mark.parametrize(
    ("cut", "fed"), [({"outputs": ["t7"]}, {"t0": X.data}), ({"inputs": ["t1"]}, {"t1": -X.data})]
)
def test_a_cut_keeps_the_assignments_that_it_reads(tmp_path, cut, fed):
    first = op("NEG", [X])
    find, before, *update = accumulating(*first.outputs)
    operators = first, find, before, *update, op("ABS", [Y]), op("NEG", before.outputs)
    write_model(tmp_path / "m.tflite", *operators)
    run = evaluated(tmp_path / "m.tflite", **cut)
    for calls in range(3):
        np.testing.assert_allclose(*run(fed).values(), calls * X.data, 1e-6)


def test_a_composite_runs_its_decomposition(tmp_path):
    options = {"name": "odml.sine", "decomposition_subgraph_index": 1}
    operator = Operator("STABLEHLO_COMPOSITE", [X], [Tensor(X.data)], "StableHLOComposite", options)
    inputs = write_model(tmp_path / "m.tflite", operator, called=[giving(op("SIN", [X]), X)])
    assert_same(evaluated(tmp_path / "m.tflite")(inputs)["t1"], np.sin(X.data))


def test_branches_of_different_shapes_are_refused(tmp_path):
    called = [giving(op("NEG", [X]), X), giving(op("TRANSPOSE", [X, ints(1, 0)], (6, 4)), X)]
    write_model(tmp_path / "m.tflite", branch(FLAG, [X], 1, 2), called=called)
    with pytest.raises(rowcast.RowcastError, match="branch"):
        evaluated(tmp_path / "m.tflite")


def test_a_loop_that_is_its_own_body_is_refused(tmp_path):
    write_model(tmp_path / "m.tflite", loop([FLAG], 1, 0), called=[Subgraph([], [FLAG], [FLAG])])
    with pytest.raises(LimitError, match="calls itself"):
        evaluated(tmp_path / "m.tflite")


def test_branches_that_multiply_are_refused_before_they_are_built(tmp_path):
    levels = [giving(branch(FLAG, [FLAG, X], n, n), FLAG, X) for n in range(2, 30)]
    called = [*levels, Subgraph([], [FLAG, X], [X])]
    write_model(tmp_path / "m.tflite", branch(FLAG, [FLAG, X], 1, 1), called=called)
    with pytest.raises(LimitError, match="operators; the limit"):
        evaluated(tmp_path / "m.tflite")


def test_unrolled_loops_count_towards_the_limit_on_operators(tmp_path, monkeypatch):
    count = Tensor(np.array(0, np.int32))
    following = op("ADD", [count, ints(1)], (), "Add", np.int32)
    longer = op("CONCATENATION", [X, w(1, 6)], (5, 6), "Concatenation")
    called = [
        giving(op("LESS", [count, ints(20)], (), dtype=np.bool_), count, X),
        Subgraph([following, longer], [count, X], following.outputs + longer.outputs),
    ]
    inputs = write_model(tmp_path / "m.tflite", loop([ints(0), X], 1, 2), called=called)
    grown = evaluated(tmp_path / "m.tflite")(inputs)["t3"]
    np.testing.assert_array_equal(grown, np.concatenate([X.data, *[w(1, 6).data] * 20]))
    monkeypatch.setattr(interpreter, "MAX_NODES", 50)
    with pytest.raises(LimitError, match="unrolls to more than"):
        evaluated(tmp_path / "m.tflite")
