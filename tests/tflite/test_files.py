"""Whole files: trained models, the converter's output, cuts, refusals and damage."""

import json
import subprocess
import sys

import numpy as np
import pytest

import rowcast
from rowcast.dialects.ports import read_ports
from rowcast.dialects.read import walk
from rowcast.frontends import ImportRequest, import_model
from rowcast.support.errors import LimitError
from tests.tensorflow.running import assert_same, both_ways, evaluated, normal
from tests.tflite import test_deployed, test_float, test_quantised, test_signal
from tests.tflite.flatbuffer import Tensor, ints, weight, write_model
from tests.tflite.test_float import X, assert_matches, op, w


@both_ways
@pytest.mark.parametrize(
    "case", ["anomaly-autoencoder", "keyword-spotting", "micro-speech", "resnet8"]
)
def test_trained_models_are_bit_exact(shared, load, case):
    folder = shared / "models/tflite" / f"{case}-int8"
    settings = json.loads((folder / "case.json").read_text())
    run = load(folder / settings["model"], **settings["options"])
    got = run(dict(np.load(folder / "inputs.npz")))
    for name, want in np.load(folder / "expected.npz").items():
        np.testing.assert_array_equal(got[name], want, strict=True)


def test_tensorflow_is_not_imported(tmp_path):
    write_model(tmp_path / "m.tflite", op("TANH", [X]))
    script = (
        "import sys; from rowcast.frontends import import_model; import_model(sys.argv[1]);"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "m.tflite"], check=True)


def test_obstacles_are_listed_together_and_can_be_cut_off(tmp_path):
    first = op("AudioMicrofrontend", [X])
    middle = op("NEG", first.outputs)
    write_model(
        tmp_path / "m.tflite", first, middle, op("MULTINOMIAL", middle.outputs, dtype=np.int64)
    )
    with pytest.raises(rowcast.RowcastError) as refusal:
        evaluated(tmp_path / "m.tflite")
    refusal.match("'t1': custom:AudioMicrofrontend is not")
    refusal.match("'t3': MULTINOMIAL is not")
    run = evaluated(tmp_path / "m.tflite", inputs=["t1"], outputs=["t2"])
    assert_same(run({"t1": X.data})["t2"], -X.data)


@both_ways
def test_explicit_state(tmp_path, load):
    add = op("ADD", [X, test_float.Y])
    write_model(tmp_path / "m.tflite", add, op("NEG", add.outputs))
    run = load(tmp_path / "m.tflite", outputs=["t2", "t3"], state={"t1": "t2"})
    for step in (1, 2, 3):
        assert_same(run({"t0": X.data})["t3"], -X.data * step)


def test_an_index_out_of_range_stops_the_program(tmp_path):
    write_model(tmp_path / "m.tflite", op("GATHER", [w(3, 4), test_float.PICKS], (3, 2, 4)))
    with pytest.raises(rowcast.RowcastError, match="out of range"):
        evaluated(tmp_path / "m.tflite")({"t1": test_float.PICKS.data + 1})


@pytest.mark.parametrize(("start", "size"), [(3, 2), (-1, 1), (0, 5), (1, 4), (0, -2)])
@pytest.mark.parametrize("is_weight", [False, True])
def test_a_slice_past_an_end_is_an_error(tmp_path, start, size, is_weight):
    starts = Tensor(np.int32([start, 0]), is_weight=is_weight)
    inputs = write_model(tmp_path / "m.tflite", op("SLICE", [X, starts, ints(size, 6)]))
    with pytest.raises(rowcast.RowcastError, match="out of range"):
        evaluated(tmp_path / "m.tflite")(inputs)


LARGE = Tensor(np.int64([2**30, 2**30, 2**30]))


@pytest.mark.parametrize(
    "operator",
    [
        op("ADD", [LARGE, LARGE], (3,), "Add", np.int64),
        op("MUL", [LARGE, LARGE], (3,), "Mul", np.int64),
        op("SUM", [LARGE, ints([0])], (), "Reducer", np.int64),
        op("MEAN", [LARGE, ints([0])], (), "Reducer", np.int64),
        op("CUMSUM", [LARGE, ints(0)], (3,), "Cumsum", np.int64),
        op("SCATTER_ND", [ints([0], [0], [0]), LARGE, ints([1])], (1,), dtype=np.int64),
        op("CAST", [Tensor(np.float32([3e9]))], (1,), dtype=np.int64),
    ],
    ids=lambda operator: operator.name,
)
def test_int64_results_go_beyond_32_bits(tmp_path, litert, operator):
    path = tmp_path / "m.tflite"
    inputs = write_model(path, operator)
    assert_matches(evaluated(path), litert(path), inputs)


