"""TensorFlow's operators, each as a small frozen graph, against TensorFlow's own CPU kernels."""

import numpy as np
import pytest

import rowcast
from tests.tensorflow.running import assert_same, both_ways, evaluated, normal

X, Y, IMAGE, CUBE = normal(4, 6), normal(4, 6, seed=1), normal(2, 7, 8, 4), normal(3, 4, 5)
POSITIVE, UNIT = np.abs(X) + 1, np.tanh(X)
WHOLE, DIVISORS = np.int32(X * 40), np.int32(np.where(Y < 0, -1, 1) * (np.abs(Y) * 5 + 1))
PICKS, PAIRS = np.int32([[2, 0], [1, 2], [0, 0]]), np.int32([[2, 1], [0, 3], [2, 1]])
TIES = np.float32([[1, 3, 3, 0, -2], [5, 5, -1, 5, -1]])


def parts(tf, z):
    return tf.math.real(z), tf.math.imag(z)


def each(module, names, *arguments):
    return [getattr(module, name)(*arguments) for name in names.split()]


def count_down(tf, x):
    return tf.while_loop(lambda n, x: tf.reduce_max(x) > 0.1, lambda n, x: (n + 1, x * 0.5), (0, x))


def resized(tf, x, method):
    return [tf.image.resize(x, size, method) for size in ((14, 16), (5, 11))]


def patches(tf, x):
    return [
        tf.image.extract_patches(x, [1, *size, 1], [1, *stride, 1], [1, *rate, 1], padding)
        for size, stride, rate in [((2, 3), (2, 3), (1, 1)), ((3, 2), (2, 1), (1, 2))]
        for padding in ("SAME", "VALID")
    ]


def nearest(tf, x):
    return [
        tf.compat.v1.image.resize_nearest_neighbor(x, size, corners, half_pixel_centers=centres)
        for size in ((14, 16), (5, 11), (1, 3))
        for corners, centres in ((False, False), (True, False), (False, True))
    ]


def spoiled(x, *values):
    x = x.copy()
    x.flat[np.random.default_rng(0).choice(x.size, len(values), replace=False)] = values
    return x


LARGE, NOT_FINITE = np.int32(IMAGE * 4e8), spoiled(IMAGE, np.inf, -np.inf, np.nan)
ROWS = np.float32([[1, np.inf, 3], [np.nan, 1, 2], [1, 5, np.nan], [0, 1, -np.inf], [1, 3, 2]])

