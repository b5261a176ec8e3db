"""A fault on disk: NAME.onnx, its inputs in NAME.npz, and options and symptom in NAME.json."""

import dataclasses
import json

import numpy as np
import onnx
from onnx import numpy_helper

from tests.fuzz.configuration import Configuration
from tests.fuzz.sample import Sample


def save_fault(path, sample, configuration, fault):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(sample.model(), path.with_suffix(".onnx"))
    np.savez_compressed(path.with_suffix(".npz"), **sample.inputs)
    record = {
        "configuration": dataclasses.asdict(configuration),
        "graph": sample.describe().splitlines(),
        "symptom": [fault.kind, *fault.detail.splitlines()],
    }
    path.with_suffix(".json").write_text(json.dumps(record, indent=1) + "\n")


def load_fault(path):
    graph = onnx.load(path.with_suffix(".onnx")).graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    inputs = dict(np.load(path.with_suffix(".npz")))
    sample = Sample(list(graph.node), inputs, weights, [output.name for output in graph.output])
    record = json.loads(path.with_suffix(".json").read_text())
    return sample, Configuration(**record["configuration"])