@pytest.mark.parametrize(
    "operator",
    [
        op("FILL", [ints(10**6, 10**6), w()]),
        op("TILE", [w(4, 6), ints(10**6, 10**6)]),
        op("BROADCAST_TO", [w(1), ints(10**6, 10**6)]),
        op("RANGE", [weight(np.int64(bound)) for bound in (0, 10**12, 1)], dtype=np.int64),
        op("PAD", [X, ints([0, 10**6], [0, 10**6])]),
        op("RESIZE_BILINEAR", [w(1, 1, 1, 1), ints(1, 2**28)]),
        op("RFFT2D", [X, ints(10**6, 10**6)], dtype=np.complex64),
    ],
    ids=lambda operator: operator.name,
)
def test_a_huge_tensor_in_a_small_file_is_refused(tmp_path, operator):
    write_model(tmp_path / "m.tflite", operator, op("CAST", operator.outputs))
    with pytest.raises(LimitError, match="limit"):
        evaluated(tmp_path / "m.tflite")


@pytest.mark.parametrize("trials", [2, pytest.param(150, marks=pytest.mark.sweep)])
def test_damage_gives_an_error_or_a_sound_module(tmp_path, trials):
    rng, path, refused = np.random.default_rng(trials), tmp_path / "m.tflite", 0
    quantised = [make(test_quantised.Draw(np.int8, 1)) for make in test_quantised.EXACT.values()]
    for operator in [*test_float.CASES, *quantised, *test_signal.CASES[::2], *test_deployed.CASES]:
        write_model(path, operator)
        content = path.read_bytes()
        for trial in range(trials):
            damaged = bytearray(content if trial % 6 else content[: rng.integers(9, len(content))])
            for place in rng.integers(0, len(damaged), 1 + trial % 3):
                damaged[place] = rng.choice([0, 1, 2, 127, 128, 255, rng.integers(256)])
            path.write_bytes(damaged)
            try:
                evaluated(path)
            except rowcast.RowcastError:
                refused += 1
    assert refused > 20 * trials


def converted(tf, folder, model, quantise=None):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if quantise:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if quantise == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if quantise in ("int8", "int16"):
        shape = model.input_shape
        converter.representative_dataset = lambda: ([normal(*shape, seed=n)] for n in range(8))
    if quantise == "int16":
        ops = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [ops]
    (folder / "m.tflite").write_bytes(converter.convert())
    return folder / "m.tflite"


def mobile_block(layers, x):
    x = layers.Conv1D(48, 3, padding="same", activation="relu6")(x)
    x = x * layers.Dense(48, "sigmoid")(layers.GlobalAveragePooling1D(keepdims=True)(x))
    x = layers.Concatenate()([x, layers.DepthwiseConv1D(3, 1, "same", dilation_rate=2)(x)])
    return layers.Dense(20)(layers.Flatten()(layers.MaxPooling1D()(x)))


NETWORKS = {
    "mobile": mobile_block,
    "attention": lambda layers, x: layers.LayerNormalization()(
        layers.MultiHeadAttention(2, 4)(x, x)
    ),
    "lstm": lambda layers, x: layers.LSTM(5, return_sequences=True)(x),
    "gru": lambda layers, x: layers.GRU(5, return_sequences=True)(x),
    "last gru": lambda layers, x: layers.GRU(5)(x),
    "stateful": lambda layers, x: layers.SimpleRNN(5, stateful=True, unroll=True)(x),
}


@pytest.mark.sweep
@both_ways
@pytest.mark.parametrize(
    ("network", "quantise", "tolerance"),
    [
        *((network, None, 2e-5) for network in NETWORKS),
        ("mobile", "fp16", 2e-5),
        ("mobile", "weights", 2e-2),
        ("mobile", "int8", 0),
        ("mobile", "int16", 2e-3),
        ("attention", "int8", 2e-2),
        ("lstm", "int8", 3e-2),
    ],
)
def test_converted(tf, tf_keras, litert, tmp_path, load, network, quantise, tolerance):
    tf_keras.utils.set_random_seed(0)
    x = tf_keras.Input((6, 8), batch_size=1)
    model = tf_keras.Model(x, NETWORKS[network](tf_keras.layers, x))
    path = converted(tf, tmp_path, model, quantise)
    module = import_model(path, ImportRequest())
    has_loop = any(op.name.startswith("scf.") for op in walk(module))
    assert has_loop == ("gru" in network or "lstm" in network)
    (port,) = read_ports(module).inputs
    assert_matches(load(path), litert(path), {port.name: normal(1, 6, 8, seed=9)}, tolerance)
