"""Front ends: each reads one model format and gives `func.func @main` in the `dsp` dialect."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from rowcast.frontends.formats import Format, detect_format
from rowcast.frontends.request import ImportRequest
from rowcast.support.errors import RowcastError
from rowcast.support.file_guard import protect

if TYPE_CHECKING:
    from mlir import ir

__all__ = ["Format", "ImportRequest", "detect_format", "import_model"]

# What TensorFlow and Keras keep in a model's folder. Other files there are the user's to replace.
_FOLDER_PARTS = (
    *("saved_model.pb*", "fingerprint.pb", "keras_metadata.pb", "variables/**/*", "assets*/**/*"),
    *("config.json", "metadata.json", "model*.weights.*"),
)


def import_model(path: str | Path, request: ImportRequest | None = None) -> "ir.Module":
    """Reads the model at `path`, whose format is told from its content."""
    kind, model_path = detect_format(Path(path))
    protect(*_files_of(model_path))
    front_end = import_module(f"rowcast.frontends.{kind.front_end}")
    try:
        return front_end.import_model(model_path, request or ImportRequest())
    except RowcastError as error:
        if str(model_path) not in str(error):
            error.args = (f"{path}: {error}",)
        raise


def _files_of(model: Path) -> list[Path]:
    return [model, *(file for pattern in _FOLDER_PARTS for file in model.glob(pattern))]
