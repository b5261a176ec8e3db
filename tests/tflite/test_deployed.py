"""Detectors, audio features, MediaPipe's operator and sparse weights, against LiteRT."""

import struct

import numpy as np
import pytest

import rowcast
from tests.tensorflow.running import assert_same, evaluated, normal
from tests.tflite.flatbuffer import Operator, Tensor, custom, ints, result, weight, write_model

RNG = np.random.default_rng(0)
CORNERS = RNG.random((40, 2), np.float32)
BOXES = Tensor(np.hstack([CORNERS, CORNERS + 0.4]))
SCORES = Tensor(RNG.random(40, np.float32))
COUNT = (), np.int32


def numbers(*values):
    return [weight(np.float32(value)) for value in values]


def suppression(most, least, sigma=None):
    outputs = [result((most,), np.int32), *[result((most,))] * (sigma is not None), result(*COUNT)]
    operands = [BOXES, SCORES, ints(most), *numbers(0.4, least, *[sigma] * (sigma is not None))]
    return Operator(f"NON_MAX_SUPPRESSION_V{len(operands) - 1}", operands, outputs)


def transposed(size, stride, padding, height, width):
    operands = [Tensor(normal(1, 4, 5, 3)), weight(normal(2, size, size, 3)), weight(normal(2))]
    options = struct.pack("<3i", padding, stride, stride)
    outputs = [result((1, height, width, 2))]
    return Operator("Convolution2DTransposeBias", operands, outputs, custom=options)


def spectrogram(size, is_squared):
    options = {"window_size": size, "stride": 50, "magnitude_squared": is_squared}
    return custom("AudioSpectrogram", [Tensor(normal(400, 2))], [result((1,))], **options)


def cepstrum(rate):
    return custom(
        "Mfcc", [Tensor(normal(2, 3, 129) ** 2), rate], [result((1,))], lower_frequency_limit=60,
        upper_frequency_limit=3800, filterbank_channel_count=20, dct_coefficient_count=13,
    )  # fmt: skip


def detector(is_regular, per_box, least, is_quantised=False):
    anchors = np.hstack([CORNERS, np.full((40, 2), 0.4, np.float32)])
    arrays = normal(1, 40, 6), RNG.random((1, 40, 4), np.float32), anchors
    operands = [Tensor(arrays[0]), Tensor(arrays[1]), weight(anchors)]
    if is_quantised:
        codes = [np.uint8(np.rint(x * 30 + 128)) for x in (arrays[0][..., :4], *arrays[1:])]
        operands = [Tensor(x, 1 / 30, 128, is_weight=x.ndim == 2) for x in codes]
    return custom(
        "TFLite_Detection_PostProcess", operands, [result(()) for _ in range(4)], max_detections=9,
        max_classes_per_detection=per_box, detections_per_class=4, use_regular_nms=is_regular,
        nms_score_threshold=least, nms_iou_threshold=0.3, num_classes=3,
        y_scale=10.0, x_scale=9.0, h_scale=5.0, w_scale=4.0,
    )  # fmt: skip


CASES = [
    *(
        suppression(6, 0.1),
        suppression(50, 0.7),
        suppression(30, 0.3, 0),
        suppression(30, 0.3, 0.2),
    ),
    *(transposed(2, 2, 1, 8, 10), transposed(4, 2, 1, 8, 10), transposed(3, 2, 2, 9, 11)),
    *(spectrogram(100, True), spectrogram(256, False)),
    *(cepstrum(ints(16000)), cepstrum(Tensor(np.int32([8000])))),
    *(detector(False, 1, 0.1), detector(False, 2, 0.1), detector(False, 1, 0.1, True)),
    *(detector(True, 1, 0.1), detector(True, 1, 0.97), detector(True, 1, 0.1, True)),
    Operator("WHERE", [Tensor(normal(3, 4) > 0)], [result((1, 2), np.int64)]),
    Operator(
        "UNIQUE",
        [Tensor(np.int32([4, 2, 4, 7]))],
        [result((1,), np.int32), result((4,), np.int32)],
        "Unique",
    ),
]


@pytest.mark.parametrize("operator", CASES, ids=lambda operator: operator.name)
def test_operator(tmp_path, litert, operator):
    inputs = write_model(path := tmp_path / "m.tflite", operator)
    got, want = rowcast.compile(path).run(inputs).outputs, litert(path)(inputs)
    for name, expected in want.items():
        assert_same(got[name], expected)


def converted(tf, path, function, *specs, optimizations=()):
    traced = tf.function(function).get_concrete_function(*specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    converter.optimizations = list(optimizations)
    path.write_bytes(converter.convert())
    return path


@pytest.mark.parametrize("block", [1, 4])
def test_sparse_weights(tf, tmp_path, block):
    def pruned(*shape):
        return normal(*shape) * (RNG.random((*shape[:-1], shape[-1] // block)) < 0.2).repeat(
            block, -1
        )

    filters, dense, x = (
        pruned(8, 3, 3, 8).transpose(1, 2, 3, 0),
        pruned(16, 32).T,
        normal(1, 4, 4, 8),
    )

    def model(x):
        return tf.reshape(tf.nn.conv2d(x, filters, 1, "VALID"), (1, 32)) @ dense

    sparsity = [tf.lite.Optimize.EXPERIMENTAL_SPARSITY]
    path = converted(
        tf, tmp_path / "m.tflite", model, tf.TensorSpec(x.shape), optimizations=sparsity
    )
    assert path.stat().st_size < filters.nbytes + dense.nbytes
    assert_same(evaluated(path)({"x": x})["Identity"], model(x).numpy())


@pytest.mark.parametrize(
    "sliced",
    [lambda x, i: x[i], lambda x, i: x[1:, i, ::2], lambda x, i: x[..., None, i : i + 3 : 2]],
)
def test_a_slice_at_a_run_time_index(tf, tmp_path, sliced):
    x, specs = normal(4, 5, 6), [tf.TensorSpec((4, 5, 6)), tf.TensorSpec((), tf.int32)]
    run = rowcast.compile(converted(tf, tmp_path / "m.tflite", sliced, *specs)).run
    for index in (0, 2, -4):
        assert_same(run({"x": x, "i": np.int32(index)}).outputs["Identity"], sliced(x, index))
    with pytest.raises(rowcast.RowcastError, match="STRIDED_SLICE"):
        run({"x": x, "i": np.int32(6)})


def test_noise_becomes_an_input(tmp_path):
    draw = Operator("RANDOM_UNIFORM", [ints(2, 3)], [result((2, 3))], "Random", {"seed": 4})
    write_model(
        path := tmp_path / "m.tflite", draw, Operator("NEG", draw.outputs, [result((2, 3))])
    )
    with pytest.raises(rowcast.RowcastError, match="--noise-inputs"):
        evaluated(path)
    assert_same(evaluated(path, noise_inputs=True)({"t1": normal(2, 3)})["t2"], -normal(2, 3))
