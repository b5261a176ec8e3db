"""Transcribes a clip with Whisper on the simulated DSP. The host only picks and spells tokens."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

import rowcast
from examples.whisper.log_mel import log_mel

# The start of a transcript, English, transcription, and no time stamps.
PROMPT, END = (50258, 50259, 50359, 50363), 50257
_MOST_TOKENS = 200


def compile_export(folder: Path) -> rowcast.Program:
    onnx.save(log_mel(frames=3000, bands=80), folder / "log_mel.onnx")
    shutil.copy(Path(__file__).with_name("system.toml"), folder)
    return rowcast.compile(folder / "system.toml")


def transcribe(
    system: rowcast.Program,
    samples: NDArray[np.int16],
    prompt: Sequence[int] = PROMPT,
    most: int = _MOST_TOKENS,
) -> tuple[list[int], Counter[str]]:
    """The tokens after the prompt, and the cycles of each model."""
    cycles: Counter[str] = Counter()

    def call(entry: str, **inputs: NDArray[np.integer]) -> dict[str, NDArray[np.float32]]:
        result = system.run(inputs, entry=entry)
        cycles[entry] += result.cycles or 0
        return result.outputs

    system.reset()
    (port,) = system.entry("features").signature.inputs
    call("features", samples=np.pad(samples, (0, port.shape[1] - len(samples))))
    call("encoder")
    call("memory")
    tokens = list(prompt)
    for at in range(most):
        logits = call("decoder", input_ids=np.array([[tokens[at]]]))["logits"]
        if at + 1 == len(tokens):
            if (best := int(logits.argmax())) == END:
                break
            tokens.append(best)
    return tokens[len(prompt) :], cycles


def spelled(tokens: Sequence[int], folder: Path) -> str:
    """The vocabulary writes each byte as a printable character: the others come after 255."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    bytes_of = dict(zip(map(chr, [*plain, *range(256, 324)]), [*plain, *others], strict=True))
    words = {
        number: word for word, number in json.loads((folder / "vocab.json").read_text()).items()
    }
    text = "".join(words.get(token, "") for token in tokens)
    return bytes(map(bytes_of.__getitem__, text)).decode(errors="replace").strip()
