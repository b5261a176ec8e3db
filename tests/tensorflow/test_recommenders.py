"""Feature columns, lookup tables and encodings, against TensorFlow."""

import re

import numpy as np
import pytest

import rowcast
from tests.tensorflow.running import assert_same, both_ways, evaluated, simulated, version_1

IDS = np.int64([[3, 3, 7], [-1, -1, -1], [0, -1, 9], [-1, 5, -1]])
FEATURES = {
    "ids": IDS,
    "weights": np.float32(np.where(IDS < 0, 0, IDS + 0.5)),
    "price": np.float32([[0.1], [5], [2], [-3]]),
}


def saved(tf, folder, function, inputs, owner=None):
    module = tf.Module()
    module.owner = owner
    specs = [tf.TensorSpec(x.shape, tf.as_dtype(x.dtype), name) for name, x in inputs.items()]
    module.serve = tf.function(lambda *xs: {"y": function(*xs)}, input_signature=specs)
    tf.saved_model.save(module, str(folder), module.serve)
    return folder


def identity(columns, size=10, **options):
    return columns.categorical_column_with_identity("ids", size, **options)


def listed(columns, **options):
    return columns.categorical_column_with_vocabulary_list("ids", [9, 3, 1000], **options)


def weighted(columns):
    return columns.weighted_categorical_column(identity(columns), "weights")


def buckets(columns):
    return columns.bucketized_column(columns.numeric_column("price"), [0.0, 2.0, 4.0])


def embedded(column, **options):
    return lambda columns: columns.embedding_column(column(columns), 4, **options)


COLUMNS = {
    **{name: embedded(identity, combiner=name) for name in ("mean", "sum", "sqrtn")},
    **{f"weighted {name}": embedded(weighted, combiner=name) for name in ("mean", "sum", "sqrtn")},
    "clipped": embedded(identity, max_norm=0.3),
    "default": embedded(lambda columns: identity(columns, 6, default_value=2)),
    "vocabulary": embedded(listed),
    "unknown words": embedded(lambda columns: listed(columns, default_value=1)),
    "buckets": buckets,
    "embedded buckets": embedded(buckets),
    "indicator": lambda columns: columns.indicator_column(identity(columns)),
    "listed indicator": lambda columns: columns.indicator_column(listed(columns)),
    "weighted indicator": lambda columns: columns.indicator_column(weighted(columns)),
}


def with_column(tf, tf_keras, folder, column, features):
    layer = tf_keras.layers.DenseFeatures([column(tf.feature_column)])
    want = layer(features).numpy()
    return saved(
        tf, folder, lambda *xs: layer(dict(zip(features, xs, strict=True))), features, layer
    ), want


@both_ways
@pytest.mark.parametrize("name", COLUMNS)
def test_feature_column(tf, tf_keras, tmp_path, load, name):
    path, want = with_column(tf, tf_keras, tmp_path, COLUMNS[name], FEATURES)
    assert_same(load(path)(FEATURES)["y"], want)


def test_an_id_out_of_range_stops_the_program(tf, tf_keras, tmp_path):
    path, want = with_column(tf, tf_keras, tmp_path, COLUMNS["mean"], FEATURES)
    run = simulated(path)
    assert_same(run(FEATURES)["y"], want)
    with pytest.raises(rowcast.RowcastError, match="out of range"):
        run(FEATURES | {"ids": IDS + 1})


def test_the_positions_of_unique_index_only_its_own_values(tf, tmp_path):
    inputs = {"a": np.int32([5, 5, 7]), "b": np.int32([1, 2, 3])}

    def total(values, positions):
        return tf.reduce_sum(tf.gather(tf.unique(values).y, tf.unique(positions).idx))

    run = evaluated(saved(tf, tmp_path / "same", lambda a, b: total(a, a) + b, inputs))
    assert_same(run(inputs)["y"], total(inputs["a"], inputs["a"]) + inputs["b"])
    with pytest.raises(rowcast.RowcastError, match="depends on the data"):
        evaluated(saved(tf, tmp_path / "mixed", total, inputs))


def test_sparse_entries_meet_only_if_they_were_sorted_alike(tf, tmp_path):
    inputs = {"x": np.float32([[1, 2, 3], [4, 5, 6], [7, 8, 9]])}

    def total(x, step):
        entries = tf.sparse.from_dense(x)
        other = tf.SparseTensor(entries.indices[:, ::step], entries.values, [3, 3])
        return tf.reduce_sum(tf.sparse.reorder(entries).values * tf.sparse.reorder(other).values)

    run = evaluated(saved(tf, tmp_path / "same", lambda x: total(x, 1), inputs))
    assert_same(run(inputs)["y"], total(inputs["x"], 1))
    with pytest.raises(rowcast.RowcastError, match="depends on the data"):
        evaluated(saved(tf, tmp_path / "turned", lambda x: total(x, -1), inputs))


