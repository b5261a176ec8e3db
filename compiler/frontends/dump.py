"""Reads back an `.mlir` dump of the tensor IR, so that compilation can resume from it."""

from pathlib import Path

from mlir import ir

from rowcast.dialects import read
from rowcast.frontends.request import ImportRequest
from rowcast.intrinsics.errors import ModelError
from rowcast.passes.dumps import load_dump

_TENSOR_DIALECTS = ("builtin", "dsp", "func", "scf")


def import_model(path: Path, request: ImportRequest) -> ir.Module:
    if request != ImportRequest(note=request.note):
        raise ModelError(
            "the ports of an IR dump are fixed; --shape, --dim, --const, --state, --signature, "
            "--input-at and --output-at apply to the source model"
        )
    module = load_dump(path, request.note)
    for op in read.walk(module.operation):
        if op.name.partition(".")[0] not in _TENSOR_DIALECTS:
            raise ModelError(
                f"this dump holds {op.name}, so it is already lowered; "
                "compile an earlier dump, or go on with `rowcast opt`"
            )
    return module
