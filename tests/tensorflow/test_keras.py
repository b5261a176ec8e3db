"""Keras 3 and Keras 2 models, in both file formats, against Keras's own results."""

import json
import zipfile

import numpy as np
import pytest

import rowcast
from rowcast.dialects import read
from rowcast.frontends import ImportRequest, import_model
from rowcast.frontends.frameworks import require
from tests.tensorflow.running import assert_same, both_ways, evaluated, normal

FRAMES = normal(1, 6, 8)


def speech(keras):
    layers = keras.layers
    frames = keras.Input((6, 8), name="frames")
    x = layers.Conv1D(8, 3, padding="causal", dilation_rate=2, name="conv")(frames)
    x = layers.Dropout(0.5)(layers.BatchNormalization(name="norm")(x))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    x = layers.Bidirectional(layers.GRU(4, return_sequences=True), name="gru")(x)
    y, _, cell = layers.LSTM(5, return_state=True, name="lstm")(x)
    return keras.Model(frames, [layers.Dense(3, "softmax", name="scores")(y), cell])


def vision(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((6, 8), name="frames"),
            layers.Reshape((6, 4, 2)),
            layers.SeparableConv2D(4, 3, padding="same", activation="gelu", name="conv"),
            layers.UpSampling2D(interpolation="bilinear"),
            layers.Conv2DTranspose(4, 3, 2),
            layers.GroupNormalization(2),
            layers.GlobalAveragePooling2D(name="pooled"),
            layers.Dense(3, name="scores"),
        ]
    )


def saved(model, path):
    """Gives every weight a value that matters."""
    weights = [w for w in model.weights if "float" in str(w.dtype)]
    for seed, weight in enumerate(weights):
        weight.assign(abs(normal(*weight.shape, seed=seed)) * 0.1 + weight)
    model.save(str(path))
    return path


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.sweep)


@both_ways
@pytest.mark.parametrize(
    ("package", "suffix", "make"),
    [
        ("tf_keras", ".h5", vision),
        slow("keras", ".keras", speech),
        slow("keras", ".h5", vision),
        slow("keras", ".keras", vision),
        slow("tf_keras", ".h5", speech),
        slow("tf_keras", ".keras", speech),
    ],
)
def test_model(request, tf, tmp_path, load, package, suffix, make):
    model = make(request.getfixturevalue(package))
    got = load(saved(model, tmp_path / f"model{suffix}"))({"frames": FRAMES})
    wanted = tf.nest.flatten(model(FRAMES))
    assert list(got) == ["scores", "lstm"][: len(wanted)]
    for found, want in zip(got.values(), wanted, strict=True):
        assert_same(found, want)


@pytest.mark.sweep
def test_an_exported_keras_model(keras, tmp_path):
    model = speech(keras)
    model.export(tmp_path, verbose=False)
    assert_same(evaluated(tmp_path)({"frames": FRAMES})["output_0"], model(FRAMES)[0])


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_layers_keep_their_names_and_cut_the_model(request, tmp_path, package):
    keras = request.getfixturevalue(package)
    names = ["dense", "dense_1", "last"]
    layers = [keras.layers.Dense(8, name=name) for name in names]
    path = saved(keras.Sequential([keras.Input((6, 8), name="in"), *layers]), tmp_path / "m.h5")
    path = path.rename(tmp_path / "no-suffix")
    module = import_model(path, ImportRequest())
    products = [op for op in read.walk(module) if op.name == "dsp.dot_general"]
    assert list(map(read.layer_of, products)) == names
    run = evaluated(path, inputs=["dense"], outputs=["dense_1"])
    assert_same(run({"dense": FRAMES})["dense_1"], layers[1](FRAMES))


@both_ways
def test_a_stateful_layer_and_an_embedding(keras, tmp_path, load):
    words = keras.Input((3,), batch_size=1, dtype="int32", name="words")
    x = keras.layers.Embedding(9, 4, mask_zero=True)(words)
    model = keras.Model({"words": words}, keras.layers.GRU(4, stateful=True, name="gru")(x))
    model.save(tmp_path / "m.keras")
    run = load(tmp_path / "m.keras")
    for sentence in np.int32([[[3, 8, 1]], [[2, 5, 0]]]):
        assert_same(run({"words": sentence})["gru"], model({"words": sentence}))


@pytest.mark.parametrize(("package", "suffix"), [("keras", ".keras"), ("tf_keras", ".h5")])
def test_stored_code_never_runs(request, tmp_path, capfd, package, suffix):
    keras = request.getfixturevalue(package)

    class Doubler(keras.layers.Layer):
        def call(self, x):
            return x * 2

    noisy = keras.layers.Lambda(lambda x: print("ran") or x, name="noisy")
    inner = keras.Sequential([keras.Input((3,)), noisy])
    model = keras.Sequential([keras.Input((3,)), inner, Doubler(name="twice")])
    model.save(str(tmp_path / f"m{suffix}"))
    assert "ran" in capfd.readouterr().out
    with pytest.raises(rowcast.RowcastError) as refusal:
        evaluated(tmp_path / f"m{suffix}")
    refusal.match("'noisy': it holds Python code")
    refusal.match("'twice': Doubler is a custom")
    assert "ran" not in capfd.readouterr().out


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"class_name": "Dense", "config": {"activation": {"class_name": "function",
          "module": "mine", "config": "swish"}}}, "custom"),
        ({"class_name": "TFOpLambda", "config": {"function": "io.write_file"}}, "not a tensor op"),
        ({"class_name": "TFSMLayer", "module": "keras.layers", "config": {}}, "Python code"),
    ],
)  # fmt: skip
def test_other_ways_to_name_code(keras, tmp_path, layer, message):
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": "3.0.0"}))
        model = {"class_name": "Sequential", "config": {"layers": [layer]}}
        archive.writestr("config.json", json.dumps(model))
    with pytest.raises(rowcast.RowcastError, match=message):
        evaluated(tmp_path / "m.keras")


