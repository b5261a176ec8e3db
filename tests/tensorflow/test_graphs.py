"""Frozen graphs and SavedModels: loading, cuts, state and TensorFlow 1's control flow."""

import json
import subprocess
import sys

import numpy as np
import pytest

import rowcast
from rowcast.dialects import read
from rowcast.frontends import ImportRequest, import_model
from rowcast.frontends.tensorflow import reference_runner
from rowcast.support.errors import LimitError
from tests.tensorflow.running import assert_same, both_ways, evaluated, normal, version_1

X, W = normal(2, 3), normal(3, 3)


@both_ways
def test_nested_loops_with_a_condition_inside(tf, tmp_path, load):
    with version_1(tf, tmp_path / "g.pb") as v1:
        w = tf.constant(W)

        def inner(j, x):
            return j + 1, v1.cond(j % 2 > 0, lambda: tf.tanh(x @ w), lambda: x + 1)

        def outer(i, x):
            return i + 1, v1.while_loop(lambda j, _: j < i, inner, (0, x))[1]

        x = v1.placeholder(tf.float32, (None, 3), "x")
        tf.identity(v1.while_loop(lambda i, _: i < 4, outer, (0, x))[1], "y")
    want = X
    for j in (0, 0, 1, 0, 1, 2):
        want = np.tanh(want @ W) if j % 2 else want + 1
    assert_same(load(tmp_path / "g.pb", shapes={"x": (2, 3)})({"x:0": X})["y:0"], want)


def test_a_training_flag_leaves_its_branch_out(tf, tmp_path):
    with version_1(tf, tmp_path / "g.pb") as v1:
        x = v1.placeholder(tf.float32, (2, 3), "x")
        training = v1.placeholder_with_default(False, (), "training")
        tf.identity(v1.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: x * 2), "y")
    assert_same(evaluated(tmp_path / "g.pb")({"x:0": X})["y:0"], X * 2)
    with pytest.raises(rowcast.RowcastError, match="random numbers"):
        evaluated(tmp_path / "g.pb", constants={"training": True})


@pytest.mark.parametrize("behind_a_loop", [False, True])
def test_branches_of_different_shapes_are_refused(tf, tmp_path, behind_a_loop):
    with version_1(tf, tmp_path / "g.pb") as v1:
        x = v1.placeholder(tf.float32, (2, 3), "x")
        if behind_a_loop:
            _, x = v1.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * 2), (0, x))
        tf.reduce_sum(v1.cond(x[0, 0] > 0, lambda: x[:1], lambda: -x), name="y")
    with pytest.raises(rowcast.RowcastError, match=r"(?s)(?=.*cond/Merge).*one shape"):
        evaluated(tmp_path / "g.pb", outputs=["y"])


def test_branches_of_bounded_sizes_must_agree(tf, tmp_path):
    with version_1(tf, path := tmp_path / "g.pb") as v1:
        x = v1.placeholder(tf.float32, (None, 3), "x")
        tf.identity(v1.cond(x[0, 0] > 0, lambda: x * 2, lambda: -x), "same")
        tf.identity(v1.cond(x[0, 0] > 0, lambda: x[:1], lambda: -x), "different")
    options = {"target": "cpu", "shapes": {"x": [(1, 4), 3]}}
    program = rowcast.compile(path, outputs=["same"], **options)
    for given in (X, -X):
        want = given * 2 if given[0, 0] > 0 else -given
        assert_same(program.run({"x:0": given}).outputs["same:0"], want)
    with pytest.raises(rowcast.RowcastError, match="the second branch gives"):
        rowcast.compile(path, outputs=["different"], **options)


@pytest.fixture
def custom_front_end(tf, tmp_path):
    """A string input, an operator that TensorFlow lacks, and then a network."""
    path = tmp_path / "g.pb"
    with version_1(tf, path) as v1:
        audio = tf.audio.decode_wav(v1.placeholder(tf.string, (), "wav"), 3, 2, name="decode").audio
        tf.nn.relu(tf.matmul(tf.negative(audio, "features"), W, name="product"), "y")
    definition = v1.GraphDef.FromString(path.read_bytes())
    next(node for node in definition.node if node.name == "features").op = "HomeMade"
    path.write_bytes(definition.SerializeToString())
    return path


def test_an_uncut_front_end_is_refused_whole(custom_front_end):
    with pytest.raises(rowcast.RowcastError) as refusal:
        evaluated(custom_front_end)
    for words in ("'wav:0': .*string", "'decode'", "'features': .*HomeMade", "--input-at"):
        refusal.match(words)


