"""onnxruntime's attention operators. The standard's own compile through their definitions."""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import any_bounded, larger
from rowcast.dialects.types import F32, I32
from rowcast.frontends.composites import functions, indexing
from rowcast.frontends.composites.attention import merge_heads, rotated, shared_matmul, split_heads
from rowcast.frontends.onnx.dequantised import integer_matmul
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.operators.products import product
from rowcast.support.errors import UnsupportedError

_LOWEST = float(np.finfo(F32).min)
_NO_SHARED_BUFFER = "without a buffer that past and present share"


@operator("com.microsoft.Attention", f"{_NO_SHARED_BUFFER}, or `do_rotary`", keeps_type=True)
def attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    score_bias: Tensor | None = None,
    _past_length: Tensor | None = None,
) -> list[Tensor]:
    projected = product(x, weights)
    projected = projected if bias is None else projected + bias.astype(F32)
    return _self_attention(node, projected, mask, past, score_bias)


@operator("com.microsoft.QAttention", f"{_NO_SHARED_BUFFER}, or `do_rotary`")
def quantised_attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
) -> list[Tensor]:
    zero, weight_zero = (b.constant(0) if z is None else z for z in (zero, weight_zero))
    sums = integer_matmul(x, zero, weights, weight_zero).astype(F32)
    projected = sums * (scale.astype(F32) * weight_scale.astype(F32)) + bias.astype(F32)
    return [each.astype(bias.dtype) for each in _self_attention(node, projected, mask, past, None)]


def _self_attention(
    node: Node, projected: Tensor, mask: Tensor | None, past: Tensor | None, bias: Tensor | None
) -> list[Tensor]:
    for option in ("do_rotary", "past_present_share_buffer"):
        if node.get(option):
            raise UnsupportedError(
                f"{node.op_type} has {option}, which only onnxruntime's GPU kernels define; "
                "optimise the model for the CPU"
            )
    parts = b.split(projected, node.get("qkv_hidden_sizes") or 3, -1)
    query, key, value = (split_heads(part, node["num_heads"]) for part in parts)
    if past is not None:
        key, value = _appended(past[0], key), _appended(past[1], value)
    result, _ = _masked_attention(node, query, key, value, mask, bias, past)
    return [result, b.stack([key, value])] if node.wants(1) else [result]


@operator("com.microsoft.MultiHeadAttention", _NO_SHARED_BUFFER, in_fp32=True, keeps_type=True)
def multi_head_attention(
    node: Node,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *sharing: Tensor | None,
) -> list[Tensor]:
    if any(each is not None for each in sharing):
        raise UnsupportedError(
            "MultiHeadAttention shares one buffer between past and present; export it without"
        )
    heads = node["num_heads"]
    if key is None:
        parts = _unpacked(query)
    else:
        parts = [query, *_unpacked(key)] if value is None else [query, key, value]
    if bias is not None:
        width = parts[0].shape[2]
        terms = b.split(bias, [width, width, bias.size - 2 * width])
        # Keys and values that are already split into heads have been given their bias.
        parts = [x + term if x.ndim == 3 else x for x, term in zip(parts, terms, strict=True)]
    query, key, value = (split_heads(x, heads) if x.ndim == 3 else x for x in parts)
    key, value = _appended(past_key, key), _appended(past_value, value)
    result, scores = _masked_attention(node, query, key, value, mask, score_bias, past_key)
    return [result, key, value, scores]


def _unpacked(x: Tensor) -> list[Tensor]:
    """The parts of [batch, positions, heads, parts, features]."""
    shape = (*x.shape[:2], x.shape[2] * x.shape[4])
    return [x[:, :, :, part].reshape(shape) for part in range(x.shape[3])]


