"""The TFLite front end. It reads the flatbuffer itself, and needs no TensorFlow."""

from pathlib import Path

from mlir import ir

from rowcast.frontends.request import ImportRequest
from rowcast.frontends.tflite.importer import build_module, select_ports
from rowcast.frontends.tflite.reader import read_model
from rowcast.frontends.tflite.reference import reference_name, reference_runner

__all__ = ["import_model", "reference_name", "reference_runner"]


def import_model(path: Path, request: ImportRequest) -> ir.Module:
    model = read_model(path.read_bytes())
    return build_module(model, select_ports(model, request), request)
