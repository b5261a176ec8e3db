"""A transformer from the Hugging Face hub: all-MiniLM-L6-v2 at 128 tokens."""

from pathlib import Path

import numpy as np

import rowcast
from benchmarks.process import measure_rowcast
from benchmarks.record import record
from benchmarks.workloads import SCRATCH, host, with_oracle
from rowcast.intrinsics.machine import load_machine
from rowcast.reports.table import markdown_table

TOKENS, WIDTH, HIDDEN, LAYERS, VOCABULARY = 128, 384, 1536, 6, 30_522
# In each layer: four projections, the two products of attention, and two feed-forward layers.
MACS = LAYERS * TOKENS * WIDTH * (4 * WIDTH + 2 * TOKENS + 2 * HIDDEN)


def main() -> None:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        print("skipped: pip install huggingface_hub")
        return
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    inputs = {
        "input_ids": np.random.default_rng(0).integers(0, VOCABULARY, (1, TOKENS)),
        "attention_mask": (np.arange(TOKENS) < TOKENS - 8).astype(np.int64)[None],
        "token_type_ids": np.zeros((1, TOKENS), np.int64),
    }
    SCRATCH.mkdir(parents=True, exist_ok=True)
    output = SCRATCH / "minilm.o"
    dims = ["--dim=batch_size=1", f"--dim=sequence_length={TOKENS}"]
    cost = measure_rowcast("compile", path, "-o", output, *dims)
    cycles = with_oracle("minilm", path, inputs).run(rowcast.load(output))
    share = MACS / load_machine("dsp2048").peak_macs() / cycles
    table = markdown_table(
        ("MACs", "cycles", "of the peak", "CPU seconds to compile", "peak MiB"),
        [(MACS, cycles, f"{share:.1%}", f"{cost.cpu_seconds:.0f}", cost.mebibytes)],
    )
    record("docs/results.md", "minilm", f"{table}\n\nCompiled on: {host()}.")
