"""The operators that onnxruntime's optimisers write, against onnxruntime."""

import numpy as np
import onnx
import pytest

import rowcast
from tests.onnx.support import Fed, check, check_node, one_node
from tests.support.onnx_models import assert_close, check_model, make_model, node, normal, oracle

ORT = {"domain": "com.microsoft"}


def fed(*shape, seed=1):
    return Fed(normal(*shape, seed=seed))


def int32(values):
    return Fed(np.array(values, np.int32))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("Tanh", None), ("Sigmoid", None), ("LeakyRelu", [0.2]),
     ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])],
)  # fmt: skip
def test_fused_conv(tmp_path, activation, parameters):
    operands = normal(1, 4, 6, 6), normal(6, 2, 3, 3), normal(6), fed(1, 6, 4, 4)
    attributes = {"activation": activation, "activation_params": parameters, "group": 2}
    check_node(tmp_path, "FusedConv", *operands, **attributes, **ORT)


@pytest.mark.parametrize(
    "attributes",
    [{"activation": "Relu", "transB": 1, "alpha": 0.5, "beta": 2.0},
     {"activation": "Softplus", "transA": 1},
     {"activation": "Elu", "activation_alpha": 0.7},
     {"activation": "Selu", "activation_alpha": 1.2, "activation_gamma": 0.9},
     {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.1}],
)  # fmt: skip
def test_fused_gemm(tmp_path, attributes):
    operands = normal(4, 4), normal(4, 4, seed=1), normal(4)
    check_node(tmp_path, "FusedGemm", *operands, **attributes, **ORT)


@pytest.mark.parametrize(
    "flags", ["", "transA", "transB", "transBatchA transB", "transBatchB transA transBatchA"]
)
def test_fused_matmul(tmp_path, flags):
    operands, attributes = (normal(3, 3, 3, 3), fed(3, 3, 3, 3)), dict.fromkeys(flags.split(), 1)
    check_node(tmp_path, "FusedMatMul", *operands, alpha=0.3, **attributes, **ORT)


@pytest.mark.parametrize(
    ("name", "biases"),
    [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)],
)
def test_gelus(tmp_path, name, biases):
    check_node(tmp_path, name, normal(2, 3, 8, scale=2), *[normal(8)] * biases, **ORT)


def test_simplified_norm(tmp_path):
    check_node(tmp_path, "SimplifiedLayerNormalization", normal(2, 3, 8), normal(3, 8), axis=1)


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(
    ("name", "terms"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
def test_skip_norms(tmp_path, name, terms, skip):
    inputs = {"x": normal(2, 3, 8), "skip": normal(*skip, seed=1)}
    weights = {f"w{at}": normal(8, seed=at) for at in range(terms)}
    nodes = [node(name, [*inputs, *weights], ["y", "", "", "sum"], epsilon=0.01, **ORT)]
    check(tmp_path, make_model(nodes, inputs, weights, ["y", "sum"]), inputs)


WORDS = np.array([[1, 4, 2], [0, 3, 3]], np.int32)
SEGMENTS, MASK = int32([[0, 0, 1], [0, 1, 1]]), int32([[1, 1, 0], [1, 1, 1]])


@pytest.mark.parametrize("is_whole", [False, True])
def test_embedding_norm(tmp_path, is_whole):
    segments, table = (SEGMENTS, normal(2, 8)) if is_whole else (None, None)
    operands = [WORDS, segments, normal(5, 8), normal(6, 8), table, normal(8), normal(8, seed=1)]
    operands += [MASK, int32([[5, 0, 2]])] * is_whole
    check_node(tmp_path, "EmbedLayerNormalization", *operands, results=3, **ORT)


def codes(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 127, shape).astype(dtype)


def test_quantised_embedding_norm(tmp_path):
    tables = codes(5, 8), codes(6, 8), codes(2, 8), codes(8), codes(8)[::-1]
    scales, zeros = np.float32([0.1, 0.2, 0.3, 0.02, 0.03]), np.uint8([60, 50, 40, 3, 70])
    operands = WORDS, SEGMENTS, *tables, MASK, *scales, *zeros
    check_node(tmp_path, "QEmbedLayerNormalization", *operands, results=2, **ORT)


MASKS = {
    "none": None,
    "ends": int32([2, 5]),
    "ends and starts": int32([4, 5, 1, 0]),
    "keys": int32([[1, 0, 1, 1, 0], [1, 1, 1, 1, 1]]),
    "pairs": int32(np.random.default_rng(0).random((2, 3, 5)) < 0.8),
}


@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past(tmp_path, mask, is_causal):
    operands = (
        normal(2, 3, 8),
        normal(8, 24, scale=0.4),
        normal(24),
        MASKS[mask],
        fed(2, 2, 2, 2, 4),
    )
    attributes = {"num_heads": 2, "unidirectional": is_causal, "results": 2}
    check_node(tmp_path, "Attention", *operands, **attributes, **ORT)


def test_attention_with_wider_values_and_a_bias(tmp_path):
    operands = normal(2, 3, 8), normal(8, 20), normal(20), int32([1, 3]), None, fed(1, 2, 3, 3)
    attributes = {"qkv_hidden_sizes": [4, 4, 12], "scale": 0.2, "mask_filter_value": -2.0}
    check_node(tmp_path, "Attention", *operands, num_heads=2, **attributes, **ORT)


def test_quantised_attention(tmp_path):
    scales = np.float32(0.02), np.linspace(0.005, 0.01, 24, dtype=np.float32)
    operands = codes(2, 3, 8), codes(8, 24, dtype=np.int8) - 64, normal(24), *scales, int32([2, 3])
    check_node(tmp_path, "QAttention", *operands, np.uint8(60), num_heads=2, **ORT)


@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
def test_multi_head_attention(tmp_path, mask, is_causal):
    operands = [normal(2, 3, 8), fed(2, 3, 8), fed(2, 3, 8, seed=2), normal(24), MASKS[mask]]
    operands += [fed(2, 1, 3, 5), fed(2, 2, 2, 4), fed(2, 2, 2, 4, seed=2)]
    attributes = {"num_heads": 2, "unidirectional": is_causal, "results": 3}
    check_node(tmp_path, "MultiHeadAttention", *operands, **attributes, **ORT)


def test_cross_attention_on_stored_heads(tmp_path):
    operands = normal(2, 3, 8), fed(2, 2, 5, 4), fed(2, 2, 5, 4, seed=2), normal(24)
    check_node(tmp_path, "MultiHeadAttention", *operands, num_heads=2, **ORT)


def test_packed_heads_equal_separate_ones(tmp_path):
    parts = [normal(2, 3, 8, seed=seed) for seed in range(3)]
    apart = one_node("MultiHeadAttention", parts[0], *map(Fed, parts[1:]), num_heads=2, **ORT)
    packed = np.stack([part.reshape(2, 3, 2, 4) for part in parts], 3)
    model, inputs = one_node("MultiHeadAttention", packed, num_heads=2, **ORT)
    onnx.save(model, tmp_path / "packed.onnx")
    assert_close(rowcast.compile(tmp_path / "packed.onnx").run(inputs).outputs, oracle(*apart))


def angles(pairs):
    turns = normal(12, pairs)
    return np.cos(turns), np.sin(turns)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "positions", "attributes"),
    [((2, 3, 16), [4], {}), ((2, 2, 3, 8), [[0, 5, 2], [7, 1, 1]], {}),
     ((2, 3, 24), [[0, 5, 2], [7, 1, 1]], {"num_heads": 2, "rotary_embedding_dim": 8})],
)  # fmt: skip
def test_rotary_embedding(tmp_path, shape, positions, attributes, interleaved):
    operands = normal(*shape), Fed(np.int64(positions)), *angles(4)
    check_node(tmp_path, "RotaryEmbedding", *operands, interleaved=interleaved, **attributes, **ORT)