def test_cuts(custom_front_end):
    cut = {"inputs": ["features"], "outputs": ["product"], "shapes": {"features": (2, 3)}}
    assert_same(evaluated(custom_front_end, **cut)({"features:0": X})["product:0"], X @ W)
    with pytest.raises(rowcast.RowcastError, match=r"--output-at.*'produce'.*'product'"):
        evaluated(custom_front_end, **cut | {"outputs": ["produce"]})


def test_two_files_may_give_different_functions_one_name(tf, freeze):
    path = freeze(lambda x: tf.cond(x[0, 0] < 99, lambda: tf.sin(x), lambda: x), X)
    sine = reference_runner(path, ImportRequest(outputs=["out0"]))
    assert_same(sine({"in0:0": X})["out0:0"], np.sin(X))
    path.write_bytes(path.read_bytes().replace(b"Sin", b"Cos"))
    assert_same(evaluated(path, outputs=["out0"])({"in0:0": X})["out0:0"], np.cos(X))


def test_the_other_results_of_a_last_node_are_named(tf, tmp_path):
    with version_1(tf, path := tmp_path / "g.pb") as v1:
        x = v1.placeholder(tf.float32, (2, 3), "x")
        tf.math.top_k(x, 2, name="top")
        tf.split(x, 3, 1, name="columns")
    notes = []
    assert list(evaluated(path, note=notes.append)({"x:0": X})) == ["top:0", "columns:0"]
    assert "gives 'top:1';" in notes[0]
    assert "gives 'columns:1' to 'columns:2';" in notes[1]
    both = evaluated(path, outputs=["top:0", "top:1"])({"x:0": X})
    assert_same(both["top:1"], np.int32(np.argsort(-X)[:, :2]))


def test_explicit_state(tf, freeze):
    path = freeze(lambda x, total: (total * 2, total + x), X, X)
    options = {"state": {"in1": "out1"}, "outputs": ["out0", "out1"]}
    for run in evaluated(path, **options), reference_runner(path, ImportRequest(**options)):
        for step in range(3):
            assert_same(run({"in0:0": X})["out0:0"], X * 2 * step)


def test_a_graph_with_variables_must_be_frozen(tf, tmp_path):
    with version_1(tf, tmp_path / "g.pb") as v1:
        tf.matmul(v1.placeholder(tf.float32, (2, 3)), v1.Variable(W, name="w"), name="y")
    with pytest.raises(rowcast.RowcastError, match=r"'w': .*freeze"):
        evaluated(tmp_path / "g.pb", outputs=["y"])


def test_a_terabyte_in_a_kilobyte_is_refused(tf, freeze):
    huge = [10**6, 10**6]
    for function in (lambda x: tf.fill(huge, x[0, 0]), lambda x: tf.tile(x, huge)):
        with pytest.raises(LimitError, match="limit"):
            evaluated(freeze(function, X))
    path = freeze(lambda x: tf.constant([[1.0]], name="weights") + x[0, 0], X)
    graph = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    (weights,) = (node.attr["value"].tensor for node in graph.node if node.name == "weights")
    weights.float_val.append(2)
    for axis in weights.tensor_shape.dim:
        axis.size = 10**6
    path.write_bytes(graph.SerializeToString())
    with pytest.raises(LimitError, match="the constant 'weights'"):
        evaluated(path)


def test_gigabytes_are_refused_before_xla_folds_them(tf, freeze, tmp_path):
    def function(x):
        return tf.reduce_sum(tf.fill([20_000, 20_000, 3], 2.0, name="ones") * x[0, 0], [0, 1])

    module = tf.Module()
    module.call = tf.function(function, input_signature=[tf.TensorSpec(X.shape)])
    tf.saved_model.save(module, str(tmp_path / "saved"), signatures=module.call)
    for path in (tmp_path / "saved", freeze(function, X)):
        with pytest.raises(LimitError, match="the result of 'ones' has shape 20000x20000x3"):
            evaluated(path)


def test_damaged_graphs_are_refused_or_read(tf, freeze):
    path = freeze(lambda x: tf.nn.softmax(tf.reshape(x @ W, [3, 2]) + 1), X)
    content, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(60):
        damaged = bytearray(content[: rng.integers(1, len(content))] if trial % 4 == 0 else content)
        damaged[rng.integers(len(damaged))] = rng.integers(128)
        path.write_bytes(damaged)
        try:
            evaluated(path)
        except rowcast.RowcastError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize("uses_resources", [False, True])
