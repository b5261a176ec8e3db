"""Open dimensions, bounded: from TensorFlow's own files and from TFLite's, at several sizes."""

import numpy as np
import pytest

import rowcast
from tests.support.onnx_models import normal

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("tf_keras")
layers = keras.layers


def attention(x):
    mixed = layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True)
    return layers.Dense(3)(layers.LayerNormalization()(x + mixed))


def filters(x):
    x = layers.Conv1D(8, 4, strides=2, padding="same", activation="relu")(x)
    x = layers.AveragePooling1D(3, 2, "same")(layers.Conv1D(8, 3, padding="causal")(x))
    return layers.MaxPooling1D(2, padding="same")(layers.SeparableConv1D(5, 3, padding="same")(x))


NETWORKS = {
    "attention": attention,
    "filters": filters,
    "dilated": layers.Conv1D(4, 3, dilation_rate=2, padding="causal"),
    "pooled": lambda x: layers.GlobalAveragePooling1D()(layers.Softmax(1)(layers.Dense(4)(x)) * 9),
    "upsampled": lambda x: layers.Conv1DTranspose(2, 4, 2, "same")(layers.UpSampling1D(2)(x)),
    "resized": lambda x: layers.UpSampling2D((3, 2), interpolation="bilinear")(x[..., None]),
    "lstm": layers.Bidirectional(layers.LSTM(5, return_sequences=True)),
    "gru": layers.GRU(5),
}


@pytest.mark.parametrize("suffix", [".h5", ".tflite"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_size_gives_tensorflows_result(name, suffix, tmp_path):
    keras.utils.set_random_seed(0)
    x = keras.Input((None, 6), batch_size=1, name="x")
    model, path = keras.Model(x, NETWORKS[name](x)), tmp_path / f"model{suffix}"
    if suffix == ".h5":
        model.save(path)
    else:
        path.write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    program = rowcast.compile(path, target="cpu", dims={"time": (1, 40)}, versions=2)
    (port,) = program.signature.inputs
    for size in (1, 2, 7, 16, 33, 40):
        program.reset()  # LiteRT's fused LSTM keeps its state.
        given = normal(1, size, 6)
        (got,) = program.run({port.name: given}).outputs.values()
        np.testing.assert_allclose(got, model(given).numpy(), atol=2e-5, strict=True)


def test_the_checks_that_the_converter_drops_are_named(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None])], autograph=False)
    def checked(x):
        tf.debugging.assert_positive(x, name="positive")
        return tf.debugging.check_numerics(tf.math.log(x), "bad", name="finite")

    tf.saved_model.save(tf.Module(), str(tmp_path), checked)
    notes = []
    program = rowcast.compile(tmp_path, target="cpu", shapes={"x": [(1, 4)]}, note=notes.append)
    (got,) = program.run({"x": np.float32([1, 2])}).outputs.values()
    np.testing.assert_allclose(got, np.log([1, 2]), atol=1e-6)
    (note,) = (note for note in notes if "checks are left out" in note)
    assert "'positive/" in note
    assert "'finite'" in note


def test_a_stateful_model_is_refused_with_its_cause(tmp_path):
    x = keras.Input((None, 6), batch_size=1, name="x")
    keras.Model(x, layers.GRU(2, stateful=True, name="memory")(x)).save(path := tmp_path / "m.h5")
    with pytest.raises(rowcast.RowcastError, match=r"state in variables, assigned at 'memory'"):
        rowcast.compile(path, target="cpu", dims={"time": (1, 4)})