# fmt: off
CASES = {
    "activations": (lambda tf, x: each(tf.nn, "relu6 elu selu gelu silu softplus softsign", x), X),
    "softmax": (lambda tf, x: [tf.nn.softmax(x, 0), tf.nn.log_softmax(x), tf.nn.leaky_relu(x)], X),
    "rounding": (lambda tf, x: each(tf.math, "round rint floor ceil sign is_finite", x * 2.5), X),
    "trigonometry": (lambda tf, x: each(tf.math, "sin cos tan asin acos atan", x), UNIT),
    "hyperbolic": (lambda tf, x: each(tf.math, "sinh cosh asinh atanh erf erfc expm1", x), UNIT),
    "positive": (lambda tf, x: each(tf.math, "log log1p sqrt rsqrt acosh lgamma", x), POSITIVE),
    "binary": (lambda tf, x, y: each(tf.math, "atan2 floormod floordiv pow xlogy", x, y),
               POSITIVE, Y * Y),
    "integers": (lambda tf, x, y: [*each(tf, "truncatediv truncatemod maximum", x, y),
                                   x // y, x % y], WHOLE, DIVISORS),
    "bits": (lambda tf, x, y: [*each(tf.bitwise, "bitwise_xor left_shift right_shift", x, abs(y)),
                               tf.raw_ops.PopulationCount(x=x), tf.bitcast(x,
                tf.uint32)], WHOLE, DIVISORS),
    "long shifts": (lambda tf, x: [each(tf.bitwise, "left_shift right_shift", y, y[::-1])
                                   for y in (x, tf.cast(x, "uint8"), tf.cast(x, "uint32"))], WHOLE),
    "casts": (lambda tf, x: [tf.cast(x * 9, kind) for kind in ("int8", "int64", "bool", "float16")]
              + [tf.cast(tf.cast(x, "bfloat16"), "float32")], X),
    "doubles": (lambda tf, x: tf.tanh(x) * 2, np.float64(X)),
    "fake quantisation": (lambda tf, x: tf.quantization.fake_quant_with_min_max_args(x, -1, 2), X),
    "learnt ranges": (lambda tf, x: [
        tf.quantization.fake_quant_with_min_max_vars(x, *bounds, bits, narrow)
        for bounds in ((0, 0), (-1, 1), (0.3, 2), (-128, 127), (x[0, 0] - 9, 1))
        for bits, narrow in ((8, False), (4, True))], np.append(X, np.round(X * 2) / 2, 0)),
    "reductions": (lambda tf, x: each(tf.math, "reduce_mean reduce_prod reduce_min reduce_std "
                                      "reduce_logsumexp", x, [0, 2]), CUBE),
    "any and all": (lambda tf, x: each(tf, "reduce_any reduce_all", x > -1, 1), X),
    "argmax": (lambda tf, x: [tf.argmax(x, 1), tf.argmin(x, 1, tf.int32), tf.argmax(x, 0)], TIES),
    "top-k": (lambda tf, x: tuple(tf.math.top_k(x, 3)), TIES),
    "sort": (lambda tf, x: [tf.sort(x, 0), tf.argsort(x, 1, "DESCENDING", stable=True)], X),
    "cumsum": (lambda tf, x: [tf.cumsum(x, 1, *map(bool, flags)) for flags in np.ndindex(2, 2)]
               + [tf.math.cumprod(x)], X),
    "einsum": (lambda tf, x: [tf.einsum("abc,adc->dab", x, x), tf.einsum("abc,abc->b", x, x)],
               CUBE),
    "integer product": (lambda tf, x: tf.matmul(x, x, transpose_b=True), WHOLE),
    "convolution": (lambda tf, x: tf.nn.conv2d(x, normal(3, 2, 4, 5), [2, 1], "SAME"), IMAGE),
    "dilated": (lambda tf, x: tf.nn.atrous_conv2d(x, normal(3, 3, 4, 2), 2, "SAME"), IMAGE),
    "grouped": (lambda tf, x: tf.nn.conv2d(x, normal(2, 2, 2, 6), 1, "VALID"), IMAGE),
    "depthwise": (lambda tf, x: tf.nn.depthwise_conv2d(x, normal(3, 3, 4, 2), [1, 2, 2, 1], "SAME"),
                  IMAGE),
    "3-d": (lambda tf, x: tf.nn.conv3d(x[None], normal(2, 2, 3, 4, 3), [1] * 5, "SAME"), IMAGE),
    "transposed": (lambda tf, x: [tf.nn.conv2d_transpose(x, normal(3, 4, 2, 4), size, 2, mode)
                                  for size, mode in [((2, 13, 16, 2), "SAME"),
                                                     ((2, 16, 18, 2), "VALID")]], IMAGE),
    "pooling": (lambda tf, x: each(tf.nn, "max_pool2d avg_pool2d", x, 3, 2, "SAME")
                + each(tf.nn, "max_pool2d avg_pool2d", x, [7, 8], 1, "VALID"), IMAGE),
    "local response": (lambda tf, x: tf.nn.local_response_normalization(x, 1), IMAGE),
    "bilinear": (lambda tf, x: resized(tf, x, "bilinear"), IMAGE),
    "nearest": (lambda tf, x: resized(tf, x, "nearest"), IMAGE),
    "old resizing": (lambda tf, x: [resize(x, (13, 12), aligned) for aligned in (False, True)
                                    for resize in (tf.compat.v1.image.resize_bilinear,
                                                   tf.compat.v1.image.resize_nearest_neighbor)],
                     IMAGE),
    "patches": (patches, IMAGE),
    "padding": (lambda tf, x: [tf.pad(x, [[1, 2], [3, 0]], mode)
                               for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")], X),
    "slices": (lambda tf, x: [x[::-1, 1::2, None, -1], tf.tile(x, [2, 1, 3]), tf.roll(x, 2, 1)],
               CUBE),
    "blocks": (lambda tf, x: tf.nn.space_to_depth(tf.nn.depth_to_space(x, 2)[:, 2:] * 2, 2), IMAGE),
    "matrices": (lambda tf, x: [tf.linalg.band_part(x, 1, 0), tf.linalg.diag_part(x)], CUBE),
    "run-time slice": (lambda tf, x, at: tf.slice(x, at, [1, 2, 3]), CUBE, np.int32([2, 1, 1])),
    "ranges and a run-time index": (lambda tf, x, i: [
        x[1:3, i], x[-2:, -i], x[::-1, i, 1::2], x[None, 1:9, ..., i], x[i, None, :-1, i + 1],
        x[..., 1:, i, None]], CUBE, np.int32(1)),
    "gather": (lambda tf, x, i: [tf.gather(x, i), tf.gather(x, i, axis=2),
                                 tf.gather(x, i, axis=2, batch_dims=1)], CUBE, PICKS),
    "gather_nd": (lambda tf, x, i: [tf.gather_nd(x, i), tf.gather_nd(x, i, 1)], CUBE,
                  np.int64(PAIRS)),
    "one-hot": (lambda tf, i: tf.one_hot(i - 1, 3, axis=1), PICKS),
    "scatter": (lambda tf, x, i, u: [*each(tf, "tensor_scatter_nd_add tensor_scatter_nd_sub "
                                           "tensor_scatter_nd_max", x, i, u),
                                     tf.tensor_scatter_nd_update(x, i[:2], u[:2]),
                                     tf.scatter_nd(i, u, x.shape)], CUBE, PAIRS, normal(3, 5)),
    "segments": (lambda tf, x, i: each(tf.math, "unsorted_segment_sum unsorted_segment_max", x,
                i, 2),
                 X, np.int32([1, -1, 0, 1])),
    "reverse_sequence": (lambda tf, x, n: tf.reverse_sequence(x, n, 1, 0), CUBE,
                         np.int32([2, 4, 1])),
    "rfft": (lambda tf, x: parts(tf, tf.signal.rfft(x, [16])), normal(2, 12)),
    "fft2d": (lambda tf, x, y: parts(tf, tf.signal.ifft(tf.signal.fft2d(tf.complex(x, y)))), X, Y),
    "irfft2d": (lambda tf, x: tf.signal.irfft2d(tf.signal.rfft2d(x) * (1 + 2j)), X),
    "stft": (lambda tf, x: tf.signal.inverse_stft(tf.signal.stft(x, 32, 8), 32, 8), normal(2, 100)),
    "mfcc": (lambda tf, x: tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(
                 abs(tf.signal.stft(x, 60, 20)) @ tf.signal.linear_to_mel_weight_matrix(8,
                33) + 1)),
             normal(1, 300)),
    "complex": (lambda tf, x, y: [parts(tf, w) for z in [tf.complex(x, y)] for w in (
                    z * z, (z + 1) / z, tf.exp(z), tf.math.log(z), tf.sqrt(z), z**1.5, tf.sign(z),
                    tf.reduce_sum(z, 0), z @ tf.linalg.adjoint(z), tf.gather(z, [3, 0]))], X, Y),
    "polar": (lambda tf, x, y: [abs(tf.complex(x, y) * 1e30), tf.math.angle(tf.complex(x, y))], X,
              Y),
    "cond": (lambda tf, x: [tf.cond(x[0, 0] * s > 0, lambda: x * 2, lambda: -x) for s in (1, -1)],
             X),
    "case": (lambda tf, x, i: [tf.switch_case(i + n, [lambda: x, lambda: x + 1, lambda: x * x])
                               for n in (-2, 0, 5)], X, np.int32(1)),
    "while": (count_down, X),
    "scan": (lambda tf, x: tf.scan(lambda total, row: tf.tanh(total) + row, x, reverse=True), X),
    "patches of large integers": (patches, LARGE),
    "patches with infinities": (patches, NOT_FINITE),
    "nearest of large integers": (nearest, LARGE),
    "nearest with infinities": (nearest, NOT_FINITE),
    "bilinear, far from an infinity": (lambda tf, x: [
        tf.image.resize(x, (14, 20))[:, :10], *(tf.raw_ops.ResizeBilinearGrad(
            grads=x, original_image=x[:, :4, :5], half_pixel_centers=centres)[:, :3]
        for centres in (False, True))], np.append(IMAGE[:, :6], IMAGE[:, 6:] * np.inf, 1)),
    "cumsum of large integers": (lambda tf, x: tf.cumsum(x // 8, 2), LARGE),
    "cumsum with infinities": (lambda tf, x: tf.cumsum(x, 2, True), NOT_FINITE),
    "ranks with NaN": (lambda tf, x: [tf.argmax(x, 1), tf.argmin(x, 1),
                                      tf.math.in_top_k([1] * 5, x, 2),
                                      tf.raw_ops.Bucketize(input=x, boundaries=[0.5, 2])], ROWS),
    "a distant mean": (lambda tf, x: tf.compat.v1.nn.fused_batch_norm(
                           x, *POSITIVE[:2, :4], [1e6] * 4, POSITIVE[2, :4], is_training=False)[0],
                       IMAGE + 1e6),
    "constant output": (lambda tf, x: [tf.shape(x), x + 1, tf.constant(2.5), x[:0]], X),
}
# fmt: on


@both_ways
@pytest.mark.parametrize("case", CASES)
def test_operator(tf, freeze, load, case):
    function, *arrays = CASES[case]
    wanted = tf.nest.flatten(function(tf, *map(tf.constant, arrays)))
    names = [f"out{number}:0" for number in range(len(wanted))]
    run = load(freeze(lambda *inputs: function(tf, *inputs), *arrays), outputs=names)
    got = run({f"in{number}:0": np.asarray(array) for number, array in enumerate(arrays)})
    for name, want in zip(names, wanted, strict=True):
        assert_same(got[name], want.numpy())


@pytest.mark.parametrize(
    "function",
    [
        lambda tf, x: x + x,
        lambda tf, x: x * x,
        lambda tf, x: tf.reduce_sum(x),
        lambda tf, x: tf.cumsum(x),
        lambda tf, x: tf.bitwise.right_shift(x, 3) // 7,
        lambda tf, x: tf.one_hot(x, 4),
        lambda tf, x: tf.floor(x / 10),
        lambda tf, x: tf.reduce_mean(tf.cast(x * 0 + 2**30, tf.int32)),
        lambda tf, x: x @ x,
        lambda tf, x: tf.tensor_scatter_nd_add(x, [[0], [0]], x),
        lambda tf, x: tf.cast(tf.cast(x, tf.float32) * 3, tf.int64),
    ],
)
def test_int64_results_go_beyond_32_bits(tf, freeze, function):
    large = np.int64([[2**30, -(2**35)], [3, 2**31]])
    run = evaluated(freeze(lambda x: function(tf, x), large), outputs=["out0"])
    assert_same(run({"in0:0": large})["out0:0"], function(tf, tf.constant(large)).numpy())


def test_obstacles_are_listed_together(tf, freeze):
    def model(x):
        text = tf.strings.to_number(tf.strings.as_string(x, name="spell"))
        noise = tf.random.normal(x.shape, name="noise")
        return text + noise + tf.cast(tf.where(x > 0, name="positives")[0, 0], tf.float32)

    with pytest.raises(rowcast.RowcastError) as refusal:
        evaluated(freeze(model, X))
    for words in ("'spell'.*: strings", "'noise/.*: .*random", "'positives'.*: the shape"):
        refusal.match(words)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda tf, x: tf.boolean_mask(x, x > 0), "depends on the data"),
        (lambda tf, x: tf.nn.dropout(x, 0.5), "random numbers"),
        (lambda tf, x: tf.py_function(np.sort, [x], tf.float32), "calls Python code"),
        (lambda tf, x: tf.linalg.cholesky(x[:, :4]), "Cholesky.* not supported"),
        (lambda tf, x: tf.signal.rfft(x), "output .* complex64.*--output-at"),
    ],
)
def test_refusal(tf, freeze, function, message):
    with pytest.raises(rowcast.RowcastError, match=message):
        evaluated(freeze(lambda x: function(tf, x), X))


def test_a_shape_from_an_input_needs_a_constant(tf, freeze):
    path = freeze(tf.reshape, X, np.int32([0, 0]))
    with pytest.raises(rowcast.RowcastError, match="--const"):
        evaluated(path)
    (got,) = evaluated(path, constants={"in1": [3, 8]})({"in0:0": X}).values()
    assert_same(got, X.reshape(3, 8))


@pytest.mark.parametrize(
    "types", [("bfloat16", "int16"), ("bfloat16", "float16"), ("int16", "bfloat16")]
)
def test_a_bitcast_of_bfloat16_is_refused(tf, freeze, types):
    path = freeze(lambda x: tf.cast(tf.bitcast(tf.cast(x, types[0]), types[1]), "float32"), X)
    with pytest.raises(rowcast.RowcastError, match="bitcast-convert on bfloat16"):
        evaluated(path)
