"""A program stops exactly where TensorFlow's CPU kernels raise an error."""

import numpy as np
import pytest

import rowcast
from rowcast.frontends import ImportRequest
from rowcast.frontends.tensorflow import reference_runner
from tests.tensorflow.running import assert_same, both_ways, evaluated, normal, version_1

X = normal(4, 3)
WHOLE = np.int32(X * 40)
INDICES = (-5, -4, -1, 0, 1, 2, 3, 4, 12)


def array_of(tf, x):
    return tf.TensorArray(tf.float32, 4, element_shape=[3]).unstack(x)


def asserted(tf, assertion, x):
    with tf.control_dependencies([assertion]):
        return tf.identity(x)


def rows_summed(tf, x, count):
    return tf.while_loop(lambda n, _: n < count, lambda n, y: (n + 1, y + x[n]), (0, x[0]))[1]


# fmt: off
RAISING = {
    "index": lambda tf, x, i: x[i],
    "index after an ellipsis": lambda tf, x, i: x[None, ..., None, i],
    "index after a range": lambda tf, x, i: x[None, 1:9, i],
    "slice": lambda tf, x, i: tf.slice(x, [i, 1], [2, -1]),
    "array read": lambda tf, x, i: array_of(tf, x).read(i),
    "array write": lambda tf, x, i: array_of(tf, x).write(i, x[0] * 2).stack(),
    "array gather": lambda tf, x, i: array_of(tf, x).gather([0, i]),
    "gather": lambda tf, x, i: tf.gather(x, [0, i], axis=-1),
    "batched gather": lambda tf, x, i: tf.gather(x, [[0], [i], [1], [2]], batch_dims=1),
    "gather_nd": lambda tf, x, i: tf.gather_nd(x, [[0, i]]),
    "scatter_nd": lambda tf, x, i: tf.scatter_nd([[i]], x[:1], [4, 3]),
    "scatter": lambda tf, x, i: tf.tensor_scatter_nd_add(x, [[1, i]], [5.0]),
    "sparse to dense": lambda tf, x, i: tf.raw_ops.SparseToDense(
        sparse_indices=[[0, 2], [1, 0], [1, i]], output_shape=[2, 4], sparse_values=x[0],
        default_value=0.0),
    "unravel_index": lambda tf, x, i: tf.unravel_index([abs(i)], [2, 2]),
    "permutation": lambda tf, x, i: tf.math.invert_permutation([2, i, 0]),
    "segments": lambda tf, x, i: tf.math.unsorted_segment_sum(x, [0, i, 1, 0], 3),
    "bincount": lambda tf, x, i: tf.raw_ops.DenseBincount(input=[1, i], size=3, weights=x[0, :2]),
    "reverse_sequence": lambda tf, x, i: tf.reverse_sequence(x, [1, i, 2, 3], 1, 0),
    "labels": lambda tf, x, i: tf.nn.sparse_softmax_cross_entropy_with_logits([0, i, 1, 2], x),
    "floordiv": lambda tf, x, i: WHOLE // i,
    "floormod": lambda tf, x, i: WHOLE % i,
    "truncatediv": lambda tf, x, i: tf.truncatediv(WHOLE, i),
    "truncatemod": lambda tf, x, i: tf.truncatemod(WHOLE, i),
    "power": lambda tf, x, i: tf.pow([1, -2, 3], i),
    "check_numerics": lambda tf, x, i: tf.debugging.check_numerics(x / tf.cast(i, x.dtype), "x"),
    "Assert": lambda tf, x, i: asserted(tf, tf.Assert(i > 0, [x]), x),
    "assert_less": lambda tf, x, i: asserted(tf, tf.debugging.assert_less(i, 3), x),
    "in a loop": rows_summed,
    "in a branch": lambda tf, x, i: tf.cond(i < 4, lambda: x[i], lambda: x[0]),
}
SILENT = {
    "ignored gather": lambda tf, x, i: [tf.gather_nd(x, at, bad_indices_policy="IGNORE")
                                        for at in ([[1], [i]], [[1, i], [i, 0]])],
    "ignored scatter": lambda tf, x, i: [
        tf.scatter_nd([[1, i]], [5.0], [4, 3], bad_indices_policy="IGNORE"),
        tf.raw_ops.TensorScatterUpdate(tensor=x, indices=[[i]], updates=x[:1] * 2,
                                       bad_indices_policy="IGNORE")],
    "one_hot": lambda tf, x, i: tf.one_hot(i, 3),
    "in_top_k": lambda tf, x, i: tf.math.in_top_k([0, i, 1, i], x, 2),
    "float division": lambda tf, x, i: x // tf.cast(i, x.dtype),
    "roll": lambda tf, x, i: tf.roll(x, i, 0),
    "unused": lambda tf, x, i: (x[i], x + tf.cast(i, x.dtype))[1],
}
# fmt: on


def stops(tf, reference, run, layer=None):
    """For how many indices both stop. For the others, both give the same results."""
    count = 0
    for i in np.int32(INDICES):
        try:
            wanted = tf.nest.flatten(reference(X, i))
        except tf.errors.OpError:
            count += 1
            with pytest.raises(rowcast.RowcastError, match=layer):
                run(i)
        else:
            for got, want in zip(run(i).values(), wanted, strict=True):
                assert_same(got, want)
    return count


