"""Tells a model's format from its content, and says what a file that is no model is."""

import codecs
import re
import zipfile
from enum import Enum
from pathlib import Path

from rowcast.frontends.limits import MAX_FILE_BYTES
from rowcast.support.errors import LimitError, ModelError


class Format(Enum):
    """A model format. The value is its name in messages."""

    ONNX = "ONNX"
    SAVED_MODEL = "TensorFlow SavedModel"
    KERAS = "Keras archive"
    H5 = "Keras HDF5"
    GRAPH_DEF = "frozen TensorFlow graph"
    TFLITE = "TFLite"
    NNL = "NNL"
    DUMP = "rowcast IR"
    SYSTEM = "system"

    @property
    def front_end(self) -> str:
        """The module of `rowcast.frontends` that reads this format, unless the driver does."""
        own = {Format.ONNX: "onnx", Format.TFLITE: "tflite", Format.NNL: "nnl"}
        return own.get(self, "tensorflow")


_HEAD_BYTES = 1 << 16
_ACCEPTED = "rowcast reads ONNX, SavedModel, .keras, .h5, frozen GraphDef, TFLite and NNL"
_PYTORCH_ADVICE = "export the model with torch.onnx.export and compile the .onnx file"
_NNL_KEYWORDS = r"^\s*block\s+\w+\s*[({]|\bstreamblock\s*\("
_DUMP_LINES = (
    r'^\s*("?func\.func|"builtin\.module"|module (\{|attr)|#loc'  # MLIR
    r"|; ModuleID|define |target triple|\.(text|entry|file)\b|#pragma OPENCL)"
)
_FOREIGN = [
    (
        rb"version https://git-lfs",
        "a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`",
    ),
    (
        rb"\x7fELF",
        "a compiled object, not a model; run it with `rowcast run`, or compile its source model",
    ),
    (rb"\x80[\x02-\x05]", f"a Python pickle, such as a PyTorch checkpoint; {_PYTORCH_ADVICE}"),
    (rb".{4}\0{4}\{\"", f"a safetensors file, which holds weights but no graph; {_PYTORCH_ADVICE}"),
    (rb"GGUF", "a GGUF file, which holds weights but no graph; export the model to ONNX"),
    (rb".{4}ORTM", "in onnxruntime's own format; compile the .onnx file that it was made from"),
    (rb"\x1f\x8b|BZh\d|\xfd7zXZ|.{257}ustar", "an archive; unpack it and name the model inside"),
    (rb"\x93NUMPY", "a NumPy array, not a model"),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "a web page or XML, not a model; download the raw file"),
    (rb"\s*node \{", "a GraphDef in text form; save it in binary form (as_text=False)"),
]


def detect_format(path: Path) -> tuple[Format, Path]:
    """The format of `path`, and the path to read: for a SavedModel, always its folder."""
    try:
        if path.is_dir():
            return _folder_format(path), path
        kind = _file_format(path)
    except FileNotFoundError:
        raise ModelError(f"{path}: no such file or folder") from None
    except (OSError, ValueError) as error:
        raise ModelError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    return kind, path.parent if kind is Format.SAVED_MODEL else path


def _folder_format(path: Path) -> Format:
    if (path / "saved_model.pb").is_file():
        _read_head(path / "saved_model.pb")
        return Format.SAVED_MODEL
    if (path / "saved_model.pbtxt").is_file():
        return Format.SAVED_MODEL
    if (path / "config.json").is_file() and (path / "metadata.json").is_file():
        return Format.KERAS
    suffixes = {".onnx", ".pb", ".h5", ".keras", ".tflite", ".nnl"}
    inside = sorted(
        entry.name
        for entry in path.iterdir()
        if entry.suffix.lower() in suffixes or (entry / "saved_model.pb").is_file()
    )
    hint = f"did you mean {path / inside[0]}?" if inside else _ACCEPTED
    raise ModelError(f"{path}: a folder without saved_model.pb is not a model; {hint}")


def _read_head(path: Path) -> bytes:
    """The start of a file that may be a model."""
    size = path.stat().st_size
    if not path.is_file():
        raise ModelError(f"{path}: not a regular file")
    if size == 0:
        raise ModelError(f"{path}: the file is empty")
    if size > MAX_FILE_BYTES:
        raise LimitError(f"{path}: the file has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for pattern, description in _FOREIGN:
        if head[4:8] != b"TFL3" and re.match(pattern, head, re.DOTALL):
            raise ModelError(f"{path}: this is {description}")
    return head


def _file_format(path: Path) -> Format:
    if path.name == "saved_model.pbtxt" and path.is_file():
        return Format.SAVED_MODEL
    head = _read_head(path)
    if head[4:8] == b"TFL3":
        return Format.TFLITE
    if head.startswith(b"\x89HDF\r\n\x1a\n"):
        return Format.H5
    if head.startswith(b"PK"):
        return _zip_format(path)
    kind = _text_format(path, head) or _protobuf_format(path, head)
    if kind is None:
        raise ModelError(f"{path}: not a model, or damaged or cut short; {_ACCEPTED}")
    return kind


def _zip_format(path: Path) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError):
        raise ModelError(f"{path}: a zip archive that is damaged or cut short") from None
    if "config.json" in names:
        return Format.KERAS
    if any(name.endswith(("data.pkl", "archive_format", ".pt")) for name in names):
        raise ModelError(f"{path}: this is a PyTorch checkpoint; {_PYTORCH_ADVICE}")
    if names and all(name.endswith(".npy") for name in names):
        raise ModelError(f"{path}: this is an .npz file of arrays, not a model")
    raise ModelError(f"{path}: this is an archive; unpack it and name the model inside")


def _text_format(path: Path, head: bytes) -> Format | None:
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = head.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if re.search(r"[\x00-\x08\x0e-\x19]", text):
        return None
    if path.suffix.lower() == ".mir":
        return Format.DUMP
    if path.suffix.lower() == ".toml":
        return Format.SYSTEM
    if re.search(_DUMP_LINES, text, re.MULTILINE):
        return Format.DUMP
    if path.suffix.lower() == ".nnl" or re.search(_NNL_KEYWORDS, text, re.MULTILINE):
        return Format.NNL
    raise ModelError(f"{path}: this is a text file, not a model; {_ACCEPTED}")


def _protobuf_format(path: Path, head: bytes) -> Format | None:
    """Tells three messages apart by their first two field tags."""
    if head[0] == 0x08:
        # Field 1 is a number: ONNX's IR version, or a SavedModel's schema version, always 1.
        is_saved_model = head[1:3] == b"\x01\x12" and path.name.lower() == "saved_model.pb"
        return Format.SAVED_MODEL if is_saved_model else Format.ONNX
    if head[0] == 0x0A:
        return Format.GRAPH_DEF
    if head[0] == 0x12 and path.name.lower() == "saved_model.pb":
        return Format.SAVED_MODEL
    # The tags of ModelProto's other fields: some writers omit the IR version or put it last.
    return Format.ONNX if head[0] in b"\x12\x1a\x22\x28\x32\x3a\x42" else None
