"""SmolLM2 with narrow weights: the cycles of a token, beside the DMA's bound."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

import rowcast
from benchmarks.hub import exported
from benchmarks.record import record
from rowcast.reports.layers import Report
from rowcast.reports.table import markdown_table, percent
from rowcast.runtime.program import Tensors

HEADER = ("weights", "cycles a token", "the DMA's bound", "of the bound", "its words")
PROMPT, ANSWER_TOKENS = ("The", "Ġcapital", "Ġof", "ĠFrance", "Ġis"), 8
DIMS = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": (0, 511)}


def answer(step: Callable[[Tensors], Tensors], vocabulary: dict[str, int]) -> str:
    tokens = [vocabulary[word] for word in PROMPT]
    for at in range(len(PROMPT) + ANSWER_TOKENS - 1):
        values = {"input_ids": [tokens[at]], "position_ids": [at], "attention_mask": [1] * (at + 1)}
        logits = step({name: np.array([row], np.int64) for name, row in values.items()})["logits"]
        tokens += [int(logits.argmax())] * (at + 1 == len(tokens))
    words = {number: word for word, number in vocabulary.items()}
    return " ".join(
        "".join(words[token] for token in tokens).replace("Ġ", " ").replace("Ċ", " ").split()
    )


def reference(path: Path) -> Callable[[Tensors], Tensors]:
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_outputs()]
    cache = {
        port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past")
    }

    def step(inputs: Tensors) -> Tensors:
        outputs = dict(zip(names, session.run(names, inputs | cache), strict=True))
        cache.update({name: outputs[name.replace("past_key_values", "present")] for name in cache})
        return outputs

    return step


def row(path: Path, precision: str, vocabulary: dict[str, int]) -> tuple[object, ...]:
    state, reports = {"past_key_values.*": "present.*"}, []
    program = rowcast.compile(path, precision=precision, dims=DIMS, state=state)

    def step(inputs: Tensors) -> Tensors:
        outputs, report = program.measure(inputs)
        reports.append(report)
        return outputs

    words = answer(step, vocabulary)
    last = reports[-1]
    assert isinstance(last, Report)
    return (
        f"`{precision}`",
        last.total.cycles,
        round(last.roofline),
        percent(last.roofline_share),
        words,
    )


def main() -> None:
    folder = exported("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
    path, vocabulary = folder / "model.onnx", json.loads((folder / "vocab.json").read_text())
    rows = [row(path, precision, vocabulary) for precision in ("w8", "w4")]
    rows.append(("onnxruntime, fp32", None, None, None, answer(reference(path), vocabulary)))
    record("docs/results.md", "smollm", markdown_table(HEADER, rows))