def test_version_1_saved_model(tf, tmp_path, uses_resources):
    with version_1(tf, tmp_path / "unused.pb") as v1, v1.Session() as session:
        x, w = v1.placeholder(tf.float32, (2, 3)), v1.Variable(W, use_resource=uses_resources)
        _, y = v1.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y @ w), (0, x))
        session.run(w.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"frame": x}, {"scores": y})
    assert_same(evaluated(tmp_path / "m")({"frame": X})["scores"], X @ W @ W)


@pytest.fixture(scope="module")
def saved(tf, tmp_path_factory):
    model = tf.Module()
    model.w, model.large = tf.Variable(W, name="w"), tf.constant(normal(3, 200))
    model.first, model.second = (tf.Variable(np.full_like(X, n), name="total") for n in (1, 5))
    frame = tf.TensorSpec((None, 3))

    @tf.function(input_signature=[frame, frame], autograph=False)
    def dense(x, bias):
        product = tf.matmul(x, model.w, name="product")
        return {"z": tf.nn.relu(product + bias, "relu"), "a": x @ model.large}

    @tf.function(input_signature=[tf.TensorSpec((2, 3))], autograph=False)
    def stream(x):
        model.first.assign_add(x)
        return {"y": model.second.assign(model.second * 0.5 + model.first)}

    folder = tmp_path_factory.mktemp("saved")
    tf.saved_model.save(model, str(folder), {"dense": dense, "stream": stream})
    return folder


@both_ways
def test_signature_keys_name_the_ports(saved, load):
    got = load(saved, signature="dense", shapes={"x": (2, 3)})({"x": X, "bias": W[:1]})
    assert_same(got["z"], np.maximum(X @ W + W[:1], 0))
    assert_same(got["a"], X @ normal(3, 200))


def test_a_signature_must_be_chosen(saved):
    with pytest.raises(rowcast.RowcastError, match=r"'dense', 'stream'.*--signature"):
        evaluated(saved)


@both_ways
def test_assigned_variables_are_state(saved, load):
    run, first, second = load(saved, signature="stream"), 1, 5
    for _ in range(3):
        first = first + X
        second = second * 0.5 + first
        assert_same(run({"x": X})["y"], second)


def test_a_saved_model_is_cut_at_its_layer_names(saved):
    module = import_model(saved, ImportRequest(signature="dense"))
    assert {"product", "relu"} <= set(map(read.layer_of, read.walk(module)))
    head = evaluated(saved, signature="dense", outputs=["product"])
    assert_same(head({"x": X[:1]})["product"], X[:1] @ W)
    tail = evaluated(
        saved, signature="dense", inputs=["product"], outputs=["z"], shapes={"product": (1, 3)}
    )
    assert_same(tail({"product": X[:1], "bias": X[1:]})["z"], np.maximum(X[:1] + X[1:], 0))


def test_a_cut_keeps_the_loops_and_state_of_a_saved_model(tf, tmp_path):
    model = tf.Module()
    model.total = tf.Variable(np.zeros(3, np.float32))

    @tf.function(input_signature=[tf.TensorSpec((2, 3), name="x")], autograph=False)
    def step(x):
        sums = tf.scan(lambda last, row: last + row + model.total, tf.negative(x, "front"))
        return {"y": model.total.assign(sums[-1])}

    tf.saved_model.save(model, str(tmp_path), step)
    run = evaluated(tmp_path, inputs=["front"])
    for calls in (1, 2):
        assert_same(run({"front": X})["y"], X.sum(0) * calls)


@pytest.mark.parametrize("place", ["outside", "loop", "branch"])
def test_an_output_cut_keeps_the_assignments_behind_it(tf, tmp_path, place):
    model = tf.Module()
    model.last, model.older, model.w = (tf.Variable(X * n) for n in (0, 2, 3))

    @tf.function(input_signature=[tf.TensorSpec((2, 3))] * 2, autograph=False)
    def step(x, unused):
        hidden = tf.add(x * model.w, model.older, "hidden")

        def assign(count=0):
            model.last.assign(hidden)
            return [count + 1]

        model.older.assign(model.last)
        if place == "loop":
            tf.while_loop(lambda count: count < 2, assign, [0])
        elif place == "branch":
            tf.cond(x[0, 0] < 99, assign, lambda: [0])
        else:
            assign()
        # This loop only reads a variable, so it goes, and its input with it.
        return {"y": tf.foldl(lambda y, _: y * model.w, x, unused), "z": hidden}

    tf.saved_model.save(model, str(tmp_path), step)
    run = evaluated(tmp_path, outputs=["hidden"])
    for _ in range(5):
        assert_same(run({"x": X})["hidden"], step(X, X)["z"])


