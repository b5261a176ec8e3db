"""Inputs, outputs, cuts, state, float64 and refusals."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from rowcast.dialects.evaluate import Evaluator, evaluate
from rowcast.dialects.ports import read_ports
from rowcast.support.errors import ModelError, UnsupportedError
from tests.onnx.support import check, floats, ints, load, one_node
from tests.support.onnx_models import make_model, node, normal

X = {"x": normal(2, 3)}
CHAIN = [
    node("MatMul", "x w", "hidden"),
    node("Relu", "hidden", "active"),
    node("Neg", "active", "y"),
]
WEIGHTS = {"w": normal(3, 40)}


def ports_of(module):
    ports = read_ports(module)
    return [
        [(port.name, port.type.shape) for port in side] for side in (ports.inputs, ports.outputs)
    ]


def test_cuts(tmp_path):
    module = load(tmp_path, make_model(CHAIN, X, WEIGHTS), inputs=["hidden"], outputs=["active"])
    assert ports_of(module) == [[("hidden", (2, 40))], [("active", (2, 40))]]
    hidden = normal(2, 40)
    np.testing.assert_array_equal(evaluate(module, {"hidden": hidden})["active"], hidden.clip(0))


def test_a_cut_gets_round_an_unknown_operator(tmp_path):
    model = make_model(CHAIN, X, WEIGHTS)
    model.graph.node[0].op_type = "Mystery"
    model.graph.ClearField("value_info")
    with pytest.raises(ModelError, match="--shape hidden="):
        load(tmp_path, model, inputs=["hidden"])
    module = load(tmp_path, model, inputs=["hidden"], shapes={"hidden": (2, 40)})
    assert ports_of(module)[0] == [("hidden", (2, 40))]


def test_an_unknown_cut_shows_the_names(tmp_path):
    with pytest.raises(ModelError, match=r"--output-at.*'activ'.*'active'"):
        load(tmp_path, make_model(CHAIN, X, WEIGHTS), outputs=["activ"])


def test_an_initializer_listed_as_an_input_is_a_weight_until_it_is_named(tmp_path):
    model = make_model(CHAIN, X | WEIGHTS, WEIGHTS)
    assert ports_of(load(tmp_path, model))[0] == [("x", (2, 3))]
    assert not evaluate(load(tmp_path, model, constants={"w": 0}), X)["y"].any()
    assert ("w", (3, 40)) in ports_of(load(tmp_path, model, inputs=["w"]))[0]


def test_nodes_may_come_in_any_order(tmp_path):
    model = make_model(CHAIN, X, WEIGHTS)
    model.graph.node.reverse()
    check(tmp_path, model, X)


def test_sparse_weights(tmp_path):
    model = make_model([node("Add", "x w", "y")], X, {"w": normal(2, 3)})
    model.graph.ClearField("initializer")
    values, indices = (
        numpy_helper.from_array(floats(5, 7), "w"),
        numpy_helper.from_array(ints(1, 5)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    want = X["x"] + floats([0, 5, 0], [0, 0, 7])
    np.testing.assert_array_equal(evaluate(load(tmp_path, model), X)["y"], want)


def test_state_lasts_from_call_to_call(tmp_path):
    nodes = [node("Add", "x total", "new_total"), node("Neg", "new_total", "y")]
    model = make_model(nodes, X | {"total": X["x"]}, outputs=["y", "new_total"])
    module = load(tmp_path, model, state={"total": "new_total"}, constants={"total": 1})
    assert ports_of(module) == [[("x", (2, 3))], [("y", (2, 3))]]
    evaluator = Evaluator(module)
    evaluator.run(X)
    np.testing.assert_allclose(evaluator.run(X)["y"], -1 - 2 * X["x"], atol=1e-6)


def test_state_of_another_shape_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"--state x=y.*\[2, 3\].*\[2, 40\]"):
        load(tmp_path, make_model(CHAIN, X, WEIGHTS), state={"x": "y"})


def test_all_refusals_come_at_once(tmp_path):
    nodes = [
        node("Bernoulli", "x", "a", name="find"),
        node("StringConcat", "a a", "b", name="noise"),
        node("Mystery", "b", "c", name="custom", domain="org.example"),
        node("Reshape", "x shape", "d", name="fold"),
        node("Multinomial", "x", "unused", name="dead"),
    ]
    model = make_model(nodes[:2], X | {"shape": ints(3, 2)})
    model.graph.node.extend(nodes[2:])
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, "cd"))
    model.graph.input.append(helper.make_tensor_value_info("text", TensorProto.STRING, [1]))
    with pytest.raises(UnsupportedError) as refusal:
        load(tmp_path, model)
    lines = str(refusal.value).splitlines()
    assert [line.split(":")[0].strip() for line in lines[1:-1]] == [
        "'text'", "'find'", "'noise'", "'custom'", "'fold'",
    ]  # fmt: skip
    assert "--const" in lines[-2]


def test_a_norm_keeps_the_type_float64(tmp_path):
    model, inputs = one_node("RMSNormalization", np.float64(X["x"]), np.ones(3), opset=23)
    assert evaluate(load(tmp_path, model), inputs)["out0"].dtype == np.float64
