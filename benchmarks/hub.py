"""Stock ONNX exports of models from the Hugging Face hub."""

import subprocess
import sys
from pathlib import Path

from benchmarks.workloads import SCRATCH


def exported(model: str, task: str) -> Path:
    """By `optimum-cli`, which needs PyTorch and so has an environment of its own."""
    folder, tools = SCRATCH / model.partition("/")[2], SCRATCH / "exporter"
    if not (tools / "bin/optimum-cli").exists():
        subprocess.run([sys.executable, "-m", "venv", tools], check=True)
        subprocess.run(
            [tools / "bin/pip", "install", "-q", "optimum-onnx", "onnxruntime"], check=True
        )
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.part")
        command = ["export", "onnx", "--model", model, "--task", task, str(draft)]
        subprocess.run([tools / "bin/optimum-cli", *command], check=True)
        draft.rename(folder)
    return folder
