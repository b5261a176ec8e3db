"""Audio features, detections, resizing and noise, which XLA lacks, against TensorFlow."""

import re

import numpy as np
import pytest

import rowcast
from tests.tensorflow.running import assert_same, both_ways, evaluated, normal, version_1

RNG = np.random.default_rng(0)
CORNERS = RNG.random((2, 30, 3, 2), np.float32)
BOXES, SCORES = np.concatenate([CORNERS, CORNERS + 0.4], -1), RNG.random((2, 30, 3), np.float32)
ONE_CLASS = BOXES[0, :, 0], SCORES[0, :, 0]
METHODS = "area bicubic bilinear gaussian lanczos3 lanczos5 mitchellcubic"


def features(tf, samples, rate):
    options = {"window_size": 200, "stride": 80, "magnitude_squared": True}
    power = tf.raw_ops.AudioSpectrogram(input=samples, **options)
    return power, tf.raw_ops.Mfcc(spectrogram=power, sample_rate=rate, lower_frequency_limit=33.5)


def soft(tf, boxes, scores, sigma):
    limits = {"iou_threshold": 0.4, "score_threshold": 0.3, "soft_nms_sigma": sigma}
    return tf.raw_ops.NonMaxSuppressionV5(
        boxes=boxes, scores=scores, max_output_size=25, pad_to_max_output_size=True, **limits
    )


def resized(size, method, antialias):
    return lambda tf, x: tf.image.resize(x, size, method, antialias=antialias), normal(1, 9, 12, 2)


# fmt: off
CASES = {
    "mfcc": (lambda tf, x: features(tf, x, 16000), normal(700, 2)),
    "rate as an input": (features, normal(700, 1), np.array(8000, np.int32)),
    "hard": (lambda tf, *xs: soft(tf, *xs, 0.0), *ONE_CLASS),
    "soft": (lambda tf, *xs: soft(tf, *xs, 0.3), *ONE_CLASS),
    "padded": (lambda tf, *xs: tf.raw_ops.NonMaxSuppressionV4(
        boxes=xs[0], scores=xs[1], max_output_size=40, iou_threshold=0.4, score_threshold=0.2,
        pad_to_max_output_size=True), *ONE_CLASS),
    "tiled": (lambda tf, *xs: tf.image.non_max_suppression_padded(*xs, 8, 0.4, 0.2, True),
              *ONE_CLASS),
    "sum of picks": (lambda tf, boxes, scores: tf.reduce_sum(
        tf.gather(boxes, tf.image.non_max_suppression(boxes, scores, 30, 0.2)), 0), *ONE_CLASS),
    "combined": (lambda tf, *xs: tf.image.combined_non_max_suppression(*xs, 4, 9, 0.3),
                 BOXES, SCORES),
    "shared boxes": (lambda tf, *xs: tf.image.combined_non_max_suppression(
        *xs, 5, 40, 0.3, 0.9, pad_per_class=True, clip_boxes=False), BOXES[:, :, :1], SCORES),
    **{f"{method} {size} {antialias}": resized(size, method, antialias)
       for method in METHODS.split() for size, antialias in (((4, 17), True), ((13, 5), False))},
    "bags": (lambda tf, x, ids: tf.sparse.segment_mean(x, ids, [0, 0, 2, 2, 2]),
             normal(6, 4), np.int32([5, 1, 1, 0, 3])),
    "old bicubic": (lambda tf, x: tf.compat.v1.image.resize_bicubic(x, (5, 20), True),
                    normal(1, 9, 12, 2)),
    "moved": (lambda tf, x: tf.raw_ops.ScaleAndTranslate(
        images=x, size=(8, 8), scale=(0.7, 1.3), translation=(2.2, -3.0), kernel_type="box"),
        normal(1, 9, 12, 2)),
}
# fmt: on


@both_ways
@pytest.mark.parametrize("name", CASES)
def test_operator(tf, freeze, load, name):
    function, *arrays = CASES[name]
    wanted = tf.nest.flatten(function(tf, *map(tf.constant, arrays)))
    path = freeze(lambda *xs: function(tf, *xs), *arrays)
    run = load(path, outputs=[f"out{at}" for at in range(len(wanted))])
    got = run({f"in{at}:0": x for at, x in enumerate(arrays)})
    for at, want in enumerate(wanted):
        assert_same(got[f"out{at}:0"], want.numpy())


def test_the_cut_that_is_advised_for_a_wav_file_works(tf, tmp_path):
    with version_1(tf, path := tmp_path / "g.pb") as v1:
        decoded = tf.audio.decode_wav(v1.placeholder(tf.string, ()), 1, 700, name="decoded")
        tf.identity(features(tf, *decoded)[1], "y")
    with pytest.raises(rowcast.RowcastError) as refusal:
        evaluated(path)
    samples, rate = re.findall(r"--input-at (decoded\S+)", str(refusal.value))
    run = evaluated(path, inputs=[samples, rate], constants={rate: 16000})
    assert_same(run({samples: normal(700, 1)})["y:0"], features(tf, normal(700, 1), 16000)[1])


def test_noise_becomes_an_input(tf, freeze):
    x, noise = normal(2, 3), normal(2, 3, seed=1)
    path = freeze(lambda x: x + tf.random.normal(x.shape, stddev=3, name="noise"), x)
    with pytest.raises(rowcast.RowcastError, match="--noise-inputs"):
        evaluated(path)
    got = evaluated(path, noise_inputs=True, outputs=["out0"])(
        {"in0:0": x, "noise/RandomStandardNormal": noise}
    )
    assert_same(got["out0:0"], x + 3 * noise)