GROUPED = {"num_heads": 4, "kv_num_heads": 2, "results": 3, **ORT}


@pytest.mark.parametrize(
    "attributes",
    [{}, {"do_rotary": 1}, {"do_rotary": 1, "rotary_interleaved": 1}, {"local_window_size": 2},
     {"softcap": 1.5, "scale": 0.7}, {"smooth_softmax": 1}],
)  # fmt: skip
@pytest.mark.parametrize(
    ("count", "room", "last", "total"),
    [(3, 0, [2, 2], 3), (1, 4, [4, 2], 5), (2, 3, [4], 5), (1, 8, [3, 5], 6), (3, 8, [2], 3)],
)
def test_group_query_attention(tmp_path, count, room, last, total, attributes):
    batch = len(last)
    new = normal(batch, count, 64), fed(batch, count, 32), fed(batch, count, 32, seed=2)
    past = [fed(batch, 2, room, 16, seed=seed) if room else None for seed in (1, 2)]
    operands = *new, *past, int32(last), np.int32(total), *angles(8)
    check_node(tmp_path, "GroupQueryAttention", *operands, **attributes, **GROUPED)


@pytest.mark.parametrize(("last", "total"), [(4, 5), (2, 3)])
def test_a_total_length_that_comes_at_run_time(tmp_path, last, total):
    past = fed(1, 2, 4, 16), fed(1, 2, 4, 16, seed=2)
    operands = normal(1, 1, 128), None, None, *past, int32([last]), int32(total)
    model, inputs = one_node("GroupQueryAttention", *operands, **GROUPED)
    onnx.save(model, tmp_path / "model.onnx")
    check_model(tmp_path / "model.onnx", inputs)


def test_packed_group_query_attention_with_positions_a_bias_and_sinks(tmp_path):
    operands = [normal(1, 1, 256), None, None, fed(1, 2, 4, 32), fed(1, 2, 4, 32, seed=2)]
    operands += [
        int32([4]),
        np.int32(5),
        *angles(8),
        Fed(np.int64([[9]])),
        fed(1, 4, 1, 5),
        normal(4),
    ]
    check_node(tmp_path, "GroupQueryAttention", *operands, do_rotary=1, **GROUPED)


def test_a_grouped_cache_grows_as_state(tmp_path):
    empty = np.zeros((1, 2, 0, 16), np.float32)
    inputs = {"qkv": normal(1, 1, 128), "k": empty, "v": empty}
    inputs |= {"last": np.int32([0]), "total": np.array(1, np.int32)}
    attend = node(
        "GroupQueryAttention", ["qkv", "", "", "k", "v", "last", "total", "cos", "sin"],
        "y next_k next_v", num_heads=4, kv_num_heads=2, do_rotary=1, **ORT,
    )  # fmt: skip
    model = make_model([attend], inputs, dict(zip(["cos", "sin"], angles(8), strict=True)))
    for port in model.graph.input[1:3]:
        port.type.tensor_type.shape.dim[2].dim_param = "past"
    onnx.save(model, tmp_path / "model.onnx")
    state = {"k": "next_k", "v": "next_v"}
    program = rowcast.compile(tmp_path / "model.onnx", dims={"past": (0, 7)}, state=state)
    cache = {"k": empty, "v": empty}
    for step in range(5):
        given = {"qkv": normal(1, 1, 128, seed=step), "last": np.int32([step])}
        given["total"] = np.array(step + 1, np.int32)
        want = oracle(model, given | cache)
        cache = {name: want.pop(source) for name, source in state.items()}
        assert_close(program.run(given).outputs, want)
