"""Reads back an `.mlir` dump of the tensor IR, so that compilation can resume from it."""

from pathlib import Path

from mlir import ir

from rowcast.dialects.structure import is_graph
from rowcast.frontends.request import ImportRequest
from rowcast.passes.dumps import load_dump
from rowcast.support.errors import ModelError


def import_model(path: Path, request: ImportRequest) -> ir.Module:
    if request != ImportRequest(note=request.note):
        raise ModelError(
            "the ports of an IR dump are fixed; --shape, --dim, --const, --state, --signature, "
            "--input-at and --output-at apply to the source model"
        )
    module = load_dump(path)
    if not is_graph(module):
        raise ModelError(
            "this dump has no function of tensors, so it is already lowered; "
            "compile an earlier dump, or go on with `rowcast opt`"
        )
    return module