def test_positions_among_selected_rows_cannot_index_a_dense_tensor(tf, tmp_path):
    def total(x):
        positions = tf.squeeze(tf.where(tf.boolean_mask(x, x > 0) > 1), 1)
        return tf.reduce_sum(tf.gather(x, positions))

    with pytest.raises(rowcast.RowcastError, match=r"depends on the data.*for GatherV2"):
        evaluated(saved(tf, tmp_path, total, {"x": np.float32([0, 2, -1, 4])}))


WORDS = np.int64([[12, 36, 5], [1 << 40, -7, 12]])
LOOKUPS = [
    {"vocabulary": [12, 1 << 40, 36, -7, 99]},
    {"vocabulary": [12, 5, 7, 6], "num_oov_indices": 3, "mask_token": 36},
    {"vocabulary": [12, 5, 36], "output_mode": "multi_hot"},
    {"vocabulary": [12, 5, 36], "output_mode": "count"},
    {"vocabulary": [12, 5, 36, -7, 1 << 40], "num_oov_indices": 0},
    {"vocabulary": list(range(100, 120)), "invert": True},
]


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize("options", LOOKUPS)
def test_integer_lookup(request, tmp_path, package, options):
    keras = request.getfixturevalue(package)
    layer, words = (
        keras.layers.IntegerLookup(**options),
        keras.Input((3,), 2, dtype="int64", name="x"),
    )
    keras.Model(words, layer(words)).save(path := tmp_path / "m.keras")
    assert_same(evaluated(path)({"x": WORDS})[layer.name], layer(WORDS))


@pytest.mark.parametrize("mode", ["multi_hot", "count", "one_hot"])
def test_category_encoding(tf, tf_keras, tmp_path, mode):
    layer, x = (
        tf_keras.layers.CategoryEncoding(10, mode),
        abs(IDS[:, : 1 if mode == "one_hot" else 3]),
    )
    assert_same(evaluated(saved(tf, tmp_path, layer, {"x": x}, layer))({"x": x})["y"], layer(x))


def test_a_table_in_a_graph_of_version_1(tf, tmp_path):
    with version_1(tf, tmp_path / "g.pb") as v1:
        entries = tf.lookup.KeyValueTensorInitializer(np.int64([36, 12]), np.float32([0.5, 2]))
        x = v1.placeholder(tf.int64, WORDS.shape, "x")
        y = tf.identity(v1.lookup.StaticHashTable(entries, -1.0).lookup(x), "y")
        with v1.Session() as session:
            ports = {"x": x}, {"y": y}
            v1.saved_model.simple_save(
                session, str(tmp_path / "m"), *ports, v1.tables_initializer()
            )
    want = np.float32([[2, 0.5, -1], [-1, -1, 2]])
    assert_same(evaluated(tmp_path / "g.pb", outputs=["y"])({"x:0": WORDS})["y:0"], want)
    assert_same(evaluated(tmp_path / "m")({"x": WORDS})["y"], want)


def test_a_table_that_the_model_changes_is_refused(tf, tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)

    def count(x):
        table.insert(x, table.lookup(x) + 1)
        return table.lookup(x)

    with pytest.raises(rowcast.RowcastError, match="does not change it"):
        evaluated(saved(tf, tmp_path, count, {"x": WORDS}, table))


def advised_cuts(path):
    with pytest.raises(rowcast.RowcastError, match="string") as refusal:
        evaluated(path)
    return re.findall(r"--input-at (?!and)([^\s,;]+)", str(refusal.value))


def test_the_cut_that_is_advised_for_a_string_column_works(tf, tf_keras, tmp_path):
    columns = tf.feature_column
    genre = columns.categorical_column_with_vocabulary_list("genre", ["jazz", "rock"])
    layer = tf_keras.layers.DenseFeatures([columns.embedding_column(genre, 4), buckets(columns)])
    features = {"genre": np.array([[b"rock"]], object), "price": np.float32([[3]])}
    want = layer(features).numpy()
    saved(
        tf, tmp_path, lambda genre, price: layer({"genre": genre, "price": price}), features, layer
    )
    (cut,) = advised_cuts(tmp_path)
    got = evaluated(tmp_path, inputs=[cut])({cut: want[:, :4], "price": features["price"]})
    assert_same(got["y"], want)


def test_the_cut_that_is_advised_for_a_keras_model_works(keras, tmp_path):
    text = keras.Input((1,), dtype="string")
    ids = keras.layers.StringLookup(vocabulary=["yes", "no"], name="ids")(text)
    keras.Model(text, keras.layers.Embedding(3, 2)(ids)).save(path := tmp_path / "m.keras")
    assert advised_cuts(path) == ["ids"]