def _appended(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else b.concatenate([past.astype(new.dtype), new], 2)


def _scores(node: Node, query: Tensor, key: Tensor) -> Tensor:
    scale: float = node.get("scale") or 1 / math.sqrt(query.shape[3])
    return shared_matmul(query * scale, b.swapaxes(key, 2, 3))


def _masked_attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    past: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """The result, and the scores. A masked score is lowered, and a later one is ruled out."""
    scores, before = _scores(node, query, key), 0 if past is None else past.shape[-2]
    batch, _, count, total = scores.shape
    if bias is not None:
        scores += bias.astype(F32)
    if mask is not None:
        lowered: float = node.get("mask_filter_value", -10000.0)
        scores += b.where(_attended(mask, batch, count, total), 0.0, lowered)
    if node.get("unidirectional") and count != 1:
        is_earlier = b.iota((1, total), 1) <= b.iota((count, 1)) + before
        scores = b.where(is_earlier, scores, _LOWEST)
    return merge_heads(shared_matmul(functions.softmax(scores), value)), scores


def _attended(mask: Tensor, batch: int, count: int, total: int) -> Tensor:
    """A mask in any of its forms, as flags that broadcast to the scores."""
    if mask.ndim == 1:
        keys, ends = b.iota((1, 1, 1, total), 3), mask.reshape(-1, 1, 1, 1)
        starts = ends[batch:] if mask.size == 2 * batch else b.constant(0)
        return (keys < ends[:batch]) & (keys >= starts)
    if mask.ndim == 4:
        return mask[:, :, total - count : total, :total] > 0
    return b.expand_dims(mask, (1, 2) if mask.ndim == 2 else 1) > 0


@operator("com.microsoft.RotaryEmbedding", in_fp32=True, keeps_type=True)
def rotary_embedding(
    node: Node, x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor
) -> Tensor:
    if node.get("is_packed_batching"):
        raise UnsupportedError("RotaryEmbedding has ragged batches; export it with padded ones")
    width = node.get("rotary_embedding_dim") or 2 * cosines.shape[1]
    heads = x if x.ndim == 4 else split_heads(x, node.get("num_heads") or x.shape[2] // width)
    if positions.ndim < 2:
        positions = positions.reshape(1, 1) + b.iota((1, heads.shape[2]), 1, positions.dtype)
    angles = _angles(node, positions, cosines[:, : width // 2], sines[:, : width // 2])
    result = rotated(heads, *angles, bool(node.get("interleaved")))
    return result if x.ndim == 4 else merge_heads(result)


def _angles(node: Node, positions: Tensor, cosines: Tensor, sines: Tensor) -> tuple[Tensor, Tensor]:
    cosines, sines = (indexing.look_up(x, positions, 0, node.label) for x in (cosines, sines))
    return cosines[:, None], sines[:, None]


@operator(
    "com.microsoft.GroupQueryAttention",
    "a cache of floats",
    in_fp32=True,
    keeps_type=True,
)
def group_query_attention(
    node: Node,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    *others: Tensor | None,
) -> list[Tensor]:
    if any(each is not None for each in others):
        raise UnsupportedError("GroupQueryAttention has a quantised or normalised cache")
    heads, shared, count = node["num_heads"], node["kv_num_heads"], query.shape[1]
    if key is None or value is None:
        packed = split_heads(query, heads + 2 * shared)
        query, key, value = b.split(packed, [heads, shared, shared], 1)
    else:
        query = split_heads(query, heads)
        key, value = split_heads(key, shared), split_heads(value, shared)
    room = _cache_length(node, total_length, 0 if past_key is None else past_key.shape[2], count)
    lengths = last_positions.astype(I32).reshape(-1, 1) + 1
    b.check((lengths >= 1) & (lengths <= room), f"{node.label}: a length is out of range")
    starts = b.relu(lengths - count)
    own = starts + b.iota((1, count), 1)
    if node.get("do_rotary"):
        if cosines is None or sines is None:
            b.refuse("GroupQueryAttention has do_rotary, but no tables of angles")
        angles = _angles(node, own if positions is None else positions, cosines, sines)
        query, key = (
            rotated(x, *angles, bool(node.get("rotary_interleaved"))) for x in (query, key)
        )
    key, value = _cached(past_key, key, starts, room), _cached(past_value, value, starts, room)

    scores = _scores(node, query, key)
    if cap := float(node.get("softcap", 0)):
        scores = b.tanh(scores * (1 / cap)) * cap
    if bias is not None:
        scores += b.pad_to(bias, room)
    distances = own[:, None, :, None] - b.iota((1, 1, 1, room), 3)
    is_seen = distances >= 0
    if (window := node.get("local_window_size", -1)) >= 0:
        is_seen &= distances < window
    if sinks is None and node.get("smooth_softmax", 0) == 1:
        sinks = b.zeros((1,))
    weights = _softmax_beside(b.where(is_seen, scores, _LOWEST), sinks)
    results = [merge_heads(shared_matmul(weights, value)), key, value]
    return [*results, weights if node.get("qk_output") == 2 else scores]


def _cache_length(node: Node, total: Tensor, before: int, count: int) -> int:
    """The total length, or that of the past if it is a buffer with room to spare."""
    if total.is_known:
        return larger(node.integer(total, "total length"), before)
    if before and not any_bounded((before, count)):
        b.check(total <= before + count, f"{node.label}: the total length leaves a gap")
        return b.run_time_size(total, node.name, before + count, max(before, count))
    b.check(
        total == before + count,
        f"{node.label}: the total length is not that of past and query together",
    )
    return before + count


def _cached(past: Tensor | None, new: Tensor, starts: Tensor, room: int) -> Tensor:
    """Each sequence's new entries follow its own past ones, and zeros follow them."""
    batch, _, count, _ = new.shape
    if room == count:
        return new
    past = new[:, :, :0] if past is None else past
    cache = b.pad_to(past, room, axis=2)
    cache = b.where(b.iota((1, 1, room, 1), 2) < starts[:, :, None, None], cache, 0)
    sequences = [
        b.dynamic_update_slice(cache[at : at + 1], new[at : at + 1], starts[at, 0], 2)
        for at in range(batch)
    ]
    return b.concatenate(sequences)


def _softmax_beside(scores: Tensor, sinks: Tensor | None) -> Tensor:
    """A head's sink is one more score, whose weight goes to no value."""
    if sinks is None:
        return functions.softmax(scores)
    sinks = sinks.reshape(-1, 1, 1)
    top = b.maximum(scores.max(-1, keepdims=True), sinks)
    powers = b.exp(scores - top)
    return powers * (1 / (powers.sum(-1, keepdims=True) + b.exp(sinks - top)))