def test_a_cut_that_separates_state_from_its_update_is_refused(tf, tmp_path):
    model = tf.Module()
    model.last = tf.Variable(X)

    @tf.function(input_signature=[tf.TensorSpec((2, 3))], autograph=False)
    def step(x):
        hidden = tf.add(tf.negative(x, "front"), model.last, "hidden")
        model.last.assign(x, name="update")
        return {"y": hidden * 2}

    tf.saved_model.save(model, str(tmp_path), step)
    with pytest.raises(rowcast.RowcastError, match=r"'update' assigns a variable.*--input-at"):
        evaluated(tmp_path, inputs=["front"], outputs=["hidden"])


@pytest.mark.parametrize("cuts", [None, ["front"]])
def test_a_cut_keeps_the_state_of_version_1_but_not_its_initialiser(tf, tmp_path, cuts):
    with version_1(tf, tmp_path / "unused.pb") as v1, v1.Session() as session:
        x, total = v1.placeholder(tf.float32, (2, 3)), v1.Variable(X, use_resource=True)
        hidden = tf.add(tf.negative(x, "front"), total, "hidden")
        with tf.control_dependencies([total.assign(hidden)]):
            y = hidden * 2
        session.run(total.initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": y})
    run = evaluated(tmp_path / "m", inputs=cuts, outputs=["hidden"])
    for calls in (1, 2, 3):
        assert_same(run({"front": X} if cuts else {"x": -X})["hidden"], X * (calls + 1))


@pytest.mark.parametrize("cut", ["ids", "hash_table_Lookup/LookupTableFindV2"])
def test_a_cut_after_a_lookup_table(tf, tmp_path, cut):
    model = tf.Module()
    entries = tf.lookup.KeyValueTensorInitializer(["yes", "no"], np.int64([1, 2]))
    model.table, model.calls = tf.lookup.StaticHashTable(entries, 0), tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([2], tf.string)], autograph=False)
    def embed(words):
        model.calls.assign_add(1)
        tf.debugging.assert_positive(tf.strings.length(words))
        with tf.name_scope("hash_table_Lookup"):
            found = tf.raw_ops.LookupTableFindV2(
                table_handle=model.table.resource_handle, keys=words, default_value=np.int64(0)
            )
        return {"y": tf.gather(W, tf.abs(found, "ids")) * model.calls}

    tf.saved_model.save(model, str(tmp_path), embed)
    run = evaluated(tmp_path, inputs=[cut], shapes={cut: (2,)})
    for calls in (1, 2):
        assert_same(run({cut: np.int64([2, 0])})["y"], W[[2, 0]] * calls)


def test_missing_variables(saved, tmp_path):
    (tmp_path / "saved_model.pb").write_bytes((saved / "saved_model.pb").read_bytes())
    with pytest.raises(rowcast.RowcastError, match="variables"):
        evaluated(tmp_path, signature="dense")


def test_the_missing_extra_gives_the_install_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    (tmp_path / "g.pb").write_bytes(b"\x0a\x03\x0a\x01x")
    with pytest.raises(rowcast.RowcastError, match=r"pip install '\.\[tensorflow\]'"):
        evaluated(tmp_path / "g.pb")


@pytest.mark.sweep
def test_tensorflow_prints_nothing(saved):
    script = (
        "import sys; from rowcast.frontends import *;"
        "import_model(sys.argv[1], ImportRequest(signature='stream'))"
    )
    done = subprocess.run([sys.executable, "-c", script, saved], capture_output=True, env={})
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.sweep
@both_ways
@pytest.mark.parametrize("case", ["first/keyword-spotting", "more/frozen-gru", "more/resnet8"])
def test_trained_model(tf, shared, load, case):
    folder = shared / "models" / case
    settings = json.loads((folder / "case.json").read_text())
    run = load(folder / settings["model"], **settings["options"])
    got = run(dict(np.load(folder / "inputs.npz")))
    for name, want in np.load(folder / "expected.npz").items():
        assert_same(got[name], want)