def assert_loads(path, model, x=FRAMES, **options):
    (got,) = evaluated(path, **options)({"frames": x}).values()
    assert_same(got, model(x))


@pytest.mark.parametrize("name", ["folder", "folder.keras"])
def test_an_unzipped_archive(keras, tmp_path, name):
    model = keras.Sequential([keras.Input((6, 8), name="frames"), keras.layers.Dense(2)])
    model.save(tmp_path / "saved", zipped=False)
    folder = (tmp_path / "saved").rename(tmp_path / name)
    (folder / "README.md").write_text("A model card.")
    assert_loads(folder, model)
    (folder / "model.weights.h5").unlink()
    with pytest.raises(rowcast.RowcastError, match=r"model\.weights\.h5"):
        evaluated(folder)


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_layers_outside_the_main_namespace(tf, tf_keras, tmp_path, suffix):
    layers, frames = tf_keras.layers, tf_keras.Input((6, 8), name="frames")
    x = layers.experimental.SyncBatchNormalization()(frames)
    y = layers.experimental.RandomFourierFeatures(5)(layers.Flatten()(x))
    y = tf.debugging.check_numerics(y, "features")
    model = tf_keras.Model(frames, y)
    model.add_loss(tf.reduce_mean(tf.square(x - frames)))
    model.add_metric(tf.reduce_max(y), name="peak")
    assert_loads(saved(model, tmp_path / f"m{suffix}"), model)


def test_operations_in_a_keras_3_hdf5_file(keras, tmp_path):
    frames = keras.Input((6, 8), name="frames")
    model = keras.Model(frames, keras.ops.tanh(keras.layers.Dense(2)(keras.ops.flip(frames, 1))))
    assert_loads(saved(model, tmp_path / "m.h5"), model)


def test_a_run_time_error_names_the_layer(keras, tmp_path):
    words = keras.Input((2,), dtype="int32", name="words")
    keras.Model(words, keras.layers.Embedding(9, 4, name="table")(words)).save(tmp_path / "m.keras")
    with pytest.raises(rowcast.RowcastError, match="table: an index is out of range"):
        evaluated(tmp_path / "m.keras")({"words": np.int32([[1, 9]])})


def test_cudnn_layers(tf_keras, tmp_path):
    def network(lstm, gru):
        both = tf_keras.layers.Bidirectional(lstm(4, return_sequences=True))
        return tf_keras.Sequential([tf_keras.Input((6, 8), name="frames"), both, gru(3)])

    on_gpu = require("tf_keras.src.layers")
    path = saved(network(on_gpu.CuDNNLSTM, on_gpu.CuDNNGRU), tmp_path / "m.h5")
    plain = network(tf_keras.layers.LSTM, tf_keras.layers.GRU)
    plain.load_weights(path)
    assert_loads(path, plain)


@pytest.mark.parametrize(("package", "suffix"), [("keras", ".keras"), ("tf_keras", ".h5")])
def test_a_lookup_table_is_cut_off(request, tmp_path, package, suffix):
    keras = request.getfixturevalue(package)
    text = keras.Input((1,), dtype="string")
    ids = keras.layers.StringLookup(vocabulary=["yes", "no"], name="ids")(text)
    table = keras.layers.Embedding(3, 2, name="vectors")
    path = saved(keras.Model(text, table(ids)), tmp_path / f"m{suffix}")
    got = evaluated(path, inputs=["ids"])({"ids": np.int64([[2]])})
    assert_same(got["vectors"], table(np.int64([[2]])))


def test_weights_alone_or_half_a_file(keras, tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(rowcast.RowcastError, match="weights only"):
        evaluated(tmp_path / "m.weights.h5")
    model.save(tmp_path / "m.h5")
    (tmp_path / "m.h5").write_bytes((tmp_path / "m.h5").read_bytes()[:3000])
    with pytest.raises(rowcast.RowcastError, match="damaged or cut short"):
        evaluated(tmp_path / "m.h5")


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_huge_weight_is_refused_before_keras_fills_it(request, tmp_path, package):
    keras = request.getfixturevalue(package)
    keras.Sequential([keras.Input((3,)), keras.layers.Dense(7)]).save(str(tmp_path / "m.h5"))
    with require("h5py").File(tmp_path / "m.h5", "r+") as file:
        description = file.attrs["model_config"]
        file.attrs["model_config"] = description.replace('"units": 7', f'"units": {10**11}')
    with pytest.raises(rowcast.RowcastError, match=r"has shape 3x100000000000; the limit"):
        evaluated(tmp_path / "m.h5")


def test_a_string_input_is_cut_off(keras, tmp_path):
    text = keras.Input((1,), dtype="string", name="text")
    ids = keras.layers.Hashing(5, name="ids")(text)
    table = keras.layers.Embedding(5, 2, name="vectors")
    keras.Model(text, table(ids)).save(tmp_path / "m.keras")
    with pytest.raises(rowcast.RowcastError, match=r"takes strings.*--input-at ids"):
        evaluated(tmp_path / "m.keras")
    got = evaluated(tmp_path / "m.keras", inputs=["ids"])({"ids": np.int64([[3]])})
    assert_same(got["vectors"], table(np.int64([[3]])))
