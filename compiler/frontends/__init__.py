"""Front ends: each reads one model format and gives `func.func @main` in the `dsp` dialect."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from rowcast.frontends.formats import Format, detect_format
from rowcast.frontends.request import ImportRequest
from rowcast.intrinsics.errors import RowcastError

if TYPE_CHECKING:
    from mlir import ir

__all__ = ["Format", "ImportRequest", "detect_format", "import_model"]


def import_model(path: str | Path, request: ImportRequest | None = None) -> "ir.Module":
    """Reads the model at `path`, whose format is told from its content."""
    kind, model_path = detect_format(Path(path))
    front_end = import_module(f"rowcast.frontends.{kind.front_end}")
    try:
        return front_end.import_model(model_path, request or ImportRequest())
    except RowcastError as error:
        if str(model_path) not in str(error):
            error.args = (f"{path}: {error}",)
        raise
