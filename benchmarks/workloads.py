"""Models with inputs and expected outputs, so that no figure comes from a wrong answer."""

import json
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import rowcast
from benchmarks.record import ROOT
from rowcast.runtime.program import Tensors

SCRATCH = ROOT / "build" / "bench"


@dataclass(frozen=True)
class Workload:
    name: str
    path: Path
    inputs: Tensors
    expected: Tensors
    options: Mapping[str, Any] = field(default_factory=dict)
    tolerance: float = 1e-4
    """The error allowed in fp32, as a share of the largest expected magnitude."""

    def compile(self, **options: Any) -> rowcast.Program:
        return rowcast.compile(self.path, **self.options, **options, note=lambda _: None)

    def run(self, program: rowcast.Program, precision: str = "fp32") -> int:
        """The cycles of one call, whose outputs must be right."""
        result = program.run(self.inputs)
        self.check(result.outputs, precision)
        assert result.cycles is not None
        return result.cycles

    def check(self, outputs: Tensors, precision: str = "fp32") -> None:
        tolerance = self.tolerance if precision == "fp32" else max(self.tolerance, 2e-2)
        for name, want in self.expected.items():
            allowed = tolerance * np.abs(want[np.isfinite(want)]).max(initial=1e-3)
            if want.dtype.kind in "iu" and want.dtype.itemsize <= 2:
                allowed = max(allowed, 1)  # A quantised value may lie on a tie.
            np.testing.assert_allclose(outputs[name], want, 0, allowed, err_msg=self.name)

    def cycles(self, **options: Any) -> int:
        return self.run(self.compile(**options), options.get("precision", "fp32"))


def saved(name: str, model: onnx.ModelProto) -> Path:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    path = SCRATCH / f"{name}.onnx"
    onnx.save(model, path)
    return path


def generated(name: str, model: onnx.ModelProto) -> Workload:
    """A model made here, on seeded inputs, with onnxruntime's outputs."""
    path = saved(name, model)
    session = onnxruntime.InferenceSession(path)
    rng = np.random.default_rng(0)
    inputs = {
        port.name: rng.integers(0, 100, port.shape)
        if "int" in port.type
        else rng.normal(size=port.shape).astype(np.float32)
        for port in session.get_inputs()
    }
    return with_oracle(name, path, inputs)


def with_oracle(name: str, path: Path, inputs: Tensors) -> Workload:
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_outputs()]
    expected = dict(zip(names, session.run(names, inputs), strict=True))
    return Workload(name, path, inputs, expected)


@dataclass(frozen=True)
class Case:
    """A third-party model in a folder with its case.json, inputs.npz and expected.npz."""

    workload: Workload
    macs: int
    weight_bytes: int


def read_case(folder: Path) -> Case:
    case = json.loads((folder / "case.json").read_text())
    # A stateful model has tensors for each of several calls, of which the first is measured.
    step = 0 if "steps" in case else ...
    inputs, expected = (
        {name: tensor[step] for name, tensor in np.load(folder / file).items()}
        for file in ("inputs.npz", "expected.npz")
    )
    path, tolerance = folder / case["model"], case.get("tolerance", 1e-4)
    workload = Workload(folder.name, path, inputs, expected, case["options"], tolerance)
    return Case(workload, case.get("macs", 0), case.get("weight_bytes", 0))


def host() -> str:
    """The processor that times were measured on."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"
