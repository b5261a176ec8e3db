"""Weight files: a plain .npz with one array for each parameter.

The format's version stands in the archive's comment, so that `np.load` sees parameters alone. An
.npz without one, as `np.savez` writes, is version 1.
"""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from rowcast.dialects.types import Array
from rowcast.options import StrPath
from rowcast.runtime.tensor_files import npz_bytes, read_tensors
from rowcast.support.errors import FormatError
from rowcast.support.files import write_file

VERSION = 1


def save_weights(path: StrPath, weights: Mapping[str, Array]) -> None:
    write_archive(path, weights, f"rowcast weights {VERSION}")


def load_weights(path: StrPath) -> dict[str, Array]:
    weights, comment = read_archive(path)
    if comment.startswith("rowcast checkpoint"):
        raise FormatError(f"{path} is a checkpoint; finish its `rowcast train` to get weights")
    if comment.startswith("rowcast weights") and comment != f"rowcast weights {VERSION}":
        raise FormatError(f"{path} holds weights in a newer format; upgrade rowcast")
    if not weights:
        raise FormatError(f"{path} holds no arrays")
    return weights


def write_archive(path: StrPath, arrays: Mapping[str, Array], comment: str) -> None:
    buffer = io.BytesIO(npz_bytes(arrays))
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = comment.encode()
    write_file(path, buffer.getvalue())


def read_archive(path: StrPath) -> tuple[dict[str, Array], str]:
    """The arrays of an .npz file, and its comment."""
    arrays = read_tensors(Path(path))
    if not zipfile.is_zipfile(path):
        raise FormatError(f"{path} is one array, where an .npz of named arrays is needed")
    with zipfile.ZipFile(path) as archive:
        return arrays, archive.comment.decode(errors="replace")
