"""The example models by name, with the options that each is compiled with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from rowcast.models import dense, recommenders, speech
from rowcast.support.files import write_file


@dataclass(frozen=True)
class Example:
    build: Callable[[], onnx.ModelProto]
    options: Mapping[str, Any] = field(default_factory=dict)


EXAMPLES = {
    "dense": Example(dense.dense_layer),
    "speech": Example(speech.keyword_spotter),
    "speech-dense": Example(speech.dense_keyword_spotter),
    "wake-word": Example(speech.wake_word, {"state": {"history": "next_history"}}),
    "denoiser": Example(speech.denoiser, {"state": {"memory": "next_memory"}}),
    "recommender-ncf": Example(recommenders.ncf),
    "recommender-dlrm": Example(recommenders.dlrm),
}

NNL_EXAMPLES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.nnl"))}


def save_example(name: str, folder: Path) -> Path:
    """Write an example as NAME.onnx in a folder, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.onnx"
    write_file(path, EXAMPLES[name].build().SerializeToString())
    return path
