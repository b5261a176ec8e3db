"""The Whisper example, on a tiny seeded model that has the stock export's names."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

import rowcast
from examples.whisper import transcribe
from examples.whisper.log_mel import log_mel
from tests.support.onnx_models import normal, oracle

FRAMES, BANDS, WIDTH, WORDS = 24, 10, 16, 30
ROWS = f"float[batch_size, {{}}, {WIDTH}]"
HIDDEN, PAST = ROWS.format("encoder_sequence_length"), ROWS.format("past_decoder_sequence_length")
TOKENS = "int64[batch_size, decoder_sequence_length] input_ids"
GRAPHS = {
    "encoder_model": f"""
        g (float[batch_size, {BANDS}, {FRAMES}] input_features)
        => (float[?, ?, ?] last_hidden_state) {{
            filtered = Conv <strides = [2]> (input_features, filters)
            last_hidden_state = Transpose <perm = [0, 2, 1]> (filtered)
        }}""",
    "decoder_model": f"""
        g ({TOKENS}, {HIDDEN} encoder_hidden_states)
        => (float[?, ?, ?] rows, float[?, ?, ?] CROSS) {{
            rows = Gather (table, input_ids)
            CROSS = MatMul (encoder_hidden_states, square)
        }}""",
    "decoder_with_past_model": f"""
        g ({TOKENS}, {PAST} OLD, {HIDDEN} HEARD) => (float[?, ?, ?] logits, float[?, ?, ?] NEW) {{
            row = Gather (table, input_ids)
            NEW = Concat <axis = 1> (OLD, row)
            all = Concat <axis = 1> (HEARD, NEW)
            scores = Einsum <equation = "bqc,bkc->bqk"> (row, all)
            shares = Softmax (scores)
            mixed = MatMul (shares, all)
            both = Add (mixed, row)
            logits = MatMul (both, words)
        }}""",
}
NAMES = {
    "CROSS": "present.0.encoder.key",
    "HEARD": "past_key_values.0.encoder.key",
    "OLD": "past_key_values.0.decoder.key",
    "NEW": "present.0.decoder.key",
}
WEIGHTS = {
    "filters": normal(WIDTH, BANDS, 2),
    "table": normal(WORDS, WIDTH),
    "square": normal(WIDTH, WIDTH) / 4,
    "words": normal(WIDTH, WORDS),
}


def export():
    for name, text in GRAPHS.items():
        for short, long in NAMES.items():
            text = text.replace(short, f'"{long}"')
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}')
        used = (key for key in WEIGHTS if f"{key})" in text or f"({key}" in text)
        model.graph.initializer.extend(numpy_helper.from_array(WEIGHTS[key], key) for key in used)
        onnx.save(model, f"{name}.onnx")
    onnx.save(log_mel(FRAMES, BANDS), "log_mel.onnx")
    system = Path(transcribe.__file__).with_name("system.toml").read_text()
    Path("system.toml").write_text(system.replace("1500", str(FRAMES // 2)).replace("447", "15"))


def test_it_gives_the_tokens_of_onnxruntime():
    export()
    samples = (normal(FRAMES * 160) * 3000).astype(np.int16)
    (hidden,) = oracle(
        "encoder_model.onnx", oracle("log_mel.onnx", {"samples": samples[None]})
    ).values()
    tokens, ids = [1, 2], np.int64([[0]])
    heard = oracle("decoder_model.onnx", {"input_ids": ids, "encoder_hidden_states": hidden})
    feeds = {NAMES["HEARD"]: heard[NAMES["CROSS"]], NAMES["OLD"]: hidden[:, :0]}
    for at in range(8):
        step = oracle("decoder_with_past_model.onnx", feeds | {"input_ids": ids + tokens[at]})
        feeds[NAMES["OLD"]] = step[NAMES["NEW"]]
        tokens += [int(step["logits"].argmax())] * (at + 1 == len(tokens))

    got, cycles = transcribe.transcribe(rowcast.compile("system.toml"), samples, [1, 2], most=8)
    assert got == tokens[2:] and len(set(got)) > 1
    assert list(cycles) == ["features", "encoder", "memory", "decoder"]


def test_the_front_end_puts_a_tone_in_its_band():
    """1 kHz is 15 mels, of 45.25 up to 8 kHz. The centres of 80 bands are 1/81 of that apart."""
    tone = (8000 * np.sin(2 * np.pi * np.arange(1600) / 16)).astype(np.int16)
    features = oracle(log_mel(10, 80), {"samples": tone[None]})["input_features"]
    assert features[0, :, 5].argmax() == round(15 / 45.25 * 81) - 1
