"""The fields of the file: packed types, signatures, names, and what is refused by name."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from rowcast.support.errors import ModelError, RowcastError, UnsupportedError
from tests.tensorflow.running import assert_same, both_ways, evaluated, normal
from tests.tflite.flatbuffer import Operator, Subgraph, Tensor, weight, write_model
from tests.tflite.test_float import X, Y, assert_matches, op, w

SMALL = np.random.default_rng(0).integers(-2, 2, (3, 64)).astype(np.int8)
BLOCK_SCALES = np.float16([[0.5, 2], [1, 0.25], [3, 0.125]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.tflite"


@pytest.mark.parametrize(
    ("kind", "values"), [("INT2", SMALL), ("INT4", SMALL * 4), ("UINT4", np.uint8(SMALL + 2) * 5)]
)
def test_packed_weights(path, litert, kind, values):
    write_model(path, op("DEQUANTIZE", [weight(values[:, :3], 0.5, kind=kind)], (3, 3)))
    assert_matches(evaluated(path), litert(path), {})


@both_ways
@pytest.mark.parametrize(("kind", "dtype"), [("INT4", np.int8), ("UINT4", np.uint8)])
def test_quantising_to_four_bits(path, litert, load, kind, dtype):
    packed = Tensor(np.zeros((4, 6), dtype), 0.25, 1, kind=kind)
    inputs = write_model(path, Operator("QUANTIZE", [X], [packed]), op("DEQUANTIZE", [packed]))
    assert_matches(load(path), litert(path), inputs)


@both_ways
@pytest.mark.parametrize("kind", ["INT2", "INT4"])
def test_a_blockwise_embedding(path, litert, load, kind):
    table = weight(SMALL, kind=kind, blocks=weight(BLOCK_SCALES))
    inputs = write_model(path, op("EMBEDDING_LOOKUP", [Tensor(np.int32([2, 0])), table], (2, 64)))
    assert_matches(load(path), litert(path), inputs)


def dense(weights, **options):
    return op("FULLY_CONNECTED", [X, weights, None], table="FullyConnected", **options)


# fmt: off
REFUSED = {
    "the option quant_spec": dense(w(6, 6), quant_spec=np.uint8([1])),
    "shuffled weights": dense(w(6, 6), weights_format=1),
    "external buffer": dense(Tensor(normal(6, 6), is_variable=True, fields={"external_buffer": 7})),
    "tensors of bfloat16": dense(weight(np.zeros((6, 6), np.uint16), kind="BFLOAT16")),
    "scale that is negative": dense(weight(np.ones((6, 6), np.int8), -1.0)),
    "quantized_dimension": dense(weight(np.ones((6, 6), np.int8), [1.0, 2.0], axis=5)),
    "the option fused_activation_function":
        op("MAXIMUM", [X, Y], table="Add", fused_activation_function=1),
    "fused activation TANH": op("ADD", [X, Y], table="Add", fused_activation_function=4),
    "kernel_type BASIC":
        op("LSTM", [X, Y, w(24, 12), w(24), Y], table="LSTM", count=4, kernel_type=1),
    "NEG with blockwise": op("NEG", [weight(SMALL, blocks=weight(BLOCK_SCALES))]),
    "NEG with a result of int4":
        Operator("NEG", [weight(SMALL, kind="INT4")], [Tensor(SMALL, kind="INT4")]),
    r"operands: float32\[4, 6\]$": op("CONV_2D", [X], table="Conv2D"),
}
# fmt: on


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_not_understood_is_refused_by_name(path, reason):
    write_model(path, REFUSED[reason])
    with pytest.raises(UnsupportedError, match=rf"'t\d': .*{reason}"):
        evaluated(path)


def test_an_option_newer_than_the_schema_is_refused(path, monkeypatch):
    def start_with_one_more(builder):
        builder.StartObject(2)
        builder.PrependInt32Slot(1, 5, 0)

    with monkeypatch.context() as patch:
        patch.setattr(schema, "MulOptionsStart", start_with_one_more)
        write_model(path, op("MUL", [X, Y], table="Mul"))
    with pytest.raises(UnsupportedError, match="number 1 of MulOptions"):
        evaluated(path)


def write_signatures(path, second):
    sine = op("SIN", [X])
    called = [Subgraph([sine], [X], sine.outputs, second)]
    return write_model(path, op("NEG", [X]), called=called, signature="negate")


@pytest.mark.parametrize(("signature", "function"), [(None, np.sin), ("negate", np.negative)])
def test_the_default_signature_is_serving_default(path, litert, signature, function):
    inputs = write_signatures(path, "serving_default")
    for load in (evaluated, litert):
        assert_same(load(path, signature=signature)(inputs)["t1"], function(X.data))


def test_several_signatures_without_a_default_need_a_choice(path):
    write_signatures(path, "sine")
    with pytest.raises(ModelError, match="--signature: negate, sine"):
        evaluated(path)


def write_chain(path, name):
    """Three tensors of one name."""
    x, y, z = (Tensor(X.data, fields={"name": name}) for _ in range(3))
    write_model(path, Operator("NEG", [x], [y]), Operator("SIN", [y], [z]))


@pytest.mark.parametrize(("name", "cut"), [("", "#1"), ("", "NEG#1"), ("x", "x#1"), ("x", "#1")])
def test_a_cut_at_a_tensor_s_index(path, name, cut):
    write_chain(path, name)
    (got,) = evaluated(path, outputs=[cut])({name or "#0": X.data}).values()
    assert_same(got, -X.data)
    (got,) = evaluated(path, inputs=[cut])({name or "#1": X.data}).values()
    assert_same(got, np.sin(X.data))


def test_a_cut_at_an_ambiguous_name_is_refused(path):
    write_chain(path, "x")
    with pytest.raises(RowcastError, match="choose from x#0, x#1, x#2"):
        evaluated(path, outputs=["x"])
