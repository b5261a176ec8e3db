"""Operators that XLA lacks, and that pass through it as markers to `hlo/missing.py`."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from rowcast.frontends.tensorflow.hlo.operators import REPLACEMENT, Operator, marked_name
from rowcast.frontends.tensorflow.markers import plain_attributes
from rowcast.frontends.tensorflow.replay import static_value
from rowcast.frontends.tensorflow.substitutes.rows import Rows, substitute
from rowcast.support.errors import UnsupportedError
from rowcast.support.integers import power_of_two_from

_SUPPRESSIONS = [f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5)]


def _marker(node: Any, shape: Sequence[int], *operands: Any, name: str = "") -> Any:
    """Its result is of fp32. As for a replacement, it states a scalar's shape, and is broadcast."""
    sizes, operator = (
        tf.constant(shape),
        Operator(marked_name(name or node.op), plain_attributes(node)),
    )
    scalar = gen_xla_ops.xla_custom_call(
        [sizes, *operands], REPLACEMENT, operator.serialized(), tf.float32, [], name="marker"
    )
    return tf.broadcast_to(scalar, sizes)


def _constant(node: Any, x: Any, what: str) -> Any:
    if (value := static_value(x)) is None:
        raise UnsupportedError(f"{node.op} needs its {what} at compile time; fix it with --const")
    return value.tolist()


@substitute("AudioSpectrogram")
def _spectrogram(node: Any, samples: Any) -> list[Any]:
    size, stride = node.attr["window_size"].i, node.attr["stride"].i
    count = max((samples.shape[0] - size) // max(stride, 1) + 1, 0)
    return [_marker(node, (samples.shape[1], count, power_of_two_from(size) // 2 + 1), samples)]


@substitute("Mfcc")
def _cepstrum(node: Any, power: Any, rate: Any) -> list[Any]:
    return [_marker(node, (*power.shape[:2], node.attr["dct_coefficient_count"].i), power, rate)]


@substitute("ResizeArea", "ResizeBicubic", "ScaleAndTranslate")
def _resize(node: Any, images: Any, size: Any, *placement: Any) -> list[Any]:
    shape = (images.shape[0], *_constant(node, size, "size"), images.shape[3])
    known = [tf.constant(_constant(node, x, "scale and translation")) for x in placement]
    return [_marker(node, shape, tf.cast(images, tf.float32), *known)]


@substitute(*_SUPPRESSIONS)
def _suppress(node: Any, boxes: Any, scores: Any, most: Any, *limits: Any) -> list[Any]:
    length, is_soft = _constant(node, most, "count"), node.op.endswith("V5")
    given = [tf.cast(x, tf.float32) for x in (boxes, scores, *limits[:2])]
    given += [tf.constant(_constant(node, sigma, "sigma")) for sigma in limits[2:]]
    picks, tops = tf.unstack(_marker(node, (2, length), *given, name="NonMaxSuppression"))
    results = [tf.cast(tf.maximum(picks, 0), tf.int32), *[tf.cast(tops, scores.dtype)] * is_soft]
    if not ("pad_to_max_output_size" in node.attr and node.attr["pad_to_max_output_size"].b):
        kept = picks >= 0
        results = [Rows(each, kept=kept, origin=node.name) for each in results]
    return [*results, tf.reduce_sum(tf.cast(picks >= 0, tf.int32))]


@substitute("CombinedNonMaxSuppression")
def _suppress_by_class(
    node: Any, boxes: Any, scores: Any, each: Any, total: Any, *limits: Any
) -> list[Any]:
    per_class, length = (_constant(node, count, "counts") for count in (each, total))
    if node.attr["pad_per_class"].b:
        length = min(length, per_class * scores.shape[2])
    rows = _marker(
        node, (scores.shape[0], length, 7), boxes, scores, tf.constant(per_class), *limits
    )
    return [
        rows[..., :4],
        rows[..., 4],
        rows[..., 5],
        tf.cast(tf.reduce_sum(rows[..., 6], 1), tf.int32),
    ]