@both_ways
@pytest.mark.parametrize("case", RAISING | SILENT)
def test_operator(tf, freeze, load, case):
    def model(x, i):
        with tf.name_scope("culprit"):
            return (RAISING | SILENT)[case](tf, x, i)

    specs = [tf.TensorSpec(X.shape), tf.TensorSpec((), tf.int32)]
    reference = tf.function(model, input_signature=specs, autograph=False)
    count = len(tf.nest.flatten(reference.get_concrete_function().structured_outputs))
    outputs = [f"out{n}" for n in range(count)]
    run = load(freeze(model, X, np.int32(0)), inputs=["in0", "in1"], outputs=outputs)
    stopped = stops(tf, reference, lambda i: run({"in0:0": X, "in1:0": i}), "culprit")
    assert 0 < stopped < len(INDICES) if case in RAISING else stopped == 0


@pytest.mark.parametrize(
    "step",
    [
        lambda tf, table, x, i: table.sparse_read([i]),
        lambda tf, table, x, i: table.scatter_update(tf.IndexedSlices(x[:1], [i])),
        lambda tf, table, x, i: table.scatter_nd_update([[i, 0]], [2.0]),
        lambda tf, table, x, i: (tf.debugging.assert_positive(i), x)[1],
        lambda tf, table, x, i: tf.map_fn(lambda row: row[i], x),
    ],
)
def test_saved_model(tf, tmp_path, step):
    model = tf.Module()
    model.table = tf.Variable(X)
    specs = [tf.TensorSpec((None, 3), name="x"), tf.TensorSpec((), tf.int32, "i")]
    model.call = tf.function(lambda x, i: step(tf, model.table, x, i) + 0, specs, autograph=False)
    tf.saved_model.save(model, str(tmp_path), model.call)
    run = evaluated(tmp_path, shapes={"x": X.shape})
    assert 0 < stops(tf, model.call, lambda i: run({"x": X, "i": i})) < len(INDICES)


def test_an_assertion_keeps_its_text(tf, freeze):
    path = freeze(lambda x: asserted(tf, tf.debugging.assert_positive(x, "needs gain"), x), X)
    with pytest.raises(rowcast.RowcastError, match=r"assert_positive.*failed: needs gain"):
        evaluated(path, outputs=["out0"])({"in0:0": X})


def test_a_list_that_is_pushed_to_is_refused(tf, freeze):
    def model(x):
        empty = tf.raw_ops.EmptyTensorList(
            element_shape=[3], max_num_elements=4, element_dtype=tf.float32
        )
        pushed = tf.raw_ops.TensorListPushBack(input_handle=empty, tensor=x[0])
        return tf.raw_ops.TensorListStack(
            input_handle=pushed, element_shape=[3], element_dtype=tf.float32
        )

    with pytest.raises(rowcast.UnsupportedError, match="TensorListPushBack fills"):
        evaluated(freeze(model, X), outputs=["out0"])


def test_an_array_that_would_grow_stops_the_program(tf, freeze):
    def model(x, i):
        return tf.TensorArray(tf.float32, 4, dynamic_size=True).write(i, x).read(3)

    run = evaluated(freeze(model, X, np.int32(0)), outputs=["out0"])
    assert_same(run({"in0:0": X, "in1:0": np.int32(3)})["out0:0"], X)
    with pytest.raises(rowcast.RowcastError, match="cannot grow"):
        run({"in0:0": X, "in1:0": np.int32(4)})


@pytest.mark.parametrize(
    "branch",
    [
        lambda tf, x, i: x[i],
        lambda tf, x, i: tf.gather(x, i),
        lambda tf, x, i: asserted(tf, tf.Assert((i > 0) & (i < 4), [i]), x[1]),
        lambda tf, x, i: rows_summed(tf, x, abs(i)),
    ],
)
def test_only_the_taken_branch_of_a_version_1_condition_is_checked(tf, tmp_path, branch):
    with version_1(tf, tmp_path / "g.pb") as v1:
        x, i = v1.placeholder(tf.float32, X.shape, "x"), v1.placeholder(tf.int32, (), "i")
        y = tf.identity(v1.cond(i < 4, lambda: branch(tf, x, i), lambda: -x[0]), "y")
        reference = v1.Session().make_callable(y, [x, i])
    run = evaluated(tmp_path / "g.pb", outputs=["y"])
    assert 0 < stops(tf, reference, lambda i: run({"x:0": X, "i:0": i})) < len(INDICES)


def test_an_assertion_in_a_version_1_loop(tf, tmp_path):
    with version_1(tf, tmp_path / "g.pb") as v1:
        x, i = v1.placeholder(tf.float32, X.shape, "x"), v1.placeholder(tf.int32, (), "i")

        def step(n, y):
            halved = v1.cond(n > 1, lambda: asserted(tf, tf.Assert(n > i, [n]), y / 2), lambda: y)
            return n + 1, halved

        y = tf.identity(v1.while_loop(lambda n, _: n < 4, step, (0, x))[1], "y")
        reference = v1.Session().make_callable(y, [x, i])
    run = evaluated(tmp_path / "g.pb", outputs=["y"])
    assert stops(tf, reference, lambda i: run({"x:0": X, "i:0": i}), "assertion failed") == 4
    replayed = reference_runner(tmp_path / "g.pb", ImportRequest(outputs=["y"]))
    assert_same(replayed({"x:0": X, "i:0": np.int32(1)})["y:0"], X / 4)


def test_a_version_1_array(tf, tmp_path):
    with version_1(tf, tmp_path / "g.pb") as v1:
        x, i = v1.placeholder(tf.float32, X.shape, "x"), v1.placeholder(tf.int32, (), "i")
        y = tf.identity(array_of(tf, x).read(i), "y")
        reference = v1.Session().make_callable(y, [x, i])
    run = evaluated(tmp_path / "g.pb", outputs=["y"])
    assert stops(tf, reference, lambda i: run({"x:0": X, "i:0": i}), "TensorArrayRead") == 5
